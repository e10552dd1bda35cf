core_sources += files(
  'ranking.c',
  'validation.c',
)
