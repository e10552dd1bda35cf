/* A layer in fp16 meets values that fp16 cannot hold. */
#include "core/analysis/causes/cause.h"

#define HALF_MAX 65504.0F /* the largest finite fp16 */

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    const QsLayer *layer = &plan->model->layers[suspect];
    if (plan->layers[suspect].precision != QS_PRECISION_FP16)
        return false;
    int widest = layer->outputs[0];
    for (int i = 0; i < layer->operand_count; i++)
        if (qs_value_reach(plan, layer->operands[i].value) > qs_value_reach(plan, widest))
            widest = layer->operands[i].value;
    float reach = qs_value_reach(plan, widest);
    int64_t constants = plan->layers[suspect].overflowed_constants;
    if (reach <= HALF_MAX && constants == 0)
        return false;
    g_autoptr(GArray) group = qs_group_new();
    qs_group_add(group, suspect);
    diagnosis->message = g_strdup("Values past 65504 become infinite in fp16.");
    if (reach > HALF_MAX) {
        int origin = qs_value_origin(plan->model, widest);
        if (qs_group_add(group, origin))
            diagnosis->layer = origin;
        diagnosis->evidence =
            g_strdup_printf("%s reaches %.3g", plan->model->graph->values[widest].name, reach);
    } else {
        diagnosis->evidence =
            g_strdup_printf("%" G_GINT64_FORMAT " of its constants are too large", constants);
    }
    qs_diagnosis_offer_group(diagnosis, "precision=fp32", group);
    return true;
}

const QsCause qs_cause_fp16_overflow = {.name = "fp16_overflow", .detect = detect};
