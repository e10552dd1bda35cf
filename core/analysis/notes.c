#include "core/analysis/notes.h"

typedef struct {
    int count, first; /* layers */
} Cases;

static Cases find_cases(const QsResult *result, bool (*holds)(const QsResult *, int))
{
    const QsModel *model = result->plan->model;
    Cases cases = {0};
    for (int row = model->row_count - 1; row >= 0; row--)
        if (holds(result, model->rows[row]))
            cases = (Cases){cases.count + 1, model->rows[row]};
    return cases;
}

static const QsValueStats *stats_of(const QsResult *result, int layer)
{
    return &result->plan->calibration->values[result->plan->model->layers[layer].outputs[0]];
}

static bool is_not_finite(const QsResult *result, int layer)
{
    return stats_of(result, layer)->non_finite > 0;
}

static bool is_constant(const QsResult *result, int layer)
{
    const QsDistribution *seen = &stats_of(result, layer)->distribution;
    const QsLayerPlan *plan = &result->plan->layers[layer];
    return seen->count > 0 && seen->min == seen->max && plan->precision == QS_PRECISION_FP32 &&
           plan->note && result->plan->model->layers[layer].role != QS_ROLE_MOVER;
}

static bool is_unreached(const QsResult *result, int layer)
{
    return !stats_of(result, layer)->seen;
}

static bool is_widened(const QsResult *result, int layer)
{
    const QsOperandPlan *operands = result->plan->layers[layer].operands;
    return result->plan->model->layers[layer].operand_count > 1 && operands[1].weights &&
           operands[1].weights->widened > 0;
}

static bool overflows_half(const QsResult *result, int layer)
{
    return result->layers[layer].overflows > 0 &&
           result->plan->layers[layer].precision == QS_PRECISION_FP16;
}

static bool breaks_in_mixed_run(const QsResult *result, int layer)
{
    return result->layers[layer].total.noise >= QS_TOTAL_LOSS;
}

static char *name_cases(const QsResult *result, Cases cases)
{
    const char *name = result->plan->model->layers[cases.first].name;
    if (cases.count == 1)
        return g_strdup(name);
    return g_strdup_printf("%s and %d later layer%s", name, cases.count - 1,
                           cases.count > 2 ? "s" : "");
}

void qs_note_tensors(QsResult *result)
{
    static const struct {
        bool (*holds)(const QsResult *, int);
        const char *text;
    } checks[] = {
        {is_not_finite, "NaN or infinity in fp32, which ranges and errors leave out"},
        {is_constant, "one value on every calibration sample, so kept in float"},
        {is_unreached, "reached by no calibration sample, so kept in float"},
        {is_widened, "weight scales were widened so that the bias fits int32"},
        {overflows_half, "values past 65504 became infinite in fp16"},
        {breaks_in_mixed_run, "NaN or infinity in the quantized run, where fp32 has none"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        Cases cases = find_cases(result, checks[i].holds);
        if (cases.count == 0)
            continue;
        g_autofree char *names = name_cases(result, cases);
        int sample = stats_of(result, cases.first)->non_finite_sample;
        if (checks[i].holds == is_not_finite)
            qs_result_add_note(result, "%s: %s; first on sample %s", names, checks[i].text,
                               result->plan->calibration->sample_names[sample]);
        else
            qs_result_add_note(result, "%s: %s", names, checks[i].text);
    }
}
