core_deps += dependency('libcrypto')

core_sources += files(
  'copies.c',
  'error.c',
  'file.c',
  'half.c',
  'key.c',
  'minifloat.c',
  'parallel.c',
  'process.c',
  'progress.c',
  'sha256.c',
  'shape.c',
  'spill.c',
  'strided.c',
  'strided_copy.c',
  'suggest.c',
  'tensor.c',
  'tensor_layout.c',
  'type.c',
)
