#include "app/interface/records.h"

#include "storage/history.h"

#include <inttypes.h>

/* A save holds the database while the disk syncs. It waits this long after its edit, so that the
 * evaluation can look for a stored result first. */
#define SAVE_DELAY_US 50000

typedef struct Errand {
    QsJob job;
    QsSession *session;                                 /* the worker reads only its study */
    void (*ask)(struct Errand *errand, QsStore *store); /* on the worker */
    void (*answer)(struct Errand *errand, QsSession *session);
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
} Errand;

void qs_comparison_free(QsComparison *comparison)
{
    g_clear_pointer(&comparison->pairs, g_array_unref);
    qs_history_record_free(comparison->before);
    qs_history_record_free(comparison->after);
    g_free(comparison);
}

static void run(void *job)
{
    Errand *errand = job;
    QsStore *store = qs_study_store(errand->session->study);
    int64_t early = errand->due - g_get_monotonic_time();
    if (early > 0)
        g_usleep(early);
    errand->ask(errand, store);
    errand->notes = g_ptr_array_new_with_free_func(g_free);
    for (char *note; (note = qs_store_take_note(store));)
        g_ptr_array_add(errand->notes, note);
}

static void finish(void *job)
{
    g_autofree Errand *errand = job;
    QsSession *session = errand->session;
    errand->answer(errand, session);
    for (guint i = 0; i < errand->notes->len; i++) {
        const char *note = errand->notes->pdata[i];
        if (g_ptr_array_find_with_equal_func(session->scene.notes, note, g_str_equal, NULL))
            continue;
        qs_ui_say(session->ui, QS_WARN, "%s", note);
        g_ptr_array_add(session->scene.notes, g_strdup(note));
    }
    g_ptr_array_unref(errand->notes);
    if (errand->error)
        qs_ui_say(session->ui, QS_BAD, "%s", errand->error->message);
    g_clear_pointer(&errand->config, qs_config_free);
    g_clear_error(&errand->error);
    g_free(errand->text);
}

static void send(QsSession *session, Errand errand)
{
    errand.job = (QsJob){run, finish};
    errand.session = session;
    errand.generation = session->scene.generation;
    qs_worker_add(session->clerk, g_memdup2(&errand, sizeof errand));
}

static void save(Errand *errand, QsStore *store)
{
    g_autoptr(QsConfig) last =
        errand->text ? NULL : qs_store_last_config(store, errand->config->model, NULL);
    bool kept = (last && qs_config_equal(last, errand->config)) ||
                qs_store_save_config(store, errand->config, errand->text ? errand->text : "opened",
                                     &errand->error);
    errand->on_disk = kept && qs_store_is_on_disk(store);
}

static void saved(Errand *errand, QsSession *session)
{
    session->history_is_current = false;
    if (--session->saves_pending > 0)
        return;
    session->scene.save_state = errand->on_disk ? QS_SAVE_DONE : QS_SAVE_FAILED;
    if (errand->error && session->quitting && !session->error)
        session->error = g_steal_pointer(&errand->error);
}

void qs_records_save(QsSession *session, const char *change)
{
    session->has_saved = true;
    session->saves_pending++;
    session->scene.save_state = QS_SAVE_PENDING;
    send(session, (Errand){.ask = save,
                           .answer = saved,
                           .due = g_get_monotonic_time() + SAVE_DELAY_US,
                           .config = qs_config_copy(session->scene.config),
                           .text = g_strdup(change)});
}

static void list(Errand *errand, QsStore *store)
{
    errand->entries = qs_history_list(store, errand->config->model, &errand->error);
    errand->text = qs_config_digest(errand->config);
}

static void listed(Errand *errand, QsSession *session)
{
    QsScene *scene = &session->scene;
    session->reading_history = false;
    g_clear_pointer(&scene->history, g_ptr_array_unref);
    scene->history = errand->entries ? errand->entries : g_ptr_array_new();
    g_free(scene->config_digest);
    scene->config_digest = g_steal_pointer(&errand->text);
}

void qs_records_list(QsSession *session)
{
    if (session->history_is_current || session->reading_history)
        return;
    session->history_is_current = session->reading_history = true;
    send(session,
         (Errand){.ask = list, .answer = listed, .config = qs_config_copy(session->scene.config)});
}

static void name_entry(Errand *errand, QsStore *store)
{
    qs_history_name(store, errand->id, errand->text, &errand->error);
}

static void named(Errand *errand G_GNUC_UNUSED, QsSession *session)
{
    session->history_is_current = false;
}

void qs_records_name(void *user, int64_t id, const char *name)
{
    send(user, (Errand){.ask = name_entry, .answer = named, .id = id, .text = g_strdup(name)});
}

static void restore(Errand *errand, QsStore *store)
{
    errand->config = qs_history_restore(store, errand->id, qs_study_model(errand->session->study),
                                        &errand->error);
}

static void restored(Errand *errand, QsSession *session)
{
    /* An edit made meanwhile is the newer wish. */
    if (!errand->config || errand->generation != session->scene.generation)
        return;
    /* A run on arrays has no recipe. */
    if (!errand->config->preprocess.origin)
        errand->config->preprocess = session->scene.config->preprocess;
    g_autofree char *change = g_strdup_printf("restored run %" PRId64, errand->id);
    if (qs_config_equal(errand->config, session->scene.config))
        qs_ui_say(session->ui, QS_PLAIN, "That is the present config");
    else
        qs_session_edit(session, errand->config, change);
}

void qs_records_restore(void *user, int64_t id)
{
    send(user, (Errand){.ask = restore, .answer = restored, .id = id});
}

static void compare(Errand *errand, QsStore *store)
{
    QsComparison *comparison = g_new0(QsComparison, 1);
    comparison->before = qs_history_read(store, errand->id, &errand->error);
    if (comparison->before)
        comparison->after = qs_history_read(store, errand->other_id, &errand->error);
    if (comparison->after)
        comparison->pairs = qs_history_compare(comparison->before, comparison->after);
    else
        g_clear_pointer(&comparison, qs_comparison_free);
    errand->comparison = comparison;
}

static void compared(Errand *errand, QsSession *session)
{
    g_clear_pointer(&session->scene.comparison, qs_comparison_free);
    session->scene.comparison = errand->comparison;
}

void qs_records_compare(void *user, int64_t before, int64_t after)
{
    g_clear_pointer(&((QsSession *)user)->scene.comparison, qs_comparison_free);
    send(user, (Errand){.ask = compare, .answer = compared, .id = before, .other_id = after});
}
