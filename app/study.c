#include "app/study_parts.h"

#include "app/memory.h"
#include "core/analysis/analysis.h"
#include "core/base/file.h"
#include "core/base/parallel.h"
#include "core/calibrate/usable.h"
#include "core/dnn/stream.h"
#include "core/eval/sequences.h"
#include "core/eval/worst_samples.h"
#include "core/onnx/prequantized/against.h"
#include "core/onnx/read/import.h"
#include "core/runtime/decoding.h"
#include "core/runtime/imported_run.h"
#include "core/runtime/readback.h"

#include <string.h>

char *qs_name_after_model(const char *model_path, const char *suffix)
{
    g_autofree char *name = g_path_get_basename(model_path);
    char *dot = strrchr(name, '.');
    if (dot && dot != name)
        *dot = '\0';
    return g_strconcat(name, suffix, NULL);
}

static bool check_model(const QsModel *model, GError **error)
{
    if (model->quantized)
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s is already quantized, and errors are measured against the float model "
                       "that it was made from; give that as MODEL, and this one with --against",
                       model->path);
    if (model->measured_count == 0)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "%s has no output whose error could be measured", model->path);
    return true;
}

/* --against may cut one file into other layers, whose stored figures must be kept apart. */
static char *describe_cuts(const QsModel *model)
{
    QsKey key = 0;
    for (int i = 0; i < model->layer_count; i++)
        key = qs_key_bytes(key, model->layers[i].outputs,
                           model->layers[i].output_count * sizeof(int));
    return g_strdup_printf(", layers %016" G_GINT64_MODIFIER "x", key);
}

QsStudy *qs_study_open(const QsStudyOptions *options, GError **error)
{
    g_autoptr(QsStudy) study = g_new0(QsStudy, 1);
    study->options = *options;
    if (options->threads == 0)
        study->options.threads = qs_usable_cores();
    study->model = options->against ? qs_model_load_against(options->model, options->against, error)
                                    : qs_model_load(options->model, error);
    if (!study->model || !check_model(study->model, error))
        return NULL;
    study->memory = qs_memory_share(study->model, options->memory);
    g_autofree char *beside = qs_name_after_model(options->model, QS_DATABASE_SUFFIX);
    study->store = qs_store_open(options->database ? options->database : beside, error);
    if (!study->store)
        return NULL;
    qs_store_save_model_path(study->store, study->model);
    study->pool = qs_stream_pool_new(study->options.threads, options->native_kernels, error);
    g_autofree char *cuts = options->against ? describe_cuts(study->model) : g_strdup("");
    /* Two builds of one version can differ in their figures. */
    study->versions =
        g_strdup_printf("qscope %s build %" G_GINT64_MODIFIER "x, %s%s", QS_VERSION,
                        (guint64)qs_file_stamp("/proc/self/exe"), qs_dnn_description(), cuts);
    return study->pool ? g_steal_pointer(&study) : NULL;
}

void qs_study_free(QsStudy *study)
{
    if (!study)
        return;
    qs_engine_free(study->engine);
    qs_task_free(study->task);
    qs_inputs_free(study->inputs);
    g_clear_pointer(&study->imported, qs_imported_free);
    qs_stream_pool_free(study->pool);
    g_clear_pointer(&study->store, qs_store_free);
    g_clear_pointer(&study->model, qs_model_free);
    g_free(study->imported_path);
    g_free(study->versions);
    g_free(study);
}

const QsModel *qs_study_model(const QsStudy *study)
{
    return study->model;
}

QsStore *qs_study_store(const QsStudy *study)
{
    return study->store;
}

static bool load_imported(QsStudy *study, const char *path, GError **error)
{
    if (!path || g_strcmp0(path, study->imported_path) == 0)
        return true;
    QsImported *imported = qs_imported_load(study->model, path, error);
    if (!imported)
        return false;
    g_clear_pointer(&study->imported, qs_imported_free);
    g_free(study->imported_path);
    study->imported = imported;
    study->imported_path = g_strdup(path);
    return true;
}

bool qs_study_adopt(QsStudy *study, QsConfig *config, const char *quantized_path, GError **error)
{
    if (!load_imported(study, quantized_path, error))
        return false;
    for (int row = 0; row < study->model->row_count; row++)
        config->layers[study->model->rows[row]] =
            study->imported->layers[study->model->rows[row]].settings;
    char *path = g_strdup(quantized_path);
    g_free(config->against);
    config->against = path;
    return true;
}

static bool is_whole(const QsCalibration *stored, const QsDataset *dataset)
{
    bool whole = stored && stored->sample_count == dataset->count &&
                 g_strcmp0(stored->description, dataset->description) == 0;
    for (int i = 0; whole && i < dataset->count; i++)
        whole = g_str_equal(stored->sample_digests[i], dataset->samples[i].digest) &&
                g_str_equal(stored->sample_names[i], dataset->samples[i].name);
    return whole;
}

static QsCalibration *calibrate(const QsStudy *study, const QsDataset *dataset,
                                const QsProgress *progress, GError **error)
{
    g_autoptr(QsCalibration) stored =
        qs_store_load_calibration(study->store, study->versions, study->model, dataset);
    if (is_whole(stored, dataset))
        return g_steal_pointer(&stored);
    QsPassSetup setup = {
        .pool = study->pool, .model = study->model, .dataset = dataset, .progress = progress};
    QsCalibration *calibration = qs_calibrate(&setup, stored, error);
    if (calibration)
        qs_store_save_calibration(study->store, study->versions, calibration);
    return calibration;
}

static QsTask *open_task(const QsStudy *study, const QsCalibration *calibration,
                         const QsProgress *progress, GError **error)
{
    const QsInputs *inputs = study->inputs;
    const char *labels = study->options.labels;
    g_autofree char *key = g_strjoin(" ", "example", study->model->digest,
                                     inputs->calibration->digest, study->versions, NULL);
    g_autoptr(GBytes) stored = qs_store_load_trial(study->store, key);
    QsTaskRequest request = {
        .choice = &inputs->config->task,
        .command = study->options.metric,
        .labels = qs_task_reads_labels(&inputs->config->task, labels) ? labels : NULL,
        .labelled = qs_inputs_measured(inputs),
        .calibration = calibration,
        .setup = {study->pool, study->model, inputs->calibration, progress},
        .stored = stored,
    };
    QsTask *task = qs_task_new(&request, error);
    if (task && task->to_store)
        qs_store_save_trial(study->store, key, task->to_store);
    return task;
}

static QsEngine *open_engine(QsStudy *study, const QsInputs *inputs, const QsProgress *progress,
                             GError **error)
{
    g_autoptr(QsCalibration) calibration = calibrate(study, inputs->calibration, progress, error);
    if (calibration && !qs_calibration_check_usable(calibration, error)) {
        g_prefix_error(error, "%s: ", inputs->calibration->path);
        return NULL;
    }
    if (!calibration || !(study->task = open_task(study, calibration, progress, error)))
        return NULL;
    study->task->steers = !study->options.sqnr_steers;
    QsEngineParts parts = {
        .task = study->task,
        .pool = study->pool,
        .calibration_set = inputs->calibration,
        .evaluation_set = qs_inputs_measured(inputs),
        .memory = study->memory,
        .keeps = study->options.interactive,
    };
    return qs_engine_new(&parts, calibration);
}

bool qs_study_prepare(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                      GError **error)
{
    if (!qs_config_check(config, error) || !load_imported(study, config->against, error))
        return false;
    if (!study->inputs || !qs_inputs_suit(study->inputs, config)) {
        g_clear_pointer(&study->engine, qs_engine_free);
        g_clear_pointer(&study->task, qs_task_free);
        qs_inputs_free(study->inputs);
        if (!(study->inputs = qs_inputs_open(&study->options, config, error)))
            return false;
    }
    if (!study->engine && !(study->engine = open_engine(study, study->inputs, progress, error)))
        return false;
    study->engine->parts.imported = config->against ? study->imported : NULL;
    return true;
}

char *qs_study_key(const QsStudy *study, const QsConfig *config, const char *question)
{
    g_autofree char *choices = qs_config_digest(config);
    g_autofree char *all = g_strjoin(
        "\n", question, study->versions, study->model->digest, choices, study->task->digest,
        study->task->steers ? "task" : "sqnr", study->inputs->calibration->digest,
        study->inputs->evaluation ? study->inputs->evaluation->digest : "",
        config->against ? study->imported->digest : "",
        study->options.native_kernels ? "native" : "exact", NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);
}

QsPlan *qs_study_plan(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                      GError **error)
{
    if (!study->options.calibration)
        return qs_plan_uncalibrated(config, study->options.threads, error);
    if (!qs_study_prepare(study, config, progress, error))
        return NULL;
    g_autofree char *key = g_strjoin(" ", study->model->digest, study->inputs->calibration->digest,
                                     study->versions, NULL);
    g_autofree bool *moments = g_new(bool, study->model->layer_count);
    for (int i = 0; i < study->model->layer_count; i++)
        moments[i] = qs_config_needs_moments(config, i);
    QsFitQuery needed = {.key = key,
                         .calibration = study->engine->calibration,
                         .fit = study->engine->fit,
                         .profiles = qs_config_needs_profiles(config),
                         .moments = moments};
    qs_store_load_fit(study->store, &needed);
    QsPlan *plan = qs_engine_plan(study->engine, config, progress, error);
    if (plan)
        qs_store_save_fit(study->store, &needed);
    return plan;
}

static char *result_key(const QsStudy *study, const QsConfig *config, QsAnalysis analysis)
{
    g_autofree char *question = g_strdup_printf("result %d", analysis);
    return qs_study_key(study, config, question);
}

static void save_result(void *user, const QsResult *result)
{
    const QsStudy *study = user;
    g_autofree char *key = result_key(study, result->plan->config, result->analysis);
    qs_store_save_result(study->store, key, result);
}

char **qs_study_notes(const QsStudy *study, const QsConfig *config)
{
    const QsInputs *inputs = study->inputs;
    char **lists[] = {study->model->notes, inputs ? inputs->calibration->notes : NULL,
                      inputs && inputs->evaluation ? inputs->evaluation->notes : NULL,
                      config->against ? study->imported->notes : NULL,
                      (char *[]){(char *)config->target->caveat, NULL}};
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (char **note = lists[i]; note && *note; note++)
            if (!g_ptr_array_find_with_equal_func(notes, *note, g_str_equal, NULL))
                g_ptr_array_add(notes, *note);
    g_ptr_array_add(notes, NULL);
    return g_strdupv((char **)notes->pdata);
}

/* Notes on the files are not stored, since a stray file changes them and no digest. */
static QsResult *with_notes(const QsStudy *study, const QsResult *bare)
{
    QsResult *result = qs_result_copy(bare);
    g_auto(GStrv) notes = qs_study_notes(study, result->plan->config);
    for (char **note = notes; *note; note++)
        qs_result_add_note(result, "%s", *note);
    return result;
}

/* Layers that hand each other rescaled channels hold other numbers than fp32's on purpose. */
static void hide_rescaled_layers(const QsImported *imported, QsResult *result)
{
    const QsConfig *config = result->plan->config;
    for (int index = 0; index < config->model->layer_count; index++) {
        bool is_rescaled = imported->layers[index].tie != index;
        int layer = index;
        do {
            is_rescaled &=
                qs_settings_equal(&config->layers[layer], &imported->layers[layer].settings);
            layer = imported->layers[layer].tie;
        } while (layer != index);
        if (is_rescaled)
            result->layers[index] = (QsLayerResult){0};
    }
}

/* Values that are not finite are left out, and without any others every config would be perfect. */
static bool check_signal(const QsStudy *study, const QsResult *result, GError **error)
{
    bool any = false;
    for (int i = 0; i < study->model->measured_count; i++)
        any |= result->outputs[i].loss.signal > 0 || result->outputs[i].loss.noise > 0;
    return any || qs_fail(error, QS_ERROR_INVALID,
                          "%s: in fp32 the outputs are NaN, infinite or zero on every sample, so "
                          "no error can be measured; look for missing values in the samples",
                          qs_inputs_measured(study->inputs)->path);
}

static bool add_decoding(const QsStudy *study, QsResult *result, const QsProgress *progress,
                         GError **error)
{
    g_autofree char *key = qs_study_key(study, result->plan->config, "decoding");
    if ((result->decoded = qs_store_load_result(study->store, key, result->plan)))
        return true;
    if (!qs_judge_decoding(study->engine->evaluator, result->plan, NULL, &result->decoded, progress,
                           error))
        return false;
    if (result->decoded)
        qs_store_save_result(study->store, key, result->decoded);
    return true;
}

bool qs_study_is_as_imported(const QsStudy *study, const QsConfig *config)
{
    bool same = config->against != NULL;
    for (int row = 0; same && row < study->model->row_count; row++) {
        int layer = study->model->rows[row];
        same = qs_settings_equal(&config->layers[layer], &study->imported->layers[layer].settings);
    }
    return same;
}

QsResult *qs_study_evaluate(QsStudy *study, const QsConfig *config, QsAnalysis analysis,
                            const QsProgress *progress, GError **error)
{
    g_autoptr(QsPlan) plan = qs_study_plan(study, config, progress, error);
    if (!plan)
        return NULL;
    g_autofree char *key = result_key(study, config, analysis);
    g_autoptr(QsResult) result = qs_store_load_result(study->store, key, plan);
    if (!result) {
        QsAnalysisRequest request = {.depth = analysis, .on_errors = save_result, .user = study};
        result = qs_analyse(study->engine, plan, &request, progress, error);
        if (!result)
            return NULL;
        save_result(study, result);
    }
    if (!check_signal(study, result, error))
        return NULL;
    g_autoptr(QsResult) noted = with_notes(study, result);
    if (config->against)
        hide_rescaled_layers(study->imported, noted);
    if (!qs_measure_drift(study->engine->evaluator, noted, progress, error) ||
        !add_decoding(study, noted, progress, error))
        return NULL;
    if (qs_study_is_as_imported(study, config)) {
        if (!qs_measure_imported(study->engine->evaluator, study->imported, noted, progress, error))
            return NULL;
        study->imported_differs =
            noted->finding_count > 0 && g_str_equal(noted->findings[0].cause, "model_differs");
    }
    return g_steal_pointer(&noted);
}

QsDetail *qs_study_detail(QsStudy *study, const QsConfig *config, int layer,
                          const QsProgress *progress, GError **error)
{
    g_autoptr(QsPlan) plan = qs_study_plan(study, config, progress, error);
    return plan ? qs_detail_measure(study->engine, plan, layer, progress, error) : NULL;
}

GPtrArray *qs_study_sample_views(QsStudy *study, const QsConfig *config, const QsProgress *progress,
                                 GError **error)
{
    g_autoptr(QsPlan) plan = qs_study_plan(study, config, progress, error);
    /* The views are of the simulation, which would not be that model's answers. */
    if (plan && qs_study_is_as_imported(study, config) && study->imported_differs)
        return g_ptr_array_new();
    return plan ? qs_view_worst_samples(study->engine->evaluator, plan, progress, error) : NULL;
}

bool qs_study_check_export(QsStudy *study, const QsPlan *plan, const char *path, char **note,
                           const QsProgress *progress, GError **error)
{
    g_autoptr(QsModel) exported = qs_model_load(path, error);
    if (exported && !study->options.calibration) {
        *note = g_strdup(
            "with no CALIB the file was read back, but not run; report measures its error");
        return true;
    }
    return exported && qs_study_prepare(study, plan->config, progress, error) &&
           qs_check_exported(study->engine->evaluator, plan, exported, note, progress, error);
}
