core_sources += files(
  'edit.c',
  'fuse.c',
  'layers.c',
  'match_activation.c',
  'match_normalization.c',
  'measured.c',
  'model.c',
  'names.c',
  'patterns.c',
  'prune.c',
  'ranks.c',
  'selection.c',
  'simplify.c',
  'sizes.c',
  'sort.c',
  'state.c',
  'support.c',
)

subdir('expand')
