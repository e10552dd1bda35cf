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
  'decode_tensor.c',
  'external_data.c',
  'proto.c',
  'save.c',
  'wire.c',
)
