#include "core/data/cells.h"

#include <csv.h>

typedef struct {
    GPtrArray *rows, *row;
    char separator;
} CellSplitter;

static void on_cell(void *text, size_t size, void *user)
{
    const CellSplitter *splitter = user;
    if (size || splitter->separator != ' ')
        g_ptr_array_add(splitter->row, g_strstrip(g_strndup(size ? text : "", size)));
}

static void on_row(int end G_GNUC_UNUSED, void *user)
{
    CellSplitter *splitter = user;
    g_ptr_array_add(splitter->rows, splitter->row);
    splitter->row = g_ptr_array_new_with_free_func(g_free);
}

GPtrArray *qs_cells_split(const char *text, size_t size, char separator)
{
    CellSplitter splitter = {
        .rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .row = g_ptr_array_new_with_free_func(g_free),
        .separator = separator,
    };
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, separator);
    /* Outside its strict mode, libcsv can fail only for lack of memory. */
    csv_set_realloc_func(&parser, g_realloc);
    csv_set_free_func(&parser, g_free);
    csv_parse(&parser, text, size, on_cell, on_row, &splitter);
    csv_fini(&parser, on_cell, on_row, &splitter);
    csv_free(&parser);
    g_ptr_array_unref(splitter.row);
    return splitter.rows;
}
