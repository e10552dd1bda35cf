/* Which stored models are versions of one file. Names cannot tell: a/model.onnx and b/model.onnx
 * share a database by default. */
#include "storage/database/database.h"

#include <stdlib.h>
#include <string.h>

/* The absolute path of the folder that holds a file, ending in a slash. */
static char *folder_of(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real = realpath(folder, NULL);
    g_autofree char *absolute = g_canonicalize_filename(real ? real : folder, NULL);
    return g_build_filename(absolute, "/", NULL);
}

/* Relative to the database's folder if it lies below it, so that the two can move together. */
static char *stored_path(const QsStore *store, const char *path)
{
    g_autofree char *home = folder_of(store->path), *folder = folder_of(path);
    g_autofree char *name = g_path_get_basename(path);
    return g_strconcat(folder + (g_str_has_prefix(folder, home) ? strlen(home) : 0), name, NULL);
}

void qs_store_save_model_path(QsStore *store, const QsModel *model)
{
    QsSql *sql = store->sql;
    g_autofree char *path = stored_path(store, model->path);
    qs_sql_begin(sql, QS_SQL_READ);
    bool is_known = qs_sql_run(sql,
                               "SELECT 1 FROM model_paths JOIN models ON id = model_id"
                               " WHERE sha256 = ? AND path = ?",
                               "ss", model->digest, path);
    if (!qs_store_end_quietly(store, "read the model's path") || is_known)
        return;
    qs_sql_begin(sql, QS_SQL_WRITE);
    int64_t id = qs_model_row(sql, model);
    qs_sql_run(sql, "INSERT OR IGNORE INTO model_paths VALUES (?, ?)", "ls", id, path);
    qs_store_end_quietly(store, "save the model's path");
}

/* Whether the model was also used at another path, where there still is a file. */
static bool is_shared(const QsStore *store, int64_t id, const char *path)
{
    g_autofree char *home = folder_of(store->path);
    QsQuery *query =
        qs_sql_query(store->sql, "SELECT path FROM model_paths WHERE model_id = ? AND path != ?",
                     "ls", id, path);
    while (qs_sql_next(store->sql, query)) {
        g_autofree char *other = g_canonicalize_filename(qs_query_text(query, 0), home);
        if (g_file_test(other, G_FILE_TEST_EXISTS))
            return true;
    }
    return false;
}

bool qs_history_limit(QsStore *store, const char *path, const char *digest, bool to_forget,
                      GError **error)
{
    QsSql *sql = store->sql;
    g_autofree char *stored = stored_path(store, path), *name = g_path_get_basename(path);
    g_autoptr(GString) ids = g_string_new(NULL);
    qs_sql_begin(sql, QS_SQL_READ);
    /* The name is a last resort: where no path was recorded, or the one given leads nowhere. */
    QsQuery *query = qs_sql_query(
        sql,
        "SELECT id FROM models WHERE sha256 = ?1"
        " OR id IN (SELECT model_id FROM model_paths WHERE path = ?2)"
        " OR name = ?3 AND (?1 IS NULL OR id NOT IN (SELECT model_id FROM model_paths))",
        "sss", digest, stored, to_forget ? NULL : name);
    while (qs_sql_next(sql, query)) {
        int64_t id = qs_query_integer(query, 0);
        if (!to_forget || !is_shared(store, id, stored))
            g_string_append_printf(ids, "%s%" G_GINT64_FORMAT, ids->len ? "," : "", id);
    }
    g_free(store->scope);
    store->scope = g_strdup_printf("[%s]", ids->str);
    if (!qs_store_end(store, "read the history", error))
        return false;
    return ids->len > 0 || !to_forget ||
           qs_fail(error, QS_ERROR_INVALID,
                   "%s has no run that belongs to %s alone, so nothing was forgotten; give runs by "
                   "number, or give --db in place of the model to reach every model in it",
                   store->path, path);
}
