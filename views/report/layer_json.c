#include "views/report/layer_json.h"

#include "views/report/insight.h"

enum { HISTOGRAM_BINS = 128 };

static void add_floats(cJSON *parent, const char *key, const float *values, int count)
{
    cJSON *array = qs_json_array(parent, key);
    for (int index = 0; index < count; index++)
        qs_json_float(array, NULL, values[index]);
}

static void add_histogram(cJSON *tensor, const QsValueStats *stats)
{
    const QsDistribution *values = &stats->distribution;
    double counts[HISTOGRAM_BINS] = {values->count};
    int bins = values->min < values->max ? HISTOGRAM_BINS : 1;
    if (bins > 1)
        qs_distribution_rebin(values, values->min, values->max, counts, bins);
    cJSON *array = qs_json_array(tensor, "histogram");
    for (int bin = 0; bin < bins; bin++)
        qs_json_float(array, NULL, (float)counts[bin]);
    if (stats->channel_count == 0)
        return;
    cJSON *channels = qs_json_object(tensor, "channels");
    qs_json_integer(channels, "axis", stats->channel_axis);
    add_floats(channels, "min", stats->channel_min, stats->channel_count);
    add_floats(channels, "max", stats->channel_max, stats->channel_count);
}

static void add_rounding(cJSON *tensor, const QsTensorSummary *activation)
{
    static const char *const forms[] = {"none", "static", "dynamic"};
    const QsRounding *rounding = activation->rounding;
    const QsQuantizer fitted = qs_rounding_fitted(rounding), *quantizer = &fitted;
    qs_json_string(tensor, "rounding",
                   rounding->format ? rounding->format->name : forms[rounding->form]);
    if (activation->equalized)
        qs_json_bool(tensor, "equalized", true);
    if (!quantizer->format)
        return;
    qs_json_float(tensor, "scale", qs_quantizer_scale(quantizer));
    qs_json_integer(tensor, "zero_point", qs_quantizer_zero_point(quantizer));
    qs_json_float(tensor, "clip_low", qs_quantizer_low(quantizer));
    qs_json_float(tensor, "clip_high", qs_quantizer_high(quantizer));
    qs_json_integer(tensor, "levels", qs_quantizer_levels(quantizer));
    if (!activation->quantizer.format)
        return;
    QsRangeUsage usage = qs_quantizer_usage(quantizer, &activation->stats->distribution);
    qs_json_integer(tensor, "levels_used", usage.levels_used);
    qs_json_number(tensor, "clipped_low_share", usage.clipped_low);
    qs_json_number(tensor, "clipped_high_share", usage.clipped_high);
    qs_json_number(tensor, "zeroed_share", usage.zeroed);
}

static void add_tensors(cJSON *array, const QsPlan *plan, int layer, bool histograms)
{
    g_autoptr(GArray) activations = qs_layer_activations(plan, layer);
    for (guint index = 0; index < activations->len; index++) {
        const QsTensorSummary *activation = &g_array_index(activations, QsTensorSummary, index);
        const QsValueStats *stats = activation->stats;
        cJSON *tensor = qs_json_object(array, NULL);
        qs_json_string(tensor, "role", activation->role);
        qs_json_string(tensor, "name", activation->name);
        qs_json_shape(tensor, "shape", &stats->shape);
        qs_json_float(tensor, "min", stats->distribution.min);
        qs_json_float(tensor, "max", stats->distribution.max);
        qs_json_string(tensor, "min_sample", qs_sample_name(plan->calibration, stats->min_sample));
        qs_json_string(tensor, "max_sample", qs_sample_name(plan->calibration, stats->max_sample));
        if (stats->non_finite > 0)
            qs_json_integer(tensor, "non_finite", stats->non_finite);
        add_rounding(tensor, activation);
        if (histograms)
            add_histogram(tensor, stats);
    }
}

static void add_split(cJSON *parent, const double *split)
{
    cJSON *object = qs_json_object(parent, "split");
    for (QsErrorSource source = 0; source < QS_SOURCE_COUNT; source++)
        qs_json_number(object, qs_error_source_name(source), split[source]);
}

static void add_figures(cJSON *object, const QsLayerResult *figures)
{
    qs_json_integer(object, "samples", figures->samples);
    if (figures->samples > 0) {
        qs_json_loss(qs_json_object(object, "own"), figures->own);
        qs_json_loss(qs_json_object(object, "total"), figures->total);
    }
    if (figures->impact_samples > 0) {
        cJSON *impact = qs_json_loss(qs_json_object(object, "impact"), figures->impact);
        qs_json_integer(impact, "samples", figures->impact_samples);
        qs_json_bool(impact, "estimate", figures->impact_is_estimate);
        if (figures->task_impact.signal > 0)
            qs_json_number(impact, "task_loss", qs_layer_task_loss(figures));
    }
    if (figures->has_split)
        add_split(object, figures->split);
    if (figures->has_stray)
        qs_json_loss(qs_json_object(object, "stray"), figures->stray);
    qs_json_integer(object, "overflows", figures->overflows);
}

void qs_json_layers(cJSON *root, const QsResult *result, bool histograms)
{
    const QsPlan *plan = result->plan;
    cJSON *array = qs_json_array(root, "layers");
    for (int row = 0; row < plan->model->row_count; row++) {
        int layer = plan->model->rows[row];
        cJSON *object = qs_json_layer(qs_json_object(array, NULL), &plan->model->layers[layer]);
        g_autofree char *departures = qs_layer_departures(plan, layer);
        qs_json_string(object, "precision", qs_precision_name(plan->layers[layer].precision));
        qs_json_settings(object, "settings", departures);
        if (plan->layers[layer].note)
            qs_json_string(object, "note", plan->layers[layer].note);
        if (plan->layers[layer].fallback)
            qs_json_string(object, "fallback", plan->layers[layer].fallback);
        if (plan->layers[layer].narrowed_channels > 0)
            qs_json_integer(object, "narrowed_channels", plan->layers[layer].narrowed_channels);
        qs_json_number(object, "macs", plan->calibration->macs[layer]);
        add_figures(object, &result->layers[layer]);
        add_tensors(qs_json_array(object, "tensors"), plan, layer, histograms);
    }
}

void qs_json_detail(cJSON *root, const QsDetail *detail)
{
    cJSON *object = qs_json_object(root, "detail");
    const char *name = detail->plan->model->layers[detail->layer].name;
    qs_json_string(object, "layer", name);
    qs_json_integer(object, "samples", detail->samples);
    qs_json_loss(qs_json_object(object, "own"), detail->own);
    add_split(object, detail->split);
    cJSON *channels = qs_json_array(object, "channels");
    for (int channel = 0; channel < detail->channel_count; channel++)
        qs_json_loss(qs_json_object(channels, NULL), detail->channels[channel]);
    cJSON *what_ifs = qs_json_array(object, "what_if");
    for (int index = 0; index < detail->what_if_count; index++) {
        const QsWhatIf *what_if = &detail->what_ifs[index];
        cJSON *entry = qs_json_object(what_ifs, NULL);
        qs_json_string(entry, "label", what_if->label);
        qs_json_settings(entry, "settings", what_if->assignments);
        g_autofree char *edit = g_strconcat(name, ":", what_if->assignments, NULL);
        qs_json_strings(entry, "fix",
                        *what_if->assignments ? (char *[]){"--set", edit, NULL} : NULL);
        qs_json_bool(entry, "current", what_if->is_current);
        qs_json_loss(qs_json_object(entry, "own"), what_if->own);
        qs_json_number(entry, "sqnr_db", what_if->sqnr_db);
    }
}
