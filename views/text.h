/* Names and figures as people read them, for the screens and the reports alike. */
#pragma once

#include "core/quant/config.h"

#include <stdint.h>

/* Valid UTF-8 on one line that a terminal only displays: controls, invalid bytes and the marks
 * that reorder text become escapes such as \x1b and \u202e. The caller frees it. */
char *qs_text_safe(const char *text);
/* The same with every character past ASCII escaped too, for a terminal without UTF-8. */
char *qs_text_ascii(const char *text);

/* The columns that safe text takes. */
int qs_text_width(const char *text);
/* Safe text cut to a width by putting the ellipsis in its middle, since layer names differ at both
 * ends. The caller frees it. */
char *qs_text_shorten(const char *text, int width, const char *ellipsis);
/* Safe text broken at spaces into lines of at most this width, where its words allow.
 * NULL-terminated and the caller's. */
char **qs_text_wrap(const char *text, int width);

/* NULL-terminated arguments, each quoted, with spaces between. The caller frees it. */
char *qs_text_command(char *const *arguments);

/* A formatted number, returned by value: qs_figure_db(x).text lives to the end of the statement. */
typedef struct {
    char text[32];
} QsFigure;

/* "6.4%", "0.02%", "<0.01%", "125%". Only 0 is "0%" and only 1 is "100%". */
QsFigure qs_figure_percent(double share);
/* A percentage with the digits that tell it from 100%, such as "99.97%". */
QsFigure qs_figure_agreement(double share);
QsFigure qs_figure_db(double decibels);        /* "23.9", without the unit */
QsFigure qs_figure_bytes(int64_t bytes);       /* "512 B", "3.5 MB", in powers of 1000 */
QsFigure qs_figure_count(double count);        /* "950", "12.3 k", "1.2 G" */
QsFigure qs_figure_number(double value);       /* four significant digits */
QsFigure qs_figure_steps(int first, int last); /* "1-40", or "7" */
/* The name of a precision under a layer's settings: "int4" where int8 has weights of 4 bits. */
QsFigure qs_figure_precision(QsPrecision precision, const QsConfig *config, int layer);
/* The fewest digits that read back as exactly this float. */
QsFigure qs_figure_exact(float value);

/* "s" unless the count is 1. */
const char *qs_text_plural(int64_t count);
