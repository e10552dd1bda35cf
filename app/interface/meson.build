app_sources += files(
  'command_line.c',
  'loop.c',
  'mailbox.c',
  'records.c',
  'session.c',
  'signals.c',
  'tasks.c',
  'weight_spread.c',
  'worker.c',
)
