/* Reading, naming and forgetting the entries of the history. */
#include "storage/database/database.h"

#include <string.h>

#define SELECT_ENTRIES                                                                             \
    "SELECT h.id, h.time, name, sha256, digest, target, change, checkpoint, edited_layers,"        \
    " result_id, analysis, samples, sqnr_db, int8_mac_share, agreement, weight_bytes, json,"       \
    " held_out FROM history h JOIN configs c ON c.id = h.config_id JOIN models m ON m.id = "       \
    "model_id"                                                                                     \
    " LEFT JOIN results r ON r.id = result_id"

static char *text_at(QsQuery *query, int column)
{
    return g_strdup(qs_query_has(query, column) ? qs_query_text(query, column) : "");
}

static QsHistoryEntry read_entry(QsQuery *query)
{
    return (QsHistoryEntry){
        .id = qs_query_integer(query, 0),
        .time = text_at(query, 1),
        .model = text_at(query, 2),
        .model_digest = text_at(query, 3),
        .config_digest = text_at(query, 4),
        .target = text_at(query, 5),
        .change = text_at(query, 6),
        .checkpoint = g_strdup(qs_query_text(query, 7)),
        .edited_layers = (int)qs_query_integer(query, 8),
        .has_result = qs_query_has(query, 9) && qs_query_has(query, 12),
        .analysis = (QsAnalysis)MIN((uint64_t)qs_query_integer(query, 10), QS_ANALYSIS_FULL),
        .samples = (int)qs_query_integer(query, 11),
        .held_out = qs_query_integer(query, 17) != 0,
        .sqnr_db = qs_query_real(query, 12),
        .int8_mac_share = qs_query_real(query, 13),
        .agreement = qs_query_real(query, 14),
        .weight_bytes = qs_query_integer(query, 15),
    };
}

static void free_entry(void *entry)
{
    qs_history_entry_clear(entry);
    g_free(entry);
}

GPtrArray *qs_history_list(QsStore *store, const QsModel *model, GError **error)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(free_entry);
    qs_sql_begin(store->sql, QS_SQL_READ);
    QsQuery *query = qs_sql_query(
        store->sql,
        SELECT_ENTRIES " WHERE (?1 IS NULL OR sha256 = ?1 OR name = ?2) AND " QS_IN_SCOPE(
            "m.id", "?3") " ORDER BY h.id",
        "sss", model ? model->digest : NULL, model ? model->name : NULL, store->scope);
    while (qs_sql_next(store->sql, query)) {
        QsHistoryEntry entry = read_entry(query);
        g_ptr_array_add(entries, g_memdup2(&entry, sizeof entry));
    }
    return qs_store_end(store, "read the history", error) ? g_steal_pointer(&entries) : NULL;
}

static bool is_number(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0';
}

bool qs_history_find(QsStore *store, const char *reference, int64_t *id, GError **error)
{
    static const char latest[] = "SELECT max(h.id) FROM history h JOIN configs c"
                                 " ON c.id = config_id WHERE " QS_IN_SCOPE("model_id", "?1");
    bool is_last = strcmp(reference, "last") == 0;
    const char *text = is_last                ? latest
                       : is_number(reference) ? "SELECT id FROM history WHERE id = ?"
                                              : "SELECT id FROM history WHERE checkpoint = ?";
    qs_sql_begin(store->sql, QS_SQL_READ);
    *id = qs_sql_run(store->sql, text, "s", is_last ? store->scope : reference);
    if (!qs_store_end(store, "read the history", error))
        return false;
    if (!*id)
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s has no run or checkpoint '%s'; `qscope history list` shows them",
                       store->path, reference);
    return true;
}

static QsLoss loss_at(QsQuery *query, int column)
{
    return (QsLoss){qs_query_real(query, column), qs_query_real(query, column + 1)};
}

static void read_layers(QsSql *sql, QsHistoryRecord *record)
{
    GArray *layers = g_array_new(false, false, sizeof(QsHistoryLayer));
    QsQuery *query = qs_sql_query(
        sql,
        "SELECT l.layer, l.op, coalesce(e.precision, l.precision), settings, samples,"
        " impact_samples, own_noise, own_signal, total_noise, total_signal, impact_noise,"
        " impact_signal, impact_is_estimate"
        " FROM history h JOIN config_layers l ON l.config_id = h.config_id"
        " LEFT JOIN layer_errors e ON e.result_id = h.result_id AND e.position = l.position"
        " AND e.layer = l.layer WHERE h.id = ? ORDER BY l.position",
        "l", record->entry.id);
    while (qs_sql_next(sql, query)) {
        QsHistoryLayer layer = {
            .name = text_at(query, 0),
            .op = text_at(query, 1),
            .precision = text_at(query, 2),
            .settings = text_at(query, 3),
            .has_errors = qs_query_integer(query, 4) > 0,
            .has_impact = qs_query_integer(query, 5) > 0,
            .impact_is_estimate = qs_query_integer(query, 12) != 0,
            .own = loss_at(query, 6),
            .total = loss_at(query, 8),
            .impact = loss_at(query, 10),
        };
        g_array_append_val(layers, layer);
    }
    record->layer_count = (int)layers->len;
    record->layers = (QsHistoryLayer *)g_array_free(layers, false);
}

static void require_entry(QsSql *sql, int64_t id)
{
    if (!qs_sql_run(sql, "SELECT 1 FROM history WHERE id = ?", "l", id))
        qs_sql_fail(sql, "there is no run %" G_GINT64_FORMAT, id);
}

QsHistoryRecord *qs_history_read(QsStore *store, int64_t id, GError **error)
{
    QsSql *sql = store->sql;
    g_autoptr(QsHistoryRecord) record = g_new0(QsHistoryRecord, 1);
    qs_sql_begin(sql, QS_SQL_READ);
    QsQuery *query = qs_sql_query(sql, SELECT_ENTRIES " WHERE h.id = ?", "l", id);
    if (qs_sql_next(sql, query)) {
        record->entry = read_entry(query);
        record->config_json = text_at(query, 16);
        read_layers(sql, record);
        record->deployments = qs_deployments_of_run(sql, id);
    } else {
        qs_sql_fail(sql, "there is no run %" G_GINT64_FORMAT, id);
    }
    return qs_store_end(store, "read the history", error) ? g_steal_pointer(&record) : NULL;
}

bool qs_history_name(QsStore *store, int64_t id, const char *name, GError **error)
{
    if (name && !*name)
        name = NULL;
    if (name && (is_number(name) || strcmp(name, "last") == 0))
        return qs_fail(error, QS_ERROR_INVALID,
                       "a checkpoint cannot be called '%s', which already names a run", name);
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    require_entry(sql, id);
    qs_sql_run(sql, "UPDATE history SET checkpoint = NULL WHERE checkpoint = ?", "s", name);
    qs_sql_run(sql, "UPDATE history SET checkpoint = ? WHERE id = ?", "sl", name, id);
    return qs_store_end(store, "name the checkpoint", error);
}

bool qs_history_forget(QsStore *store, int64_t id, GError **error)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    require_entry(sql, id);
    int64_t config = qs_sql_run(sql, "SELECT config_id FROM history WHERE id = ?", "l", id);
    int64_t model = qs_sql_run(sql, "SELECT model_id FROM configs WHERE id = ?", "l", config);
    qs_sql_run(sql, "DELETE FROM history WHERE id = ?", "l", id);
    qs_sql_run(sql,
               "DELETE FROM results WHERE config_id = ? AND NOT EXISTS"
               " (SELECT 1 FROM history h WHERE h.config_id = results.config_id"
               " AND h.result_id = results.id)",
               "l", config);
    qs_sql_run(sql,
               "DELETE FROM configs WHERE id = ?1 AND id NOT IN (SELECT config_id FROM history)"
               " AND id NOT IN (SELECT config_id FROM tuning_points)",
               "l", config);
    qs_sql_run(sql,
               "DELETE FROM models WHERE id = ? AND id NOT IN"
               " (SELECT model_id FROM history JOIN configs c ON c.id = config_id)",
               "l", model);
    qs_sql_script(sql, "DELETE FROM trials WHERE NOT EXISTS (SELECT 1 FROM models)");
    return qs_store_end(store, "forget the run", error);
}

/* Ends the transaction. */
static bool end_and_shrink(QsStore *store, GError **error)
{
    if (!qs_store_end(store, "forget anything", error))
        return false;
    qs_sql_shrink(store->sql);
    return true;
}

bool qs_history_forget_calibrations(QsStore *store, GError **error)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    qs_sql_run(sql, "DELETE FROM calibrations WHERE " QS_IN_SCOPE("model_id", "?1"), "s",
               store->scope);
    qs_sql_run(sql, "DELETE FROM fits WHERE " QS_IN_SCOPE("model_id", "?1"), "s", store->scope);
    return end_and_shrink(store, error);
}

bool qs_history_forget_all(QsStore *store, GError **error)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    qs_sql_run(sql, "DELETE FROM models WHERE " QS_IN_SCOPE("models.id", "?1"), "s", store->scope);
    qs_sql_script(sql, "DELETE FROM trials WHERE NOT EXISTS (SELECT 1 FROM models)");
    return end_and_shrink(store, error);
}
