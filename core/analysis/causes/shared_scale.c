/* Unlike things, such as boxes and scores, lie under one scale: in a Concat, or in an output. */
#include "core/analysis/causes/cause.h"
#include "core/metrics/fields.h"

#include <math.h>

/* Within the model, features of different sizes are often joined without harm. */
#define UNLIKE_FEATURES 30.0F

#define MESSAGE "It joins unlike things under one scale, so the small ones get few levels."

/* The Concat and all that round the joined tensor again. */
static GArray *sharers(const QsPlan *plan, int concat)
{
    GArray *group = qs_group_new();
    g_autoptr(GArray) carriers = qs_group_new();
    qs_group_add(group, concat);
    qs_group_add(carriers, concat);
    for (guint next = 0; next < carriers->len; next++) {
        const QsLayer *layer = &plan->model->layers[g_array_index(carriers, int, next)];
        for (int output = 0; output < layer->output_count; output++) {
            const QsLinks *links = &plan->model->links[layer->outputs[output]];
            for (int i = 0; i < links->reader_count; i++) {
                const QsLayer *reader = &plan->model->layers[links->readers[i]];
                if (reader->role == QS_ROLE_MOVER || g_str_equal(reader->op_type, "Concat"))
                    qs_group_add(carriers, links->readers[i]);
                if (qs_layer_is_quantized(plan, links->readers[i]))
                    qs_group_add(group, links->readers[i]);
            }
        }
    }
    return group;
}

/* The output of the model that the value becomes through movers and Concats alone, or QS_NONE. */
static int output_of(const QsModel *model, int value)
{
    const QsLinks *links = &model->links[value];
    for (int i = 0; i < model->measured_count; i++)
        if (model->measured[i].value == value)
            return value;
    const QsLayer *reader = links->reader_count == 1 ? &model->layers[links->readers[0]] : NULL;
    return reader && (reader->role == QS_ROLE_MOVER || g_str_equal(reader->op_type, "Concat"))
               ? output_of(model, reader->outputs[0])
               : QS_NONE;
}

static float span_of(const QsPlan *plan, int value)
{
    const QsDistribution *seen = &plan->calibration->values[value].distribution;
    return fmaxf(seen->max, 0) - fminf(seen->min, 0);
}

static bool examine_channels(const QsPlan *plan, int suspect, QsDiagnosis *diagnosis)
{
    int output = output_of(plan->model, plan->model->layers[suspect].outputs[0]);
    if (output == QS_NONE || !qs_layer_is_quantized(plan, suspect))
        return false;
    g_autoptr(GArray) fields = qs_fields_find(plan->calibration, output);
    if (fields->len == 0)
        return false;
    const QsField *field = &g_array_index(fields, QsField, fields->len - 1);
    g_autofree char *name = qs_field_name(field);
    diagnosis->message = g_strdup(MESSAGE);
    diagnosis->evidence = g_strdup_printf("%s spans %.3g, but only %.3g in %s",
                                          plan->model->graph->values[output].name,
                                          span_of(plan, output), field->range, name);
    qs_diagnosis_offer(diagnosis, "dequantize_output=true", suspect);
    qs_diagnosis_offer(diagnosis, "precision=fp32", suspect);
    return true;
}

static bool examine(const QsPlan *plan, int concat, QsDiagnosis *diagnosis)
{
    const QsLayer *layer = concat == QS_NONE ? NULL : &plan->model->layers[concat];
    if (!layer || !g_str_equal(layer->op_type, "Concat"))
        return false;
    int widest = layer->operands[0].value, narrowest = QS_NONE;
    for (int i = 0; i < layer->operand_count; i++) {
        int value = layer->operands[i].value;
        float span = span_of(plan, value);
        if (span > span_of(plan, widest))
            widest = value;
        if (span > 0 && (narrowest == QS_NONE || span < span_of(plan, narrowest)))
            narrowest = value;
    }
    if (narrowest == QS_NONE)
        return false;
    float large = span_of(plan, widest), small = span_of(plan, narrowest);
    bool is_output = output_of(plan->model, layer->outputs[0]) != QS_NONE;
    if (large <= (is_output ? QS_UNLIKE_RATIO : UNLIKE_FEATURES) * small)
        return false;
    const QsValue *values = plan->model->graph->values;
    diagnosis->layer = concat;
    diagnosis->message = g_strdup(MESSAGE);
    diagnosis->evidence =
        g_strdup_printf("%s spans %.3g and %s only %.3g, %.3g times less", values[widest].name,
                        large, values[narrowest].name, small, (double)large / small);
    g_autoptr(GArray) group = sharers(plan, concat);
    g_autoptr(GArray) multipliers = qs_group_new();
    for (guint i = 0; i < group->len; i++)
        if (plan->model->layers[g_array_index(group, int, i)].role == QS_ROLE_MULTIPLY)
            qs_group_add(multipliers, g_array_index(group, int, i));
    qs_diagnosis_offer(diagnosis, "precision=fp32", concat);
    qs_diagnosis_offer_group(diagnosis, "equalize=true", multipliers);
    if (multipliers->len > 0)
        qs_diagnosis_offer_group(diagnosis, "activation_bits=16", group);
    qs_diagnosis_offer_group(diagnosis, "precision=fp32", group);
    return true;
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsModel *model = known->plan->model;
    const QsLayer *layer = &model->layers[suspect];
    bool found = examine(known->plan, suspect, diagnosis);
    for (int i = 0; !found && i < layer->operand_count; i++)
        found = examine(known->plan, qs_value_origin(model, layer->operands[i].value), diagnosis);
    return found || examine_channels(known->plan, suspect, diagnosis);
}

const QsCause qs_cause_shared_scale = {.name = "shared_scale", .detect = detect};
