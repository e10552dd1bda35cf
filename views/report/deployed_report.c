#include "views/report/deployed_report.h"

#include "views/report/insight.h"
#include "views/report/json.h"
#include "views/report/sections.h"

#include <inttypes.h>
#include <math.h>

static QsFigure milliseconds(double seconds)
{
    return isnan(seconds) ? (QsFigure){"-"} : qs_figure_number(1e3 * seconds);
}

static char *summarize(const QsDeployed *deployed)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "In %s%s%s: SQNR %s dB", deployed->runtime, *deployed->version ? " " : "",
                    deployed->version, qs_figure_db(deployed->result->sqnr_db).text);
    const QsTaskResult *task = deployed->result->task;
    if (task && !isnan(task->agreement))
        g_string_append_printf(text, ", agreement %s (%s)",
                               qs_figure_agreement(task->agreement).text, task->measure);
    if (task && task->labelled > 0)
        g_string_append_printf(text, ", %s %s", task->accuracy_measure,
                               qs_figure_percent(task->quantized_accuracy).text);
    double speedup = qs_deployed_speedup(deployed);
    if (!isnan(speedup))
        g_string_append_printf(text, ", %.2f times fp32's speed (%s ms against %s)", speedup,
                               milliseconds(deployed->int8_seconds).text,
                               milliseconds(deployed->fp32_seconds).text);
    if (!isnan(deployed->int8_mac_share))
        g_string_append_printf(text, ", %s of MACs on integer kernels",
                               qs_figure_percent(deployed->int8_mac_share).text);
    g_string_append_c(text, '.');
    if (speedup < QS_CLEAR_SPEEDUP)
        g_string_append(
            text, speedup * QS_CLEAR_SPEEDUP <= 1
                      ? " It is slower than the float model there."
                      : " That is about as fast as the float model: timings vary by as much.");
    g_autofree char *decoding = qs_decoding_text(deployed->result);
    if (decoding)
        g_string_append_printf(text, " Decoding: %s", decoding);
    if (!isnan(deployed->step_seconds))
        g_string_append_printf(text, "; %s ms a token against %s",
                               milliseconds(deployed->step_seconds).text,
                               milliseconds(deployed->fp32_step_seconds).text);
    g_string_append(text, decoding ? "." : "");
    return g_string_free(text, false);
}

void qs_section_deployed(QsDocument *document, const QsDeployed *deployed)
{
    if (!deployed)
        return;
    g_autofree char *summary = summarize(deployed);
    qs_document_add(document, QS_PART_VERDICT, "%s", summary);
    qs_section_departures(document, deployed->result);
}

void qs_section_deployed_layers(QsDocument *document, const QsDeployed *deployed)
{
    QsSheet *table = NULL;
    for (int row = 0; deployed && row < deployed->result->plan->model->row_count; row++) {
        const QsModel *model = deployed->result->plan->model;
        const QsDeployedLayer *layer = &deployed->layers[model->rows[row]];
        if (!layer->kernel)
            continue;
        if (!table) {
            qs_document_add(document, QS_PART_HEADING, "Kernels in %s", deployed->runtime);
            table = qs_document_table(document, ">#|~layer|<op|#ms|<kernels");
        }
        qs_sheet_integer(table, row + 1);
        qs_sheet_text(table, model->layers[model->rows[row]].label);
        qs_sheet_text(table, model->layers[model->rows[row]].op);
        qs_sheet_figure(table, layer->seconds, milliseconds(layer->seconds));
        qs_sheet_text(table, layer->kernel);
    }
}

char *qs_deployed_text(const QsDeployed *deployed, int width)
{
    g_autoptr(QsDocument) document = qs_document_new("");
    qs_section_deployed(document, deployed);
    return qs_document_text(document, width, false);
}

void qs_json_deployed(cJSON *parent, const QsDeployed *deployed)
{
    if (!deployed)
        return;
    const QsResult *result = deployed->result;
    const QsModel *model = result->plan->model;
    cJSON *object = qs_json_object(parent, "deployed");
    qs_json_string(object, "runtime", deployed->runtime);
    qs_json_string(object, "version", deployed->version);
    qs_json_integer(object, "samples", result->samples);
    qs_json_number(object, "sqnr_db", result->sqnr_db);
    qs_json_string(object, "worst_output", model->measured[result->worst_output].name);
    qs_json_task(object, result);
    qs_json_number(object, "speedup", qs_deployed_speedup(deployed));
    qs_json_number(object, "fp32_seconds", deployed->fp32_seconds);
    qs_json_number(object, "seconds", deployed->int8_seconds);
    qs_json_number(object, "int8_mac_share", deployed->int8_mac_share);
    cJSON *decoding = qs_json_decoding(object, result);
    if (decoding) {
        qs_json_number(decoding, "fp32_seconds", deployed->fp32_step_seconds);
        qs_json_number(decoding, "seconds", deployed->step_seconds);
    }
    qs_json_strings(object, "notes", result->notes);
    qs_json_outputs(object, result);
    qs_json_findings(object, result);
    cJSON *layers = qs_json_array(object, "layers");
    for (int row = 0; row < model->row_count; row++) {
        const QsDeployedLayer *layer = &deployed->layers[model->rows[row]];
        if (!layer->kernel)
            continue;
        cJSON *entry = qs_json_object(layers, NULL);
        qs_json_string(entry, "name", model->layers[model->rows[row]].name);
        qs_json_string(entry, "kernel", layer->kernel);
        qs_json_bool(entry, "int8", layer->int8);
        qs_json_number(entry, "seconds", layer->seconds);
    }
}
