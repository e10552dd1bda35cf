core_sources += files(
  'costs.c',
  'curve.c',
  'goals.c',
  'layer_remedies.c',
  'lifts.c',
  'mixed_precision.c',
  'points.c',
  'remedies.c',
  'space.c',
  'traits.c',
  'tune.c',
  'tuning.c',
)
