core_sources = []
core_deps = base_deps

parts = ['base', 'dnn', 'ops', 'integer', 'graph', 'onnx', 'data', 'quant', 'plan', 'eval', 'advice', 'runtime']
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
