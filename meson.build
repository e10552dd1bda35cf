project(
  'qscope',
  'c',
  version: '2.0.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DQS_VERSION="@0@"'.format(meson.project_version()),
  # Let the rounding and statistics loops vectorize. Contraction stays off so that codes do not
  # depend on whether the CPU has fused multiply-add.
  '-fopenmp-simd',
  '-fno-trapping-math',
  '-fno-math-errno',
  '-ffp-contract=off',
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  language: 'c',
)

root_include = include_directories('.')
base_deps = [
  dependency('glib-2.0', static: get_option('static_glib')),
  dependency('threads'),
  cc.find_library('m'),
]

subdir('core')
subdir('storage')
subdir('views')
subdir('app')

# A wheel holds the Python package, with the program inside it, and nothing else.
program_dir = get_option('bindir')
if get_option('wheel')
  python_dir = import('python').find_installation().get_install_dir(pure: false)
  program_dir = python_dir / 'qscope' / 'bin'
endif

# Declared here so that it is built as build/qscope.
qscope = executable(
  'qscope',
  'app/main.c',
  dependencies: app_dep,
  install: true,
  install_dir: program_dir,
)

if get_option('wheel')
  install_subdir('python/qscope', install_dir: python_dir, exclude_directories: '__pycache__')
  subdir_done()
endif

data_dir = get_option('datadir')
foreach format, path : {
  'man': get_option('mandir') / 'man1' / 'qscope.1',
  'bash': data_dir / 'bash-completion' / 'completions' / 'qscope.bash',
  'zsh': data_dir / 'zsh' / 'site-functions' / '_qscope',
}
  custom_target(
    output: import('fs').name(path),
    command: [qscope, 'manual', '--format', format, '-o', '@OUTPUT@'],
    install: true,
    install_dir: import('fs').parent(path),
  )
endforeach
install_subdir('docs/schemas', install_dir: data_dir / 'qscope')
install_subdir('samples', install_dir: data_dir / 'qscope', exclude_directories: '__pycache__')
install_data('LICENSE', 'README.md', install_dir: data_dir / 'doc' / 'qscope')
install_subdir('docs', install_dir: data_dir / 'doc' / 'qscope')

subdir('tests')
