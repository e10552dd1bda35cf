#include "core/analysis/error_sources.h"

#include "core/analysis/impact_ranking.h"
#include "core/search/budget.h"

#include <math.h>

enum { SPLIT_LAYERS = 8 }; /* each takes five runs; the leaders and a few more need one */

typedef enum { EXACT, UNCLIPPED, AS_PLANNED } Degree;

/* unbounded is room for the layer's fp8 format, with no largest value. */
static void relax(QsRounding *rounding, Degree degree, QsNumberFormat *unbounded)
{
    /* As many steps as a float holds with room to round. */
    const int reach = 1 << 21;
    if (degree == EXACT) {
        *rounding = (QsRounding){0};
    } else if (degree == UNCLIPPED && rounding->form == QS_ROUND_STATIC) {
        rounding->grid = (QsGrid){.scale = rounding->grid.scale,
                                  .zero_point = 0,
                                  .lowest = -reach,
                                  .highest = reach,
                                  .bits = 23,
                                  .is_signed = true};
    } else if (degree == UNCLIPPED && rounding->format && rounding->format->is_scaled) {
        *unbounded = *rounding->format;
        unbounded->layout.largest = G_MAXFLOAT;
        rounding->format = unbounded;
    }
}

static QsTensor *run_relaxed(const QsLayerRun *reference, const QsPlan *plan, Degree inputs,
                             Degree outputs, GError **error)
{
    const QsLayer *layer = &plan->model->layers[reference->layer];
    QsLayerPlan own = qs_own_plan(plan, reference->layer);
    QsNumberFormat unbounded;
    for (int i = 0; i < layer->operand_count; i++) {
        relax(&own.operands[i].rounding, inputs, &unbounded);
        own.operands[i].effective = own.operands[i].rounding;
    }
    for (int i = 0; i < layer->output_count; i++)
        relax(&own.outputs[i].rounding, outputs, &unbounded);
    /* Saturating sums then count as clipping, and coarse arithmetic as rounding. */
    if (inputs != AS_PLANNED)
        own.accumulator_bits = own.saturates_pairs = 0;
    if (inputs == EXACT)
        own.block_activations = false;
    if (outputs == EXACT)
        own.multiplier_bits = own.eltwise_bits = own.quantize_state = 0;
    QsTensor *output = NULL;
    qs_own_run(reference, &own, &(QsLoss){0}, &output, error);
    qs_own_plan_clear(&own);
    return output;
}

bool qs_split_run(const QsLayerRun *reference, const QsPlan *plan, QsLoss *sources, GError **error)
{
    static const struct {
        Degree inputs, outputs;
        QsErrorSource source;
    } stages[] = {
        {EXACT, EXACT, QS_SOURCE_WEIGHT_ROUNDING},
        {UNCLIPPED, EXACT, QS_SOURCE_INPUT_ROUNDING},
        {AS_PLANNED, EXACT, QS_SOURCE_CLIPPING},
        {AS_PLANNED, UNCLIPPED, QS_SOURCE_OUTPUT_ROUNDING},
        {AS_PLANNED, AS_PLANNED, QS_SOURCE_CLIPPING},
    };
    g_autoptr(QsTensor) before = qs_tensor_ref(reference->outputs[0].unrounded);
    if (!qs_plan_adds_error(plan, reference->layer) || before->type != QS_FLOAT32)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        g_autoptr(QsTensor) output =
            run_relaxed(reference, plan, stages[i].inputs, stages[i].outputs, error);
        QsTensor *after = output ? qs_tensor_ordered_like(output, before, error) : NULL;
        if (!after)
            return false;
        QsEpilogue epilogue = {.source = after, .expected = before->data};
        if (stages[i].outputs == AS_PLANNED && !plan->layers[reference->layer].outputs[0].carried)
            epilogue.useful =
                qs_rounding_useful(&plan->layers[reference->layer].outputs[0].rounding);
        qs_loss_add(&sources[stages[i].source], qs_epilogue_run(&epilogue));
        qs_tensor_unref(before);
        before = after;
    }
    return true;
}

bool qs_split_shares(const QsLoss *sources, double *shares)
{
    double total = 0;
    for (int i = 0; i < QS_SOURCE_COUNT; i++)
        total += sources[i].noise;
    for (int i = 0; i < QS_SOURCE_COUNT; i++)
        shares[i] = total > 0 ? sources[i].noise / total : 0;
    return total > 0;
}

QsSamples qs_few_samples(const QsEngine *engine)
{
    double affordable = qs_budget_inferences(engine->calibration, QS_WORK_DETAIL);
    return (QsSamples){NULL, MIN((int)CLAMP(affordable, 2, 32), engine->evaluator->dataset->count)};
}

static bool split_layer(const void *plan, const QsLayerRun *reference, QsLoss *losses,
                        GError **error)
{
    return qs_split_run(reference, plan, losses + (int64_t)reference->layer * QS_SOURCE_COUNT,
                        error);
}

bool qs_measure_splits(QsEngine *engine, QsResult *result, const QsProgress *progress,
                       GError **error)
{
    g_autoptr(GArray) ranked = qs_rank_by_impact(result);
    int layers[SPLIT_LAYERS], count = 0;
    for (guint i = 0; i < MIN(ranked->len, SPLIT_LAYERS); i++)
        if (!result->layers[g_array_index(ranked, int, i)].has_split)
            layers[count++] = g_array_index(ranked, int, i);
    if (count == 0)
        return true;
    int loss_count = engine->model->layer_count * QS_SOURCE_COUNT;
    g_autofree bool *wanted = g_new0(bool, engine->model->layer_count);
    g_autofree QsLoss *losses = g_new0(QsLoss, loss_count);
    for (int i = 0; i < count; i++)
        wanted[layers[i]] = true;
    /* Five runs of each of the worst layers come to a few inferences a sample. */
    QsSamples samples = qs_few_samples(engine);
    double affordable =
        qs_budget_at_most(engine->calibration, QS_WORK_DETAIL, result->samples / 8.0);
    samples.count = (int)fmin(samples.count, fmax(affordable, 2));
    QsLayerProbe probe = {
        .wanted = wanted,
        .samples = samples,
        .visit = split_layer,
        .user = result->plan,
        .losses = losses,
        .loss_count = loss_count,
    };
    if (!qs_evaluator_probe(engine->evaluator, &probe, progress, error))
        return false;
    for (int i = 0; i < count; i++) {
        QsLayerResult *layer = &result->layers[layers[i]];
        layer->has_split =
            qs_split_shares(losses + (int64_t)layers[i] * QS_SOURCE_COUNT, layer->split);
    }
    return true;
}
