#include "app/inputs.h"

#include "core/base/file.h"
#include "core/data/source.h"
#include "core/metrics/task.h"
#include "core/run/steps.h"

static bool has_skipped(const QsDataset *dataset, const char *name)
{
    return dataset && g_strv_contains((const char **)dataset->skipped, name);
}

/* Both sets often hold a 001.png. The name then means the calibration sample alone, so that leaving
 * out an outlier does not change what is measured; and so does any name in a config, which may have
 * been made with other samples. A path means that file in either set. */
static char **evaluation_skips(const QsInputs *inputs, const QsStudyOptions *options)
{
    g_autoptr(GStrvBuilder) skips = g_strv_builder_new();
    bool names_are_paths = options->evaluation && qs_file_same(options->evaluation, ".");
    for (char **name = inputs->config->skipped; *name; name++) {
        g_autofree char *path = g_canonicalize_filename(*name, NULL);
        bool is_typed = options->skipped && g_strv_contains((const char **)options->skipped, *name);
        if (is_typed && !has_skipped(inputs->calibration, *name))
            g_strv_builder_add(skips, *name);
        else if (!names_are_paths || g_path_is_absolute(*name) || **name == '.')
            g_strv_builder_add(skips, path);
    }
    return g_strv_builder_end(skips);
}

/* A config's names need not match, so that it carries over to other samples. */
static bool check_skips(const QsInputs *inputs, const QsStudyOptions *options, GError **error)
{
    for (char **name = options->skipped; name && *name; name++)
        if (g_strv_contains((const char **)inputs->config->skipped, *name) &&
            !has_skipped(inputs->calibration, *name) && !has_skipped(inputs->evaluation, *name))
            return qs_fail(error, QS_ERROR_INVALID, "--skip %s names no sample in %s%s%s", *name,
                           options->calibration, options->evaluation ? " or " : "",
                           options->evaluation ? options->evaluation : "");
    return true;
}

static bool check_columns(const QsInputs *inputs, GError **error)
{
    const QsDataset *first = inputs->calibration, *second = qs_inputs_measured(inputs);
    QsTitles ours = first->source->titles, theirs = second->source->titles;
    return ours.set != theirs.set || ours.order == theirs.order ||
           qs_fail(error, QS_ERROR_INVALID,
                   "%s and %s have the same columns in another order; put both in the model's",
                   first->path, second->path);
}

static bool check_rates(const QsInputs *inputs, GError **error)
{
    const QsDataset *first = inputs->calibration, *second = qs_inputs_measured(inputs);
    if (!first->sample_rate || !second->sample_rate || first->sample_rate == second->sample_rate)
        return true;
    return qs_fail(error, QS_ERROR_INVALID,
                   "%s is at %d Hz and %s at %d Hz; give the model's rate with --sample-rate",
                   first->path, first->sample_rate, second->path, second->sample_rate);
}

QsInputs *qs_inputs_open(const QsStudyOptions *options, const QsConfig *config, GError **error)
{
    g_autoptr(QsInputs) inputs = g_new0(QsInputs, 1);
    inputs->config = qs_config_copy(config);
    const char *classes =
        qs_task_reads_labels(&config->task, options->labels) ? NULL : options->labels;
    QsDatasetOptions wanted = {
        .preprocess = config->preprocess,
        .shapes = inputs->config->shapes,
        .skipped = inputs->config->skipped,
        .sample_limit = options->sample_limit,
        .labels = options->evaluation ? NULL : classes,
        .threads = options->threads,
        .sample_rate = config->sample_rate,
    };
    inputs->calibration =
        qs_steps_open(options->calibration, config->model, config->task.state, &wanted, error);
    if (!inputs->calibration)
        return NULL;
    if (inputs->calibration->count < options->min_samples) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "%s gives %d samples, fewer than --min-samples %d; add more",
                     options->calibration, inputs->calibration->count, options->min_samples);
        return NULL;
    }
    g_auto(GStrv) skips = evaluation_skips(inputs, options);
    wanted.skipped = skips;
    wanted.skip_by_path = true;
    wanted.sample_limit = 0;
    wanted.labels = classes;
    if (options->evaluation &&
        !(inputs->evaluation = qs_steps_open(options->evaluation, config->model, config->task.state,
                                             &wanted, error)))
        return NULL;
    if (inputs->evaluation)
        qs_dataset_hold_out(inputs->evaluation, inputs->calibration);
    return check_rates(inputs, error) && check_columns(inputs, error) &&
                   check_skips(inputs, options, error) &&
                   qs_steps_cut_texts(&inputs->calibration, wanted.shapes, error) &&
                   qs_steps_cut_texts(&inputs->evaluation, wanted.shapes, error)
               ? g_steal_pointer(&inputs)
               : NULL;
}

static void free_set(QsDataset *dataset)
{
    qs_steps_free(dataset->steps);
    qs_dataset_free(dataset);
}

void qs_inputs_free(QsInputs *inputs)
{
    if (!inputs)
        return;
    g_clear_pointer(&inputs->evaluation, free_set);
    g_clear_pointer(&inputs->calibration, free_set);
    qs_config_free(inputs->config);
    g_free(inputs);
}

bool qs_inputs_suit(const QsInputs *inputs, const QsConfig *config)
{
    const QsConfig *known = inputs->config;
    return qs_preprocess_equal(&known->preprocess, &config->preprocess) &&
           known->sample_rate == config->sample_rate &&
           qs_task_choice_equal(&known->task, &config->task) &&
           g_strv_equal((const char **)known->shapes, (const char **)config->shapes) &&
           g_strv_equal((const char **)known->skipped, (const char **)config->skipped);
}

const QsDataset *qs_inputs_measured(const QsInputs *inputs)
{
    return inputs->evaluation ? inputs->evaluation : inputs->calibration;
}
