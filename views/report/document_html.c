/* One page that needs no other file, and whose policy lets it fetch none. */
#include "views/report/document.h"
#include "views/report/page_assets.h"

#include <math.h>

void qs_markup_append(GString *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(page, markup);
}

static const char *class_of(const char *column)
{
    return *column == QS_COLUMN_NAME   ? "name"
           : *column == QS_COLUMN_TEXT ? "text"
           : *column == QS_COLUMN_BAR  ? "figure bar"
                                       : "figure";
}

static void add_cell(GString *page, const char *column, const QsSheetCell *cell, double share)
{
    qs_markup_append(page, "<td class=\"%s\"", class_of(column));
    if (!isnan(cell->value))
        qs_markup_append(page, " data-value=\"%.6g\"", cell->value);
    if (*column == QS_COLUMN_BAR)
        qs_markup_append(page, " style=\"--share:%.3f\"", share);
    qs_markup_append(page, ">%s</td>", cell->text);
}

static void add_table(GString *page, const QsSheet *table)
{
    g_autoptr(GPtrArray) shares = g_ptr_array_new_with_free_func(g_free);
    g_string_append(page, "<div class=\"sheet\"><table>\n<thead><tr>");
    for (int column = 0; column < table->column_count; column++) {
        const char *title = table->columns[column];
        qs_markup_append(page,
                         title[1] ? "<th class=\"%s\"><button>%s</button></th>"
                                  : "<th class=\"%s\">%s</th>",
                         class_of(title), title + 1);
        g_ptr_array_add(shares, qs_sheet_bar_shares(table, column));
    }
    g_string_append(page, "</tr></thead>\n<tbody>\n");
    for (int row = 0; row < qs_sheet_row_count(table); row++) {
        g_string_append(page, "<tr>");
        for (int column = 0; column < table->column_count; column++)
            add_cell(page, table->columns[column], qs_sheet_cell(table, row, column),
                     ((double *)shares->pdata[column])[row]);
        g_string_append(page, "</tr>\n");
    }
    g_string_append(page, "</tbody></table></div>\n");
}

/* What a heading explains in brackets is set smaller. */
static void add_heading(GString *page, const char *text)
{
    const char *bracket = g_str_has_suffix(text, ")") ? g_strrstr(text, " (") : NULL;
    g_autofree char *title = g_strndup(text, bracket ? (gsize)(bracket - text) : strlen(text));
    qs_markup_append(page, "<h2>%s<small>%s</small></h2>\n", title, bracket ? bracket : "");
}

static bool is_field(const QsPart *part)
{
    return part && part->kind == QS_PART_FIELD;
}

static void add_part(GString *page, const QsDocument *document, int index)
{
    const QsPart *part = qs_document_part(document, index);
    switch (part->kind) {
    case QS_PART_HEADING:
        add_heading(page, part->text);
        break;
    case QS_PART_VERDICT:
        qs_markup_append(page, "<p class=\"verdict\">%s</p>\n", part->text);
        break;
    case QS_PART_FAILURE:
        qs_markup_append(page, "<p class=\"verdict failure\">%s</p>\n", part->text);
        break;
    case QS_PART_PARAGRAPH:
        qs_markup_append(page, "<p>%s</p>\n", part->text);
        break;
    case QS_PART_ITEM:
        qs_markup_append(page, "<p class=\"item\"><b>%s</b> %s</p>\n", part->label, part->text);
        break;
    case QS_PART_FIELD:
        g_string_append(page, is_field(qs_document_part(document, index - 1)) ? "" : "<dl>\n");
        qs_markup_append(page, "<dt>%s</dt><dd>%s</dd>\n", part->label, part->text);
        g_string_append(page, is_field(qs_document_part(document, index + 1)) ? "" : "</dl>\n");
        break;
    case QS_PART_COMMAND:
        qs_markup_append(page, "<pre>%s</pre>\n", part->text);
        break;
    case QS_PART_TABLE:
        add_table(page, part->table);
        break;
    case QS_PART_MARKUP:
        g_string_append(page, part->text);
        break;
    }
}

/* As a content security policy names an inline script. */
static char *script_hash(const char *script)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)script, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

char *qs_document_html(const QsDocument *document)
{
    GString *page = g_string_new("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n");
    g_autofree char *hash = script_hash(qs_page_script);
    qs_markup_append(page,
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "img-src data:; style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<title>%s</title>\n",
                     hash, document->title);
    g_string_append_printf(page, "<style>\n%s</style>\n", qs_page_style);
    qs_markup_append(page, "<main>\n<h1>%s</h1>\n", document->title);
    for (int index = 0; qs_document_part(document, index); index++)
        add_part(page, document, index);
    g_string_append_printf(page,
                           "<footer>qscope " QS_VERSION "</footer>\n</main>\n"
                           "<script>%s</script>\n</html>\n",
                           qs_page_script);
    return g_string_free(page, false);
}
