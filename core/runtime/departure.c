#include "core/runtime/departure.h"

#include "core/runtime/dump.h"
#include "core/runtime/follow.h"
#include "core/runtime/measure.h"

/* Every tensor of a sample goes through a file, and a fault in a kernel shows on a few. */
enum { MOST_SAMPLES = 8 };

typedef struct {
    const QsEvaluator *evaluator;
    const QsPlan *plan;
    QsRunnerFile probed;
    GHashTable *dumped; /* in its place */
} Comparison;

static GArray *probe_every_layer(const QsModel *model)
{
    GArray *probes = g_array_new(false, false, sizeof(QsProbe));
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        for (int i = 0; layer->block == 0 && i < layer->output_count; i++)
            if (model->graph->values[layer->outputs[i]].type == QS_FLOAT32)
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

static bool compare(const Comparison *comparison, QsSamples samples, QsDeparture *departure,
                    const QsProgress *progress, GError **error)
{
    const QsModel *model = comparison->plan->model;
    g_autofree QsLayerGap *gaps = g_new0(QsLayerGap, model->layer_count);
    QsFileRun file = {.run = follow_sample,
                      .user = comparison,
                      .is_outside = true,
                      .keeps_reference = true,
                      .samples = samples,
                      .stage = "comparing layers",
                      .gaps = gaps};
    g_autoptr(QsResult) result =
        qs_judge_file(comparison->evaluator, comparison->plan, &file, progress, error);
    int layer = QS_NONE, tensors = 0;
    for (int i = model->layer_count - 1; i >= 0; i--) {
        tensors += gaps[i].tensors;
        if (gaps[i].tensors &&
            qs_departs(qs_loss_sqnr_db(gaps[i].actual), qs_loss_sqnr_db(gaps[i].simulated)))
            layer = i;
    }
    /* A runtime is known to be worse, and may be so by a little in each of many layers. */
    if (layer == QS_NONE && !comparison->dumped)
        layer = qs_next_departure(model, gaps, 0, QS_UNEXPLAINED_DB);
    *departure = (QsDeparture){.layer = layer, .tensors = tensors, .samples = samples.count};
    if (layer != QS_NONE) {
        departure->simulated_db = qs_loss_sqnr_db(gaps[layer].simulated);
        departure->actual_db = qs_loss_sqnr_db(gaps[layer].actual);
    }
    return result != NULL;
}

bool qs_departure_in_runtime(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                             QsDeparture *departure, GError **error)
{
    g_autoptr(GArray) probes = probe_every_layer(plan->model);
    g_autofree char *path = qs_runner_new_path(runner);
    Comparison comparison = {.evaluator = evaluator,
                             .plan = plan,
                             .probed = {.runner = runner, .path = path, .probes = probes}};
    int indices[MOST_SAMPLES];
    QsSamples samples = {.indices = indices, .count = MIN(MOST_SAMPLES, evaluator->dataset->count)};
    for (int i = 0; i < samples.count; i++)
        indices[i] = (int)((int64_t)i * evaluator->dataset->count / samples.count);
    return qs_onnx_export_probed(plan, probes, path, error) &&
           compare(&comparison, samples, departure, runner->progress, error);
}

bool qs_departure_in_dump(const char *folder, const QsEvaluator *evaluator, const QsPlan *plan,
                          QsDeparture *departure, const QsProgress *progress, GError **error)
{
    g_autoptr(GHashTable) files = qs_dump_list(folder, error);
    Comparison comparison = {.evaluator = evaluator, .plan = plan, .dumped = files};
    if (!files || !compare(&comparison, (QsSamples){.count = 1}, departure, progress, error))
        return false;
    return departure->tensors > 0 ||
           qs_fail(error, QS_ERROR_INVALID,
                   "%s holds no .npy or .raw file that is named after a layer's output in the "
                   "exported model",
                   folder);
}

QsFinding *qs_departure_add_finding(const QsDeparture *departure, const char *where,
                                    QsResult *result)
{
    result->findings = g_renew(QsFinding, result->findings, result->finding_count + 1);
    QsFinding *finding = &result->findings[result->finding_count++];
    *finding = (QsFinding){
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
    return finding;
}
