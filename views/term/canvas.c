#include "views/term/canvas.h"

static const struct {
    const char *symbol, *ascii;
} spellings[] = {
    {"─", "-"}, {"│", "|"}, {"┊", ":"},  {"┬", "+"},  {"┴", "+"}, {"┤", "|"}, {"└", "+"},
    {"▶", ">"}, {"▸", "+"}, {"▲", "^"},  {"▼", "v"},  {"●", "o"}, {"≈", "e"}, {"◆", "@"},
    {"•", "o"}, {"·", "."}, {"…", ".."}, {"→", "->"}, {"↑", "^"}, {"↓", "v"}, {"±", "+-"},
    {"×", "x"}, {"━", "="}, {"▁", "_"},  {"▂", "."},  {"▃", "."}, {"▄", ":"}, {"▅", ":"},
    {"▆", "#"}, {"▇", "#"}, {"█", "#"},  {"▏", "."},  {"▎", "."}, {"▍", "."}, {"▌", ":"},
    {"▋", ":"}, {"▊", "#"}, {"▉", "#"},
};

QsCanvas *qs_canvas_new(int width, int height, bool unicode)
{
    QsCanvas *canvas = g_new(QsCanvas, 1);
    *canvas = (QsCanvas){.width = width,
                         .height = height,
                         .unicode = unicode,
                         .cells = g_new(QsCell, (gsize)width * height),
                         .caret_x = -1,
                         .caret_y = -1};
    for (int cell = 0; cell < width * height; cell++)
        canvas->cells[cell] = (QsCell){.character = ' '};
    return canvas;
}

void qs_canvas_free(QsCanvas *canvas)
{
    g_free(canvas->cells);
    g_free(canvas);
}

static char *displayable(const QsCanvas *canvas, const char *text)
{
    if (canvas->unicode || g_str_is_ascii(text))
        return qs_text_safe(text);
    g_autoptr(GString) spelled = g_string_new(text);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        g_string_replace(spelled, spellings[i].symbol, spellings[i].ascii, 0);
    return qs_text_ascii(spelled->str);
}

static const char *ellipsis(const QsCanvas *canvas)
{
    return canvas->unicode ? "…" : "..";
}

int qs_canvas_measure(const QsCanvas *canvas, const char *text)
{
    g_autofree char *shown = displayable(canvas, text);
    return qs_text_width(shown);
}

static QsCell *cell_at(QsCanvas *canvas, int x, int y)
{
    bool inside = qs_rect_contains((QsRect){0, 0, canvas->width, canvas->height}, x, y);
    return inside ? &canvas->cells[y * canvas->width + x] : NULL;
}

/* Blanks what is left of a wide character that it overwrites. */
static void set_cell(QsCanvas *canvas, int x, int y, QsCell content)
{
    QsCell *cell = cell_at(canvas, x, y), *next = cell_at(canvas, x + 1, y);
    if (!cell)
        return;
    if (cell->character == 0 && x > 0)
        cell[-1].character = ' ';
    if (next && next->character == 0)
        next->character = ' ';
    *cell = content;
}

/* Writes as much of displayable text as fits. */
static void emit(QsCanvas *canvas, QsRect *line, QsStyle style, const char *text)
{
    QsCell *last = NULL;
    for (; *text && line->height > 0; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (g_unichar_iszerowidth(character)) {
            if (last && !last->combining)
                last->combining = character;
            continue;
        }
        int width = g_unichar_iswide(character) ? 2 : 1;
        if (width > line->width)
            return;
        for (int half = width - 1; half >= 0; half--)
            set_cell(canvas, line->x + half, line->y,
                     (QsCell){.character = character, .combining = 0, .style = style});
        if (width == 2 && cell_at(canvas, line->x + 1, line->y))
            cell_at(canvas, line->x + 1, line->y)->character = 0;
        last = cell_at(canvas, line->x, line->y);
        qs_rect_take_left(line, width);
    }
}

static void emit_cut(QsCanvas *canvas, QsRect *line, QsStyle style, const char *text)
{
    int reserved = qs_text_width(text) > line->width ? qs_text_width(ellipsis(canvas)) : 0;
    QsRect end = qs_rect_take_right(line, reserved);
    emit(canvas, line, style, text);
    emit(canvas, &end, style, ellipsis(canvas));
    if (reserved > 0)
        line->width = 0;
}

G_GNUC_PRINTF(2, 0)
static char *format_text(const QsCanvas *canvas, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return displayable(canvas, text);
}

void qs_canvas_write(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = format_text(canvas, format, arguments);
    va_end(arguments);
    emit_cut(canvas, line, style, text);
}

bool qs_canvas_offer(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = format_text(canvas, format, arguments);
    va_end(arguments);
    bool fits = qs_text_width(text) <= line->width;
    if (fits)
        emit(canvas, line, style, text);
    return fits;
}

bool qs_canvas_offer_right(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = format_text(canvas, format, arguments);
    va_end(arguments);
    int width = qs_text_width(text);
    if (width > line->width)
        return false;
    QsRect place = qs_rect_take_right(line, width);
    emit(canvas, &place, style, text);
    return true;
}

void qs_canvas_name(QsCanvas *canvas, QsRect *line, QsStyle style, const char *name)
{
    g_autofree char *shown = displayable(canvas, name);
    g_autofree char *shortened = qs_text_shorten(shown, line->width, ellipsis(canvas));
    emit(canvas, line, style, shortened);
}

void qs_canvas_paragraph(QsCanvas *canvas, QsRect *area, QsStyle style, const char *text)
{
    g_autofree char *shown = displayable(canvas, text);
    g_auto(GStrv) lines = qs_text_wrap(shown, area->width);
    for (char **next = lines; *next && area->height > 0; next++) {
        QsRect line = qs_rect_take_top(area, 1);
        g_autofree char *rest = area->height == 0 ? g_strjoinv(" ", next) : NULL;
        emit_cut(canvas, &line, style, rest ? rest : *next);
    }
}

void qs_canvas_put(QsCanvas *canvas, int x, int y, QsStyle style, const char *symbol)
{
    qs_canvas_fill(canvas, (QsRect){x, y, 1, 1}, style, symbol);
}

void qs_canvas_fill(QsCanvas *canvas, QsRect area, QsStyle style, const char *symbol)
{
    for (size_t i = 0; !canvas->unicode && i < G_N_ELEMENTS(spellings); i++)
        if (g_str_equal(symbol, spellings[i].symbol))
            symbol = spellings[i].ascii;
    QsCell content = {.character = g_utf8_get_char(symbol), .combining = 0, .style = style};
    for (int y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width; x++)
            set_cell(canvas, x, y, content);
}

void qs_canvas_pixels(QsCanvas *canvas, int x, int y, uint8_t upper, uint8_t lower)
{
    set_cell(canvas, x, y,
             (QsCell){.character = g_utf8_get_char("▀"), .upper = upper, .lower = lower});
}

void qs_canvas_restyle(QsCanvas *canvas, QsRect area, QsStyle style)
{
    for (int y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width && cell_at(canvas, x, y); x++)
            cell_at(canvas, x, y)->style = style;
}

QsRect qs_canvas_rule(QsCanvas *canvas, QsRect *area)
{
    QsRect line = qs_rect_take_top(area, 1);
    qs_canvas_fill(canvas, line, QS_DIM, "─");
    return qs_rect_inset(line, 1);
}
