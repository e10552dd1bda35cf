/* One frame, as a grid of cells. Screens draw any bytes they like: the canvas escapes what a
 * terminal would act on, and spells its own symbols in ASCII where there is no UTF-8. */
#pragma once

#include "views/term/rect.h"
#include "views/text.h"

/* One colour, by its role, and any of the attributes. */
typedef unsigned QsStyle;

enum {
    QS_PLAIN,
    QS_GOOD,
    QS_WARN,
    QS_BAD,
    QS_ACCENT,
    QS_MARKED,
    QS_COLOUR_COUNT,
    QS_COLOUR_MASK = 7,
    QS_BOLD = 8,
    QS_DIM = 16,
    QS_REVERSE = 32,
};

typedef struct {
    gunichar character; /* 0 in the right half of a wide one */
    gunichar combining; /* or 0 */
    QsStyle style;
    uint8_t upper, lower; /* of a pair of pixels, in the 256-colour palette; else 0 */
} QsCell;

typedef struct {
    int width, height;
    bool unicode;
    QsCell *cells;        /* row by row */
    int caret_x, caret_y; /* negative to hide it */
    bool has_pixels;      /* the terminal can show qs_canvas_pixels */
} QsCanvas;

QsCanvas *qs_canvas_new(int width, int height, bool unicode);
void qs_canvas_free(QsCanvas *canvas);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsCanvas, qs_canvas_free)

/* The columns that the text would take. */
int qs_canvas_measure(const QsCanvas *canvas, const char *text);

/* These write on the first row of line, and cut what they used off it. write shortens text that is
 * too long; the other two leave it out and return false. */
void qs_canvas_write(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
bool qs_canvas_offer(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
bool qs_canvas_offer_right(QsCanvas *canvas, QsRect *line, QsStyle style, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* A name, shortened in its middle. */
void qs_canvas_name(QsCanvas *canvas, QsRect *line, QsStyle style, const char *name);

/* Wraps text into the top of area, and cuts those rows off it. */
void qs_canvas_paragraph(QsCanvas *canvas, QsRect *area, QsStyle style, const char *text);

/* symbol takes one column. */
void qs_canvas_put(QsCanvas *canvas, int x, int y, QsStyle style, const char *symbol);
void qs_canvas_fill(QsCanvas *canvas, QsRect area, QsStyle style, const char *symbol);
/* Colours the two halves of a cell, with entries of the palette from 16 on. */
void qs_canvas_pixels(QsCanvas *canvas, int x, int y, uint8_t upper, uint8_t lower);
void qs_canvas_restyle(QsCanvas *canvas, QsRect area, QsStyle style);

/* Draws a rule along the top of area and cuts it off. Returns the room on it for a title. */
QsRect qs_canvas_rule(QsCanvas *canvas, QsRect *area);
