#include "views/screens/panes.h"
#include "views/report/insight.h"

#include "views/screens/figures.h"
#include "views/widgets/bar.h"

#include <math.h>

/* Any change reshuffles the rounding downstream, which moves the output by chance. So a gain counts
 * only if leaving the layer in float gains at least half as much, and a small one only if the
 * layer's own error falls too. */
#define WORTHWHILE_DB 0.1
#define CONVINCING_DB 1.5
#define LOWER_NOISE 0.9
#define WORTH_A_LIFT_DB 1.0

const QsDetail *qs_pane_detail(QsUi *ui)
{
    ui->wants.layer = ui->rows->selected;
    return ui->rows->selected == QS_NONE ? NULL : ui->scene->details[ui->rows->selected];
}

const QsWhatIf *qs_current_what_if(const QsDetail *detail)
{
    for (int i = 0; detail && i < detail->what_if_count; i++)
        if (detail->what_ifs[i].is_current)
            return &detail->what_ifs[i];
    return NULL;
}

static const QsWhatIf *lift_of(const QsDetail *detail)
{
    for (int i = 0; detail && i < detail->what_if_count; i++)
        if (g_str_equal(detail->what_ifs[i].label, qs_precision_name(QS_PRECISION_FP32)))
            return &detail->what_ifs[i];
    return NULL;
}

const QsWhatIf *qs_helpful_lift(const QsDetail *detail)
{
    const QsWhatIf *lift = lift_of(detail), *current = qs_current_what_if(detail);
    return lift && current && lift->sqnr_db > current->sqnr_db + WORTH_A_LIFT_DB ? lift : NULL;
}

const QsWhatIf *qs_best_what_if(const QsDetail *detail)
{
    const QsWhatIf *best = NULL, *current = qs_current_what_if(detail), *lift = lift_of(detail);
    double credible = lift && current ? 2 * (lift->sqnr_db - current->sqnr_db) : INFINITY;
    for (int i = 0; current && i < detail->what_if_count; i++) {
        const QsWhatIf *what_if = &detail->what_ifs[i];
        double gain = what_if->sqnr_db - current->sqnr_db;
        bool eases_layer = what_if->own.noise < LOWER_NOISE * current->own.noise;
        QsQuantizer output = qs_rounding_fitted(&what_if->output);
        if (output.format && qs_quantizer_bits(&output) <= 8 &&
            gain > (eases_layer ? WORTHWHILE_DB : CONVINCING_DB) && gain <= credible &&
            (!best || what_if->sqnr_db > best->sqnr_db))
            best = what_if;
    }
    return best;
}

/* How much a row deserves its place in a list that is too long for the pane. */
static double interest_of(const QsDetail *detail, const QsWhatIf *what_if)
{
    static const char *const one_key_away[] = {"fp32", "int8", "l2", "min_max 2^n", "min_max"};
    if (what_if == qs_current_what_if(detail) || what_if == qs_best_what_if(detail))
        return INFINITY;
    if (what_if->is_current)
        return -INFINITY;
    for (size_t i = 0; i < G_N_ELEMENTS(one_key_away); i++)
        if (g_str_equal(what_if->label, one_key_away[i]))
            return 2 * QS_SQNR_CAP_DB - (double)i;
    return what_if->sqnr_db;
}

static GPtrArray *what_ifs_that_fit(const QsDetail *detail, int room)
{
    GPtrArray *shown = g_ptr_array_new();
    for (int i = 0; i < detail->what_if_count; i++)
        g_ptr_array_add(shown, &detail->what_ifs[i]);
    while ((int)shown->len > MAX(room, 1)) {
        guint dullest = 0;
        for (guint i = 1; i < shown->len; i++)
            if (interest_of(detail, shown->pdata[i]) <= interest_of(detail, shown->pdata[dullest]))
                dullest = i;
        g_ptr_array_remove_index(shown, dullest);
    }
    return shown;
}

static void say_waiting(const QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsScene *scene = ui->scene;
    const char *text = "measuring…";
    if (scene->failure)
        text = "not measured";
    else if (scene->searching)
        text = "waiting for the search";
    else if (scene->diagnosed.generation != scene->generation && !ui->wants.detail_first)
        text = "measured after the model; Enter measures it now";
    area = qs_rect_inset(area, 1);
    qs_canvas_paragraph(canvas, &area, QS_DIM, text);
}

static void draw_range(const QsTable *table, int row, int column, QsStyle style,
                       const QsRounding *rounding)
{
    QsQuantizer quantizer = qs_rounding_fitted(rounding);
    if (quantizer.format)
        qs_table_print(table, row, column, style, "%.3g..%.3g", qs_quantizer_low(&quantizer) + 0.0,
                       qs_quantizer_high(&quantizer));
}

void qs_what_if_pane_draw(QsUi *ui, QsCanvas *canvas, QsRect area, QsCursor *cursor)
{
    enum { NOW, SETTING, INPUT_RANGE, OUTPUT_RANGE, SCALE, OWN, OUTPUT, COUNT };
    const QsColumn columns[COUNT] = {
        {"", 1},
        {"setting", cursor ? 17 : 11, 17},
        {"input range", 13, 19, 1, true},
        {"output range", 13, 19, 2, true},
        {"its scale", 15, 0, 3, true},
        {"own L2", 6, 0, 0, true},
        {"output L2", 9, 0, 0, true},
    };
    const QsDetail *detail = qs_pane_detail(ui);
    QsRect title = qs_canvas_rule(canvas, &area);
    qs_canvas_offer(canvas, &title, QS_BOLD, " what if ");
    if (!detail) {
        say_waiting(ui, canvas, area);
        return;
    }
    qs_canvas_offer(canvas, &title, QS_DIM, "on %d sample%s ", detail->samples,
                    qs_text_plural(detail->samples));
    qs_canvas_offer(canvas, &title, QS_DIM, " = now ");
    g_autoptr(GPtrArray) shown = what_ifs_that_fit(detail, cursor ? INT_MAX : area.height - 1);
    QsTable table = qs_table_begin(canvas, area, columns, COUNT, cursor, (int)shown->len);
    const QsWhatIf *best = qs_best_what_if(detail);
    for (int row = table.first; row < table.end; row++) {
        const QsWhatIf *what_if = shown->pdata[row];
        QsStyle style = what_if->is_current ? QS_BOLD : what_if == best ? QS_GOOD : QS_PLAIN;
        qs_table_text(&table, row, NOW, style, what_if->is_current ? "=" : "");
        qs_table_text(&table, row, SETTING, style, what_if->label);
        draw_range(&table, row, INPUT_RANGE, style, &what_if->input);
        draw_range(&table, row, OUTPUT_RANGE, style, &what_if->output);
        QsQuantizer output = qs_rounding_fitted(&what_if->output);
        if (output.format)
            qs_table_text(&table, row, SCALE, style,
                          qs_figure_number(qs_quantizer_scale(&output)).text);
        double own = what_if->own.noise > 0 ? qs_loss_l2(what_if->own) : 0;
        qs_table_text(&table, row, OWN, style, qs_figure_percent(own).text);
        qs_table_text(&table, row, OUTPUT, style,
                      qs_figure_percent(qs_l2_of_db(what_if->sqnr_db)).text);
    }
    qs_table_finish(&table, OUTPUT);
}

void qs_split_pane_draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsDetail *detail = qs_pane_detail(ui);
    QsRect title = qs_canvas_rule(canvas, &area);
    qs_canvas_offer(canvas, &title, QS_BOLD, " own error comes from ");
    area = qs_rect_inset(area, 1);
    if (detail && detail->own.noise == 0) {
        qs_canvas_paragraph(canvas, &area, QS_DIM, "nothing: this layer adds no error");
        return;
    }
    for (int source = 0; detail && source < QS_SOURCE_COUNT; source++) {
        QsRect line = qs_rect_take_top(&area, 1);
        g_autofree char *words = qs_source_words(source);
        qs_canvas_offer(canvas, &line, QS_PLAIN, "%-15s %6s ", words,
                        qs_figure_percent(detail->split[source]).text);
        qs_bar_draw(canvas, line, QS_ACCENT, detail->split[source]);
    }
}

void qs_worst_samples_pane_draw(const QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsResult *result = ui->scene->latest.result;
    if (!result || result->worst_sample_count == 0 || area.height < 2)
        return;
    bool stale = qs_scene_is_stale(ui->scene);
    QsRect title = qs_canvas_rule(canvas, &area);
    qs_canvas_offer(canvas, &title, QS_BOLD, " worst samples ");
    qs_canvas_offer(canvas, &title, QS_DIM, "by output L2 ");
    area = qs_rect_inset(area, 1);
    for (int i = 0; i < result->worst_sample_count; i++) {
        QsRect line = qs_rect_take_top(&area, 1);
        double l2 = qs_l2_of_db(result->worst_samples[i].sqnr_db);
        qs_canvas_offer(canvas, &line, stale ? QS_DIM : qs_l2_style(l2), "%s%6s  ",
                        qs_stale_mark(stale), qs_figure_percent(l2).text);
        qs_canvas_name(canvas, &line, QS_PLAIN, result->worst_samples[i].name);
    }
}

QsRect qs_pane_take_side(QsCanvas *canvas, QsRect *area, int width)
{
    QsRect side = qs_rect_take_right(area, width), border = qs_rect_take_right(area, 1);
    qs_canvas_fill(canvas, qs_rect_take_top(&border, 1), QS_DIM, "┬");
    qs_canvas_fill(canvas, border, QS_DIM, "│");
    return side;
}

bool qs_pane_has_layer(const QsUi *ui, QsCanvas *canvas, QsRect area)
{
    area = qs_rect_inset(area, 1);
    if (ui->rows->selected == QS_NONE)
        qs_canvas_paragraph(canvas, &area, QS_WARN,
                            ui->rows->filter ? "No layer matches the filter; Esc clears it."
                                             : "This model has no layer to quantize.");
    return ui->rows->selected != QS_NONE;
}
