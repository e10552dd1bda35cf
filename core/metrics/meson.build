core_sources += files(
  'fields.c',
  'history.c',
  'judge.c',
  'parts.c',
  'result.c',
  'rows.c',
  'score.c',
)
