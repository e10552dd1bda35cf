core_sources += files(
  'activation_cache.c',
  'engine.c',
  'evaluator.c',
  'lockstep.c',
  'measure.c',
  'own_error.c',
  'probe.c',
  'score_cache.c',
  'sequences.c',
  'trials.c',
  'worst_samples.c',
)
