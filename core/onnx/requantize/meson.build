core_sources += files(
  'code_flow.c',
  'requantize.c',
)
