/* A quantized KV cache. Keys and values are rounded as they join it, on one symmetric grid for each
 * cache, so a code never changes from step to step. Attention reads the rounded cache, the newest
 * tokens too, as ONNX Runtime's GroupQueryAttention does. */
#include "core/model/state.h"
#include "core/plan/draft.h"

static bool is_wanted(const QsDraft *draft)
{
    for (int i = 0; i < draft->model->layer_count; i++)
        if (draft->model->layers[i].role == QS_ROLE_INPUT && draft->config->layers[i].cache_bits)
            return true;
    return false;
}

static QsOutputPlan *output_of(const QsDraft *draft, int value)
{
    return (QsOutputPlan *)qs_plan_output(draft->plan, value);
}

static void round_cache(const QsDraft *draft, const QsPort *past, const QsPort *present)
{
    int input = draft->model->links[past->value].producer;
    if (input == QS_NONE || !draft->config->layers[input].cache_bits || !qs_state_grows(past))
        return;
    if (!output_of(draft, present->value) || present->value == past->value ||
        draft->planner->calibration->values[present->value].distribution.count == 0) {
        draft->plan->layers[input].note =
            "cache_bits does not act on a cache that an If returns, or that no sample filled";
        return;
    }
    const QsSettings *settings = &draft->config->layers[input];
    QsGridRule rule = {.kind = settings->activation_kind,
                       .percentile = settings->percentile,
                       .headroom = settings->headroom,
                       .power_of_two = settings->power_of_two,
                       .bits = settings->cache_bits,
                       .is_signed = true,
                       .symmetric = true,
                       .centred = true};
    QsOutputPlan *made = output_of(draft, present->value), *taken = output_of(draft, past->value);
    made->rounding = qs_draft_rounding(draft, present->value, made->carried, &rule);
    /* What comes back is already on the grid, so it needs no rounding. */
    taken->rounding.grid = made->rounding.grid;
    made->is_cache = taken->is_cache = true;
}

void qs_draft_caches(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    g_autoptr(GArray) pairs =
        is_wanted(draft) ? qs_state_pairs(model, draft->config->task.state, NULL) : NULL;
    for (guint i = 0; pairs && i < pairs->len; i++) {
        QsStatePair pair = g_array_index(pairs, QsStatePair, i);
        round_cache(draft, &model->inputs[pair.input], &model->outputs[pair.output]);
    }
}
