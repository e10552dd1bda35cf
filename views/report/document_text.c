#include "views/report/document.h"

#include <math.h>

enum { GAP = 2, BAR_WIDTH = 10, NARROW_NAME = 24, NARROWEST_TEXT = 8, ITEM_INDENT = 3 };

static void end_line(GString *page)
{
    while (page->len && page->str[page->len - 1] == ' ')
        g_string_truncate(page, page->len - 1);
    g_string_append_c(page, '\n');
}

static void add_padded(GString *page, const char *text, int width, bool to_right)
{
    int padding = MAX(0, width - qs_text_width(text));
    g_string_append_printf(page, "%*s%s%*s", to_right ? padding : 0, "", text,
                           to_right ? 0 : padding, "");
}

static void add_hanging(GString *page, const char *label, int indent, const char *text, int width)
{
    g_auto(GStrv) lines = qs_text_wrap(text, width - indent);
    for (char **line = lines; *line; line++, label = "") {
        add_padded(page, label, indent, false);
        g_string_append(page, *line);
        end_line(page);
    }
}

static bool is_figure(char kind)
{
    return kind == QS_COLUMN_FIGURE || kind == QS_COLUMN_BAR;
}

/* Takes from the widest column of names, or of any text, until nothing is in excess or none is
 * wider than least. Returns the excess that is left. */
static int squeeze(const QsSheet *table, int *widths, int excess, bool names_only, int least)
{
    for (; excess > 0; excess--) {
        int *widest = &least;
        for (int column = 0; column < table->column_count; column++) {
            char kind = *table->columns[column];
            if ((names_only ? kind == QS_COLUMN_NAME : !is_figure(kind)) &&
                widths[column] > *widest)
                widest = &widths[column];
        }
        if (widest == &least)
            break;
        --*widest;
    }
    return excess;
}

/* Where room is short, long names give way, then the bars, then any text. Figures never do. */
static int *column_widths(const QsSheet *table, int width, bool *with_bars)
{
    int *widths = g_new0(int, table->column_count), excess = -GAP - width, bars = 0;
    for (int column = 0; column < table->column_count; column++) {
        widths[column] = qs_text_width(table->columns[column] + 1);
        for (int row = 0; row < qs_sheet_row_count(table); row++)
            widths[column] =
                MAX(widths[column], qs_text_width(qs_sheet_cell(table, row, column)->text));
        excess += widths[column] + GAP;
        bars += *table->columns[column] == QS_COLUMN_BAR ? BAR_WIDTH + 1 : 0;
    }
    g_autofree int *trial = g_memdup2(widths, table->column_count * sizeof *widths);
    *with_bars = squeeze(table, trial, excess + bars, true, NARROW_NAME) <= 0;
    excess = squeeze(table, widths, excess + (*with_bars ? bars : 0), true, NARROW_NAME);
    squeeze(table, widths, excess, false, NARROWEST_TEXT);
    return widths;
}

static void add_table(GString *page, const QsSheet *table, int width)
{
    bool with_bars;
    g_autofree int *widths = column_widths(table, width, &with_bars);
    g_autoptr(GPtrArray) shares = g_ptr_array_new_with_free_func(g_free);
    for (int column = 0; column < table->column_count; column++)
        g_ptr_array_add(shares, qs_sheet_bar_shares(table, column));
    for (int row = -1; row < qs_sheet_row_count(table); row++) {
        for (int column = 0; column < table->column_count; column++) {
            char kind = *table->columns[column];
            g_autofree char *text = qs_text_shorten(
                row < 0 ? table->columns[column] + 1 : qs_sheet_cell(table, row, column)->text,
                widths[column], "..");
            add_padded(page, text, widths[column], is_figure(kind));
            if (kind == QS_COLUMN_BAR && with_bars) {
                double share = row < 0 ? 0 : ((double *)shares->pdata[column])[row];
                g_autofree char *bar = g_strnfill((gsize)lround(share * BAR_WIDTH), '#');
                g_string_append_printf(page, " %-*s", BAR_WIDTH, bar);
            }
            add_padded(page, "", GAP, false);
        }
        end_line(page);
    }
}

/* Of the widest label among the fields from here on. */
static int label_width(const QsDocument *document, int index)
{
    int widest = 0;
    for (const QsPart *part; (part = qs_document_part(document, index++));) {
        if (part->kind != QS_PART_FIELD)
            break;
        widest = MAX(widest, qs_text_width(part->label));
    }
    return widest;
}

char *qs_document_text(const QsDocument *document, int width, bool whole_names)
{
    GString *page = g_string_new(NULL);
    const QsPart *part;
    QsDocumentPartKind previous = QS_PART_HEADING;
    for (int index = 0, indent = 0; (part = qs_document_part(document, index)); index++) {
        bool opens_fields = part->kind == QS_PART_FIELD && previous != QS_PART_FIELD;
        if (page->len &&
            (part->kind == QS_PART_HEADING || (opens_fields && previous != QS_PART_HEADING)))
            end_line(page);
        if (opens_fields)
            indent = label_width(document, index) + GAP;
        if (part->kind == QS_PART_TABLE)
            add_table(page, part->table, whole_names ? G_MAXINT / 2 : width);
        else if (part->kind == QS_PART_COMMAND)
            g_string_append_printf(page, "%*s%s\n", ITEM_INDENT, "", part->text);
        else if (part->kind == QS_PART_FIELD)
            add_hanging(page, part->label, indent, part->text, width);
        else if (part->kind == QS_PART_ITEM)
            add_hanging(page, part->label, MAX(ITEM_INDENT, (int)strlen(part->label) + 1),
                        part->text, width);
        else if (part->kind != QS_PART_MARKUP)
            add_hanging(page, "", 0, part->text, width);
        previous = part->kind;
    }
    return g_string_free(page, false);
}
