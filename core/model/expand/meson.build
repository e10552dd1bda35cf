core_sources += files(
  'attention.c',
  'blocks.c',
  'expand.c',
  'gelu.c',
  'group_query.c',
  'heads.c',
  'multi_head.c',
  'norms.c',
  'products.c',
  'rotary.c',
  'script.c',
)
