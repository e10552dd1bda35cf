/* docs/schemas/report.schema.json describes every field. */
#include "views/report/deployed_report.h"
#include "views/report/insight.h"
#include "views/report/layer_json.h"
#include "views/report/report.h"
#include "views/report/tuning_report.h"

static void add_top_1(cJSON *object, const QsOutputResult *output)
{
    if (!output || output->items == 0)
        return;
    qs_json_number(object, "agreement", (double)output->agreed / (double)output->items);
    qs_json_integer(object, "items", output->items);
    if (output->labelled == 0)
        return;
    cJSON *accuracy = qs_json_object(object, "accuracy");
    double labelled = (double)output->labelled;
    qs_json_number(accuracy, "fp32", (double)output->fp32_correct / labelled);
    qs_json_number(accuracy, "quantized", (double)output->quantized_correct / labelled);
    qs_json_integer(accuracy, "labelled", output->labelled);
}

static void add_headline(cJSON *root, const QsResult *result)
{
    const QsPlan *plan = result->plan;
    qs_json_model(root, plan->model);
    qs_json_string(root, "target", plan->config->target->name);
    qs_json_string(root, "analysis", qs_analysis_word(result->analysis));
    qs_json_string(root, "kernels", result->native_kernels ? "native" : "exact");
    qs_json_integer(root, "samples", result->samples);
    qs_json_bool(root, "held_out", result->held_out);
    qs_json_number(root, "sqnr_db", result->sqnr_db);
    qs_json_number(root, "sqnr_db_low", result->sqnr_db_low);
    qs_json_number(root, "sqnr_db_high", result->sqnr_db_high);
    qs_json_string(root, "worst_output", plan->model->measured[result->worst_output].name);
    if (result->worst_part != QS_NONE)
        qs_json_string(root, "worst_part",
                       result->outputs[result->worst_output].parts[result->worst_part].name);
    qs_json_task(root, result);
    qs_json_number(root, "int8_mac_share", plan->int8_mac_share);
    qs_json_number(root, "estimated_speedup", 1 / plan->relative_time);
    qs_json_integer(root, "int8_layers", plan->int8_layers);
    qs_json_integer(root, "fp32_weight_bytes", plan->float_weight_bytes);
    qs_json_integer(root, "weight_bytes", plan->weight_bytes);
}

static void add_preprocess(cJSON *object, const QsPreprocess *preprocess)
{
    g_autofree char *color = qs_preprocess_get(preprocess, "color");
    g_autofree char *resize = qs_preprocess_get(preprocess, "resize");
    qs_json_string(object, "origin", preprocess->origin);
    qs_json_string(object, "color", color);
    qs_json_string(object, "resize", resize);
    qs_json_number(object, "pixel_scale", preprocess->pixel_scale);
    cJSON *mean = qs_json_array(object, "mean"), *std = qs_json_array(object, "std");
    for (size_t channel = 0; channel < G_N_ELEMENTS(preprocess->mean); channel++) {
        qs_json_number(mean, NULL, preprocess->mean[channel]);
        qs_json_number(std, NULL, preprocess->std[channel]);
    }
}

static void add_calibration(cJSON *object, const QsPlan *plan)
{
    const QsCalibration *calibration = plan->calibration;
    const QsReadiness *readiness = &calibration->readiness;
    qs_json_integer(object, "samples", calibration->sample_count);
    qs_json_string(object, "description", calibration->description);
    if (calibration->has_images)
        add_preprocess(qs_json_object(object, "preprocess"), &plan->config->preprocess);
    qs_json_strings(object, "skipped", plan->config->skipped);
    qs_json_bool(object, "ready", readiness->ready);
    qs_json_number(object, "range_growth", readiness->range_growth);
    qs_json_number(object, "worst_range_growth", readiness->worst_range_growth);
    if (readiness->worst_value != QS_NONE)
        qs_json_string(object, "worst_tensor",
                       plan->model->graph->values[readiness->worst_value].name);
    qs_json_number(object, "held_out_clipped_share", readiness->held_out_clipped);
}

static cJSON *add_named(cJSON *array, const char *name)
{
    cJSON *object = qs_json_object(array, NULL);
    qs_json_string(object, "name", name);
    return object;
}

void qs_json_outputs(cJSON *parent, const QsResult *result)
{
    cJSON *array = qs_json_array(parent, "outputs");
    for (int index = 0; index < result->plan->model->measured_count; index++) {
        const QsMeasured *measured = &result->plan->model->measured[index];
        const QsOutputResult *output = &result->outputs[index];
        cJSON *object = qs_json_loss(add_named(array, measured->name), output->loss);
        qs_json_number(object, "cosine", output->cosine);
        qs_json_number(object, "max_abs_error", output->max_abs_error);
        qs_json_bool(object, "in_headline",
                     measured->in_headline && !qs_result_is_state(result, index));
        if (measured->note)
            qs_json_string(object, "note", measured->note);
        add_top_1(object, output);
        cJSON *parts = qs_json_array(object, "parts");
        for (int part = 0; part < output->part_count; part++)
            qs_json_loss(add_named(parts, output->parts[part].name), output->parts[part].loss);
    }
}

void qs_json_findings(cJSON *parent, const QsResult *result)
{
    cJSON *array = qs_json_array(parent, "findings");
    const QsLayer *layers = result->plan->model->layers;
    for (int index = 0; index < result->finding_count; index++) {
        const QsFinding *finding = &result->findings[index];
        cJSON *object = qs_json_object(array, NULL);
        qs_json_string(object, "cause", finding->cause);
        qs_json_string(object, "layer",
                       finding->layer == QS_NONE ? NULL : layers[finding->layer].name);
        qs_json_string(object, "message", finding->message);
        qs_json_string(object, "evidence", finding->evidence ? finding->evidence : "");
        qs_json_strings(object, "fix", finding->fix);
        qs_json_number(object, "sqnr_db_before", finding->sqnr_db_before);
        qs_json_number(object, "sqnr_db_after", finding->sqnr_db_after);
        if (qs_finding_has_agreement(finding)) {
            qs_json_number(object, "agreement_before", finding->agreement_before);
            qs_json_number(object, "agreement_after", finding->agreement_after);
        }
        qs_json_integer(object, "samples", finding->samples);
        qs_json_number(object, "int8_mac_share_after", finding->int8_mac_share);
    }
}

static void add_state(cJSON *root, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GArray) pairs = qs_result_state(result);
    if (pairs->len == 0)
        return;
    cJSON *state = qs_json_object(root, "state"), *list = qs_json_array(state, "pairs");
    for (guint i = 0; i < pairs->len; i++) {
        QsStatePair pair = g_array_index(pairs, QsStatePair, i);
        cJSON *object = qs_json_object(list, NULL);
        qs_json_string(object, "output", model->outputs[pair.output].name);
        qs_json_string(object, "input", model->inputs[pair.input].name);
    }
    int64_t bytes, own_bytes;
    qs_plan_cache_bytes(result->plan, &bytes, &own_bytes);
    if (own_bytes > 0) {
        qs_json_integer(state, "bytes_per_token", bytes);
        qs_json_integer(state, "float_bytes_per_token", own_bytes);
    }
    const QsDrift *drift = &result->drift;
    qs_json_integer(state, "sequences", drift->sequences);
    list = qs_json_array(state, "over_time");
    for (const QsDriftSpan *span = drift->spans; span < drift->spans + drift->span_count; span++) {
        cJSON *object = qs_json_object(list, NULL);
        qs_json_integer(object, "first_step", span->first);
        qs_json_integer(object, "last_step", span->last);
        qs_json_loss(object, span->loss);
    }
}

static void add_changes(cJSON *array, const GArray *changes)
{
    for (guint index = 0; index < changes->len; index++) {
        const QsBaselineChange *change = &g_array_index(changes, QsBaselineChange, index);
        cJSON *object = add_named(array, change->name);
        if (change->measure)
            qs_json_string(object, "measure", change->measure);
        qs_json_number(object, "sqnr_db_before", change->before_db);
        qs_json_number(object, "sqnr_db_after", change->after_db);
    }
}

static void add_gates(cJSON *root, const QsReport *report)
{
    if (report->missed) {
        cJSON *gates = qs_json_object(root, "gates");
        qs_json_bool(gates, "passed", !*report->missed);
        qs_json_strings(gates, "missed", report->missed);
    }
    if (report->baseline) {
        cJSON *baseline = qs_json_object(root, "baseline");
        qs_json_integer(baseline, "samples", report->baseline->samples);
        add_changes(qs_json_array(baseline, "outputs"), report->baseline->outputs);
        add_changes(qs_json_array(baseline, "worse_layers"), report->baseline->layers);
    }
}

char *qs_report_json(const QsReport *report)
{
    const QsResult *result = report->result;
    cJSON *root = qs_json_new();
    add_headline(root, result);
    if (report->file_bytes > 0)
        qs_json_integer(root, "file_bytes", report->file_bytes);
    qs_json_deployed(root, report->deployed);
    add_gates(root, report);
    add_calibration(qs_json_object(root, "calibration"), result->plan);
    qs_json_outputs(root, result);
    add_state(root, result);
    qs_json_decoding(root, result);
    qs_json_findings(root, result);
    if (report->dumped) {
        cJSON *tensors = qs_json_object(root, "tensors");
        qs_json_strings(tensors, "notes", report->dumped->notes);
        qs_json_findings(tensors, report->dumped);
    }
    cJSON *samples = qs_json_array(root, "worst_samples");
    for (int index = 0; index < result->worst_sample_count; index++)
        qs_json_number(add_named(samples, result->worst_samples[index].name), "sqnr_db",
                       result->worst_samples[index].sqnr_db);
    qs_json_strings(root, "notes", result->notes);
    if (report->detail)
        qs_json_detail(root, report->detail);
    if (report->tuning)
        qs_json_tuning(qs_json_object(root, "tuning"), report->tuning);
    qs_json_layers(root, result, report->histograms);
    return qs_json_finish(root);
}
