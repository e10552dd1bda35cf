core_sources += files('budget.c', 'greedy.c', 'impact.c', 'impact_estimate.c', 'probes.c',
                      'ranking.c', 'sweep.c', 'task_probes.c', 'validation.c', )
