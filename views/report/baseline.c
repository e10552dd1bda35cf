#include "views/report/baseline.h"

#include "core/data/lines.h"
#include "views/report/json.h"
#include "views/report/sections.h"

#include <math.h>

#define LEAST_LAYER_LOSS_DB 1.0
/* A figure that went through JSON may be off in its last digit. */
#define SLACK_DB 1e-9

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* NaN where there is none. */
static double sqnr_of(const cJSON *object)
{
    return cJSON_GetNumberValue(member(object, "sqnr_db"));
}

static void clear_change(void *change)
{
    g_free(((QsBaselineChange *)change)->name);
}

static GArray *new_changes(void)
{
    GArray *changes = g_array_new(false, false, sizeof(QsBaselineChange));
    g_array_set_clear_func(changes, clear_change);
    return changes;
}

QsBaseline *qs_baseline_read(const char *path, GError **error)
{
    g_auto(GStrv) lines = qs_lines_read(path, error);
    if (!lines) {
        g_prefix_error(error, "cannot read the baseline %s: ", path);
        return NULL;
    }
    g_autofree char *text = g_strjoinv("\n", lines);
    g_autoptr(cJSON) report = cJSON_ParseWithOpts(text, NULL, true);
    if (cJSON_GetNumberValue(member(report, "format")) != 1 || !isfinite(sqnr_of(report)) ||
        !cJSON_IsArray(member(report, "outputs")) || !cJSON_IsArray(member(report, "layers"))) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "the baseline %s is not a JSON report of format 1; qscope report -o FILE.json "
                     "writes one",
                     path);
        return NULL;
    }
    QsBaseline *baseline = g_new(QsBaseline, 1);
    int samples =
        cJSON_IsNumber(member(report, "samples")) ? member(report, "samples")->valueint : 0;
    *baseline = (QsBaseline){.path = g_strdup(path),
                             .report = g_steal_pointer(&report),
                             .samples = samples,
                             .outputs = new_changes(),
                             .layers = new_changes()};
    return baseline;
}

void qs_baseline_free(QsBaseline *baseline)
{
    if (!baseline)
        return;
    g_free(baseline->path);
    cJSON_Delete(baseline->report);
    g_array_unref(baseline->outputs);
    g_array_unref(baseline->layers);
    g_free(baseline);
}

static GHashTable *index_by_name(const cJSON *array)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (cJSON *item = array ? array->child : NULL; item; item = item->next)
        if (cJSON_IsString(member(item, "name")))
            g_hash_table_insert(index, member(item, "name")->valuestring, item);
    return index;
}

static const cJSON *look_up(GHashTable *index, const char *name)
{
    g_autofree char *as_written = g_utf8_make_valid(name, -1);
    return g_hash_table_lookup(index, as_written);
}

static void add_change(GArray *changes, const char *name, const char *measure, const cJSON *before,
                       double after_db)
{
    if (!isfinite(sqnr_of(before)))
        return;
    QsBaselineChange change = {.name = g_strdup(name),
                               .measure = measure,
                               .before_db = sqnr_of(before),
                               .after_db = after_db};
    g_array_append_val(changes, change);
}

static int by_loss(const void *first, const void *second)
{
    const QsBaselineChange *a = first, *b = second;
    double lead = (b->before_db - b->after_db) - (a->before_db - a->after_db);
    return (lead > SLACK_DB) - (lead < -SLACK_DB);
}

static double added_energy(const QsBaselineChange *change)
{
    return pow(10, -change->after_db / 10) - pow(10, -change->before_db / 10);
}

static int by_added_energy(const void *first, const void *second)
{
    double lead = added_energy(second) - added_energy(first);
    return (lead > 0) - (lead < 0);
}

/* Whether --judge, if it was given, names this output or part. */
static bool is_chosen(const QsResult *result, const char *name)
{
    const char *judged = result->plan->config->task.judged;
    g_auto(GStrv) names = judged ? g_strsplit(judged, "\n", -1) : NULL;
    return !names || g_strv_contains((const char **)names, name);
}

static void compare_outputs(QsBaseline *baseline, const cJSON *earlier, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GHashTable) outputs = index_by_name(member(earlier, "outputs"));
    for (int index = 0; index < model->measured_count; index++) {
        const QsOutputResult *output = &result->outputs[index];
        const char *name = model->measured[index].name;
        const cJSON *before = look_up(outputs, name);
        bool counts = is_chosen(result, name) && !qs_result_is_state(result, index);
        bool is_worst = index == result->worst_output;
        if ((counts && model->measured[index].in_headline) ||
            (is_worst && result->worst_part == QS_NONE))
            add_change(baseline->outputs, name, NULL, before, qs_loss_sqnr_db(output->loss));
        g_autoptr(GHashTable) parts = index_by_name(member(before, "parts"));
        for (int i = 0; i < output->part_count; i++) {
            const QsPartResult *part = &output->parts[i];
            if (counts || (is_worst && i == result->worst_part) ||
                (result->plan->config->task.judged && is_chosen(result, part->name)))
                add_change(baseline->outputs, part->name, NULL, look_up(parts, part->name),
                           qs_loss_sqnr_db(part->loss));
        }
    }
}

static void compare_layers(QsBaseline *baseline, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GHashTable) layers = index_by_name(member(baseline->report, "layers"));
    for (int row = 0; row < model->row_count; row++) {
        const char *name = model->layers[model->rows[row]].name;
        const QsLayerResult *now = &result->layers[model->rows[row]];
        const cJSON *before = look_up(layers, name);
        /* An estimate's own scatter would pass for a change. */
        const cJSON *impact = member(before, "impact");
        bool by_impact = now->impact_samples > 0 && isfinite(sqnr_of(impact)) &&
                         !now->impact_is_estimate && !cJSON_IsTrue(member(impact, "estimate"));
        const char *measure = by_impact ? "impact" : "own";
        double after_db = qs_loss_sqnr_db(by_impact ? now->impact : now->own);
        if (now->samples > 0 && sqnr_of(member(before, measure)) - after_db >= LEAST_LAYER_LOSS_DB)
            add_change(baseline->layers, name, measure, member(before, measure), after_db);
    }
    g_array_sort(baseline->layers, by_added_energy);
}

bool qs_baseline_compare(QsBaseline *baseline, const QsResult *simulated,
                         const QsDeployed *deployed, GError **error)
{
    const cJSON *earlier = member(baseline->report, "deployed");
    baseline->is_deployed = deployed && cJSON_IsArray(member(earlier, "outputs"));
    earlier = baseline->is_deployed ? earlier : baseline->report;
    const QsResult *result = baseline->is_deployed ? deployed->result : simulated;
    baseline->has_other_samples =
        baseline->samples != simulated->samples ||
        cJSON_IsTrue(member(baseline->report, "held_out")) != simulated->held_out;
    compare_outputs(baseline, earlier, result);
    if (baseline->outputs->len == 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "the baseline %s has no output '%s'; is it the report on another model?",
                       baseline->path, result->plan->model->measured[result->worst_output].name);
    /* It covers an output that is new or was renamed. */
    add_change(baseline->outputs, "the worst output", NULL, earlier, result->sqnr_db);
    g_array_sort(baseline->outputs, by_loss);
    compare_layers(baseline, simulated);
    return true;
}

static const char *place(const QsBaseline *baseline)
{
    return baseline->is_deployed ? " in the runtime" : "";
}

char *qs_baseline_missed(const QsBaseline *baseline, double most_db)
{
    const QsBaselineChange *worst = &g_array_index(baseline->outputs, QsBaselineChange, 0);
    double loss = worst->before_db - worst->after_db;
    if (baseline->has_other_samples)
        return g_strdup_printf(
            "the baseline was measured on other samples (%d, %s), so it shows no regression; give "
            "the same --eval and --samples, or write it anew",
            baseline->samples,
            cJSON_IsTrue(member(baseline->report, "held_out")) ? "held out"
                                                               : "those of calibration");
    if (loss <= most_db + SLACK_DB)
        return NULL;
    return g_strdup_printf("%s%s lost %.2f dB against the baseline, more than the %g dB allowed",
                           worst->name, place(baseline), loss, most_db);
}

void qs_section_baseline(QsDocument *document, const QsBaseline *baseline, int most)
{
    const QsBaselineChange *worst = &g_array_index(baseline->outputs, QsBaselineChange, 0);
    int count = (int)baseline->layers->len;
    qs_document_add(document, QS_PART_HEADING, "Against the baseline (%s, %d sample%s)",
                    baseline->path, baseline->samples, qs_text_plural(baseline->samples));
    qs_document_add(
        document, QS_PART_PARAGRAPH, "%s%s: %s -> %s dB. %d layer%s lost %g dB or more.",
        worst->name, place(baseline), qs_figure_db(worst->before_db).text,
        qs_figure_db(worst->after_db).text, count, qs_text_plural(count), LEAST_LAYER_LOSS_DB);
    if (count == 0)
        return;
    QsSheet *table = qs_document_table(document, "~layer|<measure|>was dB|>now dB");
    for (int index = 0; index < MIN(count, most); index++) {
        const QsBaselineChange *change = &g_array_index(baseline->layers, QsBaselineChange, index);
        qs_sheet_text(table, change->name);
        qs_sheet_text(table, change->measure);
        qs_sheet_db(table, change->before_db);
        qs_sheet_db(table, change->after_db);
    }
}
