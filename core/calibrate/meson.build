core_sources += files(
  'calibrate.c',
  'collector.c',
  'moments.c',
  'profiles.c',
  'usable.c',
)
