core_sources += files(
  'activation.c',
  'arithmetic.c',
  'backward.c',
  'convolution.c',
  'gradient.c',
  'matmul.c',
  'mover.c',
  'normalization.c',
  'pool.c',
  'recurrent.c',
  'reduce.c',
  'resize.c',
)
