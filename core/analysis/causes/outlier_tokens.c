/* Massive activations (Sun et al., 2024): a transformer gives a few tokens, often the first, values
 * in a few channels that are thousands of times the usual. They carry meaning, so they cannot be
 * clipped, and they travel down the residual stream, so one layer's fix is undone by the next. */
#include "core/analysis/causes/outlier_tokens.h"

#include "core/analysis/causes/cause.h"

#include <math.h>
#include <string.h>

/* The peak over the 99th percentile. From here an 8-bit grid leaves the bulk a handful of levels.
 */
#define MASSIVE 40.0F
/* A channel or token that reaches this share of the peak is one of the outliers. */
#define OUTLIER_SHARE 0.125F
enum {
    MOST_NAMED = 4,
    CHANNELS_PER_OUTLIER = 16, /* with more outliers than that, it is the token that is loud */
};

static const char *const MESSAGE =
    "A few tokens have huge values in a few channels, which set the scale.";

static float bulk_of(const QsValueStats *stats)
{
    return fmaxf(-qs_distribution_quantile(&stats->distribution, 0.01),
                 qs_distribution_quantile(&stats->distribution, 0.99));
}

static float channel_peak(const QsValueStats *stats, int channel)
{
    return fmaxf(-stats->channel_min[channel], stats->channel_max[channel]);
}

/* The peak over the bulk of a tensor of batch x tokens x channels; 0 if it has no such outliers. */
static float excess_of(const QsPlan *plan, int value)
{
    const QsValueStats *stats = &plan->calibration->values[value];
    const QsDistribution *seen = &stats->distribution;
    if (stats->shape.rank != 3 || stats->channel_axis != 2 || seen->count == 0)
        return 0;
    float peak = qs_value_reach(plan, value), bulk = bulk_of(stats);
    int channels = 0, samples = 0;
    for (int i = 0; i < stats->channel_count; i++)
        channels += channel_peak(stats, i) >= OUTLIER_SHARE * peak;
    /* Outliers in a few samples only are strays, which other causes deal with. Decoding steps
     * have none, and are four in five where they are samples. */
    for (int i = 0; i < seen->sample_count; i++)
        samples += fmaxf(-seen->sample_min[i], seen->sample_max[i]) >= OUTLIER_SHARE * peak;
    bool is_massive = bulk > 0 && peak >= MASSIVE * bulk && channels > 0 &&
                      channels * CHANNELS_PER_OUTLIER <= stats->channel_count &&
                      5 * samples >= seen->sample_count;
    return is_massive ? peak / bulk : 0;
}

/* The position of the worst such tensor among the layer's operands and then outputs, or QS_NONE. */
static int find_massive(const QsPlan *plan, const QsLayer *layer, int *value)
{
    int worst = QS_NONE;
    float most = 0;
    for (int i = 0; i < layer->operand_count + layer->output_count; i++) {
        int output = i - layer->operand_count;
        int at = output < 0 ? layer->operands[i].value : layer->outputs[output];
        float excess =
            output >= 0 || layer->operands[i].use == QS_USE_DATA ? excess_of(plan, at) : 0;
        if (excess > most) {
            most = excess;
            worst = i;
            *value = at;
        }
    }
    return worst;
}

static bool rounds_massive(const QsPlan *plan, int index, int *value)
{
    return qs_layer_is_quantized(plan, index) &&
           plan->config->layers[index].mode != QS_MODE_WEIGHT_ONLY &&
           find_massive(plan, &plan->model->layers[index], value) != QS_NONE;
}

/* Appends "tokens 0, 17" or the like, for the places whose peak is near the highest. */
static void name_outliers(GString *text, const char *noun, const float *peaks, int count)
{
    float highest = 0;
    for (int i = 0; i < count; i++)
        highest = fmaxf(highest, peaks[i]);
    g_autoptr(GString) list = g_string_new(NULL);
    int found = 0;
    for (int i = 0; i < count; i++)
        if (peaks[i] >= OUTLIER_SHARE * highest && found++ < MOST_NAMED)
            g_string_append_printf(list, "%s%d", list->len ? ", " : "", i);
    g_string_append_printf(text, "%s%s %s", noun, found > 1 ? "s" : "", list->str);
    if (found > MOST_NAMED)
        g_string_append_printf(text, " and %d more", found - MOST_NAMED);
    g_string_append_printf(text, " of %d", count);
}

static GString *describe_channels(const QsPlan *plan, int value)
{
    const QsValueStats *stats = &plan->calibration->values[value];
    g_autofree float *peaks = g_new(float, stats->channel_count);
    for (int i = 0; i < stats->channel_count; i++)
        peaks[i] = channel_peak(stats, i);
    GString *evidence = g_string_new(NULL);
    g_string_printf(evidence, "98%% of %s lies within %.3g, but it reaches %.5g in ",
                    plan->model->graph->values[value].name, bulk_of(stats),
                    qs_value_reach(plan, value));
    name_outliers(evidence, "channel", peaks, stats->channel_count);
    return evidence;
}

static bool detect(const QsEvidence *known, int suspect, QsDiagnosis *diagnosis)
{
    const QsPlan *plan = known->plan;
    int value;
    if (!rounds_massive(plan, suspect, &value))
        return false;
    diagnosis->evidence = g_string_free(describe_channels(plan, value), false);
    diagnosis->message = g_strdup(MESSAGE);

    g_autoptr(GArray) group = qs_group_new();
    qs_group_add(group, suspect);
    for (int i = 0; i < plan->model->layer_count; i++)
        if (rounds_massive(plan, i, &value))
            qs_group_add(group, i);
    qs_diagnosis_offer_group(diagnosis, "precision=int16", group);
    qs_diagnosis_offer_group(diagnosis, "mode=weight_only", group);
    return true;
}

const QsCause qs_cause_outlier_tokens = {.name = "outlier_tokens", .detect = detect};

typedef struct {
    int position;  /* as find_massive gives it */
    GArray *peaks; /* of each token of the batch's first row */
} TokenSearch;

static bool find_peaks(const void *user, const QsLayerRun *run, G_GNUC_UNUSED QsLoss *losses,
                       G_GNUC_UNUSED GError **error)
{
    const TokenSearch *search = user;
    int output = search->position - run->model->layers[run->layer].operand_count;
    const QsTensor *tensor =
        (output < 0 ? run->operands[search->position] : run->outputs[output]).unrounded;
    g_array_set_size(search->peaks, 0);
    for (int64_t token = 0; tensor->count > 0 && token < tensor->shape.dims[1]; token++) {
        const float *row = (const float *)tensor->data + token * tensor->strides[1];
        float peak = 0;
        for (int64_t channel = 0; channel < tensor->shape.dims[2]; channel++)
            peak = fmaxf(peak, fabsf(row[channel * tensor->strides[2]]));
        g_array_append_val(search->peaks, peak);
    }
    return true;
}

bool qs_name_outlier_tokens(QsEvaluator *evaluator, QsResult *result, const QsProgress *progress,
                            GError **error)
{
    for (int i = 0; i < result->finding_count; i++) {
        QsFinding *finding = &result->findings[i];
        if (!g_str_equal(finding->cause, qs_cause_outlier_tokens.name) &&
            !g_str_equal(finding->cause, qs_cause_channel_spread.name))
            continue;
        int value = QS_NONE;
        g_autoptr(GArray) peaks = g_array_new(false, false, sizeof(float));
        TokenSearch search = {.position = find_massive(
                                  result->plan, &evaluator->model->layers[finding->layer], &value),
                              .peaks = peaks};
        g_autofree bool *wanted = g_new0(bool, evaluator->model->layer_count);
        wanted[finding->layer] = search.position != QS_NONE;
        QsLayerProbe probe = {
            .wanted = wanted, .samples = {.count = 1}, .visit = find_peaks, .user = &search};
        if (!qs_evaluator_probe(evaluator, &probe, progress, error))
            return false;
        if (peaks->len == 0)
            continue;
        GString *text = describe_channels(result->plan, value);
        g_string_append_printf(text, "; in sample %s, at ", evaluator->dataset->samples[0].name);
        name_outliers(text, "token", (float *)peaks->data, (int)peaks->len);
        const char *extent = strstr(finding->evidence, "; the fix covers");
        g_string_append(text, extent ? extent : "");
        g_free(finding->cause);
        g_free(finding->message);
        g_free(finding->evidence);
        finding->cause = g_strdup(qs_cause_outlier_tokens.name);
        finding->message = g_strdup(MESSAGE);
        finding->evidence = g_string_free(text, false);
    }
    return true;
}
