#include "views/report/insight.h"

#include <math.h>

static void add_activation(GArray *activations, const QsPlan *plan, int value,
                           QsTensorSummary entry)
{
    const QsOutputPlan *produced = qs_plan_output(plan, value);
    entry.name = plan->model->graph->values[value].name;
    entry.stats = &plan->calibration->values[value];
    entry.equalized |= produced && produced->carried;
    if (!entry.equalized)
        entry.quantizer = qs_rounding_fitted(entry.rounding);
    if (entry.stats->distribution.count > 0)
        g_array_append_val(activations, entry);
}

GArray *qs_layer_activations(const QsPlan *plan, int layer)
{
    const QsLayer *shape = &plan->model->layers[layer];
    const QsLayerPlan *planned = &plan->layers[layer];
    GArray *activations = g_array_new(false, false, sizeof(QsTensorSummary));
    for (int index = 0; index < shape->operand_count; index++)
        if (shape->operands[index].use == QS_USE_DATA)
            add_activation(activations, plan, shape->operands[index].value,
                           (QsTensorSummary){.role = "input",
                                             .rounding = &planned->operands[index].effective,
                                             .equalized = planned->operands[index].prescale});
    for (int index = 0; index < shape->output_count; index++)
        if (shape->outputs[index] != QS_NONE)
            add_activation(
                activations, plan, shape->outputs[index],
                (QsTensorSummary){.role = "output", .rounding = &planned->outputs[index].rounding});
    return activations;
}

double qs_layer_clipped_share(const QsPlan *plan, int layer)
{
    g_autoptr(GArray) activations = qs_layer_activations(plan, layer);
    double largest = NAN;
    for (guint index = 0; index < activations->len; index++) {
        const QsTensorSummary *activation = &g_array_index(activations, QsTensorSummary, index);
        if (!activation->quantizer.format)
            continue;
        QsRangeUsage usage =
            qs_quantizer_usage(&activation->quantizer, &activation->stats->distribution);
        largest = fmax(largest, usage.clipped_low + usage.clipped_high);
    }
    return largest;
}

char *qs_layer_departures(const QsPlan *plan, int layer)
{
    QsSettings defaults = qs_target_defaults(plan->config->target);
    defaults.precision = plan->config->layers[layer].precision;
    return qs_settings_difference(&defaults, &plan->config->layers[layer]);
}

/* The assignments that the other side lacks. The caller frees them. */
static char *settings_apart(const QsHistoryLayer *layer, const QsHistoryLayer *other)
{
    if (!layer)
        return g_strdup("(absent)");
    g_auto(GStrv) ours = g_strsplit(layer->settings, ",", -1);
    g_auto(GStrv) theirs = g_strsplit(other ? other->settings : "", ",", -1);
    g_autoptr(GString) apart = g_string_new(NULL);
    for (char **assignment = ours; *assignment; assignment++)
        if (!g_strv_contains((const char **)theirs, *assignment))
            g_string_append_printf(apart, "%s%s", apart->len ? "," : "", *assignment);
    return g_strdup(apart->len ? apart->str : "defaults");
}

char *qs_settings_change(const QsHistoryPair *pair, const char *arrow)
{
    g_autofree char *before = settings_apart(pair->before, pair->after);
    g_autofree char *after = settings_apart(pair->after, pair->before);
    return g_strconcat(before, arrow, after, NULL);
}

double qs_l2_of_db(double decibels)
{
    return decibels >= QS_SQNR_CAP_DB ? 0 : pow(10, -decibels / 20);
}

bool qs_sqnr_misleads(const QsResult *result)
{
    return result->sqnr_db >= 30 && qs_result_agreement(result) < QS_GOOD_AGREEMENT;
}

const char *qs_grade(const QsResult *result)
{
    return qs_sqnr_misleads(result)           ? "Answers differ"
           : result->sqnr_db < 10             ? "Severe error"
           : result->sqnr_db < 20             ? "Large error"
           : result->sqnr_db < 30             ? "Moderate error"
           : result->sqnr_db < QS_SQNR_CAP_DB ? "Small error"
                                              : "No error";
}

const char *qs_speed_words(double speedup)
{
    return speedup >= QS_CLEAR_SPEEDUP       ? "faster"
           : speedup * QS_CLEAR_SPEEDUP <= 1 ? "slower"
                                             : "about as fast";
}

bool qs_result_has_impact(const QsResult *result)
{
    for (int layer = 0; layer < result->plan->model->layer_count; layer++)
        if (result->layers[layer].impact_samples > 0)
            return true;
    return false;
}

static double l2_or_zero(int samples, QsLoss loss)
{
    return samples > 0 && loss.noise > 0 ? qs_loss_l2(loss) : 0;
}

static int compare_rows(const void *first, const void *second, void *user)
{
    const QsResult *result = user;
    const int *rows = result->plan->model->rows;
    const QsLayerResult *a = &result->layers[rows[*(const int *)first]];
    const QsLayerResult *b = &result->layers[rows[*(const int *)second]];
    double lead = qs_ranked_impact(b) - qs_ranked_impact(a);
    if (lead == 0)
        lead = l2_or_zero(b->samples, b->own) - l2_or_zero(a->samples, a->own);
    return (lead > 0) - (lead < 0);
}

GArray *qs_result_worst_rows(const QsResult *result)
{
    const QsModel *model = result->plan->model;
    GArray *rows = g_array_new(false, false, sizeof(int));
    for (int row = 0; row < model->row_count; row++) {
        const QsLayerResult *figures = &result->layers[model->rows[row]];
        if (l2_or_zero(figures->samples, figures->own) > 0 ||
            l2_or_zero(figures->impact_samples, figures->impact) > 0)
            g_array_append_val(rows, row);
    }
    g_array_sort_with_data(rows, compare_rows, (void *)result);
    return rows;
}

QsErrorSource qs_split_largest(const double *split)
{
    QsErrorSource largest = 0;
    for (QsErrorSource source = 0; source < QS_SOURCE_COUNT; source++)
        if (split[source] > split[largest])
            largest = source;
    return largest;
}

char *qs_source_words(QsErrorSource source)
{
    return g_strdelimit(g_strdup(qs_error_source_name(source)), "_", ' ');
}

const char *qs_sample_name(const QsCalibration *calibration, int sample)
{
    return sample == QS_NONE ? NULL : calibration->sample_names[sample];
}

const char *qs_analysis_word(QsAnalysis analysis)
{
    static const char *const words[] = {"outputs", "errors", "quick", "full"};
    return words[analysis];
}
