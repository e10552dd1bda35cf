core_sources += files(
  'attribute.c',
  'graph.c',
  'image_metadata.c',
  'import.c',
  'listed_weights.c',
  'scope.c',
)
