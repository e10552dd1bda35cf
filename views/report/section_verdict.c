/* The answer: how bad it is, why, and what to do. */
#include "views/report/deployed_report.h"
#include "views/report/insight.h"
#include "views/report/sections.h"

#include <inttypes.h>
#include <math.h>

static void add_headline(QsDocument *document, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s: ", qs_sqnr_misleads(result) ? "In the numbers" : qs_grade(result));
    if (result->worst_part != QS_NONE)
        g_string_append_printf(
            line, "part '%s' of ",
            result->outputs[result->worst_output].parts[result->worst_part].name);
    double l2 = qs_l2_of_db(result->sqnr_db);
    g_string_append_printf(line, "output '%s' is %s off fp32 (SQNR %s dB",
                           model->measured[result->worst_output].name, qs_figure_percent(l2).text,
                           qs_figure_db(result->sqnr_db).text);
    if (result->sqnr_db_low < result->sqnr_db_high)
        g_string_append_printf(line, ", 95%% interval %s to %s",
                               qs_figure_db(result->sqnr_db_low).text,
                               qs_figure_db(result->sqnr_db_high).text);
    qs_document_add(document, QS_PART_VERDICT, "%s).", line->str);
}

static void add_task(QsDocument *document, const QsTaskResult *task)
{
    g_autoptr(GString) line = g_string_new(NULL);
    if (isnan(task->agreement))
        g_string_printf(line, "Agreement with fp32 is unknown (%s", task->measure);
    else
        g_string_printf(line, "Agreement with fp32 is %s (%s",
                        qs_figure_agreement(task->agreement).text, task->measure);
    if (task->agreement_low < task->agreement_high)
        g_string_append_printf(line, ", 95%% interval %s to %s",
                               qs_figure_agreement(task->agreement_low).text,
                               qs_figure_agreement(task->agreement_high).text);
    qs_document_add(document, QS_PART_VERDICT, "%s).", line->str);
}

static void add_task_measures(QsDocument *document, const QsTaskResult *task)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "Task %s%s%s%s.%s%s", task->name, task->recognised ? " (recognised)" : "",
                    *task->reading ? ": " : "", task->reading, *task->summary ? " " : "",
                    task->summary);
    if (task->labelled > 0)
        g_string_append_printf(line, " With labels, %s goes from %s to %s on %" PRId64 ".",
                               task->accuracy_measure, qs_figure_percent(task->fp32_accuracy).text,
                               qs_figure_percent(task->quantized_accuracy).text, task->labelled);
    qs_document_add(document, QS_PART_PARAGRAPH, "%s", line->str);
}

/* The estimate is fitted to ONNX Runtime's kernels, and says little of other targets. */
static void add_estimated_speed(QsDocument *document, const QsReport *report)
{
    const QsPlan *plan = report->result->plan;
    bool is_measured = report->deployed && !isnan(qs_deployed_speedup(report->deployed));
    if (is_measured || plan->config->target->kernels == QS_KERNELS_FOR_ALL ||
        plan->int8_layers == 0 || plan->relative_time <= 1)
        return;
    /* The estimate is over a float model with constant weights, which can be thrice as fast. */
    if (report->lists_weights)
        qs_document_add(document, QS_PART_PARAGRAPH,
                        "Any gain in speed may come not from int8 but from making the weights "
                        "constant: the float file lists them as inputs. --runtime measures it.");
    else
        qs_document_add(
            document, QS_PART_PARAGRAPH,
            "int8 may not pay: an estimated %.1f times fp32's speed; --runtime measures it.",
            1 / plan->relative_time);
}

void qs_section_verdict(QsDocument *document, const QsReport *report)
{
    const QsTaskResult *task = report->result->task;
    if (task)
        add_task(document, task);
    add_headline(document, report->result);
    if (task)
        add_task_measures(document, task);
    add_estimated_speed(document, report);
    qs_section_deployed(document, report->deployed);
    if (report->dumped)
        qs_section_departures(document, report->dumped);
    if (report->missed && !*report->missed)
        qs_document_add(document, QS_PART_VERDICT, "Passed: every gate is met.");
    for (char **missed = report->missed; missed && *missed; missed++)
        qs_document_add(document, QS_PART_FAILURE, "FAILED: %s", *missed);
}

static const char *full_stop(const char *sentence)
{
    return !*sentence || g_str_has_suffix(sentence, ".") ? "" : ".";
}

static void add_finding(QsDocument *document, const QsResult *result, int index, int columns)
{
    const QsFinding *finding = &result->findings[index];
    const char *layer =
        finding->layer == QS_NONE ? "" : result->plan->model->layers[finding->layer].label;
    const char *evidence = finding->evidence ? finding->evidence : "";
    qs_document_item(document, index + 1, "%s%s%s%s%s%s%s", layer, *layer ? ": " : "",
                     finding->message, full_stop(finding->message), *evidence ? " Evidence: " : "",
                     evidence, full_stop(evidence));
    if (!*finding->fix)
        return;
    g_autoptr(GString) effect = g_string_new(NULL);
    if (qs_finding_has_agreement(finding))
        g_string_printf(effect, "agreement %s -> %s, ",
                        qs_figure_agreement(finding->agreement_before).text,
                        qs_figure_agreement(finding->agreement_after).text);
    g_string_append_printf(effect, "%s -> %s dB", qs_figure_db(finding->sqnr_db_before).text,
                           qs_figure_db(finding->sqnr_db_after).text);
    if (finding->samples != result->samples)
        g_string_append_printf(effect, " on %d sample%s", finding->samples,
                               qs_text_plural(finding->samples));
    if (finding->int8_mac_share != result->plan->int8_mac_share)
        g_string_append_printf(effect, ", %s of MACs in int8",
                               qs_figure_percent(finding->int8_mac_share).text);
    g_autofree char *fix = qs_text_command(finding->fix);
    guint changes = g_strv_length(finding->fix) / 2;
    if (changes > 1 && qs_text_width(fix) > columns)
        qs_document_add(document, QS_PART_COMMAND, "# %u changes, which --all lists: %s", changes,
                        effect->str);
    else
        qs_document_add(document, QS_PART_COMMAND, "%s   # %s", fix, effect->str);
}

void qs_section_departures(QsDocument *document, const QsResult *result)
{
    for (char **note = result->notes; *note; note++)
        qs_document_add(document, QS_PART_PARAGRAPH, "Note: %s.", *note);
    for (int index = 0; index < result->finding_count; index++)
        add_finding(document, result, index, G_MAXINT);
}

static void add_remedy(QsDocument *document, const QsReport *report)
{
    const QsFinding *findings = report->result->findings;
    int count = report->result->finding_count;
    while (count > 0 && !*findings[count - 1].fix)
        count--;
    if (count == 0 || !report->export_command)
        return;
    g_autofree char *command = qs_text_command(report->export_command);
    qs_document_add(document, QS_PART_PARAGRAPH,
                    "To write the model with %s (%s dB):", count > 1 ? "every fix" : "this fix",
                    qs_figure_db(findings[count - 1].sqnr_db_after).text);
    qs_document_add(document, QS_PART_COMMAND, "%s --fixes %d", command, count);
}

void qs_section_findings(QsDocument *document, const QsReport *report, const QsBrevity *brevity)
{
    const QsResult *result = report->result;
    if (result->analysis < QS_ANALYSIS_QUICK && result->finding_count == 0)
        return;
    int count = MIN(result->finding_count, brevity->findings);
    if (count == 0)
        qs_document_add(document, QS_PART_PARAGRAPH, "No findings; qscope tune searches further.");
    else if (count < result->finding_count)
        qs_document_add(document, QS_PART_HEADING, "Findings (%d of %d; --all shows the rest)",
                        count, result->finding_count);
    else
        qs_document_add(document, QS_PART_HEADING, "Findings%s",
                        count > 1 ? " (each fix was measured on top of those before it)" : "");
    for (int index = 0; index < count; index++)
        add_finding(document, result, index, brevity->fix_columns);
    add_remedy(document, report);
}
