/* Calibrations: exact arrays as blobs, and beside them a coarse histogram for people to query. */
#include "storage/database/database.h"

#include <math.h>
#include <string.h>

#define SHOWN_BINS 64
/* Each takes megabytes, and one more comes with every change to the samples or the model. */
#define KEPT_CALIBRATIONS 8

typedef struct {
    QsCalibration figures;
    const char *engine;
    GBytes *macs;
} CalibrationRow;

static const QsSqlTable calibrations = {
    .name = "calibrations",
    .owner = "model_id",
    .row_size = sizeof(CalibrationRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(CalibrationRow, engine, "engine"),
            QS_SHOWN_COLUMN(CalibrationRow, figures.sample_count, "samples"),
            QS_COLUMN(CalibrationRow, figures.description, "description"),
            QS_COLUMN(CalibrationRow, figures.has_images, "has_images"),
            QS_COLUMN(CalibrationRow, figures.readiness.range_growth, "range_growth"),
            QS_COLUMN(CalibrationRow, figures.readiness.worst_range_growth, "worst_range_growth"),
            QS_COLUMN(CalibrationRow, figures.readiness.worst_value, "worst_tensor"),
            QS_COLUMN(CalibrationRow, figures.readiness.held_out_clipped, "held_out_clipped"),
            QS_COLUMN(CalibrationRow, figures.readiness.ready, "ready"),
            QS_COLUMN(CalibrationRow, macs, "macs"),
            {0},
        },
};

enum { DIMS, BINS, SAMPLE_MIN, SAMPLE_MAX, CHANNEL_MIN, CHANNEL_MAX, ARRAY_COUNT };

typedef struct {
    QsValueStats stats;
    char *tensor, *shape, *counts;
    GBytes *arrays[ARRAY_COUNT];
} HistogramRow;

static const QsSqlTable histograms = {
    .name = "histograms",
    .owner = "calibration_id",
    .row_size = sizeof(HistogramRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(HistogramRow, tensor, "tensor"),
            QS_SHOWN_COLUMN(HistogramRow, shape, "shape"),
            QS_SHOWN_COLUMN(HistogramRow, counts, "counts"),
            QS_COLUMN(HistogramRow, stats.seen, "seen"),
            QS_COLUMN(HistogramRow, stats.distribution.count, "count"),
            QS_COLUMN(HistogramRow, stats.distribution.zeros, "zeros"),
            QS_COLUMN(HistogramRow, stats.distribution.min, "min"),
            QS_COLUMN(HistogramRow, stats.distribution.max, "max"),
            QS_COLUMN(HistogramRow, stats.first_sample, "first_sample"),
            QS_COLUMN(HistogramRow, stats.min_sample, "min_sample"),
            QS_COLUMN(HistogramRow, stats.max_sample, "max_sample"),
            QS_COLUMN(HistogramRow, stats.non_finite, "non_finite"),
            QS_COLUMN(HistogramRow, stats.non_finite_sample, "non_finite_sample"),
            QS_COLUMN(HistogramRow, stats.channel_axis, "channel_axis"),
            QS_COLUMN(HistogramRow, arrays[DIMS], "dims"),
            QS_COLUMN(HistogramRow, arrays[BINS], "bins"),
            QS_COLUMN(HistogramRow, arrays[SAMPLE_MIN], "sample_min"),
            QS_COLUMN(HistogramRow, arrays[SAMPLE_MAX], "sample_max"),
            QS_COLUMN(HistogramRow, arrays[CHANNEL_MIN], "channel_min"),
            QS_COLUMN(HistogramRow, arrays[CHANNEL_MAX], "channel_max"),
            {0},
        },
};

#define BORROW(array, count) g_bytes_new_static((array), sizeof *(array) * (size_t)(count))
#define LENGTH(bytes, Element) ((int)(g_bytes_get_size(bytes) / sizeof(Element)))

static void free_rows(HistogramRow *rows, int count)
{
    for (int i = 0; i < count; i++) {
        g_free(rows[i].shape);
        g_free(rows[i].counts);
        for (int array = 0; array < ARRAY_COUNT; array++)
            g_bytes_unref(rows[i].arrays[array]);
    }
    g_free(rows);
}

/* Whole numbers that add up to the count, as a JSON array. */
static char *shown_counts(const QsDistribution *distribution)
{
    if (distribution->count == 0)
        return NULL;
    if (distribution->min == distribution->max)
        return g_strdup_printf("[%lld]", llround(distribution->count));
    double counts[SHOWN_BINS] = {0};
    qs_distribution_rebin(distribution, distribution->min, distribution->max, counts, SHOWN_BINS);
    char text[SHOWN_BINS * 21 + 1];
    int length = 0;
    double below = 0;
    for (int i = 0; i < SHOWN_BINS; i++) {
        length += g_snprintf(text + length, sizeof text - (size_t)length, "%c%lld", i ? ',' : '[',
                             llround(below + counts[i]) - llround(below));
        below += counts[i];
    }
    return g_strconcat(text, "]", NULL);
}

static HistogramRow row_of(const QsValueStats *stats, char *tensor)
{
    const QsDistribution *distribution = &stats->distribution;
    return (HistogramRow){
        .stats = *stats,
        .tensor = tensor,
        .shape = stats->seen ? qs_shape_text(&stats->shape) : NULL,
        .counts = shown_counts(distribution),
        .arrays = {BORROW(stats->shape.dims, stats->shape.rank),
                   BORROW(distribution->bins, distribution->bin_count),
                   BORROW(distribution->sample_min, distribution->sample_count),
                   BORROW(distribution->sample_max, distribution->sample_count),
                   BORROW(stats->channel_min, stats->channel_count),
                   BORROW(stats->channel_max, stats->channel_count)},
    };
}

void qs_store_save_calibration(QsStore *store, const char *engine, const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    int count = model->graph->value_count;
    HistogramRow *rows = g_new(HistogramRow, count);
    for (int i = 0; i < count; i++)
        rows[i] = row_of(&calibration->values[i], model->graph->values[i].name);
    g_autoptr(GBytes) macs = BORROW(calibration->macs, model->layer_count);

    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    int64_t model_id = qs_model_row(sql, model);
    qs_sql_run(sql,
               "DELETE FROM calibrations WHERE id IN (SELECT id FROM calibrations"
               " ORDER BY id DESC LIMIT -1 OFFSET ?)",
               "i", KEPT_CALIBRATIONS - 1);
    int64_t id =
        qs_row_save(sql, &calibrations, model_id,
                    &(CalibrationRow){.figures = *calibration, .engine = engine, .macs = macs});
    for (int i = 0; i < calibration->sample_count; i++)
        qs_sql_run(sql, "INSERT INTO samples VALUES (?, ?, ?, ?)", "liss", id, i,
                   calibration->sample_names[i], calibration->sample_digests[i]);
    qs_rows_save(sql, &histograms, id, rows, count);
    /* Another process, other names or damage may have left one of the same samples. */
    qs_sql_run(sql,
               "DELETE FROM calibrations WHERE id != ?1 AND model_id = ? AND engine = ? AND"
               " samples = ? AND NOT EXISTS (SELECT digest FROM samples WHERE calibration_id ="
               " calibrations.id EXCEPT SELECT digest FROM samples WHERE calibration_id = ?1)",
               "llsi", id, model_id, engine, calibration->sample_count);
    qs_store_end_quietly(store, "save the calibration");
    free_rows(rows, count);
}

/* Two files with the same content are two samples, so digests are counted. */
static bool is_within(QsSql *sql, int64_t id, const QsDataset *dataset)
{
    g_autoptr(GHashTable) available = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree int *counts = g_new0(int, dataset->count);
    for (int i = 0; i < dataset->count; i++) {
        int *count = g_hash_table_lookup(available, dataset->samples[i].digest);
        if (!count)
            g_hash_table_insert(available, dataset->samples[i].digest, count = &counts[i]);
        ++*count;
    }
    QsQuery *query =
        qs_sql_query(sql, "SELECT digest FROM samples WHERE calibration_id = ?", "l", id);
    while (qs_sql_next(sql, query)) {
        int *count = g_hash_table_lookup(available, qs_query_text(query, 0));
        if (!count || --*count < 0)
            return false;
    }
    return true;
}

static void *take_array(HistogramRow *row, int array)
{
    size_t size;
    return g_bytes_unref_to_data(g_steal_pointer(&row->arrays[array]), &size);
}

static bool take_stats(QsValueStats *stats, HistogramRow *row)
{
    int rank = LENGTH(row->arrays[DIMS], int64_t);
    if (rank > QS_MAX_RANK)
        return false;
    *stats = row->stats;
    stats->shape.rank = rank;
    if (rank > 0)
        memcpy(stats->shape.dims, g_bytes_get_data(row->arrays[DIMS], NULL),
               sizeof(int64_t) * (size_t)rank);
    stats->distribution.bin_count = LENGTH(row->arrays[BINS], QsBin);
    stats->distribution.bins = take_array(row, BINS);
    stats->distribution.sample_count = LENGTH(row->arrays[SAMPLE_MIN], float);
    stats->distribution.sample_min = take_array(row, SAMPLE_MIN);
    stats->distribution.sample_max = take_array(row, SAMPLE_MAX);
    stats->channel_count = LENGTH(row->arrays[CHANNEL_MIN], float);
    stats->channel_min = take_array(row, CHANNEL_MIN);
    stats->channel_max = take_array(row, CHANNEL_MAX);
    return true;
}

static bool load_histograms(QsSql *sql, int64_t id, QsCalibration *calibration)
{
    int count;
    HistogramRow *rows = qs_rows_load(sql, &histograms, id, &count);
    bool whole = count == calibration->model->graph->value_count;
    for (int i = 0; whole && i < count; i++)
        whole = take_stats(&calibration->values[i], &rows[i]);
    free_rows(rows, count);
    return whole;
}

static bool load_samples(QsSql *sql, int64_t id, QsCalibration *calibration)
{
    QsQuery *query = qs_sql_query(
        sql, "SELECT name, digest FROM samples WHERE calibration_id = ? ORDER BY position", "l",
        id);
    calibration->sample_names = g_new0(char *, calibration->sample_count + 1);
    calibration->sample_digests = g_new0(char *, calibration->sample_count + 1);
    for (int i = 0; i < calibration->sample_count; i++) {
        if (!qs_sql_next(sql, query))
            return false;
        calibration->sample_names[i] = g_strdup(qs_query_text(query, 0));
        calibration->sample_digests[i] = g_strdup(qs_query_text(query, 1));
    }
    return !qs_sql_next(sql, query);
}

static bool load_figures(QsSql *sql, int64_t id, QsCalibration *calibration)
{
    CalibrationRow row = {0};
    if (!qs_row_load(sql, &calibrations, id, &row))
        return false;
    calibration->description = row.figures.description;
    calibration->has_images = row.figures.has_images;
    calibration->readiness = row.figures.readiness;
    g_autoptr(GBytes) macs = row.macs;
    size_t size = sizeof(double) * (size_t)calibration->model->layer_count;
    if (g_bytes_get_size(macs) != size)
        return false;
    if (size > 0)
        memcpy(calibration->macs, g_bytes_get_data(macs, NULL), size);
    int worst = calibration->readiness.worst_value;
    return worst >= QS_NONE && worst < calibration->model->graph->value_count;
}

QsCalibration *qs_store_load_calibration(QsStore *store, const char *engine, const QsModel *model,
                                         const QsDataset *dataset)
{
    QsSql *sql = store->sql;
    g_autoptr(QsCalibration) calibration = NULL;
    qs_sql_begin(sql, QS_SQL_READ);
    QsQuery *query = qs_sql_query(
        sql,
        "SELECT c.id, samples FROM calibrations c JOIN models m ON m.id = model_id WHERE sha256 = ?"
        " AND engine = ? AND samples BETWEEN 1 AND ? ORDER BY samples DESC, c.id DESC",
        "ssi", model->digest, engine, dataset->count);
    while (!calibration && qs_sql_next(sql, query)) {
        int64_t id = qs_query_integer(query, 0);
        if (!is_within(sql, id, dataset))
            continue;
        calibration = qs_calibration_new(model);
        calibration->sample_count = (int)qs_query_integer(query, 1);
        if (!load_figures(sql, id, calibration) || !load_samples(sql, id, calibration) ||
            !load_histograms(sql, id, calibration))
            qs_sql_fail(sql, "its rows were changed, so it is made again");
    }
    if (!qs_store_end_quietly(store, "read the calibration"))
        return NULL;
    return g_steal_pointer(&calibration);
}
