#include "views/text.h"

#include <math.h>

/* Format characters include the overrides and isolates of bidirectional text. */
static bool is_displayable(gunichar character)
{
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_FORMAT:
    case G_UNICODE_UNASSIGNED:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return false;
    default:
        return true;
    }
}

static char *escape_past(const char *text, gunichar highest)
{
    GString *safe = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(character)) {
            g_string_append_printf(safe, "\\x%02x", (guchar)*text++);
            continue;
        }
        if (character <= highest && is_displayable(character))
            g_string_append_unichar(safe, character);
        else if (character < 0x80)
            g_string_append_printf(safe, "\\x%02x", character);
        else if (character <= 0xffff)
            g_string_append_printf(safe, "\\u%04x", character);
        else
            g_string_append_printf(safe, "\\U%08x", character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(safe, false);
}

char *qs_text_safe(const char *text)
{
    return escape_past(text, G_MAXUINT32);
}

char *qs_text_ascii(const char *text)
{
    return escape_past(text, 0x7f);
}

static int width_at(const char *text)
{
    gunichar character = g_utf8_get_char(text);
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

int qs_text_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += width_at(text);
    return width;
}

char *qs_text_shorten(const char *text, int width, const char *ellipsis)
{
    if (qs_text_width(text) <= width)
        return g_strdup(text);
    if (width <= qs_text_width(ellipsis))
        ellipsis = "";
    int room = width - qs_text_width(ellipsis);

    const char *head_end = text;
    for (int head_room = room / 3; *head_end && width_at(head_end) <= head_room;
         head_end = g_utf8_next_char(head_end)) {
        head_room -= width_at(head_end);
        room -= width_at(head_end);
    }
    /* Half a word tells little, and the end of a name tells most. */
    const char *word = head_end;
    while (word > text && g_ascii_isalpha(word[-1]))
        word--;
    if (word > text + 1 && g_ascii_isalpha(*head_end)) {
        room += (int)(head_end - word);
        head_end = word;
    }
    const char *tail = text + strlen(text);
    while (tail > head_end && width_at(g_utf8_prev_char(tail)) <= room) {
        tail = g_utf8_prev_char(tail);
        room -= width_at(tail);
    }
    return g_strdup_printf("%.*s%s%s", (int)(head_end - text), text, ellipsis, tail);
}

char **qs_text_wrap(const char *text, int width)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    g_autoptr(GString) line = g_string_new(NULL);
    int used = 0;
    for (char **word = words; *word; word++) {
        int word_width = qs_text_width(*word);
        if (line->len > 0 && used + 1 + word_width > width) {
            g_strv_builder_add(lines, line->str);
            g_string_truncate(line, 0);
            used = 0;
        }
        if (line->len > 0) {
            g_string_append_c(line, ' ');
            used++;
        }
        g_string_append(line, *word);
        used += word_width;
    }
    g_strv_builder_add(lines, line->str);
    return g_strv_builder_end(lines);
}

static bool is_plain_word(const char *argument)
{
    for (const char *at = argument; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr("_-+./:,=@%", *at))
            return false;
    /* zsh expands a leading "=". */
    return *argument != '\0' && *argument != '=';
}

/* In the $'...' form, with octal escapes, whose length every shell agrees on. */
static char *quote_with_escapes(const char *argument)
{
    GString *quoted = g_string_new("$'");
    for (const char *at = argument; *at; at++) {
        if (g_ascii_isprint(*at) && !strchr("\\'!", *at))
            g_string_append_c(quoted, *at);
        else
            g_string_append_printf(quoted, "\\%03o", (guchar)*at);
    }
    return g_string_free(g_string_append_c(quoted, '\''), false);
}

static char *quote(const char *argument)
{
    if (is_plain_word(argument))
        return g_strdup(argument);
    g_autofree char *safe = qs_text_safe(argument);
    return g_str_equal(safe, argument) ? g_shell_quote(argument) : quote_with_escapes(argument);
}

char *qs_text_command(char *const *arguments)
{
    GString *command = g_string_new(NULL);
    for (char *const *argument = arguments; *argument; argument++) {
        g_autofree char *quoted = quote(*argument);
        g_string_append_printf(command, "%s%s", argument == arguments ? "" : " ", quoted);
    }
    return g_string_free(command, false);
}

G_GNUC_PRINTF(1, 2) static QsFigure figure_of(const char *format, ...)
{
    QsFigure figure;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

QsFigure qs_figure_percent(double share)
{
    double percent = 100 * share;
    if (share == 0 || share == 1)
        return figure_of("%.0f%%", percent);
    if (percent < 0.005)
        return figure_of("<0.01%%");
    if (percent < 0.995)
        return figure_of("%.2f%%", percent);
    if (percent < 100)
        return figure_of("%.1f%%", fmin(percent, 99.9));
    if (percent < 9999)
        return figure_of("%.0f%%", fmax(percent, 101));
    return figure_of(">9999%%");
}

QsFigure qs_figure_db(double decibels)
{
    return figure_of("%.1f", fabs(decibels) < 0.05 ? 0.0 : decibels);
}

static QsFigure with_prefix(double count, const char *unit)
{
    static const char prefixes[] = "kMGTPE";
    if (count < 999.5)
        return figure_of("%.0f%s%s", count, *unit ? " " : "", unit);
    const char *prefix = prefixes;
    for (count /= 1000; count >= 999.95 && prefix[1]; count /= 1000)
        prefix++;
    return figure_of("%.1f %c%s", count, *prefix, unit);
}

QsFigure qs_figure_bytes(int64_t bytes)
{
    return with_prefix((double)bytes, "B");
}

QsFigure qs_figure_count(double count)
{
    return with_prefix(count, "");
}

QsFigure qs_figure_number(double value)
{
    return figure_of("%.4g", value == 0 ? 0.0 : value);
}

QsFigure qs_figure_exact(float value)
{
    QsFigure figure;
    for (int digits = 6; digits <= 9; digits++) {
        figure = figure_of("%.*g", digits, value);
        if ((float)g_ascii_strtod(figure.text, NULL) == value)
            break;
    }
    return figure;
}

const char *qs_text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

QsFigure qs_figure_agreement(double share)
{
    QsFigure figure;
    int decimals = share >= 1 ? 0 : share > 0.9999 ? 3 : share > 0.99 ? 2 : 1;
    g_snprintf(figure.text, sizeof figure.text, "%.*f%%", decimals,
               share < 1 ? fmin(100 * share, 99.999) : 100);
    return figure;
}

QsFigure qs_figure_steps(int first, int last)
{
    QsFigure figure;
    int length = g_snprintf(figure.text, sizeof figure.text, "%d", first);
    if (last > first)
        g_snprintf(figure.text + length, sizeof figure.text - (size_t)length, "-%d", last);
    return figure;
}

QsFigure qs_figure_precision(QsPrecision precision, const QsConfig *config, int layer)
{
    QsFigure figure;
    int bits = qs_settings_weight_bits(&config->layers[layer]);
    bool has_weights =
        qs_layer_find_operand(&config->model->layers[layer], QS_USE_WEIGHTS) != QS_NONE;
    if (precision == QS_PRECISION_INT8 && has_weights && bits <= 4)
        g_snprintf(figure.text, sizeof figure.text, "int%d", bits);
    else
        g_strlcpy(figure.text, qs_precision_name(precision), sizeof figure.text);
    return figure;
}
