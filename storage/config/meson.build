storage_sources += files('read.c', 'recipe_files.c', 'write.c')
