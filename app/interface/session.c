#include "app/interface/session.h"

#include "app/export.h"
#include "app/interface/records.h"
#include "app/interface/tasks.h"
#include "app/interface/weight_spread.h"
#include "storage/config_json.h"

/* Each holds its plan, and so perhaps weights of its own. The database has the older ones. */
#define RECENT_RESULTS 8

typedef struct {
    QsConfig *config;
    char *change;
} Step;

static void free_step(void *pointer)
{
    Step *step = pointer;
    qs_config_free(step->config);
    g_free(step->change);
    g_free(step);
}

static const Step *step_at(const QsSession *session, guint index)
{
    return session->steps->pdata[index];
}

static void add_step(QsSession *session, const QsConfig *config, const char *change)
{
    Step *step = g_new(Step, 1);
    *step = (Step){qs_config_copy(config), g_strdup(change)};
    g_ptr_array_add(session->steps, step);
}

static void forget_details(QsScene *scene)
{
    g_clear_pointer(&scene->sample_views, g_ptr_array_unref);
    for (int layer = 0; layer < scene->model->layer_count; layer++)
        g_clear_pointer(&scene->details[layer], qs_detail_free);
}

static void replace_result(QsResult **held, const QsResult *result)
{
    QsResult *old = *held;
    *held = result ? qs_result_ref(result) : NULL;
    if (old)
        qs_result_unref(old);
}

static void remember(QsSession *session, const QsResult *result)
{
    g_ptr_array_add(session->recent, qs_result_ref(result));
    if (session->recent->len > RECENT_RESULTS)
        g_ptr_array_remove_index(session->recent, 0);
}

static void show_if_recent(QsSession *session)
{
    for (guint i = 0; i < session->recent->len; i++) {
        const QsResult *known = session->recent->pdata[i];
        if (qs_config_equal(known->plan->config, session->scene.config)) {
            g_autoptr(QsResult) result = g_ptr_array_steal_index(session->recent, i);
            qs_session_show_result(session, result, session->scene.generation, true);
            return;
        }
    }
}

static void go_to_step(QsSession *session, guint index, const char *change)
{
    QsScene *scene = &session->scene;
    const QsResult *latest = scene->latest.result;
    if (latest && latest->samples == latest->sample_total)
        replace_result(&scene->before, latest);
    session->step = index;
    scene->config = step_at(session, index)->config;
    scene->generation++;
    forget_details(scene);
    session->detail_failed = QS_NONE;
    g_clear_pointer(&scene->failure, g_free);
    qs_tasks_cancel(session);
    qs_ui_say_change(session->ui, change);
    qs_records_save(session, change);
    show_if_recent(session);
}

void qs_session_edit(void *user, const QsConfig *config, const char *change)
{
    QsSession *session = user;
    g_ptr_array_set_size(session->steps, (int)session->step + 1);
    add_step(session, config, change);
    go_to_step(session, session->step + 1, change);
}

static void undo(void *user, bool redo)
{
    QsSession *session = user;
    guint crossed = session->step + redo;
    if (crossed == 0 || crossed == session->steps->len) {
        qs_ui_say(session->ui, QS_WARN,
                  redo ? "Nothing to redo" : "Nothing to undo; screen 7 has earlier configs");
        return;
    }
    g_autofree char *change =
        g_strdup_printf("%s %s", redo ? "redid" : "undid", step_at(session, crossed)->change);
    go_to_step(session, redo ? crossed : crossed - 1, change);
}

/* As --target does to a config file: the edits stay, over the new target's defaults. */
static void retarget(void *user, const QsTarget *target)
{
    QsSession *session = user;
    g_autoptr(GError) error = NULL;
    g_autofree char *json = qs_config_to_json(session->scene.config, NULL);
    g_autofree char *change = g_strdup_printf("target %s", target->name);
    g_autoptr(QsConfig) config =
        qs_config_from_json(json, strlen(json), change, session->scene.model, target, &error);
    if (config && qs_config_check(config, &error))
        qs_session_edit(session, config, change);
    else
        qs_ui_say(session->ui, QS_BAD, "%s", error->message);
}

static void quit(void *user)
{
    ((QsSession *)user)->quitting = true;
}

/* An evaluation that gave way to other work starts again from few samples. */
static void update(QsReading *reading, QsReading fresh, bool finished)
{
    bool is_better = fresh.samples > 0 &&
                     (reading->generation != fresh.generation || fresh.samples >= reading->samples);
    if (finished || is_better)
        *reading = fresh;
}

void qs_session_show_result(QsSession *session, const QsResult *result, int generation,
                            bool finished)
{
    QsScene *scene = &session->scene;
    if (generation != scene->generation)
        return;
    if (finished || scene->latest.generation != generation ||
        result->samples >= scene->latest.result->samples) {
        replace_result(&scene->latest.result, result);
        scene->latest.generation = generation;
    }
    for (int index = 0; index < scene->model->layer_count; index++) {
        const QsLayerResult *layer = &result->layers[index];
        QsReading *of = scene->readings[index].of;
        update(&of[QS_METRIC_OWN],
               (QsReading){.loss = layer->own, .samples = layer->samples, .generation = generation},
               finished);
        update(
            &of[QS_METRIC_TOTAL],
            (QsReading){.loss = layer->total, .samples = layer->samples, .generation = generation},
            finished);
        update(&of[QS_METRIC_IMPACT],
               (QsReading){.loss = layer->impact,
                           .samples = layer->impact_samples,
                           .generation = generation,
                           .is_estimate = layer->impact_is_estimate},
               finished);
    }
    /* Not before, so that options which make the samples unreadable are never resumed. */
    if (!session->has_saved)
        qs_records_save(session, NULL);
    if (finished) {
        replace_result(&scene->diagnosed.result, result);
        scene->diagnosed.generation = generation;
        remember(session, result);
        session->history_is_current = false;
    }
}

static void start_scene(QsSession *session)
{
    const QsModel *model = qs_study_model(session->study);
    QsScene *scene = &session->scene;
    *scene = (QsScene){
        .model = model,
        .samples_path = session->options->study->calibration,
        .config = step_at(session, 0)->config,
        .generation = 1,
        .readings = g_new0(QsReadings, model->layer_count),
        .details = g_new0(QsDetail *, model->layer_count),
        .notes = g_ptr_array_new_with_free_func(g_free),
        .goals = session->options->goals,
        .formats = g_new(QsFormatChoice, qs_format_count()),
        .format_count = qs_format_count(),
    };
    for (int i = 0; i < scene->format_count; i++) {
        const QsFormat *format = qs_format_at(i);
        scene->formats[i] = (QsFormatChoice){
            .name = format->name, .extension = format->extension, .summary = format->summary};
    }
}

static void clear_scene(QsScene *scene)
{
    replace_result(&scene->latest.result, NULL);
    replace_result(&scene->diagnosed.result, NULL);
    replace_result(&scene->before, NULL);
    forget_details(scene);
    g_clear_pointer(&scene->weights, qs_weight_spread_free);
    g_clear_pointer(&scene->tuning, qs_tuning_free);
    qs_deployed_free(scene->deployed);
    g_clear_pointer(&scene->history, g_ptr_array_unref);
    g_clear_pointer(&scene->comparison, qs_comparison_free);
    g_ptr_array_unref(scene->notes);
    g_free(scene->readings);
    g_free(scene->details);
    g_free(scene->stage);
    g_free(scene->failure);
    g_free(scene->formats);
    g_free(scene->export_outcome);
    g_free(scene->export_command);
    g_free(scene->config_digest);
}

static void say_what_is_edited(QsSession *session)
{
    const QsModel *model = session->scene.model;
    int edited = 0;
    for (int i = 0; i < model->row_count; i++)
        edited += qs_config_is_edited(session->scene.config, model->rows[i]);
    g_autofree char *text =
        g_strdup_printf("opened with %d edited layer%s, marked *", edited, qs_text_plural(edited));
    if (edited > 0)
        qs_ui_say_change(session->ui, text);
}

QsSession *qs_session_new(QsStudy *study, const QsConfig *start, const QsInterfaceOptions *options,
                          QsMailbox *mailbox)
{
    QsSession *session = g_new(QsSession, 1);
    *session = (QsSession){
        .study = study,
        .options = options,
        .mailbox = mailbox,
        .steps = g_ptr_array_new_with_free_func(free_step),
        .recent = g_ptr_array_new_with_free_func((GDestroyNotify)qs_result_unref),
        .measurer = qs_worker_new(mailbox, true),
        .clerk = qs_worker_new(mailbox, false),
        .sketcher = qs_worker_new(mailbox, true),
        .detail_failed = QS_NONE,
    };
    add_step(session, start, NULL);
    start_scene(session);
    session->ui = qs_ui_new(&session->scene, (QsRequests){
                                                 .edit = qs_session_edit,
                                                 .undo = undo,
                                                 .search = qs_tasks_search,
                                                 .retarget = retarget,
                                                 .deploy = qs_tasks_deploy,
                                                 .export = qs_tasks_export,
                                                 .name_entry = qs_records_name,
                                                 .restore_entry = qs_records_restore,
                                                 .compare_entries = qs_records_compare,
                                                 .quit = quit,
                                                 .user = session,
                                             });
    say_what_is_edited(session);
    return session;
}

void qs_session_schedule(QsSession *session, QsWants wants)
{
    qs_tasks_schedule(session, wants);
    if (wants.weights)
        qs_sketch_weights(session, wants.layer);
    if (wants.history)
        qs_records_list(session);
}

void qs_session_finish(QsSession *session)
{
    session->quitting = true;
    qs_tasks_cancel(session);
    qs_worker_stop(session->clerk);
    qs_worker_stop(session->sketcher);
    qs_worker_stop(session->measurer);
    /* A letter may lead to a save, whose answer is another. */
    do
        qs_mailbox_deliver(session->mailbox);
    while (session->saves_pending > 0);
}

void qs_session_free(QsSession *session)
{
    qs_worker_free(session->measurer);
    qs_worker_free(session->clerk);
    qs_worker_free(session->sketcher);
    qs_ui_free(session->ui);
    clear_scene(&session->scene);
    g_ptr_array_unref(session->steps);
    g_ptr_array_unref(session->recent);
    g_clear_error(&session->error);
    g_free(session);
}
