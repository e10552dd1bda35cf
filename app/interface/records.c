#include "app/interface/records.h"

#include "storage/history.h"

#include <inttypes.h>

/* A save holds the database while the disk syncs. It waits this long after its edit, so that the
 * evaluation can look for a stored result first. */
#define SAVE_DELAY_US 50000

typedef struct StoreRequest {
    QsWorkItem job;
    QsSession *session;                                        /* the worker reads only its study */
    void (*ask)(struct StoreRequest *request, QsStore *store); /* on the worker */
    void (*answer)(struct StoreRequest *request, QsSession *session);
    QsConfig *config;
    char *text;
    int64_t id, other_id;
    int generation;
    int64_t due; /* in monotonic microseconds */

    bool on_disk;
    GPtrArray *entries;
    QsComparison *comparison;
    GPtrArray *notes;
    GError *error;
} StoreRequest;

void qs_comparison_free(QsComparison *comparison)
{
    g_clear_pointer(&comparison->pairs, g_array_unref);
    qs_history_record_free(comparison->before);
    qs_history_record_free(comparison->after);
    g_free(comparison);
}

static void run(void *job)
{
    StoreRequest *request = job;
    QsStore *store = qs_study_store(request->session->study);
    int64_t early = request->due - g_get_monotonic_time();
    if (early > 0)
        g_usleep(early);
    request->ask(request, store);
    request->notes = g_ptr_array_new_with_free_func(g_free);
    for (char *note; (note = qs_store_take_note(store));)
        g_ptr_array_add(request->notes, note);
}

static void finish(void *job)
{
    g_autofree StoreRequest *request = job;
    QsSession *session = request->session;
    request->answer(request, session);
    for (guint i = 0; i < request->notes->len; i++) {
        const char *note = request->notes->pdata[i];
        if (g_ptr_array_find_with_equal_func(session->scene.notes, note, g_str_equal, NULL))
            continue;
        qs_ui_say(session->ui, QS_WARN, "%s", note);
        g_ptr_array_add(session->scene.notes, g_strdup(note));
    }
    g_ptr_array_unref(request->notes);
    if (request->error)
        qs_ui_say(session->ui, QS_BAD, "%s", request->error->message);
    g_clear_pointer(&request->config, qs_config_free);
    g_clear_error(&request->error);
    g_free(request->text);
}

static void send(QsSession *session, StoreRequest request)
{
    request.job = (QsWorkItem){.run = run, .finish = finish};
    request.session = session;
    request.generation = session->scene.generation;
    qs_worker_add(session->clerk, g_memdup2(&request, sizeof request));
}

static void save(StoreRequest *request, QsStore *store)
{
    g_autoptr(QsConfig) last =
        request->text ? NULL : qs_store_last_config(store, request->config->model, NULL);
    bool kept = (last && qs_config_equal(last, request->config)) ||
                qs_store_save_config(store, request->config,
                                     request->text ? request->text : "opened", &request->error);
    request->on_disk = kept && qs_store_is_on_disk(store);
}

static void saved(StoreRequest *request, QsSession *session)
{
    session->history_is_current = false;
    if (--session->saves_pending > 0)
        return;
    session->scene.save_state = request->on_disk ? QS_SAVE_DONE : QS_SAVE_FAILED;
    if (request->error && session->quitting && !session->error)
        session->error = g_steal_pointer(&request->error);
}

void qs_records_save(QsSession *session, const char *change)
{
    session->has_saved = true;
    session->saves_pending++;
    session->scene.save_state = QS_SAVE_PENDING;
    send(session, (StoreRequest){.ask = save,
                                 .answer = saved,
                                 .due = g_get_monotonic_time() + SAVE_DELAY_US,
                                 .config = qs_config_copy(session->scene.config),
                                 .text = g_strdup(change)});
}

static void list(StoreRequest *request, QsStore *store)
{
    request->entries = qs_history_list(store, request->config->model, &request->error);
    request->text = qs_config_digest(request->config);
}

static void listed(StoreRequest *request, QsSession *session)
{
    QsScene *scene = &session->scene;
    session->reading_history = false;
    g_clear_pointer(&scene->history, g_ptr_array_unref);
    scene->history = request->entries ? request->entries : g_ptr_array_new();
    g_free(scene->config_digest);
    scene->config_digest = g_steal_pointer(&request->text);
}

void qs_records_list(QsSession *session)
{
    if (session->history_is_current || session->reading_history)
        return;
    session->history_is_current = session->reading_history = true;
    send(session, (StoreRequest){.ask = list,
                                 .answer = listed,
                                 .config = qs_config_copy(session->scene.config)});
}

static void name_entry(StoreRequest *request, QsStore *store)
{
    qs_history_name(store, request->id, request->text, &request->error);
}

static void named(StoreRequest *request G_GNUC_UNUSED, QsSession *session)
{
    session->history_is_current = false;
}

void qs_records_name(void *user, int64_t id, const char *name)
{
    send(user,
         (StoreRequest){.ask = name_entry, .answer = named, .id = id, .text = g_strdup(name)});
}

static void restore(StoreRequest *request, QsStore *store)
{
    request->config = qs_history_restore(store, request->id,
                                         qs_study_model(request->session->study), &request->error);
}

static void restored(StoreRequest *request, QsSession *session)
{
    /* An edit made meanwhile is the newer wish. */
    if (!request->config || request->generation != session->scene.generation)
        return;
    /* A run on arrays has no recipe. */
    if (!request->config->preprocess.origin)
        request->config->preprocess = session->scene.config->preprocess;
    g_autofree char *change = g_strdup_printf("restored run %" PRId64, request->id);
    if (qs_config_equal(request->config, session->scene.config))
        qs_ui_say(session->ui, QS_PLAIN, "That is the present config");
    else
        qs_session_edit(session, request->config, change);
}

void qs_records_restore(void *user, int64_t id)
{
    send(user, (StoreRequest){.ask = restore, .answer = restored, .id = id});
}

static void compare(StoreRequest *request, QsStore *store)
{
    QsComparison *comparison = g_new0(QsComparison, 1);
    comparison->before = qs_history_read(store, request->id, &request->error);
    if (comparison->before)
        comparison->after = qs_history_read(store, request->other_id, &request->error);
    if (comparison->after)
        comparison->pairs = qs_history_compare(comparison->before, comparison->after);
    else
        g_clear_pointer(&comparison, qs_comparison_free);
    request->comparison = comparison;
}

static void compared(StoreRequest *request, QsSession *session)
{
    g_clear_pointer(&session->scene.comparison, qs_comparison_free);
    session->scene.comparison = request->comparison;
}

void qs_records_compare(void *user, int64_t before, int64_t after)
{
    g_clear_pointer(&((QsSession *)user)->scene.comparison, qs_comparison_free);
    send(user, (StoreRequest){.ask = compare, .answer = compared, .id = before, .other_id = after});
}
