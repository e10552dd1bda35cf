/* The worst samples, one at a time, with what each run answered. */
#include "views/screens/page.h"
#include "views/widgets/picture.h"

enum { TEXT_ROWS = 7 }; /* that the pictures leave free */

typedef struct {
    QsScroll scroll; /* first, where the page looks for it */
    int index;
} SamplesScreen;

static SamplesScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_samples);
}

static void draw_pictures(const QsSampleView *view, QsCanvas *canvas, QsRect *area)
{
    QsRect room = qs_rect_inset(*area, 1);
    int width = room.width / QS_RUN_COUNT, rows = 0;
    qs_rect_take_bottom(&room, TEXT_ROWS);
    for (int run = 0; run < (view->only_input ? 1 : QS_RUN_COUNT); run++) {
        QsRect half = qs_rect_take_left(&room, width), title = qs_rect_take_top(&half, 1);
        qs_rect_take_right(&half, 1);
        qs_canvas_write(canvas, &title, QS_DIM, "%s",
                        view->only_input ? "input" : qs_run_name(run));
        rows = title.height + qs_picture_draw(&view->runs[run], canvas, half);
    }
    qs_rect_take_top(area, rows);
}

/* Brackets mark what differs, so that colour only repeats them. */
static void add_text(QsPage *page, const GArray *spans, int run)
{
    QsRect line = qs_page_line(page);
    qs_canvas_write(page->canvas, &line, QS_DIM, "%-11s", qs_run_name(run));
    int indent = page->area.width - line.width, room = line.width;
    for (guint i = 0; i < spans->len; i++) {
        const QsTextSpan *span = &g_array_index(spans, QsTextSpan, i);
        g_autofree char *text = g_strdup_printf(span->differs ? "[%s]" : "%s", span->text);
        for (const char *at = text; *at; at = g_utf8_next_char(at)) {
            g_autofree char *character = g_strndup(at, (gsize)(g_utf8_next_char(at) - at));
            if (qs_canvas_measure(page->canvas, character) > line.width && line.width < room) {
                line = qs_page_line(page);
                qs_rect_take_left(&line, indent);
            }
            int before = line.width;
            qs_canvas_offer(page->canvas, &line, span->differs ? QS_BAD | QS_BOLD : QS_PLAIN, "%s",
                            character);
            /* A line that is out of view must fill up all the same. */
            if (line.width == before)
                qs_rect_take_left(&line, qs_canvas_measure(page->canvas, character));
        }
    }
}

static void add_boxes(QsPage *page, const GArray *boxes, const char *label, bool differing)
{
    for (guint i = 0; i < boxes->len; i++) {
        const QsShownBox *box = &g_array_index(boxes, QsShownBox, i);
        if (box->differs != differing)
            continue;
        QsRect line = qs_page_line(page);
        qs_canvas_write(page->canvas, &line, differing ? QS_BAD : QS_PLAIN,
                        "%-7s class %d, score %.2f, across %.0f-%.0f%%, down %.0f-%.0f%%", label,
                        box->class, box->score, 100 * box->left, 100 * box->right, 100 * box->top,
                        100 * box->bottom);
    }
}

static void draw_view(QsUi *ui, const QsSampleView *view, QsCanvas *canvas, QsRect area)
{
    const QsAnswerView *expected = &view->runs[QS_RUN_FP32],
                       *actual = &view->runs[QS_RUN_QUANTIZED];
    if (expected->picture && canvas->has_pixels)
        draw_pictures(view, canvas, &area);
    QsPage page = qs_page_begin(ui, canvas, area);
    if (*view->change)
        qs_page_paragraph(&page, 0, QS_BOLD, view->change);
    add_boxes(&page, expected->boxes, "lost", true);
    add_boxes(&page, actual->boxes, "gained", true);
    add_boxes(&page, actual->boxes, "kept", false);
    for (int run = 0; run < QS_RUN_COUNT && expected->text->len + actual->text->len > 0; run++)
        add_text(&page, view->runs[run].text, run);
    if (expected->picture && !canvas->has_pixels)
        qs_page_paragraph(&page, 0, QS_DIM,
                          "Pictures need UTF-8 and 256 colours. The HTML report has them too.");
    qs_page_end(ui, &page);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const GPtrArray *views = ui->scene->sample_views;
    ui->wants.sample_views = true;
    if (!views || views->len == 0) {
        area = qs_rect_inset(area, 1);
        qs_canvas_paragraph(canvas, &area, QS_DIM,
                            views ? "These samples have no picture, boxes or text to show."
                                  : "The samples appear once the outputs are measured.");
        return;
    }
    int index = state_of(ui)->index = CLAMP(state_of(ui)->index, 0, (int)views->len - 1);
    const QsSampleView *view = views->pdata[index];
    QsRect title = qs_rect_inset(qs_rect_take_top(&area, 1), 1);
    qs_canvas_offer(canvas, &title, QS_PLAIN, "%d of %u  %s dB  ", index + 1, views->len,
                    qs_figure_db(view->sqnr_db).text);
    qs_canvas_name(canvas, &title, QS_BOLD, view->name);
    draw_view(ui, view, canvas, area);
}

static void step(QsUi *ui, int amount)
{
    *state_of(ui) = (SamplesScreen){.index = state_of(ui)->index + amount};
}

static const QsBinding bindings[] = {
    {{QS_KEY_RIGHT, 'l'}, "Next", "The next sample", step, 1},
    {{QS_KEY_LEFT, 'h'}, "Previous", "The sample before", step, -1},
    {{0}},
};

static const QsKeyGroup keys = {"Worst samples", bindings};

const QsScreen qs_screen_samples = {
    .title = "Worst samples",
    .state_size = sizeof(SamplesScreen),
    .draw = draw,
    .move = qs_page_move,
    .keys = {&keys},
};
