core_sources += files(
  'graph.c',
)
