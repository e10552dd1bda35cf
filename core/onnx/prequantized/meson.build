core_sources += files(
  'against.c',
  'coded_model.c',
  'match_changes.c',
  'match_constants.c',
  'match_grids.c',
  'match_nodes.c',
  'quantized_ops.c',
)
