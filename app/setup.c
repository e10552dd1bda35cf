#include "app/setup.h"

#include "app/console.h"
#include "app/deployment.h"
#include "app/memory.h"
#include "app/output.h"
#include "app/recipe.h"
#include "app/values.h"
#include "core/base/parallel.h"
#include "storage/config_json.h"
#include "views/text.h"

enum { MOST_THREADS = 1024 };

static bool read_study_options(const QsArguments *arguments, QsStudyOptions *options,
                               GError **error)
{
    /* Elsewhere --min-sqnr is a gate, which must not change the findings. */
    bool searches = !*arguments->command->name || g_str_equal(arguments->command->name, "tune");
    *options = (QsStudyOptions){
        .model = arguments->operands[0],
        .calibration = arguments->operands[1],
        .evaluation = qs_arguments_text(arguments, QS_OPTION_EVAL),
        .labels = qs_arguments_text(arguments, QS_OPTION_LABELS),
        .sqnr_steers = searches && qs_arguments_has(arguments, QS_OPTION_MIN_SQNR),
        .metric = qs_arguments_text(arguments, QS_OPTION_METRIC),
        .against = qs_arguments_text(arguments, QS_OPTION_AGAINST),
        .database = qs_arguments_text(arguments, QS_OPTION_DB),
        .skipped = arguments->values[QS_OPTION_SKIP],
        .memory = QS_DEFAULT_MEMORY,
        .native_kernels = qs_arguments_choice(arguments, QS_OPTION_KERNELS, 0) == 1,
    };
    return qs_read_count(arguments, QS_OPTION_SAMPLES, G_MAXINT, &options->sample_limit, error) &&
           qs_read_count(arguments, QS_OPTION_MIN_SAMPLES, G_MAXINT, &options->min_samples,
                         error) &&
           qs_read_count(arguments, QS_OPTION_THREADS, MOST_THREADS, &options->threads, error) &&
           qs_read_size(arguments, QS_OPTION_MEMORY, 1024, &options->memory, error);
}

/* The file of the task's vocab=, or NULL. The caller frees it. */
static char *vocabulary_of(const QsConfig *config)
{
    const char *option = config->task.task ? strstr(config->task.task, "vocab=") : NULL;
    const char *path = option ? strchr(option, '=') + 1 : NULL;
    return path ? g_strndup(path, strcspn(path, ",")) : NULL;
}

/* A config may replace the config that it started from, and a report that passes its baseline. */
static bool check_output(const QsSetup *setup, const char *path, GError **error)
{
    const QsStudyOptions *options = &setup->options;
    g_autofree char *database = qs_name_after_model(options->model, QS_DATABASE_SUFFIX);
    g_autofree char *vocabulary = vocabulary_of(setup->config);
    return qs_output_check(path, error) &&
           qs_output_spares(path, vocabulary, "the vocabulary", error) &&
           qs_output_spares_model(path, qs_study_model(setup->study), error) &&
           qs_output_spares_model_file(path, options->against, error) &&
           qs_output_spares_model_file(path, setup->config->task.postprocess, error) &&
           qs_output_spares_samples(path, options->calibration, error) &&
           qs_output_spares_samples(path, options->evaluation, error) &&
           qs_output_spares(path, options->labels, "the label file", error) &&
           qs_output_spares(path, options->database ? options->database : database, "the database",
                            error);
}

/* target is that of --target, or NULL. */
static QsConfig *resumed_config(const QsSetup *setup, const QsTarget *target, GError **error)
{
    const QsModel *model = qs_study_model(setup->study);
    bool was_asked = setup->arguments->flags[QS_OPTION_RESUME];
    g_autoptr(GError) cause = NULL;
    g_autoptr(QsConfig) last = qs_store_last_config(qs_study_store(setup->study), model, &cause);
    if (cause) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    if (!last && was_asked) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "nothing to resume: the database holds no config for %s; tune and the "
                     "terminal interface save one",
                     model->name);
        return NULL;
    }
    if (last && last->against && !was_asked && !g_file_test(last->against, G_FILE_TEST_EXISTS)) {
        qs_console_say("note: not resuming, since the last config needs %s, which is gone",
                       last->against);
        g_clear_pointer(&last, qs_config_free);
    }
    const char *against = qs_arguments_text(setup->arguments, QS_OPTION_AGAINST);
    if (last && (!target || target == last->target) &&
        (!against || g_strcmp0(against, last->against) == 0))
        return g_steal_pointer(&last);
    if (!was_asked)
        return qs_config_new(model, target ? target : qs_target_find(NULL, NULL));
    g_autofree char *json = qs_config_to_json(last, NULL);
    return qs_config_from_json(json, strlen(json), "the resumed config", model, target, error);
}

static QsConfig *starting_config(const QsSetup *setup, GError **error)
{
    const QsArguments *arguments = setup->arguments;
    const QsModel *model = qs_study_model(setup->study);
    const char *path = qs_arguments_text(arguments, QS_OPTION_CONFIG);
    const char *target_name = qs_arguments_text(arguments, QS_OPTION_TARGET);
    const QsTarget *target = qs_target_find(target_name, error);
    if (!target)
        return NULL;
    if (path)
        return qs_config_read(path, model, target_name ? target : NULL, error);
    if (arguments->flags[QS_OPTION_RESUME] || setup->options.interactive)
        return resumed_config(setup, target_name ? target : NULL, error);
    return qs_config_new(model, target);
}

static bool edit_config(QsSetup *setup, GError **error)
{
    const QsArguments *arguments = setup->arguments;
    QsConfig *config = setup->config;
    if (arguments->values[QS_OPTION_SHAPE]) {
        g_strfreev(config->shapes);
        config->shapes = g_strdupv(arguments->values[QS_OPTION_SHAPE]);
    }
    if (!qs_read_count(arguments, QS_OPTION_SAMPLE_RATE, QS_MAX_SAMPLE_RATE, &config->sample_rate,
                       error))
        return false;
    if (arguments->values[QS_OPTION_TASK])
        qs_task_choice_name(&config->task, qs_arguments_text(arguments, QS_OPTION_TASK));
    if (arguments->values[QS_OPTION_JUDGE])
        qs_task_choice_judge(&config->task, arguments->values[QS_OPTION_JUDGE]);
    if (arguments->values[QS_OPTION_STATE])
        qs_task_choice_state(&config->task, arguments->values[QS_OPTION_STATE]);
    if (arguments->values[QS_OPTION_POSTPROCESS])
        config->task.postprocess =
            g_intern_string(qs_arguments_text(arguments, QS_OPTION_POSTPROCESS));
    for (char **name = arguments->values[QS_OPTION_SKIP]; name && *name; name++)
        qs_config_skip(config, *name);
    const char *against = qs_arguments_text(arguments, QS_OPTION_AGAINST);
    /* A config that came from this very model holds the edits made since. */
    if (against && g_strcmp0(against, config->against) != 0 &&
        !qs_study_adopt(setup->study, config, against, error))
        return false;
    for (char **edit = arguments->values[QS_OPTION_SET]; edit && *edit; edit++)
        if (!qs_config_set(config, *edit, error))
            return false;
    return qs_config_check(config, error);
}

static bool settle_recipe(QsSetup *setup, GError **error)
{
    const QsStudyOptions *options = &setup->options;
    QsRecipeQuestion question = {
        .arguments = setup->arguments,
        .model = setup->config->model,
        .sets = {options->calibration, options->evaluation},
        .skipped = setup->config->skipped,
        .threads = options->threads ? options->threads : qs_usable_cores(),
        .interactive = options->interactive,
    };
    return qs_settle_recipe(&question, &setup->config->preprocess, &setup->config->shapes, error);
}

static bool apply_fixes(QsSetup *setup, GError **error)
{
    int count = 0;
    if (!qs_read_count(setup->arguments, QS_OPTION_FIXES, G_MAXINT, &count, error))
        return false;
    if (count == 0)
        return true;
    g_autoptr(QsBar) bar = qs_bar_new();
    g_autoptr(QsResult) result = qs_study_evaluate(
        setup->study, setup->config, MAX(qs_read_analysis(setup->arguments), QS_ANALYSIS_QUICK),
        &bar->progress, error);
    if (!result)
        return false;
    /* The runtime's findings count after the simulation's. */
    QsDeployment deployment;
    g_autoptr(QsDeployed) deployed = NULL;
    if (!qs_read_deployment(setup->arguments, &deployment, error) ||
        (count > result->finding_count && deployment.runtime &&
         !(deployed = qs_deploy(setup->study, setup->config, &deployment, &bar->progress, error))))
        return false;
    int simulated = result->finding_count;
    int known = simulated + (deployed ? deployed->result->finding_count : 0);
    if (count > known)
        return qs_fail(error, QS_ERROR_INVALID,
                       "--fixes is %d, but report has %d finding%s with these samples and settings",
                       count, known, qs_text_plural(known));
    for (int index = 0; index < count; index++) {
        const QsFinding *finding = index < simulated
                                       ? &result->findings[index]
                                       : &deployed->result->findings[index - simulated];
        if (!qs_config_apply_fix(setup->config, finding->fix, error))
            return false;
    }
    return true;
}

/* A saved config may name a quantized model, which has a say in where the layers end. */
static bool reopen_against(QsSetup *setup, GError **error)
{
    if (!setup->config->against || setup->options.against)
        return true;
    setup->options.against = g_intern_string(setup->config->against);
    g_clear_pointer(&setup->config, qs_config_free);
    qs_study_free(setup->study);
    return (setup->study = qs_study_open(&setup->options, error)) &&
           (setup->config = starting_config(setup, error));
}

QsSetup *qs_setup_open(const QsArguments *arguments, bool interactive, GError **error)
{
    g_autoptr(QsSetup) setup = g_new0(QsSetup, 1);
    setup->arguments = arguments;
    if (qs_arguments_has(arguments, QS_OPTION_CONFIG) && arguments->flags[QS_OPTION_RESUME]) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "--config and --resume both say where to start; give one of them");
        return NULL;
    }
    if (!read_study_options(arguments, &setup->options, error))
        return NULL;
    setup->options.interactive = interactive;
    setup->study = qs_study_open(&setup->options, error);
    if (!setup->study)
        return NULL;
    setup->config = starting_config(setup, error);
    bool ready = setup->config && reopen_against(setup, error) && edit_config(setup, error) &&
                 check_output(setup, qs_arguments_text(arguments, QS_OPTION_OUTPUT), error) &&
                 check_output(setup, qs_arguments_text(arguments, QS_OPTION_REPORT), error) &&
                 (!setup->options.calibration || settle_recipe(setup, error)) &&
                 apply_fixes(setup, error);
    return ready ? g_steal_pointer(&setup) : NULL;
}

void qs_say_store_notes(QsStore *store)
{
    for (char *note; store && (note = qs_store_take_note(store)); g_free(note))
        qs_console_say("note: %s", note);
}

void qs_setup_free(QsSetup *setup)
{
    if (!setup)
        return;
    if (setup->study)
        qs_say_store_notes(qs_study_store(setup->study));
    g_clear_pointer(&setup->config, qs_config_free);
    g_clear_pointer(&setup->study, qs_study_free);
    g_free(setup);
}

char **qs_setup_arguments(const QsSetup *setup, QsOptionSet options)
{
    const QsArguments *arguments = setup->arguments;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **operand = arguments->operands; *operand; operand++) {
        g_autofree char *path = g_strconcat(**operand == '-' ? "./" : "", *operand, NULL);
        g_strv_builder_add(words, path);
    }
    if ((options & QS_ONE_OPTION(RESUME)) && arguments->flags[QS_OPTION_RESUME])
        options |= QS_ONE_OPTION(DB);
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++) {
        if (!(options & QS_OPTION_BIT(id)))
            continue;
        g_autofree char *name = g_strconcat("--", qs_option_at(id)->name, NULL);
        if (arguments->flags[id])
            g_strv_builder_add(words, name);
        for (char **value = arguments->values[id]; value && *value; value++)
            g_strv_builder_add_many(words, name, *value, NULL);
    }
    return g_strv_builder_end(words);
}

char **qs_setup_export_command(const QsSetup *setup, const char *config_path)
{
    QsOptionSet choices = config_path ? 0 : QS_CONFIG_OPTIONS | QS_ONE_OPTION(ANALYSIS);
    g_auto(GStrv) arguments = qs_setup_arguments(setup, QS_SAMPLE_OPTIONS | choices);
    g_autofree char *usual = qs_name_after_model(setup->options.model, ".int8.onnx");
    bool is_free = qs_output_spares(usual, setup->config->against, "an input model", NULL);
    g_autofree char *output =
        qs_name_after_model(setup->options.model, is_free ? ".int8.onnx" : ".fixed.onnx");
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "qscope", "export", NULL);
    g_strv_builder_addv(words, (const char **)arguments);
    if (config_path)
        g_strv_builder_add_many(words, "--config", config_path, NULL);
    g_strv_builder_add_many(words, "-o", output, NULL);
    return g_strv_builder_end(words);
}
