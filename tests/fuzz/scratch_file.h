/* For the targets whose readers take a path. */
#pragma once

#include <glib.h>
#include <glib/gstdio.h>
#include <stdint.h>
#include <stdlib.h>

static char *scratch_folder;

static inline void remove_scratch_folder(void)
{
    g_autoptr(GDir) folder = g_dir_open(scratch_folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(scratch_folder, name, NULL);
        (void)g_remove(path);
    }
    (void)g_rmdir(scratch_folder);
}

/* Writes the file into scratch_folder, and returns its path, which the caller frees. */
static inline char *scratch_file(const char *name, const void *bytes, size_t size)
{
    if (!scratch_folder) {
        scratch_folder = g_dir_make_tmp("qscope-fuzz-XXXXXX", NULL);
        (void)atexit(remove_scratch_folder);
    }
    char *path = g_build_filename(scratch_folder, name, NULL);
    if (!g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        abort();
    return path;
}
