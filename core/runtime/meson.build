python_sources = {}
foreach name : ['protocol', 'run_onnxruntime', 'run_openvino']
  text = import('fs').read(meson.project_source_root() / 'python' / 'qscope' / name + '.py')
  python_sources += {name: text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')}
endforeach
core_sources += configure_file(
  input: 'python_sources.c.in',
  output: 'python_sources.c',
  configuration: python_sources,
)

core_sources += files(
  'command.c',
  'decoding.c',
  'departure.c',
  'deployed.c',
  'dump.c',
  'fixes.c',
  'follow.c',
  'imported_run.c',
  'judge_file.c',
  'kernels.c',
  'measure.c',
  'onnxruntime.c',
  'openvino.c',
  'protocol.c',
  'qscope.c',
  'readback.c',
  'runtime.c',
)
