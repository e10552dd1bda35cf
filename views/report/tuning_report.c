#include "views/report/tuning_report.h"

#include "views/report/deployed_report.h"
#include "views/report/json.h"
#include "views/report/sections.h"

#include <math.h>

static const struct {
    const char *name, *words;
} costs[] = {
    [QS_COST_MACS] = {"macs", "weighted multiply-accumulates"},
    [QS_COST_LATENCY] = {"latency", "estimated time"},
    [QS_COST_SIZE] = {"size", "weight bytes"},
};

const char *qs_cost_words(QsCostKind cost)
{
    return costs[cost].words;
}

static QsFigure file_size(const QsTunePoint *point)
{
    return qs_figure_bytes((int64_t)point->file_bytes);
}

void qs_section_curve(QsDocument *document, const QsTuning *tuning)
{
    qs_document_add(document, QS_PART_HEADING, "Trade-off (cost: %s, as a share of fp32's)",
                    qs_cost_words(tuning->cost));
    bool held_out = tuning->judged_samples > 0;
    bool has_task = tuning->points[tuning->chosen].agreement > 0;
    g_autofree char *columns = g_strdup_printf(
        "<|>%s|>file|>int8 MACs|%s%s|~step", tuning->cost == QS_COST_LATENCY ? "time" : "cost",
        has_task ? ">agreement|" : "",
        held_out ? "#held-out dB|>calibration dB" : "#calibration dB");
    QsSheet *table = qs_document_table(document, columns);
    for (int index = 0; index < tuning->point_count; index++) {
        const QsTunePoint *point = &tuning->points[index];
        qs_sheet_text(table, index == tuning->chosen ? "chosen" : "");
        qs_sheet_percent(table, point->cost);
        qs_sheet_text(table, point->file_bytes > 0 ? file_size(point).text : "");
        qs_sheet_percent(table, point->int8_mac_share);
        if (has_task)
            qs_sheet_figure(table, point->agreement, qs_figure_agreement(point->agreement));
        qs_sheet_db(table, point->sqnr_db);
        if (held_out)
            qs_sheet_db(table, point->fitted_sqnr_db);
        qs_sheet_text(table, point->label);
    }
    if (held_out)
        qs_document_add(document, QS_PART_PARAGRAPH,
                        "Held-out dB is the SQNR on %d sample%s, each through a model calibrated "
                        "on %d others. Calibration dB is what report shows without --eval.",
                        tuning->judged_samples, qs_text_plural(tuning->judged_samples),
                        tuning->fitted_samples);
    else
        qs_document_add(document, QS_PART_PARAGRAPH,
                        "No sample could be held out, so these figures flatter; add samples.");
}

/* Each gain names its samples: a model calibrated on half of them can be far from the real one. */
static char *describe_gain(const QsTuning *tuning)
{
    const QsTunePoint *start = &tuning->points[0], *chosen = &tuning->points[tuning->chosen];
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s -> %s dB on %s samples", qs_figure_db(start->sqnr_db).text,
                    qs_figure_db(chosen->sqnr_db).text,
                    tuning->judged_samples > 0 ? "held-out" : "the calibration");
    if (tuning->judged_samples > 0 && !isnan(start->fitted_sqnr_db + chosen->fitted_sqnr_db))
        g_string_append_printf(text, ", and %s -> %s dB on the calibration samples",
                               qs_figure_db(start->fitted_sqnr_db).text,
                               qs_figure_db(chosen->fitted_sqnr_db).text);
    return g_string_free(text, false);
}

static void add_time(QsDocument *document, const QsTuning *tuning, bool has_goals)
{
    const QsTunePoint *start = &tuning->points[0], *chosen = &tuning->points[tuning->chosen];
    if (tuning->cost != QS_COST_LATENCY)
        return;
    qs_document_add(document, QS_PART_VERDICT,
                    "Its estimated time is %s of fp32's, and the start's %s.%s",
                    qs_figure_percent(chosen->cost).text, qs_figure_percent(start->cost).text,
                    chosen->cost >= 1 ? " So int8 may not pay for this model on a CPU." : "");
    if (!has_goals && g_str_has_prefix(chosen->label, QS_RESCUE_LABEL))
        qs_document_add(
            document, QS_PART_VERDICT,
            "Nothing with the plain int8 model's kernels, time and size reached %g dB, so "
            "some of those were given up to make the model usable.",
            QS_UNUSABLE_DB);
}

char *qs_tuning_text(const QsTuning *tuning, const QsDeployed *deployed, bool has_goals,
                     char *const *next_command, int width)
{
    g_autoptr(QsDocument) document = qs_document_new("");
    g_autofree char *gain = describe_gain(tuning);
    if (tuning->points[tuning->chosen].agreement > 0)
        qs_document_add(document, QS_PART_VERDICT, "Agreement with fp32 %s -> %s on %s samples.",
                        qs_figure_agreement(tuning->points[0].agreement).text,
                        qs_figure_agreement(tuning->points[tuning->chosen].agreement).text,
                        tuning->judged_samples > 0 ? "held-out" : "the calibration");
    qs_document_add(document, QS_PART_VERDICT, "SQNR %s.", gain);
    qs_document_add(document, QS_PART_VERDICT, "%s of MACs are in int8, and the file takes %s.%s",
                    qs_figure_percent(tuning->points[tuning->chosen].int8_mac_share).text,
                    file_size(&tuning->points[tuning->chosen]).text,
                    has_goals && !*tuning->missed ? " Every goal is met." : "");
    add_time(document, tuning, has_goals);
    qs_section_deployed(document, deployed);
    for (char **missed = tuning->missed; *missed; missed++)
        qs_document_add(document, QS_PART_FAILURE, "NOT MET: %s", *missed);
    if (tuning->interrupted)
        qs_document_add(document, QS_PART_PARAGRAPH,
                        "The search stopped early, and this is its best so far. The same command "
                        "carries on from what the database has kept.");
    qs_section_curve(document, tuning);
    g_autofree char *quoted = qs_text_command(next_command);
    qs_document_add(document, QS_PART_HEADING, "To write the tuned model:");
    qs_document_add(document, QS_PART_COMMAND, "%s", quoted);
    return qs_document_text(document, width, false);
}

static void add_point_figures(cJSON *object, const QsTunePoint *point)
{
    qs_json_number(object, "sqnr_db", point->sqnr_db);
    if (point->agreement > 0)
        qs_json_number(object, "agreement", point->agreement);
    if (!isnan(point->fitted_sqnr_db))
        qs_json_number(object, "fitted_sqnr_db", point->fitted_sqnr_db);
    qs_json_number(object, "int8_mac_share", point->int8_mac_share);
    qs_json_number(object, "cost", point->cost);
    if (point->file_bytes > 0)
        qs_json_integer(object, "file_bytes", (int64_t)point->file_bytes);
}

void qs_json_tuning(cJSON *object, const QsTuning *tuning)
{
    add_point_figures(object, &tuning->points[tuning->chosen]);
    qs_json_string(object, "cost_kind", costs[tuning->cost].name);
    qs_json_integer(object, "judged_samples", tuning->judged_samples);
    qs_json_integer(object, "fitted_samples", tuning->fitted_samples);
    qs_json_bool(object, "interrupted", tuning->interrupted);
    qs_json_strings(object, "missed", tuning->missed);
    cJSON *points = qs_json_array(object, "points");
    for (int index = 0; index < tuning->point_count; index++) {
        cJSON *point = qs_json_object(points, NULL);
        qs_json_string(point, "label", tuning->points[index].label);
        add_point_figures(point, &tuning->points[index]);
        qs_json_bool(point, "chosen", index == tuning->chosen);
    }
}

char *qs_tuning_json(const QsTuning *tuning, const QsDeployed *deployed)
{
    cJSON *root = qs_json_new();
    qs_json_tuning(root, tuning);
    qs_json_deployed(root, deployed);
    return qs_json_finish(root);
}
