/* The lines that say what is wrong with the selected layer, and which key helps. */
#include "views/report/insight.h"
#include "views/screens/browsing.h"
#include "views/screens/figures.h"
#include "views/screens/panes.h"

#define LONG_NAME 32

char *qs_findings_gain(const QsFinding *first, const QsFinding *last, bool stale)
{
    const char *mark = qs_stale_mark(stale);
    if (qs_finding_has_agreement(first) && first->agreement_before < last->agreement_after)
        return g_strdup_printf("agreement %s%s → %s%s", mark,
                               qs_figure_agreement(first->agreement_before).text, mark,
                               qs_figure_agreement(last->agreement_after).text);
    return g_strdup_printf("output L2 %s%s → %s%s", mark,
                           qs_figure_percent(qs_l2_of_db(first->sqnr_db_before)).text, mark,
                           qs_figure_percent(qs_l2_of_db(last->sqnr_db_after)).text);
}

/* Without the words that only the command line needs. */
static char *fix_in_brief(const QsLayer *layer, const QsFinding *finding)
{
    int words = (int)g_strv_length(finding->fix);
    if (words > 2)
        return g_strdup_printf("%d edits, listed on screen 4", words / 2);
    if (words < 2 || !g_str_equal(finding->fix[0], "--set"))
        return qs_text_command(finding->fix);
    const char *edit = finding->fix[1];
    return g_strdup(qs_edit_names(edit, layer) ? edit + strlen(layer->name) + 1 : edit);
}

static void draw_finding(const QsScene *scene, int layer, const QsFinding *finding,
                         QsCanvas *canvas, QsRect area)
{
    bool stale = scene->diagnosed.generation != scene->generation;
    bool has_fix = finding->fix[0] != NULL;
    QsRect last = qs_rect_take_bottom(&area, has_fix && area.height > 1);
    g_autofree char *text = g_strdup_printf("%s! %s", qs_stale_mark(stale), finding->message);
    qs_canvas_paragraph(canvas, &area, stale ? QS_DIM : QS_WARN, text);
    qs_rect_take_left(&area, 2);
    qs_canvas_paragraph(canvas, &area, stale ? QS_DIM : QS_PLAIN, finding->evidence);
    if (!has_fix)
        return;
    /* Each fix was measured on top of those before it, so only with them is the gain a promise. */
    const QsResult *result = qs_scene_findings_of(scene, layer);
    const QsFinding *first = result->findings;
    while (!first->fix[0])
        first++;
    g_autofree char *gain = qs_findings_gain(first, finding, stale);
    g_autofree char *fix = fix_in_brief(&scene->model->layers[layer], finding);
    last.y = area.y;
    qs_canvas_write(canvas, &last, stale ? QS_DIM : QS_BOLD, "f applies the %s: %s",
                    finding == first ? "fix" : "fixes up to this one", gain);
    if (finding->int8_mac_share < result->plan->int8_mac_share)
        qs_canvas_offer(canvas, &last, stale ? QS_DIM : QS_BOLD, ", int8 MACs %s",
                        qs_figure_percent(finding->int8_mac_share).text);
    if (finding->samples != result->samples)
        qs_canvas_offer(canvas, &last, QS_DIM, " on %d sample%s", finding->samples,
                        qs_text_plural(finding->samples));
    if (last.width > 12)
        qs_canvas_write(canvas, &last, QS_DIM, "  %s", fix);
}

static void add_next_steps(GString *text, QsUi *ui, int layer)
{
    const QsScene *scene = ui->scene;
    QsMetric metric = qs_scene_ranking(scene);
    int worst = layer;
    for (int i = 0; i < scene->model->row_count; i++)
        if (qs_scene_l2(scene, scene->model->rows[i], metric) > qs_scene_l2(scene, worst, metric))
            worst = scene->model->rows[i];
    g_autofree char *name = qs_rows_brief_name(ui->rows, scene->model->layers[worst].label);
    if (worst != layer && !qs_is_walking_the_ranking(ui))
        g_string_append_printf(
            text, "w goes to the worst, %s (%s). ",
            ui->rows->longest_name > LONG_NAME ? name : scene->model->layers[worst].label,
            qs_scene_figure(scene, worst, metric).text);
    int count = scene->diagnosed.result->finding_count;
    if (count > 0)
        g_string_append_printf(text, "Screen 4 lists %d finding%s. ", count, qs_text_plural(count));
    else
        g_string_append(text, "No findings: a searches further, e exports. ");
}

static void add_rank(GString *text, const QsScene *scene, int layer)
{
    QsMetric metric = qs_scene_ranking(scene);
    double l2 = qs_scene_l2(scene, layer, metric);
    int rank = 1, count = 0;
    for (int i = 0; i < scene->model->row_count; i++) {
        double other = qs_scene_l2(scene, scene->model->rows[i], metric);
        count += other > 0;
        rank += other > l2;
    }
    if (l2 > 0)
        g_string_append_printf(text, "Ranks %d of %d by %s. ", rank, count, qs_metric_name(metric));
    else if (qs_scene_l2(scene, layer, QS_METRIC_OWN) == 0)
        g_string_append(text, "Adds no error. ");
}

static void add_main_source(GString *text, const QsDetail *detail)
{
    QsErrorSource most = qs_split_largest(detail->split);
    g_autofree char *words = qs_source_words(most);
    if (detail->split[most] > 0)
        g_string_append_printf(text, "%s of its own error is %s. ",
                               qs_figure_percent(detail->split[most]).text, words);
}

static char *diagnosis_without_finding(QsUi *ui, int layer)
{
    const QsScene *scene = ui->scene;
    const QsPlan *plan = qs_scene_plan(scene);
    if (!plan)
        return g_strdup("Calibrating. Keys work meanwhile, and figures fill in as they arrive.");
    GString *text = g_string_new(NULL);
    bool is_diagnosed = scene->diagnosed.generation == scene->generation;
    /* What to press comes first, since a small pane cuts the end. */
    if (is_diagnosed)
        add_next_steps(text, ui, layer);
    else if (!scene->failure)
        g_string_append(text, "Measuring. w goes to the worst layer so far. ");
    if (plan->layers[layer].note && !qs_scene_is_stale(scene))
        g_string_append_printf(text, "Runs in %s: %s. ",
                               qs_precision_name(plan->layers[layer].precision),
                               plan->layers[layer].note);
    if (plan->layers[layer].fallback && !qs_scene_is_stale(scene))
        g_string_append_printf(text, "On a float kernel (*): %s. ", plan->layers[layer].fallback);
    if (is_diagnosed)
        add_rank(text, scene, layer);
    if (is_diagnosed && scene->details[layer])
        add_main_source(text, scene->details[layer]);
    return g_string_free(text, false);
}

void qs_diagnosis_draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsFinding *finding = qs_scene_finding(ui->scene, ui->rows->selected);
    area = qs_rect_inset(area, 1);
    if (finding) {
        draw_finding(ui->scene, ui->rows->selected, finding, canvas, area);
        return;
    }
    const QsDetail *detail = qs_pane_detail(ui);
    const QsWhatIf *best = qs_best_what_if(detail);
    bool lifts =
        !best && ui->scene->config->layers[ui->rows->selected].precision == QS_PRECISION_INT8;
    if (lifts)
        best = qs_helpful_lift(detail);
    QsRect last = qs_rect_take_bottom(&area, best && area.height > 1);
    g_autofree char *text = diagnosis_without_finding(ui, ui->rows->selected);
    qs_canvas_paragraph(canvas, &area, QS_PLAIN, text);
    if (!best)
        return;
    last.y = area.y;
    qs_canvas_write(canvas, &last, QS_BOLD, "%s %s: output L2 %s → %s",
                    lifts ? "Space lifts it to" : "f applies", best->label,
                    qs_figure_percent(qs_l2_of_db(qs_current_what_if(detail)->sqnr_db)).text,
                    qs_figure_percent(qs_l2_of_db(best->sqnr_db)).text);
    qs_canvas_offer(canvas, &last, QS_DIM, " on %d sample%s", detail->samples,
                    qs_text_plural(detail->samples));
}
