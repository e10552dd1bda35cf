/* Saving configs, and pairing them with their results as entries of the history. */
#include "storage/config_json.h"
#include "storage/database/database.h"

#include <string.h>

/* An earlier run of the same config on other samples must not be shown as this one's, so an
 * entry only gets a result that this store has itself saved or loaded. */
typedef struct {
    QsAnalysis analysis;
    char key[];
} SeenResult;

int64_t qs_model_row(QsSql *sql, const QsModel *model)
{
    qs_sql_run(sql,
               "INSERT INTO models (name, sha256) VALUES (?1, ?2)"
               " ON CONFLICT (sha256) DO UPDATE SET name = ?1 WHERE name != ?1",
               "ss", model->name, model->digest);
    return qs_sql_run(sql, "SELECT id FROM models WHERE sha256 = ?", "s", model->digest);
}

static int64_t find_config(QsSql *sql, const QsModel *model, const char *digest)
{
    return qs_sql_run(sql,
                      "SELECT c.id FROM configs c JOIN models m ON m.id = model_id"
                      " WHERE sha256 = ? AND digest = ?",
                      "ss", model->digest, digest);
}

int64_t qs_config_row(QsSql *sql, const QsConfig *config)
{
    const QsModel *model = config->model;
    int64_t model_id = qs_model_row(sql, model);
    g_autofree char *digest = qs_config_digest(config);
    int64_t id = find_config(sql, model, digest);
    if (id)
        return id;

    int edited = 0;
    for (int i = 0; i < model->row_count; i++)
        edited += qs_config_is_edited(config, model->rows[i]);
    g_autofree char *json = qs_config_to_json(config, NULL);
    qs_sql_run(sql,
               "INSERT INTO configs (model_id, digest, target, edited_layers, json)"
               " VALUES (?, ?, ?, ?, ?)",
               "lssis", model_id, digest, config->target->name, edited, json);
    id = qs_sql_inserted_id(sql);

    QsSettings generic = qs_target_defaults(qs_target_find(NULL, NULL));
    for (int i = 0; i < model->row_count; i++) {
        int layer = model->rows[i];
        g_autofree char *settings = qs_settings_difference(&generic, &config->layers[layer]);
        qs_sql_run(sql, "INSERT INTO config_layers VALUES (?, ?, ?, ?, ?, ?)", "lissss", id, layer,
                   model->layers[layer].name, model->layers[layer].op,
                   qs_precision_name(config->layers[layer].precision), settings);
    }
    return id;
}

char *qs_config_row_json(QsSql *sql, int64_t id)
{
    QsQuery *query = qs_sql_query(sql, "SELECT json FROM configs WHERE id = ?", "l", id);
    return qs_sql_next(sql, query) ? g_strdup(qs_query_text(query, 0)) : NULL;
}

/* The key of the fullest result seen for the config, or NULL. The caller frees it. */
static char *seen_key(QsStore *store, const char *digest)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);
    const SeenResult *seen = g_hash_table_lookup(store->results, digest);
    return seen ? g_strdup(seen->key) : NULL;
}

/* False, remembering nothing, if a fuller one was seen. */
static bool remember(QsStore *store, const char *digest, const char *key, QsAnalysis analysis)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);
    SeenResult *seen = g_hash_table_lookup(store->results, digest);
    if (seen && seen->analysis > analysis)
        return false;
    size_t size = strlen(key) + 1;
    seen = g_malloc(sizeof *seen + size);
    seen->analysis = analysis;
    memcpy(seen->key, key, size);
    g_hash_table_insert(store->results, g_strdup(digest), seen);
    return true;
}

#define RESULT_OF(parameter) "(SELECT id FROM results WHERE key = " parameter ")"
/* The entries of config ?1 that have no result, or one (?3) that the result ?2 supersedes. */
#define WAITING                                                                                    \
    "config_id = ?1 AND (result_id IS NULL OR ?2 != ?3 AND result_id = " RESULT_OF("?3") ")"
#define RECORDED                                                                                   \
    "EXISTS (SELECT 1 FROM history WHERE config_id = ?1 AND result_id = " RESULT_OF("?2") ")"

bool qs_history_lacks(QsStore *store, const char *key, const QsResult *result)
{
    g_autofree char *digest = qs_config_digest(result->plan->config);
    g_autofree char *earlier = seen_key(store, digest);
    int64_t config_id = find_config(store->sql, result->plan->model, digest);
    bool lacks =
        qs_sql_run(store->sql,
                   "SELECT EXISTS (SELECT 1 FROM history WHERE " WAITING ")"
                   " OR ?4 AND NOT " RECORDED,
                   "lssi", config_id, key, earlier, result->analysis > QS_ANALYSIS_OUTPUTS);
    if (!lacks)
        remember(store, digest, key, result->analysis);
    return lacks;
}

void qs_history_attach(QsStore *store, const char *key, const QsResult *result)
{
    const QsConfig *config = result->plan->config;
    g_autofree char *digest = qs_config_digest(config);
    g_autofree char *earlier = seen_key(store, digest);
    if (!remember(store, digest, key, result->analysis))
        return;
    int64_t config_id = qs_config_row(store->sql, config);
    qs_sql_run(store->sql, "UPDATE history SET result_id = " RESULT_OF("?2") " WHERE " WAITING,
               "lss", config_id, key, earlier);
    if (result->analysis > QS_ANALYSIS_OUTPUTS)
        qs_sql_run(store->sql,
                   "INSERT INTO history (config_id, result_id, change, resumable)"
                   " SELECT ?1, " RESULT_OF("?2") ", 'measured', 0 WHERE NOT " RECORDED,
                   "ls", config_id, key);
}

int64_t qs_history_run_of(QsStore *store, const QsConfig *config)
{
    g_autofree char *digest = qs_config_digest(config);
    g_autofree char *key = seen_key(store, digest);
    return qs_sql_run(store->sql, "SELECT max(id) FROM history WHERE result_id = " RESULT_OF("?"),
                      "s", key);
}

bool qs_store_save_config(QsStore *store, const QsConfig *config, const char *change,
                          GError **error)
{
    QsSql *sql = store->sql;
    g_autofree char *digest = qs_config_digest(config);
    qs_sql_begin(sql, QS_SQL_WRITE);
    int64_t config_id = qs_config_row(sql, config);
    g_autofree char *key = seen_key(store, digest);
    /* The result or the search may have arrived first, and made the newest entry for itself. */
    int64_t adopted = qs_sql_run(
        sql,
        "SELECT id FROM history WHERE id = (SELECT max(id) FROM history) AND NOT"
        " resumable AND config_id = ?1 AND (result_id IS NULL OR result_id = " RESULT_OF("?2") ")",
        "ls", config_id, key);
    if (adopted)
        qs_sql_run(sql,
                   "UPDATE history SET change = ?1, resumable = 1, result_id = " RESULT_OF(
                       "?2") " WHERE id = ?3",
                   "ssl", change, key, adopted);
    else
        qs_sql_run(sql,
                   "INSERT INTO history (config_id, result_id, change, resumable)"
                   " VALUES (?1, " RESULT_OF("?2") ", ?3, 1)",
                   "lss", config_id, key, change);
    return qs_store_end(store, "save the config", error);
}

QsConfig *qs_history_restore(QsStore *store, int64_t id, const QsModel *model, GError **error)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_READ);
    g_autofree char *json = qs_config_row_json(
        sql, qs_sql_run(sql, "SELECT config_id FROM history WHERE id = ?", "l", id));
    if (!json)
        qs_sql_fail(sql, "there is no run %" G_GINT64_FORMAT, id);
    if (!qs_store_end(store, "read the config", error) || !json)
        return NULL;
    g_autofree char *origin = g_strdup_printf("run %" G_GINT64_FORMAT " of %s", id, store->path);
    return qs_config_from_json(json, strlen(json), origin, model, NULL, error);
}

QsConfig *qs_store_last_config(QsStore *store, const QsModel *model, GError **error)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_READ);
    /* Failing this very file, one of its name: edits carry over to retrained weights. */
    QsQuery *query = qs_sql_query(
        sql,
        "SELECT h.id, sha256 = ?1 AS same FROM history h JOIN configs c ON c.id = config_id"
        " JOIN models m ON m.id = model_id WHERE resumable AND (sha256 = ?1 OR name = ?2)"
        " ORDER BY same DESC, h.id DESC LIMIT 1",
        "ss", model->digest, model->name);
    int64_t id = qs_sql_next(sql, query) ? qs_query_integer(query, 0) : 0;
    bool same = id && qs_query_integer(query, 1);
    if (!qs_store_end(store, "read the config", error) || !id)
        return NULL;
    if (same)
        return qs_history_restore(store, id, model, error);
    QsConfig *config = qs_history_restore(store, id, model, NULL);
    g_async_queue_push(store->notes,
                       g_strdup_printf("%s has changed since it was last edited; %s", model->name,
                                       config ? "those edits carry over"
                                              : "those edits do not fit it and are left out"));
    return config;
}
