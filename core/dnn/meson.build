# The distributions' packages have no usable pkg-config or CMake file. For another prefix, set
# CFLAGS="-isystem PREFIX/include" and LDFLAGS="-LPREFIX/lib -Wl,-rpath,PREFIX/lib". A library that
# cc.find_library locates would be linked by its path and ignore those.
cc.check_header('dnnl.h', required: true)
core_deps += declare_dependency(link_args: '-ldnnl')

core_sources += files(
  'compat.c',
  'instruction_set.c',
  'packing.c',
  'primitive.c',
  'probe.c',
  'product.c',
  'stream.c',
)
