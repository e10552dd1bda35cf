core_sources += files(
  'blocks.c',
  'expand.c',
  'script.c',
)
