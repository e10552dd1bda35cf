#include "core/runtime/departure.h"

#include "core/runtime/dump.h"
#include "core/runtime/follow.h"
#include "core/runtime/measure.h"

/* Every tensor of a sample goes through a file, and a fault in a kernel shows on a few. */
enum { MOST_SAMPLES = 8 };
enum { MOST_NAMES = 3 }; /* that fit a note */
/* A skipped rounding moves a fifth or so of the reader's codes, and ties under a hundredth. */
#define SKIP_RATIO 10

typedef struct {
    const QsEvaluator *evaluator;
    const QsPlan *plan;
    QsRunnerFile probed;
    GHashTable *dumped; /* in its place */
} Comparison;

/* The Add that a runtime may run in one kernel with this product, or QS_NONE. */
static int fusable_reader(const QsPlan *plan, int index)
{
    const QsModel *model = plan->model;
    const QsLayer *layer = &model->layers[index];
    if (layer->role != QS_ROLE_MULTIPLY || layer->block != 0 ||
        plan->layers[index].outputs[0].rounding.form != QS_ROUND_STATIC ||
        plan->layers[index].outputs[0].needs_unrounded)
        return QS_NONE;
    const QsLinks *links = &model->links[layer->outputs[0]];
    if (links->reader_count != 1 || links->leaves_block)
        return QS_NONE;
    return g_str_equal(model->layers[links->readers[0]].op_type, "Add") ? links->readers[0]
                                                                        : QS_NONE;
}

/* A kernel that adds a residual overwrites it, so a probe on either term undoes the fusion. */
static bool feeds_fusion(const QsPlan *plan, int value)
{
    const QsModel *model = plan->model;
    const QsLinks *links = &model->links[value];
    for (int i = 0; i < links->reader_count; i++) {
        const QsLayer *reader = &model->layers[links->readers[i]];
        for (int k = 0; k < reader->operand_count; k++) {
            int producer = model->links[reader->operands[k].value].producer;
            if (producer != QS_NONE && fusable_reader(plan, producer) != QS_NONE)
                return true;
        }
    }
    return false;
}

static GArray *probe_layers(const QsPlan *plan, bool allows_fusion)
{
    const QsModel *model = plan->model;
    GArray *probes = g_array_new(false, false, sizeof(QsProbe));
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        for (int i = 0; layer->block == 0 && i < layer->output_count; i++)
            if (model->graph->values[layer->outputs[i]].type == QS_FLOAT32 &&
                !(allows_fusion && feeds_fusion(plan, layer->outputs[i])))
                g_array_append_vals(probes, &(QsProbe){.value = layer->outputs[i], .rounded = true},
                                    1);
    }
    return probes;
}

static bool fetch_probed(const void *trace, int value, G_GNUC_UNUSED const QsActivation *ours,
                         QsTensor **theirs, GError **error)
{
    const QsTensor *held = qs_trace_value(trace, value)->unrounded;
    return !held || (*theirs = qs_tensor_cast(held, QS_FLOAT32, error));
}

static bool fetch_dumped(const void *user, int value, const QsActivation *ours, QsTensor **theirs,
                         GError **error)
{
    const Comparison *comparison = user;
    g_autoptr(QsTensor) read = NULL;
    return qs_dump_read(comparison->dumped, comparison->plan->model->graph->values[value].name,
                        ours, &read, error) &&
           (!read || (*theirs = qs_tensor_row_major(read, error)));
}

static bool follow_sample(const void *user, QsFileSample *sample, GError **error)
{
    const Comparison *comparison = user;
    g_autoptr(QsTrace) probed = qs_trace_new_sibling(sample->trace);
    QsFileTensors tensors = {.fetch = fetch_probed, .user = probed};
    if (comparison->dumped)
        tensors = (QsFileTensors){.fetch = fetch_dumped, .user = comparison};
    else if (!qs_runner_run_sample(&comparison->probed,
                                   &(QsFileSample){.reference = sample->reference, .trace = probed},
                                   error))
        return false;
    sample->spec.plan = comparison->plan;
    return qs_follow(&tensors, sample, comparison->evaluator->judge->last_uses, error);
}

/* Returns a gap per layer. */
static QsLayerGap *compare(const Comparison *comparison, QsSamples samples,
                           const QsProgress *progress, GError **error)
{
    g_autofree QsLayerGap *gaps = g_new0(QsLayerGap, comparison->plan->model->layer_count);
    QsFileRun file = {.run = follow_sample,
                      .user = comparison,
                      .is_outside = true,
                      .keeps_reference = true,
                      .samples = samples,
                      .stage = "comparing layers",
                      .gaps = gaps};
    g_autoptr(QsResult) result =
        qs_judge_file(comparison->evaluator, comparison->plan, &file, progress, error);
    return result ? g_steal_pointer(&gaps) : NULL;
}

static int compared_samples(const QsEvaluator *evaluator)
{
    return MIN(MOST_SAMPLES, evaluator->dataset->count);
}

static QsLayerGap *compare_in_runtime(QsRunner *runner, const QsEvaluator *evaluator,
                                      const QsPlan *plan, bool allows_fusion, GError **error)
{
    g_autoptr(GArray) probes = probe_layers(plan, allows_fusion);
    g_autofree char *path = qs_runner_new_path(runner);
    Comparison comparison = {.evaluator = evaluator,
                             .plan = plan,
                             .probed = {.runner = runner, .path = path, .probes = probes}};
    int indices[MOST_SAMPLES];
    QsSamples samples = {.indices = indices, .count = compared_samples(evaluator)};
    for (int i = 0; i < samples.count; i++)
        indices[i] = (int)((int64_t)i * evaluator->dataset->count / samples.count);
    return qs_onnx_export_probed(plan, probes, path, error)
               ? compare(&comparison, samples, runner->progress, error)
               : NULL;
}

static QsDeparture first_worse(const QsModel *model, const QsLayerGap *gaps, int samples)
{
    int layer = QS_NONE, tensors = 0;
    for (int i = model->layer_count - 1; i >= 0; i--) {
        tensors += gaps[i].tensors;
        if (gaps[i].tensors &&
            qs_departs(qs_loss_sqnr_db(gaps[i].actual), qs_loss_sqnr_db(gaps[i].simulated)))
            layer = i;
    }
    return (QsDeparture){.layer = layer, .tensors = tensors, .samples = samples};
}

static void add_figures(QsDeparture *departure, const QsLayerGap *gaps)
{
    if (departure->layer == QS_NONE)
        return;
    departure->simulated_db = qs_loss_sqnr_db(gaps[departure->layer].simulated);
    departure->actual_db = qs_loss_sqnr_db(gaps[departure->layer].actual);
}

bool qs_departure_in_runtime(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                             QsDeparture *departure, GError **error)
{
    g_autofree QsLayerGap *gaps = compare_in_runtime(runner, evaluator, plan, false, error);
    if (!gaps)
        return false;
    *departure = first_worse(plan->model, gaps, compared_samples(evaluator));
    /* A runtime is known to be worse, and may be so by a little in each of many layers. */
    if (departure->layer == QS_NONE)
        departure->layer = qs_next_departure(plan->model, gaps, 0, QS_UNEXPLAINED_DB);
    add_figures(departure, gaps);
    return true;
}

bool qs_note_skipped_roundings(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                               QsResult *result, GError **error)
{
    g_autofree QsLayerGap *fused = compare_in_runtime(runner, evaluator, plan, true, error);
    g_autofree QsLayerGap *apart =
        fused ? compare_in_runtime(runner, evaluator, plan, false, error) : NULL;
    if (!apart)
        return false;
    g_autoptr(GString) names = g_string_new(NULL);
    int count = 0;
    for (int i = 0; i < plan->model->layer_count; i++) {
        int reader = fusable_reader(plan, i);
        if (reader == QS_NONE || !fused[reader].tensors ||
            qs_loss_sqnr_db(fused[reader].unexplained) >= QS_HARMLESS_DB ||
            fused[reader].unexplained.noise <=
                SKIP_RATIO * (apart[reader].unexplained.noise + apart[i].unexplained.noise))
            continue;
        if (++count <= MOST_NAMES)
            g_string_append_printf(names, "%s%s into %s", count > 1 ? ", " : "",
                                   plan->model->layers[i].name, plan->model->layers[reader].name);
    }
    if (count > MOST_NAMES)
        g_string_append_printf(names, " and %d more", count - MOST_NAMES);
    if (count > 0)
        qs_result_add_note(result, "the runtime fuses %s, and skips the rounding between them",
                           names->str);
    return true;
}

bool qs_departure_in_dump(const char *folder, const QsEvaluator *evaluator, const QsPlan *plan,
                          QsDeparture *departure, const QsProgress *progress, GError **error)
{
    g_autoptr(GHashTable) files = qs_dump_list(folder, error);
    Comparison comparison = {.evaluator = evaluator, .plan = plan, .dumped = files};
    g_autofree QsLayerGap *gaps =
        files ? compare(&comparison, (QsSamples){.count = 1}, progress, error) : NULL;
    if (!gaps)
        return false;
    *departure = first_worse(plan->model, gaps, 1);
    add_figures(departure, gaps);
    return departure->tensors > 0 ||
           qs_fail(error, QS_ERROR_INVALID,
                   "%s holds no .npy or .raw file that is named after a layer's output in the "
                   "exported model",
                   folder);
}

QsFinding *qs_departure_add_finding(const QsDeparture *departure, const char *where,
                                    QsResult *result)
{
    QsFinding finding = {
        .cause = g_strdup("runtime_departure"),
        .layer = departure->layer,
        .message = g_strdup_printf("the first layer that does worse %s than simulated", where),
        .evidence = g_strdup_printf("its output has %.1f dB there and %.1f dB in the simulation, "
                                    "on %d sample%s",
                                    departure->actual_db, departure->simulated_db,
                                    departure->samples, departure->samples == 1 ? "" : "s"),
        .fix = g_new0(char *, 1),
        .sqnr_db_before = result->sqnr_db,
        .sqnr_db_after = result->sqnr_db,
        .samples = result->samples,
        .int8_mac_share = result->plan->int8_mac_share,
    };
    return qs_result_insert_finding(result, result->finding_count, &finding);
}
