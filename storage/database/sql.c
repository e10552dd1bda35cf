#include "storage/database/sql.h"

#include <math.h>
#include <sqlite3.h>

/* Another qscope holds its lock for milliseconds; this also outlasts a slow disk. */
#define BUSY_WAIT_MS 10000
#define BUSY_RETRY_MS 10

struct QsSql {
    sqlite3 *db;
    GMutex mutex;
    GHashTable *queries; /* prepared, by their text */
    GError *failure;
    int waited_ms;     /* for locks, since a save last got through */
    int changes_begun; /* SQLite's count of changed rows when the transaction began */
};

/* One allowance for all statements, so that a lock that is never released costs one wait. */
static int wait_for_lock(void *user, int attempts G_GNUC_UNUSED)
{
    QsSql *sql = user;
    if (sql->waited_ms >= BUSY_WAIT_MS)
        return false;
    sql->waited_ms += sqlite3_sleep(BUSY_RETRY_MS);
    return true;
}

static void finalize(void *query)
{
    sqlite3_finalize(query);
}

static bool check(QsSql *sql, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    bool content = status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
    if (!sql->failure)
        qs_error_set(&sql->failure, content ? QS_ERROR_INVALID : QS_ERROR_IO, "%s%s",
                     status == SQLITE_CORRUPT ? "it is damaged: " : "", sqlite3_errmsg(sql->db));
    return false;
}

static bool hand_over_failure(QsSql *sql, GError **error)
{
    if (!sql->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&sql->failure));
    return false;
}

static QsSql *open_database(const char *path, bool waits, GError **error)
{
    QsSql *sql = g_new0(QsSql, 1);
    g_mutex_init(&sql->mutex);
    sql->queries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
    /* A path that starts with "/" or "./" cannot be taken for a URI. */
    g_autofree char *name =
        path ? g_strconcat(g_path_is_absolute(path) ? "" : "./", path, NULL) : g_strdup(":memory:");
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (check(sql, sqlite3_open_v2(name, &sql->db, flags, NULL))) {
        sqlite3_busy_handler(sql->db, waits ? wait_for_lock : NULL, sql);
        /* The default rollback journal leaves one file, which works on network drives too. */
        qs_sql_script(sql, "PRAGMA foreign_keys = ON;"
                           "PRAGMA cache_size = -16384; PRAGMA secure_delete = OFF");
    }
    if (hand_over_failure(sql, error))
        return sql;
    qs_sql_close(sql);
    return NULL;
}

QsSql *qs_sql_open(const char *path, GError **error)
{
    return open_database(path, true, error);
}

void qs_sql_close(QsSql *sql)
{
    if (!sql)
        return;
    g_hash_table_unref(sql->queries);
    sqlite3_close(sql->db);
    g_mutex_clear(&sql->mutex);
    g_free(sql);
}

bool qs_sql_copy(QsSql *to, const char *path, bool waits, GError **error)
{
    QsSql *from = open_database(path, waits, error);
    if (!from)
        return false;
    sqlite3_backup *backup = sqlite3_backup_init(to->db, "main", from->db, "main");
    if (backup)
        sqlite3_backup_step(backup, -1);
    check(to, backup ? sqlite3_backup_finish(backup) : sqlite3_errcode(to->db));
    qs_sql_close(from);
    return hand_over_failure(to, error);
}

void qs_sql_begin(QsSql *sql, QsSqlAccess access)
{
    g_mutex_lock(&sql->mutex);
    sql->changes_begun = sqlite3_total_changes(sql->db);
    /* A reader that later wants to write is refused at once rather than made to wait. */
    qs_sql_script(sql, access == QS_SQL_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

bool qs_sql_end(QsSql *sql, GError **error)
{
    GHashTableIter queries;
    void *query;
    g_hash_table_iter_init(&queries, sql->queries);
    while (g_hash_table_iter_next(&queries, NULL, &query))
        sqlite3_reset(query);
    qs_sql_script(sql, "COMMIT");
    if (!sqlite3_get_autocommit(sql->db))
        sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
    bool done = hand_over_failure(sql, error);
    if (done && sqlite3_total_changes(sql->db) != sql->changes_begun)
        sql->waited_ms = 0;
    g_mutex_unlock(&sql->mutex);
    return done;
}

void qs_sql_fail(QsSql *sql, const char *format, ...)
{
    if (sql->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    sql->failure = g_error_new_valist(QS_ERROR, QS_ERROR_INVALID, format, arguments);
    va_end(arguments);
}

void qs_sql_script(QsSql *sql, const char *statements)
{
    if (!sql->failure)
        check(sql, sqlite3_exec(sql->db, statements, NULL, NULL, NULL));
}

void qs_sql_shrink(QsSql *sql)
{
    g_mutex_lock(&sql->mutex);
    /* If this fails the space is still used again. */
    sqlite3_exec(sql->db, "VACUUM", NULL, NULL, NULL);
    g_mutex_unlock(&sql->mutex);
}

static int bind_bytes(QsQuery *query, int parameter, const void *bytes, size_t size)
{
    return sqlite3_bind_blob64(query, parameter + 1, size ? bytes : "", size, SQLITE_STATIC);
}

static QsQuery *prepare(QsSql *sql, const char *text, const char *types, va_list *arguments)
{
    if (sql->failure)
        return NULL;
    QsQuery *query = g_hash_table_lookup(sql->queries, text);
    if (!query) {
        if (!check(sql, sqlite3_prepare_v2(sql->db, text, -1, &query, NULL)))
            return NULL;
        g_hash_table_insert(sql->queries, g_strdup(text), query);
    }
    sqlite3_reset(query);
    sqlite3_clear_bindings(query);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 'i') {
            sqlite3_bind_int(query, i + 1, va_arg(*arguments, int));
        } else if (types[i] == 'l') {
            sqlite3_bind_int64(query, i + 1, va_arg(*arguments, int64_t));
        } else if (types[i] == 'd') {
            sqlite3_bind_double(query, i + 1, va_arg(*arguments, double));
        } else if (types[i] == 's') {
            sqlite3_bind_text(query, i + 1, va_arg(*arguments, const char *), -1, SQLITE_STATIC);
        } else {
            const void *bytes = va_arg(*arguments, const void *);
            check(sql, bind_bytes(query, i, bytes, va_arg(*arguments, size_t)));
        }
    }
    return query;
}

QsQuery *qs_sql_query(QsSql *sql, const char *text, const char *types, ...)
{
    va_list arguments;
    va_start(arguments, types);
    QsQuery *query = prepare(sql, text, types, &arguments);
    va_end(arguments);
    return query;
}

bool qs_sql_next(QsSql *sql, QsQuery *query)
{
    if (sql->failure)
        return false;
    int status = sqlite3_step(query);
    return check(sql, status) && status == SQLITE_ROW;
}

int64_t qs_sql_run(QsSql *sql, const char *text, const char *types, ...)
{
    va_list arguments;
    va_start(arguments, types);
    QsQuery *query = prepare(sql, text, types, &arguments);
    va_end(arguments);
    int64_t first = qs_sql_next(sql, query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return first;
}

int64_t qs_sql_inserted_id(QsSql *sql)
{
    return sqlite3_last_insert_rowid(sql->db);
}

bool qs_query_has(QsQuery *query, int column)
{
    return sqlite3_column_type(query, column) != SQLITE_NULL;
}

int64_t qs_query_integer(QsQuery *query, int column)
{
    return sqlite3_column_int64(query, column);
}

double qs_query_real(QsQuery *query, int column)
{
    return qs_query_has(query, column) ? sqlite3_column_double(query, column) : NAN;
}

const char *qs_query_text(QsQuery *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

GBytes *qs_query_bytes(QsQuery *query, int column)
{
    const void *bytes = sqlite3_column_blob(query, column);
    return g_bytes_new(bytes, (size_t)sqlite3_column_bytes(query, column));
}

void qs_query_bind_integer(QsQuery *query, int parameter, int64_t number)
{
    sqlite3_bind_int64(query, parameter + 1, number);
}

void qs_query_bind_real(QsQuery *query, int parameter, double number)
{
    sqlite3_bind_double(query, parameter + 1, number);
}

void qs_query_bind_text(QsQuery *query, int parameter, char *text)
{
    sqlite3_bind_text(query, parameter + 1, text, -1, g_free);
}

void qs_query_bind_bytes(QsQuery *query, int parameter, GBytes *bytes)
{
    bind_bytes(query, parameter, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}
