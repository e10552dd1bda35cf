core_sources += files(
  'attribute.c',
  'graph.c',
  'image_metadata.c',
  'import.c',
  'scope.c',
  'listed_weights.c',
)
