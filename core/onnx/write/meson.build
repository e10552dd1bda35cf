core_sources += files(
  'barriers.c',
  'blocks.c',
  'builder.c',
  'constants.c',
  'dynamic.c',
  'export.c',
  'float_export.c',
  'fused.c',
  'integer_product.c',
  'layer.c',
  'rounding.c',
  'upgrade.c',
)
