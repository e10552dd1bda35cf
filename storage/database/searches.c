/* Finished searches, and the trials that let an unfinished one resume. */
#include "storage/config_json.h"
#include "storage/database/database.h"

#include <string.h>

/* Sets of trials; each search from another start or on other samples adds one. */
#define KEPT_TRIALS 16

typedef struct {
    QsTuning figures;
    const char *key;
} TuningRow;

static const QsSqlTable tunings = {
    .name = "tunings",
    .owner = "model_id",
    .row_size = sizeof(TuningRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(TuningRow, key, "key"),
            QS_COLUMN(TuningRow, figures.point_count, "points"),
            QS_COLUMN(TuningRow, figures.chosen, "chosen"),
            QS_COLUMN(TuningRow, figures.cost, "cost_kind"),
            QS_COLUMN(TuningRow, figures.fitted_samples, "fitted_samples"),
            QS_COLUMN(TuningRow, figures.judged_samples, "judged_samples"),
            QS_COLUMN(TuningRow, figures.missed, "missed"),
            QS_COLUMN(TuningRow, figures.interrupted, "interrupted"),
            {0},
        },
};

typedef struct {
    QsTunePoint figures;
    int64_t config_id;
} PointRow;

static const QsSqlTable tuning_points = {
    .name = "tuning_points",
    .owner = "tuning_id",
    .row_size = sizeof(PointRow),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(PointRow, config_id, "config_id"),
            QS_COLUMN(PointRow, figures.label, "label"),
            QS_COLUMN(PointRow, figures.cost, "cost"),
            QS_COLUMN(PointRow, figures.int8_mac_share, "int8_mac_share"),
            QS_COLUMN(PointRow, figures.sqnr_db, "sqnr_db"),
            QS_COLUMN(PointRow, figures.fitted_sqnr_db, "fitted_sqnr_db"),
            QS_ADDED_REAL(PointRow, figures.agreement, "agreement"),
            QS_ADDED_REAL(PointRow, figures.file_bytes, "file_bytes"),
            {0},
        },
};

void qs_store_save_tuning(QsStore *store, const char *key, const QsTuning *tuning)
{
    QsSql *sql = store->sql;
    g_autofree PointRow *points = g_new(PointRow, tuning->point_count);
    qs_sql_begin(sql, QS_SQL_WRITE);
    qs_sql_run(sql, "DELETE FROM tunings WHERE key = ?", "s", key);
    int64_t model_id = qs_model_row(sql, tuning->points[0].config->model);
    int64_t id = qs_row_save(sql, &tunings, model_id, &(TuningRow){*tuning, key});
    for (int i = 0; i < tuning->point_count; i++)
        points[i] = (PointRow){tuning->points[i], qs_config_row(sql, tuning->points[i].config)};
    qs_rows_save(sql, &tuning_points, id, points, tuning->point_count);
    qs_sql_run(sql,
               "INSERT INTO history (config_id, change, resumable) SELECT ?1, 'tune', 0"
               " WHERE NOT EXISTS (SELECT 1 FROM history WHERE config_id = ?1)",
               "l", points[tuning->chosen].config_id);
    qs_store_end_quietly(store, "save the search");
}

/* Without a model, the points get no configs. */
static bool load_points(QsSql *sql, int64_t id, const QsModel *model, QsTuning *tuning)
{
    int expected = tuning->point_count;
    g_autofree PointRow *rows = qs_rows_load(sql, &tuning_points, id, &tuning->point_count);
    tuning->points = g_new(QsTunePoint, tuning->point_count);
    bool whole =
        tuning->point_count == expected && tuning->chosen >= 0 && tuning->chosen < expected;
    for (int i = 0; i < tuning->point_count; i++) {
        g_autofree char *json = model ? qs_config_row_json(sql, rows[i].config_id) : NULL;
        tuning->points[i] = rows[i].figures;
        if (json)
            tuning->points[i].config =
                qs_config_from_json(json, strlen(json), "the database", model, NULL, NULL);
        whole = whole && (!model || tuning->points[i].config);
    }
    return whole;
}

/* Ends the transaction. */
static QsTuning *load_tuning(QsStore *store, int64_t id, const QsModel *model)
{
    g_autoptr(QsTuning) tuning = NULL;
    TuningRow row = {0};
    if (qs_row_load(store->sql, &tunings, id, &row)) {
        tuning = g_memdup2(&row.figures, sizeof row.figures);
        if (!load_points(store->sql, id, model, tuning) || tuning->cost > QS_COST_SIZE)
            qs_sql_fail(store->sql, "its rows were changed, so it runs again");
    }
    return qs_store_end_quietly(store, "read the search") ? g_steal_pointer(&tuning) : NULL;
}

QsTuning *qs_store_load_tuning(QsStore *store, const char *key, const QsModel *model)
{
    qs_sql_begin(store->sql, QS_SQL_READ);
    int64_t id = qs_sql_run(store->sql, "SELECT id FROM tunings WHERE key = ?", "s", key);
    return load_tuning(store, id, model);
}

QsTuning *qs_history_search(QsStore *store, int64_t id)
{
    qs_sql_begin(store->sql, QS_SQL_READ);
    int64_t tuning_id =
        qs_sql_run(store->sql,
                   "SELECT max(t.id) FROM tunings t"
                   " JOIN tuning_points p ON p.tuning_id = t.id AND p.position = t.chosen"
                   " JOIN history h ON h.config_id = p.config_id WHERE h.id = ?",
                   "l", id);
    return load_tuning(store, tuning_id, NULL);
}

static int64_t trial_checksum(GBytes *figures)
{
    return (int64_t)qs_key_bytes(0, g_bytes_get_data(figures, NULL), g_bytes_get_size(figures));
}

GBytes *qs_store_load_trial(QsStore *store, const char *key)
{
    GBytes *figures = NULL;
    qs_sql_begin(store->sql, QS_SQL_READ);
    QsQuery *query =
        qs_sql_query(store->sql, "SELECT figures, checksum FROM trials WHERE key = ?", "s", key);
    if (qs_sql_next(store->sql, query))
        figures = qs_query_bytes(query, 0);
    if (figures && trial_checksum(figures) != qs_query_integer(query, 1))
        g_clear_pointer(&figures, g_bytes_unref);
    qs_store_end_quietly(store, "read the search");
    return figures;
}

void qs_store_save_trial(QsStore *store, const char *key, GBytes *figures)
{
    qs_sql_begin(store->sql, QS_SQL_WRITE);
    qs_sql_run(store->sql, "INSERT OR REPLACE INTO trials VALUES (?, ?, ?)", "sbl", key,
               g_bytes_get_data(figures, NULL), g_bytes_get_size(figures), trial_checksum(figures));
    qs_sql_run(store->sql,
               "DELETE FROM trials WHERE rowid NOT IN"
               " (SELECT rowid FROM trials ORDER BY rowid DESC LIMIT ?)",
               "i", KEPT_TRIALS);
    qs_store_end_quietly(store, "save the search");
}
