core_deps += dependency('libprotobuf-c')
core_sources += custom_target(
  'onnx schema',
  input: 'onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [
    find_program('protoc-c', 'protoc'),
    '--proto_path=@CURRENT_SOURCE_DIR@',
    '--c_out=@OUTDIR@',
    '@INPUT@',
  ],
)

core_sources += files(
  'against.c',
  'builder.c',
  'code_flow.c',
  'coded_model.c',
  'export.c',
  'match_changes.c',
  'match_constants.c',
  'match_grids.c',
  'match_nodes.c',
  'quantized_ops.c',
  'requantize.c',
  'save.c',
  'upgrade.c',
  'write_barriers.c',
  'write_constants.c',
  'write_dynamic.c',
  'write_layer.c',
  'write_rounding.c',
  'write_twin.c',
)

core_sources += files(
  'decode_tensor.c',
  'external_data.c',
  'image_metadata.c',
  'import.c',
  'proto.c',
  'read_attribute.c',
  'read_graph.c',
  'wire.c',
)
