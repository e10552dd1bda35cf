/* What the remedies gathered. A fit is the profiles, with an array for each tensor, or the moments
 * of one layer. */
#include "core/base/spill.h"
#include "storage/database/database.h"

#include <string.h>

enum { PROFILES = QS_NONE };

/* Enough to go back and forth between a model and its retrained version. */
#define KEPT_MODELS 2

typedef struct {
    double count;
    GBytes *numbers, *order;
} ArrayRow;

static const QsSqlTable fit_arrays = {
    .name = "fit_arrays",
    .owner = "fit_id",
    .row_size = sizeof(ArrayRow),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(ArrayRow, count, "count"),
            QS_COLUMN(ArrayRow, numbers, "numbers"),
            QS_COLUMN(ArrayRow, order, "column_order"),
            {0},
        },
};

static void free_rows(ArrayRow *rows, int count)
{
    for (int i = 0; i < count; i++) {
        g_bytes_unref(rows[i].numbers);
        g_bytes_unref(rows[i].order);
    }
    g_free(rows);
}

static size_t profile_size(const QsValueStats *stats)
{
    return sizeof(double) * (size_t)stats->channel_count * (2 + QS_PROFILE_BINS);
}

static size_t squares_size(const QsMoments *moments)
{
    return sizeof(float) * moments->groups * moments->block_count * moments->block * moments->block;
}

static size_t order_size(const QsMoments *moments)
{
    return sizeof(int32_t) * moments->groups * moments->columns;
}

static ArrayRow borrow(double count, const void *numbers, size_t size, const QsMoments *moments)
{
    const int32_t *order = moments ? moments->order : NULL;
    return (ArrayRow){.count = count,
                      .numbers = g_bytes_new_static(numbers, numbers ? size : 0),
                      .order = g_bytes_new_static(order, order ? order_size(moments) : 0)};
}

static void save_part(QsSql *sql, int64_t id, const QsFitQuery *query, int part)
{
    int count = part == PROFILES ? query->fit->value_count : 1;
    ArrayRow *rows = g_new(ArrayRow, count);
    if (part == PROFILES) {
        const QsProfile *profiles = query->fit->profiles;
        for (int i = 0; i < count; i++)
            rows[i] = borrow(profiles[i].count, profiles[i].sums,
                             profile_size(&query->calibration->values[i]), NULL);
    } else {
        const QsMoments *moments = query->fit->moments[part];
        *rows = borrow(moments->rows, moments->squares, squares_size(moments), moments);
    }
    qs_rows_save(sql, &fit_arrays, id, rows, count);
    if (part != PROFILES)
        qs_spill_rest(query->fit->moments[part]->storage);
    free_rows(rows, count);
}

static void *copy_bytes(GBytes *bytes)
{
    return g_memdup2(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static bool take_profiles(const QsFitQuery *query, const ArrayRow *rows, int count)
{
    const QsValueStats *stats = query->calibration->values;
    bool whole = count == query->fit->value_count;
    for (int i = 0; whole && i < count; i++) {
        size_t size = g_bytes_get_size(rows[i].numbers);
        whole = size == profile_size(&stats[i]) || (size == 0 && rows[i].count == 0);
    }
    if (!whole)
        return false;
    query->fit->profiles = g_new0(QsProfile, count);
    for (int i = 0; i < count; i++) {
        double *sums = copy_bytes(rows[i].numbers);
        int64_t channels = stats[i].channel_count;
        if (sums)
            query->fit->profiles[i] = (QsProfile){.count = rows[i].count,
                                                  .sums = sums,
                                                  .squares = sums + channels,
                                                  .bins = sums + 2 * channels};
    }
    return true;
}

static bool take_moments(const QsFitQuery *query, int layer, const ArrayRow *row)
{
    const QsModel *model = query->calibration->model;
    QsWeightMatrix matrix;
    if (!qs_layer_matrix(model, &model->layers[layer], &matrix))
        return false;
    QsMoments *moments = qs_moments_new(&matrix, NULL);
    size_t ordered = g_bytes_get_size(row->order);
    if (!moments || g_bytes_get_size(row->numbers) != squares_size(moments) ||
        (ordered && ordered != order_size(moments))) {
        qs_moments_free(moments);
        return false;
    }
    memcpy(moments->squares, g_bytes_get_data(row->numbers, NULL), squares_size(moments));
    qs_spill_rest(moments->storage);
    moments->order = copy_bytes(row->order);
    moments->rows = row->count;
    query->fit->moments[layer] = moments;
    return true;
}

static bool is_wanted(const QsFitQuery *query, int part, bool gathered)
{
    return part == PROFILES
               ? query->profiles && gathered == (query->fit->profiles != NULL)
               : query->moments[part] && gathered == (query->fit->moments[part] != NULL);
}

static int64_t find_part(QsSql *sql, const QsFitQuery *query, int part)
{
    return qs_sql_run(sql, "SELECT id FROM fits WHERE key = ? AND layer_position = ?", "si",
                      query->key, part);
}

static void load_part(QsStore *store, const QsFitQuery *query, int part)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_READ);
    int64_t id = find_part(sql, query, part);
    int count;
    ArrayRow *rows = qs_rows_load(sql, &fit_arrays, id, &count);
    bool taken = qs_store_end_quietly(store, "read the remedies' statistics") &&
                 (part == PROFILES ? take_profiles(query, rows, count)
                                   : count == 1 && take_moments(query, part, rows));
    free_rows(rows, count);
    if (id && !taken) {
        qs_sql_begin(sql, QS_SQL_WRITE);
        qs_sql_run(sql, "DELETE FROM fits WHERE id = ?", "l", id);
        qs_store_end_quietly(store, "drop the remedies' statistics");
    }
}

void qs_store_load_fit(QsStore *store, const QsFitQuery *query)
{
    for (int part = PROFILES; part < query->fit->layer_count; part++)
        if (is_wanted(query, part, false))
            load_part(store, query, part);
}

void qs_store_save_fit(QsStore *store, const QsFitQuery *query)
{
    QsSql *sql = store->sql;
    bool lacks = false;
    /* In memory it would be a second copy that nothing reads. */
    if (store->in_memory)
        return;
    qs_sql_begin(sql, QS_SQL_READ);
    for (int part = PROFILES; !lacks && part < query->fit->layer_count; part++)
        lacks = is_wanted(query, part, true) && !find_part(sql, query, part);
    if (!qs_store_end_quietly(store, "read the remedies' statistics") || !lacks)
        return;

    qs_sql_begin(sql, QS_SQL_WRITE);
    int64_t model_id = qs_model_row(sql, query->calibration->model);
    /* They can be as large as the model, so only those of its latest samples are kept. */
    qs_sql_run(sql, "DELETE FROM fits WHERE model_id = ? AND key != ?", "ls", model_id, query->key);
    qs_sql_run(sql,
               "DELETE FROM fits WHERE model_id IN (SELECT model_id FROM fits WHERE model_id != ?"
               " GROUP BY model_id ORDER BY max(id) DESC LIMIT -1 OFFSET ?)",
               "li", model_id, KEPT_MODELS - 1);
    for (int part = PROFILES; part < query->fit->layer_count; part++) {
        if (!is_wanted(query, part, true) || find_part(sql, query, part))
            continue;
        qs_sql_run(sql, "INSERT INTO fits (model_id, key, layer_position) VALUES (?, ?, ?)", "lsi",
                   model_id, query->key, part);
        save_part(sql, qs_sql_inserted_id(sql), query, part);
    }
    qs_store_end_quietly(store, "save the remedies' statistics");
}
