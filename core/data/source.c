#include "core/data/source.h"

#include "core/base/file.h"

#include <stdlib.h>
#include <string.h>

/* The names to leave out, and those of them that were seen. */
typedef struct {
    GHashTable *names, *seen;
} Skips;

static void clear_skips(Skips *skips)
{
    g_hash_table_unref(skips->names);
    g_hash_table_unref(skips->seen);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Skips, clear_skips)

/* The name within the set, for a file or a row of it that was named by its path. */
static char *name_in_set(const QsListing *listing, const char *name)
{
    bool exists = g_file_test(name, G_FILE_TEST_EXISTS);
    const char *row = exists ? "" : strrchr(name, '[');
    g_autofree char *path = row ? g_strndup(name, strlen(name) - strlen(row)) : NULL;
    for (guint index = 0; path && index < listing->files->len; index++) {
        const QsListed *listed = listing->files->pdata[index];
        if (qs_file_same(listed->path, path))
            return g_strdup_printf("%.*s%s", (int)(strlen(listed->name) - strlen(listed->entry)),
                                   listed->name, row);
    }
    return g_strdup(name);
}

static bool is_skipped(Skips *skips, const char *name)
{
    void *known = NULL;
    if (g_hash_table_lookup_extended(skips->names, name, &known, NULL))
        g_hash_table_add(skips->seen, known);
    return known != NULL;
}

static void free_file(void *pointer)
{
    QsSampleFile *file = pointer;
    g_clear_pointer(&file->arrays, g_ptr_array_unref);
    g_free(file->fit.arrays);
    g_free(file);
}

static bool add_items(const QsSampleFile *file, Skips *skips, GArray *items, GError **error)
{
    int64_t count = file->fit.stacked ? file->fit.rows : 1;
    if (count > QS_MAX_SAMPLES - (int64_t)items->len)
        return qs_fail(error, QS_ERROR_LIMIT, "the set has more than the limit of %d samples",
                       QS_MAX_SAMPLES);
    for (QsItem item = {file, 0}; item.row < count; item.row++) {
        g_autofree char *name = g_hash_table_size(skips->names) ? qs_item_name(item) : NULL;
        if (!name || !is_skipped(skips, name))
            g_array_append_val(items, item);
    }
    return true;
}

static void note_strays(const GPtrArray *strays, GPtrArray *notes)
{
    if (strays->len == 0)
        return;
    const char *first = ((const QsListed *)strays->pdata[0])->name;
    g_ptr_array_add(notes,
                    strays->len == 1
                        ? g_strdup_printf("passed over %s, which is not a sample", first)
                        : g_strdup_printf("passed over %u files that are not samples, such as %s",
                                          strays->len, first));
}

static bool refuse_empty(const QsListing *listing, const char *path, GError **error)
{
    if (listing->files->len > 0)
        return qs_fail(error, QS_ERROR_INVALID, "%s holds no samples that are not skipped", path);
    const QsListed *stray = listing->strays->len ? listing->strays->pdata[0] : NULL;
    if (stray)
        return qs_fail(error, QS_ERROR_INVALID, "%s holds no samples, only files such as %s: %s",
                       path, stray->name, stray->fault);
    return qs_fail(
        error, QS_ERROR_INVALID,
        "%s holds no samples; each is a " QS_SAMPLE_FORMATS ", or a test_data_set folder", path);
}

static bool open_files(QsDatasetSource *source, const char *path, const QsDatasetOptions *options,
                       GArray *items, GPtrArray *notes, GError **error)
{
    const QsListing *listing = source->listing;
    g_auto(Skips) skips = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           g_hash_table_new(g_str_hash, g_str_equal)};
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (char **name = options->skipped; name && *name; name++) {
        g_ptr_array_add(names, name_in_set(listing, *name));
        g_hash_table_add(skips.names, g_strdup(names->pdata[names->len - 1]));
    }
    source->can_skip = listing->files->len > 1;
    for (guint index = 0; index < listing->files->len; index++) {
        const QsListed *listed = listing->files->pdata[index];
        if (is_skipped(&skips, listed->name))
            continue;
        QsSampleFile *file = g_new0(QsSampleFile, 1);
        file->listed = listed;
        g_ptr_array_add(source->files, file);
        if (!qs_source_open_file(source, file, options, notes, error) ||
            !add_items(file, &skips, items, error))
            return qs_item_blame(source, (QsItem){file, QS_ALL_ROWS}, error);
    }
    for (guint index = 0; index < listing->strays->len; index++)
        is_skipped(&skips, ((const QsListed *)listing->strays->pdata[index])->name);
    g_autoptr(GStrvBuilder) matched = g_strv_builder_new();
    for (guint index = 0; index < names->len; index++)
        if (g_hash_table_contains(skips.seen, names->pdata[index]))
            g_strv_builder_add(matched, options->skipped[index]);
    source->skipped = g_strv_builder_end(matched);
    source->can_skip = items->len > 1;
    return items->len > 0 || refuse_empty(listing, path, error);
}

/* An input that has a default is read as a constant, so a sample's value would go unused. */
static bool check_defaults(const QsSampleFile *file, const QsModel *model, GError **error)
{
    const QsGraph *graph = model->graph;
    bool has_others = graph && file->arrays && (int)file->arrays->len > model->input_count;
    for (int value = 0; has_others && value < graph->value_count; value++) {
        const QsTensor *stored = graph->values[value].constant;
        const QsArray *array = qs_arrays_find(file->arrays, graph->values[value].name);
        bool is_input = false;
        for (int input = 0; array && input < model->input_count; input++)
            is_input |= file->fit.arrays[input] == array;
        if (!array || is_input || model->links[value].producer != QS_NONE)
            continue;
        g_autoptr(QsTensor) given = stored ? qs_array_read(array, QS_ALL_ROWS, NULL) : NULL;
        bool same = given && stored->count > 0;
        for (int64_t at = 0; same && at < given->count; at++)
            same = (float)qs_tensor_float_at(given, at) ==
                   (float)qs_tensor_float_at(stored, at % stored->count);
        if (!same)
            return qs_fail(error, QS_ERROR_INVALID,
                           "%s gives '%s' a value, but the model has one of its own, which an "
                           "export would keep; delete the array, or the model's initializer",
                           file->listed->path, array->name);
    }
    return true;
}

QsDatasetSource *qs_source_open(const char *path, const QsModel *model,
                                const QsDatasetOptions *options, GArray *items, GPtrArray *notes,
                                GError **error)
{
    QsDatasetSource *source = g_new0(QsDatasetSource, 1);
    source->files = g_ptr_array_new_with_free_func(free_file);
    source->port_count = model->input_count;
    source->stacks = qs_stack_caches_new(source->port_count);
    source->skip_by_path = options->skip_by_path;
    source->ports = qs_fit_ports(model, options->shapes, error);
    source->listing = source->ports ? qs_listing_new(path, model, error) : NULL;
    if (!source->listing || !open_files(source, path, options, items, notes, error) ||
        !check_defaults(source->files->pdata[0], model, error)) {
        qs_source_free(source);
        return NULL;
    }
    note_strays(source->listing->strays, notes);
    return source;
}

void qs_source_free(QsDatasetSource *source)
{
    if (!source)
        return;
    g_ptr_array_unref(source->files);
    qs_listing_free(source->listing);
    qs_stack_caches_free(source->stacks, source->port_count);
    g_strfreev(source->skipped);
    g_free(source->ports);
    g_free(source);
}
