/* Opening the database, and telling the user when it lets them down. */
#include "storage/database/database.h"
#include "storage/database/schema.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void tell_once(QsStore *store, char *note)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);
    if (g_hash_table_add(store->told, note))
        g_async_queue_push(store->notes, g_strdup(note));
}

static QsStore *new_store(const char *path)
{
    QsStore *store = g_new0(QsStore, 1);
    store->path = g_strdup(path);
    store->notes = g_async_queue_new_full(g_free);
    g_mutex_init(&store->mutex);
    store->told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    store->results = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return store;
}

static bool check_writable(const char *path, GError **error)
{
    /* The journal is made beside the file. */
    g_autofree char *folder = g_path_get_dirname(path);
    if (access(folder, W_OK) != 0 || (access(path, W_OK) != 0 && errno != ENOENT))
        return qs_fail(error, QS_ERROR_IO, "%s", g_strerror(errno));
    return true;
}

static bool open_file(QsStore *store, GError **error)
{
    store->sql = qs_sql_open(store->path, error);
    return store->sql && qs_schema_prepare(store->sql, &qs_schema, error);
}

/* Starts from what the file holds, if it can be read. */
static bool open_memory(QsStore *store, const char *source, GError **error)
{
    /* A file that may be written has been tried already, and any lock on it waited for. */
    bool waits = source && !check_writable(source, NULL);
    qs_sql_close(store->sql);
    store->sql = qs_sql_open(NULL, error);
    store->in_memory = true;
    g_autoptr(GError) cause = NULL;
    if (source && access(source, R_OK) == 0)
        qs_sql_copy(store->sql, source, waits, &cause);
    if (g_error_matches(cause, QS_ERROR, QS_ERROR_INVALID))
        return qs_fail(error, QS_ERROR_INVALID, "%s", cause->message);
    return qs_schema_prepare(store->sql, &qs_schema, error);
}

static bool open_file_or_memory(QsStore *store, GError **error)
{
    if (strcmp(store->path, ":memory:") == 0)
        return open_memory(store, NULL, error);
    if (!qs_schema_check_header(store->path, error))
        return false;
    g_autoptr(GError) cause = NULL;
    if (check_writable(store->path, &cause) && open_file(store, &cause))
        return true;
    if (cause->code != QS_ERROR_IO)
        return qs_fail(error, cause->code, "%s", cause->message);
    tell_once(store, g_strdup_printf("cannot write the database %s: %s; carrying on in memory, so "
                                     "nothing is kept (--db names another file)",
                                     store->path, cause->message));
    return open_memory(store, store->path, error);
}

static QsStore *refuse(const char *path, const GError *cause, GError **error)
{
    qs_error_set(error, cause->code,
                 "cannot use the database %s: %s. It was left as it is; move it away, or name "
                 "another with --db",
                 path, cause->message);
    return NULL;
}

QsStore *qs_store_open(const char *path, GError **error)
{
    g_autoptr(QsStore) store = new_store(path);
    g_autoptr(GError) cause = NULL;
    if (!open_file_or_memory(store, &cause))
        return refuse(path, cause, error);
    return g_steal_pointer(&store);
}

QsStore *qs_store_open_existing(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        qs_error_set(error, QS_ERROR_IO, "there is no database %s; name one with --db", path);
        return NULL;
    }
    g_autoptr(QsStore) store = new_store(path);
    g_autoptr(GError) cause = NULL;
    /* A read-only file of an older format can be upgraded only in a copy. */
    bool is_read_only = access(path, R_OK) == 0 && !check_writable(path, NULL);
    if (!qs_schema_check_header(path, &cause) ||
        !(is_read_only ? open_memory(store, path, &cause) : open_file(store, &cause)))
        return refuse(path, cause, error);
    return g_steal_pointer(&store);
}

void qs_store_free(QsStore *store)
{
    if (!store)
        return;
    qs_sql_close(store->sql);
    g_hash_table_unref(store->results);
    g_hash_table_unref(store->told);
    g_mutex_clear(&store->mutex);
    g_async_queue_unref(store->notes);
    g_free(store->scope);
    g_free(store->path);
    g_free(store);
}

const char *qs_store_path(const QsStore *store)
{
    return store->path;
}

bool qs_store_is_on_disk(const QsStore *store)
{
    return !store->in_memory;
}

char *qs_store_take_note(QsStore *store)
{
    return g_async_queue_try_pop(store->notes);
}

bool qs_store_end(QsStore *store, const char *doing, GError **error)
{
    if (qs_sql_end(store->sql, error))
        return true;
    g_prefix_error(error, "cannot %s in %s: ", doing, store->path);
    return false;
}

bool qs_store_end_quietly(QsStore *store, const char *doing)
{
    g_autoptr(GError) failure = NULL;
    if (qs_store_end(store, doing, &failure))
        return true;
    tell_once(store, g_strconcat(failure->message, "; the figures are not affected", NULL));
    return false;
}
