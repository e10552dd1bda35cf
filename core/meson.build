core_sources = []
core_deps = base_deps

# From the bottom up: each may include only those before it, which tests/test_includes.py holds.
parts = [
  'base',
  'graph',
  'dnn',
  'ops',
  'model',
  'protobuf',
  'data',
  'onnx/read',
  'quant',
  'integer',
  'plan',
  'run',
  'gradient',
  'calibrate',
  'metrics',
  'eval',
  'onnx/write',
  'onnx/prequantized',
  'onnx/requantize',
  'search',
  'analysis',
  'runtime',
  'tune',
]
foreach part : parts
  subdir(part)
endforeach

core_dep = declare_dependency(
  link_with: static_library(
    'core',
    core_sources,
    include_directories: root_include,
    dependencies: core_deps,
  ),
  include_directories: root_include,
  dependencies: core_deps,
)
