#include "app/interface/tasks.h"

#include "app/export.h"
#include "app/interface/command_line.h"

#define PROGRESS_INTERVAL_US 100000

typedef enum { EVALUATE, DETAIL, VIEW, SEARCH, DEPLOY, EXPORT } TaskKind;

typedef struct QsTask {
    QsWorkItem job;
    QsSession *session; /* the worker reads only its study, options and mailbox */
    TaskKind kind;
    QsConfig *config;
    int generation;
    int layer;
    char *format, *path;
    bool lossy;
    QsProgress progress;
    int64_t reported; /* when progress last was, in monotonic microseconds */

    QsResult *result;
    QsDetail *detail;
    GPtrArray *views;
    QsTuning *tuning;
    QsDeployed *deployed;
    char **notes, *command;
    GError *error;
} Task;

/* From a task under way, which outlives it: messages arrive in order. */
typedef struct {
    Task *task;
    char *stage;
    int done, total;
    QsResult *result;
    QsTuning *tuning;
} ProgressMessage;

static void set_stage(QsScene *scene, const char *stage, int done, int total)
{
    g_free(scene->stage);
    scene->stage = g_strdup(stage);
    scene->stage_done = done;
    scene->stage_total = total;
}

static void show_tuning(QsScene *scene, QsTuning **tuning)
{
    g_clear_pointer(&scene->tuning, qs_tuning_free);
    scene->tuning = g_steal_pointer(tuning);
}

static void show_progress(void *data)
{
    g_autofree ProgressMessage *message = data;
    QsSession *session = message->task->session;
    bool is_wanted = session->task == message->task;
    if (message->stage && is_wanted)
        set_stage(&session->scene, message->stage, message->done, message->total);
    if (message->result)
        qs_session_show_result(session, message->result, message->task->generation, false);
    if (message->tuning && is_wanted)
        show_tuning(&session->scene, &message->tuning);
    g_clear_pointer(&message->result, qs_result_unref);
    g_clear_pointer(&message->tuning, qs_tuning_free);
    g_free(message->stage);
}

static void post(ProgressMessage message)
{
    qs_mailbox_post(message.task->session->mailbox, show_progress,
                    g_memdup2(&message, sizeof message));
}

static void advanced(void *user, const char *stage, int done, int total)
{
    Task *task = user;
    int64_t now = g_get_monotonic_time();
    if (done > 0 && now - task->reported < PROGRESS_INTERVAL_US)
        return;
    task->reported = now;
    post((ProgressMessage){.task = task, .stage = g_strdup(stage), .done = done, .total = total});
}

static void partial_result(void *user, QsResult *result)
{
    post((ProgressMessage){.task = user, .result = qs_result_ref(result)});
}

static void partial_tuning(void *user, QsTuning *tuning)
{
    post((ProgressMessage){.task = user, .tuning = qs_tuning_copy(tuning)});
}

static QsDeployed *deploy(Task *task)
{
    QsDeployment deployment = task->session->options->deployment;
    if (!deployment.runtime)
        deployment.runtime = "onnxruntime";
    return qs_deploy(task->session->study, task->config, &deployment, &task->progress,
                     &task->error);
}

static void run(void *job)
{
    Task *task = job;
    QsStudy *study = task->session->study;
    const QsInterfaceOptions *options = task->session->options;
    QsProgress *progress = &task->progress;
    if (!qs_progress_check(progress, &task->error))
        return;
    if (task->kind == EVALUATE)
        task->result =
            qs_study_evaluate(study, task->config, QS_ANALYSIS_QUICK, progress, &task->error);
    else if (task->kind == DETAIL)
        task->detail = qs_study_detail(study, task->config, task->layer, progress, &task->error);
    else if (task->kind == VIEW)
        task->views = qs_study_sample_views(study, task->config, progress, &task->error);
    else if (task->kind == SEARCH)
        task->tuning = qs_study_tune(
            study, task->config, &(QsTuneOptions){.goals = options->goals, .cost = QS_COST_LATENCY},
            progress, &task->error);
    else if (task->kind == DEPLOY)
        task->deployed = deploy(task);
    else if (qs_export(study, task->config, task->format, task->path, task->lossy, &task->notes,
                       progress, &task->error))
        task->command = qs_export_command_line(study, options->study_arguments, task->config,
                                               task->format, task->path, task->lossy);
}

static void keep_for_exit(Task *task)
{
    if (!task->session->error)
        task->session->error = g_error_copy(task->error);
    task->session->quitting = true;
}

static void finish_export(Task *task)
{
    QsSession *session = task->session;
    QsScene *scene = &session->scene;
    g_free(scene->export_outcome);
    scene->export_state = task->error ? QS_EXPORT_FAILED : QS_EXPORT_DONE;
    if (task->error) {
        scene->export_outcome = g_strdup_printf("Not exported: %s", task->error->message);
        qs_ui_say(session->ui, QS_BAD, "The export failed; your edits are intact");
        if (session->quitting)
            keep_for_exit(task);
        return;
    }
    g_autofree char *notes = task->notes ? g_strjoinv("; ", task->notes) : g_strdup("");
    scene->export_outcome =
        g_strdup_printf("Wrote %s.%s%s", task->path, *notes ? " Note: " : "", notes);
    g_free(scene->export_command);
    scene->export_command = g_steal_pointer(&task->command);
    qs_ui_say(session->ui, QS_GOOD, "Exported");
}

static void show_deployed(Task *task)
{
    QsScene *scene = &task->session->scene;
    qs_deployed_free(scene->deployed);
    scene->deployed = g_steal_pointer(&task->deployed);
    scene->deployed_generation = task->generation;
    const QsResult *result = scene->deployed->result;
    if (result->finding_count > 0) {
        const QsFinding *finding = &result->findings[0];
        qs_ui_say(task->session->ui, QS_WARN, "%s is %s%s",
                  scene->model->layers[finding->layer].name, finding->message,
                  *finding->fix ? "; f on that layer applies the fix" : "");
    } else if (*result->notes) {
        qs_ui_say(task->session->ui, QS_WARN, "%s", *result->notes);
    }
}

static void report_failure(Task *task)
{
    QsSession *session = task->session;
    QsScene *scene = &session->scene;
    if (task->kind == EVALUATE && !scene->latest.result) {
        keep_for_exit(task);
    } else if (task->kind == EVALUATE) {
        g_free(scene->failure);
        scene->failure =
            g_strdup_printf("Cannot measure this config: %s. u undoes.", task->error->message);
    } else {
        session->detail_failed = task->kind == DETAIL ? task->layer : session->detail_failed;
        /* So that they are not asked for again. */
        if (task->kind == VIEW && !scene->sample_views)
            scene->sample_views = g_ptr_array_new();
        qs_ui_say(session->ui, QS_BAD, "%s", task->error->message);
    }
}

static void take_outcome(Task *task)
{
    QsSession *session = task->session;
    QsScene *scene = &session->scene;
    bool is_current = task->generation == scene->generation;
    if (task->kind == EXPORT)
        finish_export(task);
    else if (task->result)
        qs_session_show_result(session, task->result, task->generation, true);
    else if (task->detail && is_current && !scene->details[task->layer])
        scene->details[task->layer] = g_steal_pointer(&task->detail);
    else if (task->views && is_current && !scene->sample_views)
        scene->sample_views = g_steal_pointer(&task->views);
    else if (task->deployed)
        show_deployed(task);
    else if (task->tuning && !scene->searching)
        show_tuning(scene, &task->tuning);
    else if (task->error && is_current && task->error->code != QS_ERROR_CANCELLED)
        report_failure(task);
}

static void let_go(QsSession *session)
{
    session->task = NULL;
    session->scene.searching = false;
    set_stage(&session->scene, NULL, 0, 0);
}

static void finish(void *job)
{
    g_autofree Task *task = job;
    if (task->session->task == task)
        let_go(task->session);
    take_outcome(task);
    qs_config_free(task->config);
    g_clear_pointer(&task->result, qs_result_unref);
    g_clear_pointer(&task->detail, qs_detail_free);
    g_clear_pointer(&task->views, g_ptr_array_unref);
    g_clear_pointer(&task->tuning, qs_tuning_free);
    qs_deployed_free(task->deployed);
    g_clear_error(&task->error);
    g_strfreev(task->notes);
    g_free(task->command);
    g_free(task->format);
    g_free(task->path);
}

void qs_tasks_cancel(QsSession *session)
{
    if (!session->task || session->task->kind == EXPORT)
        return;
    session->task->progress.cancelled = true;
    if (session->task->kind == SEARCH && session->scene.tuning)
        session->scene.tuning->interrupted = true;
    let_go(session);
}

/* wish has the kind and its arguments. */
static void start(QsSession *session, Task wish)
{
    static const char *const stages[] = {"measuring", "trying changes",     "opening samples",
                                         "searching", "running the export", "exporting"};
    qs_tasks_cancel(session);
    Task *task = g_memdup2(&wish, sizeof wish);
    task->job = (QsWorkItem){.run = run, .finish = finish};
    task->session = session;
    task->config = qs_config_copy(session->scene.config);
    task->generation = session->scene.generation;
    task->progress.advanced = advanced;
    task->progress.partial_result = task->kind == EVALUATE ? partial_result : NULL;
    task->progress.partial_tuning = partial_tuning;
    task->progress.user = task;
    session->task = task;
    session->scene.searching = task->kind == SEARCH;
    set_stage(&session->scene, stages[task->kind], 0, 0);
    qs_worker_add(session->measurer, &task->job);
}

void qs_tasks_schedule(QsSession *session, QsWants wants)
{
    const QsScene *scene = &session->scene;
    const Task *task = session->task;
    if (scene->failure || session->quitting || (task && task->kind >= SEARCH))
        return;
    bool needs_result = scene->diagnosed.generation != scene->generation;
    bool has_errors = scene->latest.generation == scene->generation &&
                      scene->latest.result->analysis >= QS_ANALYSIS_ERRORS;
    bool needs_detail = wants.layer != QS_NONE && wants.layer != session->detail_failed &&
                        !scene->details[wants.layer];
    if (wants.sample_views && !scene->sample_views && has_errors) {
        if (!task || task->kind != VIEW)
            start(session, (Task){.kind = VIEW});
    } else if (needs_detail && (!needs_result || (wants.detail_first && has_errors))) {
        if (!task || task->kind != DETAIL || task->layer != wants.layer)
            start(session, (Task){.kind = DETAIL, .layer = wants.layer});
    } else if (needs_result && (!task || task->kind != EVALUATE)) {
        start(session, (Task){.kind = EVALUATE});
    }
}

void qs_tasks_search(void *user, bool starts)
{
    QsSession *session = user;
    if (!starts) {
        qs_tasks_cancel(session);
        return;
    }
    g_clear_pointer(&session->scene.tuning, qs_tuning_free);
    start(session, (Task){.kind = SEARCH});
}

void qs_tasks_deploy(void *user)
{
    start(user, (Task){.kind = DEPLOY});
}

void qs_tasks_export(void *user, const char *format, const char *path, bool lossy)
{
    QsSession *session = user;
    session->scene.export_state = QS_EXPORT_RUNNING;
    start(session, (Task){
                       .kind = EXPORT,
                       .format = g_strdup(format),
                       .path = g_strdup(path),
                       .lossy = lossy,
                   });
}
