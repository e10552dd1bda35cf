#include "app/console.h"
#include "app/history_report.h"
#include "app/output.h"
#include "app/setup.h"
#include "core/onnx/read/import.h"

#include <glob.h>

typedef struct {
    const QsArguments *arguments;
    QsStore *store;
    const char *model, *digest; /* of MODEL; NULL if it is not given, or not readable */
    char **runs;                /* the references given; NULL-terminated */
    bool as_json;
    QsHistoryStyle style;
} Request;

static QsHistoryRecord *read_run(const Request *request, const char *reference, GError **error)
{
    int64_t id;
    return qs_history_find(request->store, reference ? reference : "last", &id, error)
               ? qs_history_read(request->store, id, error)
               : NULL;
}

static bool limit_to_model(const Request *request, bool to_forget, GError **error)
{
    return !request->model ||
           qs_history_limit(request->store, request->model, request->digest, to_forget, error);
}

static char *list_runs(const Request *request, GError **error)
{
    g_autoptr(GPtrArray) entries = qs_history_list(request->store, NULL, error);
    if (!entries)
        return NULL;
    return request->as_json ? qs_history_list_json(entries)
                            : qs_history_list_text(entries, request->style);
}

static char *show_run(const Request *request, GError **error)
{
    g_autoptr(QsHistoryRecord) record = read_run(request, request->runs[0], error);
    if (!record)
        return NULL;
    g_autoptr(QsTuning) search = qs_history_search(request->store, record->entry.id);
    return request->as_json ? qs_history_show_json(record, search)
                            : qs_history_show_text(record, search, request->style);
}

static char *compare_runs(const Request *request, GError **error)
{
    g_autoptr(QsHistoryRecord) before = read_run(request, request->runs[0], error);
    g_autoptr(QsHistoryRecord) after = before ? read_run(request, request->runs[1], error) : NULL;
    if (!after)
        return NULL;
    return request->as_json ? qs_history_diff_json(before, after)
                            : qs_history_diff_text(before, after, request->style);
}

/* All are looked up first, so that a mistyped one forgets nothing. */
static bool forget_named(const Request *request, GError **error)
{
    int count = (int)g_strv_length(request->runs);
    g_autofree int64_t *ids = g_new(int64_t, count + 1);
    for (int index = 0; index < count; index++)
        if (!qs_history_find(request->store, request->runs[index], &ids[index], error))
            return false;
    g_autoptr(GHashTable) gone = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (int index = 0; index < count; index++)
        if (g_hash_table_add(gone, &ids[index]) &&
            !qs_history_forget(request->store, ids[index], error))
            return false;
    return true;
}

/* Gives the runs that are left. */
static char *forget_runs(const Request *request, GError **error)
{
    bool all = request->arguments->flags[QS_OPTION_ALL];
    bool calibrations = request->arguments->flags[QS_OPTION_CALIBRATIONS];
    if (all + calibrations + (request->runs[0] != NULL) != 1) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "history forget takes one of: runs, --calibrations, --all");
        return NULL;
    }
    if (!qs_store_is_on_disk(request->store)) {
        qs_error_set(error, QS_ERROR_IO,
                     "cannot forget anything in %s: it or its folder is read-only",
                     qs_store_path(request->store));
        return NULL;
    }
    if (!request->runs[0] && !limit_to_model(request, true, error))
        return NULL;
    bool done = all            ? qs_history_forget_all(request->store, error)
                : calibrations ? qs_history_forget_calibrations(request->store, error)
                               : forget_named(request, error);
    return done && limit_to_model(request, false, error) ? list_runs(request, error) : NULL;
}

static const struct Action {
    const char *name, *operands;
    int min_runs, max_runs;
    char *(*run)(const Request *request, GError **error);
} actions[] = {
    {"list", "", 0, 0, list_runs},
    {"show", " [RUN]", 0, 1, show_run},
    {"diff", " RUN [RUN]", 1, 2, compare_runs},
    {"forget", " RUN...", 0, G_MAXINT, forget_runs},
};

static const char *action_at(int index)
{
    return index < (int)G_N_ELEMENTS(actions) ? actions[index].name : NULL;
}

static const struct Action *find_action(const char *name, int run_count, GError **error)
{
    for (const struct Action *action = actions; action < actions + G_N_ELEMENTS(actions);
         action++) {
        if (!g_str_equal(name, action->name))
            continue;
        if (run_count >= action->min_runs && run_count <= action->max_runs)
            return action;
        qs_error_set(error, QS_ERROR_INVALID, "usage: qscope history %s [MODEL]%s", name,
                     action->operands);
        return NULL;
    }
    qs_error_set(error, QS_ERROR_INVALID, "history takes list, show, diff or forget, not '%s'",
                 name);
    return NULL;
}

static char *only_database_here(GError **error)
{
    glob_t found = {0};
    size_t count = glob("*" QS_DATABASE_SUFFIX, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    char *path = count == 1 ? g_strdup(found.gl_pathv[0]) : NULL;
    globfree(&found);
    if (!path)
        qs_error_set(error, QS_ERROR_INVALID,
                     "the working folder has %s *" QS_DATABASE_SUFFIX
                     "; name the model, or give --db FILE",
                     count ? "more than one" : "no");
    return path;
}

static QsExit history(const QsArguments *arguments, GError **error)
{
    const char *output = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    const char *given = qs_arguments_text(arguments, QS_OPTION_DB);
    char **runs = arguments->operands + 1;
    const char *model = *runs && qs_output_has_extension(*runs, ".onnx") ? *runs++ : NULL;
    const struct Action *action =
        find_action(arguments->operands[0], (int)g_strv_length(runs), error);
    if (!action || !qs_arguments_need(arguments, QS_OPTION_CALIBRATIONS, action->run == forget_runs,
                                      "history forget", error))
        return QS_EXIT_FAILED;
    g_autofree char *path = given   ? g_strdup(given)
                            : model ? qs_name_after_model(model, QS_DATABASE_SUFFIX)
                                    : only_database_here(error);
    if (!path || !qs_output_check(output, error) ||
        !qs_output_spares(output, path, "the database", error) ||
        !qs_output_spares(output, model, "an input model", error))
        return QS_EXIT_FAILED;
    g_autoptr(QsStore) store = qs_store_open_existing(path, error);
    g_autoptr(QsModel) loaded = store && model ? qs_model_load(model, NULL) : NULL;
    Request request = {
        .arguments = arguments,
        .store = store,
        .model = model,
        .digest = loaded ? loaded->digest : NULL,
        .runs = runs,
        .as_json = qs_arguments_want_json(arguments),
        .style = {arguments->flags[QS_OPTION_ALL], qs_output_width(output)},
    };
    char *text =
        store && limit_to_model(&request, false, error) ? action->run(&request, error) : NULL;
    qs_say_store_notes(store);
    return text ? qs_output_take_text(output, text, error) : QS_EXIT_FAILED;
}

const QsCommand qs_command_history = {
    .name = "history",
    .operands = "list|show|diff|forget [MODEL] [RUN...]",
    .summary = "Look at the runs kept in the database",
    .details = "A RUN is a number from the list, a checkpoint's name, or last, which show and diff "
               "assume. The database is that of --db, else MODEL's, else the only one in the "
               "working folder. With MODEL, only the runs of that file count; forget --all drops "
               "them, or else everything.\n"
               "  qscope history list\n"
               "  qscope history diff 1 last --format json",
    .min_operands = 1,
    .max_operands = G_MAXINT,
    .action_at = action_at,
    .options = QS_OPTION_RANGE(OUTPUT, FORMAT) | QS_ONE_OPTION(ALL) | QS_ONE_OPTION(CALIBRATIONS) |
               QS_ONE_OPTION(DB),
    .format_at = qs_text_or_json_at,
    .run = history,
};
