storage_sources += files(
  'calibrations.c',
  'configs.c',
  'deployments.c',
  'fits.c',
  'history.c',
  'model_paths.c',
  'results.c',
  'rows.c',
  'schema.c',
  'searches.c',
  'sql.c',
  'store.c',
)
