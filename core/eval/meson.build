core_sources += files(
  'activation_cache.c',
  'departures.c',
  'engine.c',
  'evaluator.c',
  'imported_run.c',
  'lockstep.c',
  'measure.c',
  'own_error.c',
  'probe.c',
  'score_cache.c',
  'trials.c',
)
