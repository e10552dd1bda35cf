views_sources += files(
  'bar.c',
  'curve.c',
  'histogram.c',
  'line_editor.c',
  'picture.c',
  'table.c',
)
