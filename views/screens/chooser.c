#include "views/screens/chooser.h"

#include "views/screens/screen.h"

#include <math.h>

enum { RECIPE, MISMATCH, CONFIDENCE, CLASSES, COLUMN_COUNT };

static void draw_table(QsChooser *chooser, QsCanvas *canvas, QsRect area)
{
    const QsCandidates *candidates = chooser->candidates;
    bool classifies = candidates->list[0].classes > 0;
    const QsColumn columns[] = {
        [RECIPE] = {.title = "Recipe", .width = 20, .max_width = 64},
        [MISMATCH] = {.title = "Mismatch",
                      .width = candidates->batch_norms ? 8 : 0,
                      .is_number = true},
        [CONFIDENCE] = {.title = "Sure",
                        .width = classifies ? 4 : 0,
                        .luxury = 2,
                        .is_number = true},
        [CLASSES] = {.title = "Classes",
                     .width = classifies ? 7 : 0,
                     .luxury = 1,
                     .is_number = true},
    };
    QsTable table =
        qs_table_begin(canvas, area, columns, COLUMN_COUNT, &chooser->cursor, candidates->count);
    for (int row = table.first; row < table.end; row++) {
        const QsCandidate *candidate = &candidates->list[row];
        g_auto(GStrv) words = qs_preprocess_options(&candidate->preprocess);
        g_autofree char *options = qs_text_command(words);
        qs_table_text(&table, row, RECIPE, QS_PLAIN, options);
        qs_table_print(&table, row, MISMATCH, QS_PLAIN, "%.2f", candidate->mismatch);
        if (isfinite(candidate->confidence))
            qs_table_print(&table, row, CONFIDENCE, QS_PLAIN, "%.0f%%",
                           100 * candidate->confidence);
        qs_table_print(&table, row, CLASSES, QS_PLAIN, "%d", candidate->classes);
    }
    qs_table_finish(&table, RECIPE);
}

static char *explain_evidence(const QsCandidates *candidates)
{
    if (candidates->samples == 0)
        return g_strdup("The model has no batch norms or class scores to judge them by.");
    return g_strdup_printf("Measured on %d sample%s, and not decisive.%s%s", candidates->samples,
                           qs_text_plural(candidates->samples),
                           candidates->batch_norms
                               ? " Mismatch is the distance from the batch norms' stored "
                                 "statistics: lower is better, but it seldom tells RGB from BGR."
                               : "",
                           candidates->list[0].classes
                               ? " Sure is the top class's probability, which too large inputs "
                                 "also raise. Varied images should get many Classes."
                               : "");
}

void qs_chooser_draw(QsChooser *chooser, QsCanvas *canvas)
{
    QsRect area = {.width = canvas->width, .height = canvas->height};
    QsRect title = qs_rect_take_top(&area, 1), keys = qs_rect_take_bottom(&area, 1);
    qs_canvas_write(canvas, &title, QS_BOLD, " How are images prepared for %s?",
                    chooser->model_name);
    qs_canvas_write(canvas, &keys, QS_ACCENT, " Enter Use it   Up/Down Select   q Quit");
    qs_canvas_rule(canvas, &area);
    area = qs_rect_inset(area, 1);
    qs_canvas_paragraph(canvas, &area, QS_PLAIN,
                        "The model does not say, and a wrong recipe ruins the quantized model. "
                        "Choose the one that matches its training code, or quit and give --mean "
                        "and --std. unit is 0 to 1, raw is 0 to 255, and both are RGB or gray.");
    qs_rect_take_top(&area, 1);
    draw_table(chooser, canvas, qs_rect_take_top(&area, chooser->candidates->count + 1));
    qs_rect_take_top(&area, 1);
    g_autofree char *evidence = explain_evidence(chooser->candidates);
    qs_canvas_paragraph(canvas, &area, QS_DIM, evidence);
}

void qs_chooser_press(QsChooser *chooser, QsInput input)
{
    QsCursor *cursor = &chooser->cursor;
    int key = input.key, count = chooser->candidates->count;
    if (key == QS_KEY_ENTER)
        chooser->state = QS_CHOSEN;
    else if (key == 'q' || key == QS_KEY_ESCAPE)
        chooser->state = QS_DECLINED;
    else if (key == QS_KEY_UP || key == 'k' || key == QS_KEY_DOWN || key == 'j')
        qs_cursor_move(cursor, key == QS_KEY_UP || key == 'k' ? -1 : 1, count);
    else if (key == QS_KEY_HOME || key == QS_KEY_END)
        qs_cursor_move(cursor, key == QS_KEY_HOME ? -count : count, count);
    else if (key == QS_KEY_CLICK && qs_rect_contains(cursor->area, input.x, input.y))
        qs_cursor_move(cursor, cursor->top + input.y - cursor->area.y - cursor->index, count);
}
