/* The lines above and below every screen. */
#include "views/report/insight.h"
#include "views/screens/figures.h"
#include "views/screens/screen.h"

#include <math.h>

#define ROOMY_HEIGHT 22
#define MOST_MESSAGE_ROWS 3

/* The open screen by name, and the others too where all fit. */
static char *tabs_text(const QsUi *ui, bool named)
{
    GString *tabs = g_string_new(NULL);
    bool found = false;
    for (int i = 0; qs_screen_numbered(i); i++) {
        const QsScreen *screen = qs_screen_numbered(i);
        bool is_open = screen == qs_ui_screen(ui);
        found |= is_open;
        if (is_open || named)
            g_string_append_printf(tabs, is_open ? "[%d %s]" : " %d %s ", i + 1, screen->title);
        else
            g_string_append_printf(tabs, " %d", i + 1);
        if (!named && qs_screen_numbered(i + 1) == qs_ui_screen(ui))
            g_string_append_c(tabs, ' ');
    }
    if (!found)
        g_string_append_printf(tabs, named ? "[%s]" : " [%s]", qs_ui_screen(ui)->title);
    return g_string_free(tabs, false);
}

static void draw_title(const QsUi *ui, QsCanvas *canvas, QsRect line)
{
    const QsScene *scene = ui->scene;
    g_autofree char *named = tabs_text(ui, true), *brief = tabs_text(ui, false);
    int name_width = MIN(qs_canvas_measure(canvas, scene->model->name), 24);
    qs_canvas_offer(canvas, &line, QS_BOLD, "qscope  ");
    bool is_wide = (int)strlen(named) + name_width < line.width;
    qs_canvas_offer_right(canvas, &line, QS_ACCENT, " %s", is_wide ? named : brief);
    qs_canvas_name(canvas, &line, QS_PLAIN, scene->model->name);
    if (line.width > 8) {
        qs_rect_take_left(&line, 2);
        qs_canvas_name(canvas, &line, QS_DIM, scene->samples_path);
    }
}

static void draw_verdict(const QsScene *scene, QsCanvas *canvas, QsRect line)
{
    const QsResult *result = scene->latest.result;
    if (!result) {
        qs_canvas_write(canvas, &line, QS_DIM, "output L2 follows the calibration");
        return;
    }
    bool stale = qs_scene_is_stale(scene);
    const char *mark = qs_stale_mark(stale);
    QsStyle style = stale ? QS_DIM : QS_PLAIN;
    double l2 = qs_l2_of_db(result->sqnr_db);
    const QsTaskResult *task = result->task;
    bool is_wide = canvas->width >= 110, is_narrow = canvas->width < 80;
    if (!is_narrow)
        qs_canvas_write(canvas, &line,
                        stale ? QS_DIM
                              : QS_BOLD | (qs_sqnr_misleads(result) ? QS_WARN : qs_l2_style(l2)),
                        "%s%s: ", mark, qs_grade(result));
    if (task && !isnan(task->agreement)) {
        qs_canvas_write(canvas, &line, style, "%s%sagreement ", is_narrow ? "" : task->measure,
                        is_narrow ? "" : " ");
        qs_canvas_write(canvas, &line, stale ? QS_DIM : QS_BOLD, "%s%s  ", mark,
                        qs_figure_agreement(task->agreement).text);
    }
    qs_canvas_write(canvas, &line, style, "output L2 ");
    qs_canvas_write(canvas, &line, stale ? QS_DIM : QS_BOLD | qs_l2_style(l2), "%s%s", mark,
                    qs_figure_percent(l2).text);
    if (!stale && result->samples < result->sample_total)
        qs_canvas_write(canvas, &line, QS_ACCENT, " on %d/%d", result->samples,
                        result->sample_total);
    if (scene->before && !stale)
        qs_canvas_offer(canvas, &line, style, " (was %s)",
                        qs_figure_percent(qs_l2_of_db(scene->before->sqnr_db)).text);
    qs_canvas_offer(canvas, &line, style, "  SQNR %s%s dB", mark,
                    qs_figure_db(result->sqnr_db).text);

    if (task && task->labelled > 0)
        qs_canvas_offer(canvas, &line, style, "  %s %s%s (fp32 %s)", task->accuracy_measure, mark,
                        qs_figure_percent(task->quantized_accuracy).text,
                        qs_figure_percent(task->fp32_accuracy).text);
    const QsPlan *plan = result->plan;
    if (qs_canvas_offer(canvas, &line, style, "  int8 %s%d/%d%s", mark, plan->int8_layers,
                        scene->model->row_count, is_wide ? " layers" : ""))
        qs_canvas_offer(canvas, &line, style, ", %s%s of MACs", mark,
                        qs_figure_percent(plan->int8_mac_share).text);
    qs_canvas_offer(canvas, &line, style, "  weights %s → %s%s",
                    qs_figure_bytes(plan->float_weight_bytes).text, mark,
                    qs_figure_bytes(plan->weight_bytes).text);
}

static void draw_deployed(const QsScene *scene, QsCanvas *canvas, QsRect line)
{
    const QsDeployed *deployed = scene->deployed;
    bool stale = scene->deployed_generation != scene->generation;
    const char *mark = qs_stale_mark(stale);
    QsStyle style = stale ? QS_DIM : QS_PLAIN;
    qs_canvas_write(canvas, &line, style, "deployed SQNR %s%s dB", mark,
                    qs_figure_db(deployed->result->sqnr_db).text);
    if (!isnan(qs_result_agreement(deployed->result)))
        qs_canvas_offer(canvas, &line, style, "  agreement %s%s", mark,
                        qs_figure_agreement(deployed->result->task->agreement).text);
    double speedup = qs_deployed_speedup(deployed);
    if (!isnan(speedup))
        qs_canvas_offer(canvas, &line, !stale && speedup < QS_CLEAR_SPEEDUP ? QS_WARN : style,
                        "  speed-up %s%.2fx (%s)", mark, speedup, qs_speed_words(speedup));
    if (qs_canvas_offer(canvas, &line, QS_DIM, "  %s", deployed->runtime))
        qs_canvas_offer(canvas, &line, QS_DIM, " %s", deployed->version);
    if (!isnan(deployed->int8_mac_share))
        qs_canvas_offer(canvas, &line, style, "  integer kernels %s%s of MACs", mark,
                        qs_figure_percent(deployed->int8_mac_share).text);
}

static void draw_estimated_speed(const QsScene *scene, QsCanvas *canvas, QsRect line)
{
    if (!scene->latest.result)
        return;
    bool stale = qs_scene_is_stale(scene);
    double speedup = 1 / scene->latest.result->plan->relative_time;
    QsStyle style = speedup < QS_CLEAR_SPEEDUP ? QS_WARN : QS_PLAIN;
    if (isfinite(speedup))
        qs_canvas_offer(canvas, &line, stale ? QS_DIM : style, "estimated speed-up %s%.1fx (%s)  ",
                        qs_stale_mark(stale), speedup, qs_speed_words(speedup));
    qs_canvas_offer(canvas, &line, QS_ACCENT | QS_BOLD, "D");
    qs_canvas_offer(canvas, &line, QS_DIM, " measures it in the real runtime");
}

static void draw_preprocessing(const QsScene *scene, QsCanvas *canvas, QsRect line)
{
    const QsPlan *plan = qs_scene_plan(scene);
    const QsResult *result = scene->diagnosed.result;
    int notes = (int)(scene->notes->len + (result ? g_strv_length(result->notes) : 0));
    if (notes > 0)
        qs_canvas_offer_right(canvas, &line, QS_WARN, " %d note%s on screen 5 ", notes,
                              qs_text_plural(notes));
    qs_canvas_write(canvas, &line, QS_DIM, " target %s", scene->config->target->name);
    if (scene->config->against)
        qs_canvas_write(canvas, &line, QS_DIM, "; against %s", scene->config->against);
    if (plan && plan->calibration->description)
        qs_canvas_write(canvas, &line, QS_DIM, "; %s", plan->calibration->description);
    qs_canvas_offer(canvas, &line, QS_DIM, " ");
}

static void draw_progress(const QsScene *scene, QsCanvas *canvas, QsRect *line)
{
    static const char *const saves[] = {"", "  saving", "  saved", "  NOT SAVED"};
    qs_canvas_offer_right(canvas, line, scene->save_state == QS_SAVE_FAILED ? QS_WARN : QS_DIM,
                          "%s", saves[scene->save_state]);
    const QsResult *result = scene->latest.result;
    if (result)
        qs_canvas_offer_right(canvas, line, QS_DIM, "  %d/%d%s",
                              qs_scene_is_stale(scene) ? 0 : result->samples, result->sample_total,
                              canvas->width >= 70 ? " samples" : "");
    if (scene->stage && scene->stage_total > 0)
        qs_canvas_offer_right(canvas, line, QS_ACCENT, "  %s %d%%…", scene->stage,
                              (int)(100.0 * scene->stage_done / scene->stage_total));
    else if (scene->stage)
        qs_canvas_offer_right(canvas, line, QS_ACCENT, "  %s…", scene->stage);
}

/* A message too long for its place takes rows of its own, since an error must be read whole. */
static void draw_status(QsUi *ui, QsCanvas *canvas, QsRect *area)
{
    QsRect line = qs_rect_inset(qs_rect_take_bottom(area, 1), 1);
    if (ui->prompt) {
        if (ui->message)
            qs_canvas_offer_right(canvas, &line, ui->message_style, "  %s", ui->message);
        qs_canvas_write(canvas, &line, QS_BOLD, "%s", ui->prompt->label);
        qs_line_editor_draw(&ui->typed, canvas, line);
        return;
    }
    draw_progress(ui->scene, canvas, &line);
    const char *message = ui->message ? ui->message : ui->scene->failure;
    QsStyle style = ui->message ? ui->message_style : QS_BAD;
    if (!message && ui->change)
        qs_canvas_name(canvas, &line, QS_PLAIN, ui->change);
    if (!message || qs_canvas_offer(canvas, &line, style, "%s", message))
        return;
    int rows = 1 + qs_canvas_measure(canvas, message) / MAX(area->width - 10, 1);
    QsRect place = qs_rect_inset(qs_rect_take_bottom(area, MIN(rows, MOST_MESSAGE_ROWS)), 1);
    qs_canvas_paragraph(canvas, &place, style, message);
}

QsRect qs_frame_draw(QsUi *ui, QsCanvas *canvas)
{
    QsRect area = {0, 0, canvas->width, canvas->height};
    qs_function_bar_draw(ui, canvas, qs_rect_inset(qs_rect_take_bottom(&area, 1), 1));
    if (canvas->height >= 8)
        draw_title(ui, canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1));
    draw_verdict(ui->scene, canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1));
    if (ui->scene->deployed && canvas->height >= 8)
        draw_deployed(ui->scene, canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1));
    else if (canvas->height >= ROOMY_HEIGHT)
        draw_estimated_speed(ui->scene, canvas, qs_rect_inset(qs_rect_take_top(&area, 1), 1));
    if (canvas->height >= ROOMY_HEIGHT)
        draw_preprocessing(ui->scene, canvas, qs_canvas_rule(canvas, &area));
    draw_status(ui, canvas, &area);
    return area;
}
