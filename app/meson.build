app_sources = files(
  'arguments.c',
  'command.c',
  'commands/export.c',
  'commands/history.c',
  'commands/inspect.c',
  'commands/manual.c',
  'commands/open.c',
  'commands/report.c',
  'commands/requantize.c',
  'commands/run.c',
  'commands/tune.c',
  'completion.c',
  'console.c',
  'deployment.c',
  'export.c',
  'help.c',
  'history_json.c',
  'history_text.c',
  'inputs.c',
  'manual.c',
  'memory.c',
  'options.c',
  'out_of_memory.c',
  'output.c',
  'partial_report.c',
  'recipe.c',
  'reporting.c',
  'setup.c',
  'study.c',
  'study_tune.c',
  'values.c',
)

subdir('interface')

app_deps = [core_dep, storage_dep, views_dep]
app_dep = declare_dependency(
  sources: get_option('b_sanitize') == 'thread' ? files('thread_sanitizer.c') : [],
  link_with: static_library('app', app_sources, dependencies: app_deps),
  dependencies: app_deps,
)
