#include "views/report/document.h"

#include <inttypes.h>
#include <math.h>

static void clear_cell(void *cell)
{
    g_free(((QsSheetCell *)cell)->text);
}

static void clear_part(void *data)
{
    QsPart *part = data;
    g_free(part->label);
    g_free(part->text);
    if (part->table) {
        g_strfreev(part->table->columns);
        g_array_unref(part->table->cells);
        g_free(part->table);
    }
}

QsDocument *qs_document_new(const char *title)
{
    QsDocument *document = g_new(QsDocument, 1);
    document->title = qs_text_safe(title);
    document->parts = g_array_new(false, false, sizeof(QsPart));
    g_array_set_clear_func(document->parts, clear_part);
    return document;
}

void qs_document_free(QsDocument *document)
{
    if (!document)
        return;
    g_free(document->title);
    g_array_unref(document->parts);
    g_free(document);
}

G_GNUC_PRINTF(4, 0)
static void add_part(QsDocument *document, QsDocumentPartKind kind, const char *label,
                     const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    QsPart part = {.kind = kind,
                   .label = qs_text_safe(label),
                   .text = kind == QS_PART_MARKUP ? g_steal_pointer(&text) : qs_text_safe(text)};
    g_array_append_val(document->parts, part);
}

void qs_document_add(QsDocument *document, QsDocumentPartKind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_part(document, kind, "", format, arguments);
    va_end(arguments);
}

void qs_document_field(QsDocument *document, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_part(document, QS_PART_FIELD, label, format, arguments);
    va_end(arguments);
}

void qs_document_item(QsDocument *document, int number, const char *format, ...)
{
    g_autofree char *marker = number ? g_strdup_printf("%d.", number) : g_strdup("-");
    va_list arguments;
    va_start(arguments, format);
    add_part(document, QS_PART_ITEM, marker, format, arguments);
    va_end(arguments);
}

QsSheet *qs_document_table(QsDocument *document, const char *columns)
{
    QsSheet *table = g_new(QsSheet, 1);
    table->columns = g_strsplit(columns, "|", -1);
    table->column_count = (int)g_strv_length(table->columns);
    table->cells = g_array_new(false, false, sizeof(QsSheetCell));
    g_array_set_clear_func(table->cells, clear_cell);
    QsPart part = {.kind = QS_PART_TABLE, .table = table};
    g_array_append_val(document->parts, part);
    return table;
}

const QsPart *qs_document_part(const QsDocument *document, int index)
{
    bool exists = index >= 0 && index < (int)document->parts->len;
    return exists ? &g_array_index(document->parts, QsPart, index) : NULL;
}

static void add_cell(QsSheet *table, double value, const char *text)
{
    QsSheetCell cell = {qs_text_safe(text), value};
    g_array_append_val(table->cells, cell);
}

void qs_sheet_text(QsSheet *table, const char *text)
{
    add_cell(table, NAN, text);
}

void qs_sheet_figure(QsSheet *table, double value, QsFigure figure)
{
    add_cell(table, value, figure.text);
}

void qs_sheet_integer(QsSheet *table, int64_t value)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, value);
    add_cell(table, (double)value, text);
}

int qs_sheet_row_count(const QsSheet *table)
{
    return (int)table->cells->len / table->column_count;
}

const QsSheetCell *qs_sheet_cell(const QsSheet *table, int row, int column)
{
    return &g_array_index(table->cells, QsSheetCell, row * table->column_count + column);
}

double *qs_sheet_bar_shares(const QsSheet *table, int column)
{
    int rows = qs_sheet_row_count(table);
    double largest = 0, *shares = g_new0(double, rows + 1);
    for (int row = 0; row < rows; row++)
        largest = fmax(largest, qs_sheet_cell(table, row, column)->value);
    for (int row = 0; row < rows && largest > 0; row++)
        shares[row] = fmax(0, qs_sheet_cell(table, row, column)->value / largest);
    return shares;
}
