#include "core/runtime/dump.h"

#include "core/data/array.h"
#include "core/run/epilogue.h"

/* Tools differ in what they put in a file's name for "/" and the like. The caller frees it. */
static char *plain_name(const char *name)
{
    char *plain = g_strdup(name);
    for (char *at = plain; *at; at++)
        if (g_ascii_ispunct(*at) || g_ascii_isspace(*at))
            *at = '_';
    return plain;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && g_ascii_strcasecmp(dot, extension) == 0;
}

GHashTable *qs_dump_list(const char *folder, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return NULL;
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (const char *name; (name = g_dir_read_name(entries));) {
        if (!has_extension(name, ".npy") && !has_extension(name, ".raw"))
            continue;
        g_autofree char *stem = g_strndup(name, strrchr(name, '.') - name);
        if (!g_hash_table_insert(files, plain_name(stem), g_build_filename(folder, name, NULL))) {
            qs_error_set(error, QS_ERROR_INVALID, "%s has two files for the tensor %s; keep one",
                         folder, stem);
            return NULL;
        }
    }
    return g_steal_pointer(&files);
}

static QsTensor *read_npy(const char *path, GError **error)
{
    g_autoptr(GPtrArray) arrays = qs_arrays_of_npy(path, error);
    return arrays ? qs_array_read(arrays->pdata[0], QS_ALL_ROWS, error) : NULL;
}

static QsTensor *read_raw(const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    gsize size;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return NULL;
    QsShape shape = {.rank = 1, .dims = {(int64_t)(size / sizeof(float))}};
    return qs_tensor_from_data(QS_FLOAT32, &shape, bytes, error);
}

/* Fills a tensor of the simulated shape, in its order in memory. */
static void fill(QsTensor *floats, const QsTensor *saved, const QsGrid *grid)
{
    /* A runtime may keep signed codes as unsigned ones, or the reverse. */
    int shift = 0;
    if (grid && qs_type_size(saved->type) == 1 && saved->type != qs_grid_code_type(grid))
        shift = saved->type == QS_UINT8 ? 128 : -128;
    for (int64_t i = 0; i < saved->count; i++) {
        float number = (float)qs_tensor_float_at(saved, i);
        ((float *)floats->data)[i] =
            grid ? (number - (float)(grid->zero_point + shift)) * grid->scale : number;
    }
}

/* Devices keep channels first or last, and a raw file does not say which. The nearer is taken. */
static QsTensor *as_floats(const QsTensor *saved, const QsActivation *simulated, GError **error)
{
    const QsShape *shape = &qs_activation_any(simulated)->shape;
    bool has_codes = !qs_type_is_float(saved->type);
    if (saved->count != qs_shape_count(shape)) {
        g_autofree char *text = qs_shape_text(shape);
        qs_error_set(error, QS_ERROR_INVALID,
                     "it holds %" G_GINT64_FORMAT " numbers of type %s, but the tensor is %s",
                     saved->count, qs_type_name(saved->type), text);
        return NULL;
    }
    if (has_codes && !(simulated->rounded && simulated->on_grid)) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "it holds integers, but this config leaves the tensor in float");
        return NULL;
    }
    g_autoptr(QsTensor) real = qs_activation_real(simulated, true, error);
    g_autoptr(QsTensor) expected = real ? qs_tensor_row_major(real, error) : NULL;
    if (!expected)
        return NULL;
    g_autoptr(QsTensor) nearest = NULL;
    double least = 0;
    for (int last = 0; last <= (shape->rank > 2); last++) {
        g_autoptr(QsTensor) laid = last ? qs_tensor_new_channels_last(QS_FLOAT32, shape, error)
                                        : qs_tensor_new(QS_FLOAT32, shape, error);
        if (!laid)
            return NULL;
        fill(laid, saved, has_codes ? &simulated->grid : NULL);
        g_autoptr(QsTensor) rows = qs_tensor_row_major(laid, error);
        if (!rows)
            return NULL;
        double noise =
            qs_epilogue_run(&(QsEpilogue){.source = rows, .expected = expected->data}).noise;
        if (!nearest || noise < least) {
            qs_tensor_unref(nearest);
            nearest = g_steal_pointer(&rows);
            least = noise;
        }
    }
    return g_steal_pointer(&nearest);
}

bool qs_dump_read(GHashTable *files, const char *name, const QsActivation *simulated,
                  QsTensor **tensor, GError **error)
{
    /* As the exporter names a tensor once dequantized, its codes, and the tensor itself. */
    static const char *const suffixes[] = {"_dq", "_q", ""};
    g_autofree char *plain = plain_name(name);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *key = g_strconcat(plain, suffixes[i], NULL);
        const char *path = g_hash_table_lookup(files, key);
        if (!path)
            continue;
        g_autoptr(QsTensor) saved =
            has_extension(path, ".raw") ? read_raw(path, error) : read_npy(path, error);
        if (saved && (*tensor = as_floats(saved, simulated, error)))
            return true;
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    return true;
}
