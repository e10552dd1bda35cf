cmocka = dependency('cmocka', required: false)

unit_tests = [
  'calibration',
  'causes',
  'codes',
  'config',
  'convolutions',
  'dataset',
  'evaluator',
  'gradients',
  'grid',
  'integer',
  'migration',
  'operators',
  'readback',
  'recurrent',
  'tensor',
  'text',
  'tune',
]

if cmocka.found()
  foreach name : unit_tests
    program = executable(
      'test_' + name,
      'test_' + name + '.c',
      c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
      dependencies: [core_dep, storage_dep, views_dep, cmocka],
    )
    test(name, program, timeout: 300)
    # Without VNNI, where oneDNN's int8 kernels saturate.
    if name in ['codes', 'integer']
      test(name + '_avx2', program, env: {'ONEDNN_MAX_CPU_ISA': 'AVX2'}, timeout: 300)
    endif
    # A set that the host lacks, or one above qscope's cap, gives way to a lower one.
    if name == 'convolutions'
      foreach isa : ['SSE41', 'AVX', 'AVX2', 'AVX2_VNNI', 'AVX512_CORE', 'AVX512_CORE_AMX']
        test(name + '_' + isa.to_lower(), program, env: {'ONEDNN_MAX_CPU_ISA': isa}, timeout: 300)
      endforeach
    endif
  endforeach
endif
