core_sources += files(
  'native.c',
  'recurrent.c',
  'saturation.c',
  'sums.c',
  'variant.c',
)
