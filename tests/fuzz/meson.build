# With libFuzzer's instrumentation, as `./dev fuzz` configures, the targets are fuzzers. In any other
# build they replay the files that they are given.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

fuzzers = []
foreach name : [
  'annotations', 'audio', 'config', 'labels', 'list', 'model', 'npy', 'pnm', 'polygraphy',
  'recipe', 'safetensors', 'selector', 'table',
]
  fuzzers += executable(
    'fuzz_' + name,
    ['fuzz_' + name + '.c'] + (fuzzing ? [] : ['replay.c']),
    link_args: fuzzing ? ['-fsanitize=fuzzer'] : [],
    dependencies: [core_dep, storage_dep],
  )
endforeach
alias_target('fuzzers', fuzzers)
