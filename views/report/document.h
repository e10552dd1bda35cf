/* What a report says, apart from how it is written down: as text, Markdown or HTML. Everything put
 * in is plain text, which each writer escapes for its own format. */
#pragma once

#include "views/text.h"

typedef enum {
    QS_COLUMN_TEXT = '<',
    QS_COLUMN_FIGURE = '>',
    QS_COLUMN_NAME = '~', /* from a model or a file; shortened where room is short */
    QS_COLUMN_BAR = '#',  /* a figure with a bar for its cell's value */
} QsSheetColumn;

typedef struct {
    char *text;
    double value; /* to sort by; NaN for none */
} QsSheetCell;

typedef struct {
    char **columns; /* each is a QsSheetColumn followed by the title */
    int column_count;
    GArray *cells; /* QsSheetCell, row by row */
} QsSheet;

typedef enum {
    QS_PART_HEADING,
    QS_PART_VERDICT,
    QS_PART_FAILURE, /* a verdict that a gate or goal was not met */
    QS_PART_PARAGRAPH,
    QS_PART_ITEM,    /* of a list; its label is the marker, such as "1." or "-" */
    QS_PART_FIELD,   /* a label and its value */
    QS_PART_COMMAND, /* never wrapped, so that it can be copied */
    QS_PART_TABLE,
    QS_PART_MARKUP, /* trusted HTML, which the other formats leave out */
} QsDocumentPartKind;

typedef struct {
    QsDocumentPartKind kind;
    char *label, *text;
    QsSheet *table;
} QsPart;

typedef struct {
    char *title;
    GArray *parts; /* QsPart */
} QsDocument;

QsDocument *qs_document_new(const char *title);
void qs_document_free(QsDocument *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsDocument, qs_document_free)

void qs_document_add(QsDocument *document, QsDocumentPartKind kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void qs_document_field(QsDocument *document, const char *label, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Number 0 gives a bullet. */
void qs_document_item(QsDocument *document, int number, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* columns is as in "~layer|<op|>own L2". The document owns the table. */
QsSheet *qs_document_table(QsDocument *document, const char *columns);
/* The part at an index, or NULL past either end. */
const QsPart *qs_document_part(const QsDocument *document, int index);

/* Each adds the next cell, moving on to a new row after the last column. */
void qs_sheet_text(QsSheet *table, const char *text);
void qs_sheet_figure(QsSheet *table, double value, QsFigure figure);
void qs_sheet_integer(QsSheet *table, int64_t value);

int qs_sheet_row_count(const QsSheet *table);
const QsSheetCell *qs_sheet_cell(const QsSheet *table, int row, int column);
/* Per row, its value as a share of the largest in the column. The caller frees them. */
double *qs_sheet_bar_shares(const QsSheet *table, int column);

/* Appends formatted HTML, with the arguments escaped. */
void qs_markup_append(GString *page, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The caller frees each. With whole_names, a table may be wider than the text. */
char *qs_document_text(const QsDocument *document, int width, bool whole_names);
char *qs_document_markdown(const QsDocument *document);
char *qs_document_html(const QsDocument *document);
