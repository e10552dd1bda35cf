core_sources += files(
  'budget.c',
  'greedy.c',
  'impact.c',
  'ranking.c',
  'validation.c',
)
