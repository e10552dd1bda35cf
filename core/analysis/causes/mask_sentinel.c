/* A mask adds a huge negative number ahead of Softmax, and that number takes the whole range. */
#include "core/analysis/causes/cause.h"

#define SENTINEL (-9000.0F)    /* BERT's is -10000, and a score may be added to it */
#define MILD_SENTINEL (-80.0F) /* Swin's is -100; it must stand apart from the real scores */

/* A mild one counts only if no value lies in a band near half way to it, as real scores would. */
static bool holds_finite_sentinel(const QsDistribution *seen)
{
    return seen->min <= SENTINEL ||
           (seen->min <= MILD_SENTINEL && qs_distribution_count_below(seen, 0.4 * seen->min) ==
                                              qs_distribution_count_below(seen, 0.45 * seen->min));
}

static bool holds_sentinel(const QsPlan *plan, int value)
{
    const QsValueStats *stats = &plan->calibration->values[value];
    return holds_finite_sentinel(&stats->distribution) || stats->non_finite > 0;
}

static void add_neighbours(const QsPlan *plan, int value, GArray *path)
{
    const QsLinks *links = &plan->model->links[value];
    if (!holds_sentinel(plan, value))
        return;
    qs_group_add(path, links->producer);
    for (int i = 0; i < links->reader_count; i++)
        qs_group_add(path, links->readers[i]);
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    g_autoptr(GArray) path = qs_group_new();
    g_autoptr(GArray) quantized = qs_group_new();
    int softmax = QS_NONE;
    qs_group_add(path, suspect);
    for (guint next = 0; next < path->len; next++) {
        int index = g_array_index(path, int, next);
        const QsLayer *layer = &plan->model->layers[index];
        if (qs_layer_is_heavy(layer))
            continue;
        for (int i = 0; i < layer->operand_count; i++)
            add_neighbours(plan, layer->operands[i].value, path);
        for (int i = 0; i < layer->output_count; i++)
            add_neighbours(plan, layer->outputs[i], path);
        if (softmax == QS_NONE && layer->operand_count > 0 &&
            (g_str_has_suffix(layer->op_type, "Softmax") || g_str_equal(layer->op_type, "Exp")) &&
            holds_sentinel(plan, layer->operands[0].value))
            softmax = index;
        if (layer->role != QS_ROLE_MOVER && plan->layers[index].precision != QS_PRECISION_FP32)
            qs_group_add(quantized, index);
    }
    if (softmax == QS_NONE || !qs_group_has(quantized, suspect))
        return false;
    const QsLayer *reader = &plan->model->layers[softmax];
    const QsDistribution *seen = &plan->calibration->values[reader->operands[0].value].distribution;
    bool is_finite = holds_finite_sentinel(seen);
    diagnosis->layer = softmax;
    diagnosis->message = g_strdup(
        is_finite ? "A mask's huge negative value takes the range, so real scores round alike."
                  : "A mask's -infinity is clipped to the range, so masked scores leak through.");
    g_autofree char *lowest =
        is_finite ? g_strdup_printf("%.3g", seen->min) : g_strdup("-infinity");
    diagnosis->evidence = g_strdup_printf("%s reads values down to %s, and scores of at most %.3g",
                                          reader->name, lowest, seen->max);
    qs_diagnosis_offer(diagnosis, "precision=fp32", softmax);
    qs_diagnosis_offer_group(diagnosis, "precision=fp32", quantized);
    return true;
}

const QsCause qs_cause_mask_sentinel = {.name = "mask_sentinel", .detect = detect};
