#include "views/screens/page.h"

static QsScroll *scroll_of(QsUi *ui)
{
    return qs_ui_state(ui, qs_ui_screen(ui));
}

QsPage qs_page_begin(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    QsCursor *cursor = &scroll_of(ui)->cursor;
    /* Without width, so that clicks miss it. */
    cursor->area = (QsRect){.height = area.height - 1};
    ui->cursor = cursor;
    qs_rect_take_bottom(&area, 1);
    return (QsPage){.canvas = canvas, .area = qs_rect_inset(area, 1), .cursor = cursor};
}

QsRect qs_page_line(QsPage *page)
{
    int row = page->length++ - page->cursor->top;
    return (QsRect){page->area.x, page->area.y + row, page->area.width,
                    row >= 0 && row < page->area.height};
}

void qs_page_heading(QsPage *page, const char *title)
{
    page->length += page->length > 0;
    QsRect line = qs_page_line(page);
    qs_canvas_write(page->canvas, &line, QS_BOLD, "%s", title);
}

void qs_page_paragraph(QsPage *page, int indent, QsStyle style, const char *text)
{
    g_autofree char *safe = qs_text_safe(text);
    g_auto(GStrv) lines = qs_text_wrap(safe, page->area.width - indent);
    for (char **next = lines; *next; next++) {
        QsRect line = qs_page_line(page);
        qs_rect_take_left(&line, indent);
        qs_canvas_write(page->canvas, &line, style, "%s", *next);
    }
}

void qs_page_end(QsUi *ui, const QsPage *page)
{
    QsScroll *scroll = scroll_of(ui);
    scroll->last_top = MAX(page->length - page->area.height, 0);
    QsRect line = {page->area.x, page->area.y + page->area.height, page->area.width,
                   page->area.height > 0};
    if (scroll->cursor.top < scroll->last_top)
        qs_canvas_offer_right(page->canvas, &line, QS_ACCENT, "▼ %d more lines",
                              scroll->last_top - scroll->cursor.top);
}

void qs_page_move(QsUi *ui, int rows)
{
    QsScroll *scroll = scroll_of(ui);
    scroll->cursor.top = CLAMP(scroll->cursor.top + rows, 0, scroll->last_top);
}
