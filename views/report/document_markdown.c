/* GitHub's flavour, since reports end up in pull requests. */
#include "views/report/document.h"

static void add_escaped(GString *page, const char *text)
{
    for (const char *at = text; *at; at++) {
        bool follows_word = at > text && g_ascii_isalnum(at[-1]);
        bool is_inert = (*at == '_' && follows_word && g_ascii_isalnum(at[1])) ||
                        (*at == '>' && at > text && at[-1] == '-');
        bool starts_list = at == text + strspn(text, "0123456789") && strchr("-+.)", *at) &&
                           (at[1] == ' ' || at[1] == '-');
        if ((strchr("\\`*_[]<>|&~#$", *at) && !is_inert) || starts_list)
            g_string_append_c(page, '\\');
        g_string_append_c(page, *at);
        /* No escape stops a mention, a reference or a bare address from becoming a link. */
        if (*at == '@' || *at == '#' || g_str_has_prefix(at, "://") || g_str_has_prefix(at, "ww."))
            g_string_append(page, "&#8288;");
    }
}

/* More backticks than any run of them in the text. */
static char *fence_for(const char *text, size_t least)
{
    for (; *text; text++)
        least = MAX(least, strspn(text, "`") + 1);
    return g_strnfill(least, '`');
}

static void add_name(GString *page, const char *name)
{
    if (!*name || strpbrk(name, "`|\\"))
        add_escaped(page, name);
    else
        g_string_append_printf(page, "`%s`", name);
}

static void add_table(GString *page, const QsSheet *table)
{
    for (char **column = table->columns; *column; column++)
        g_string_append_printf(page, "| %s ", *column + 1);
    g_string_append(page, "|\n");
    for (char **column = table->columns; *column; column++) {
        bool is_figure = **column == QS_COLUMN_FIGURE || **column == QS_COLUMN_BAR;
        g_string_append(page, is_figure ? "|--:" : "|---");
    }
    for (int row = 0; row < qs_sheet_row_count(table); row++) {
        g_string_append(page, "|\n");
        for (int column = 0; column < table->column_count; column++) {
            g_string_append(page, "| ");
            (*table->columns[column] == QS_COLUMN_NAME ? add_name : add_escaped)(
                page, qs_sheet_cell(table, row, column)->text);
            g_string_append_c(page, ' ');
        }
    }
    g_string_append(page, "|\n");
}

static void add_line(GString *page, const char *before, const char *text, const char *after)
{
    g_string_append(page, before);
    add_escaped(page, text);
    g_string_append(page, after);
}

static void add_part(GString *page, const QsPart *part, bool in_item)
{
    const char *indent = in_item ? "    " : "";
    switch (part->kind) {
    case QS_PART_HEADING:
        add_line(page, "### ", part->text, "\n");
        break;
    case QS_PART_VERDICT:
    case QS_PART_FAILURE:
        add_line(page, "**", part->text, "**\n");
        break;
    case QS_PART_ITEM:
        g_string_append(page, part->label);
        add_line(page, " ", part->text, "\n");
        break;
    case QS_PART_FIELD:
        if (*part->label)
            add_line(page, "- **", part->label, ":**");
        add_line(page, *part->label ? " " : "  - ", part->text, "\n");
        break;
    case QS_PART_COMMAND: {
        g_autofree char *fence = fence_for(part->text, 3);
        g_string_append_printf(page, "%s%ssh\n%s%s\n%s%s\n", indent, fence, indent, part->text,
                               indent, fence);
        break;
    }
    case QS_PART_TABLE:
        add_table(page, part->table);
        break;
    default:
        add_line(page, "", part->text, "\n");
    }
}

char *qs_document_markdown(const QsDocument *document)
{
    GString *page = g_string_new(NULL);
    add_line(page, "## ", document->title, "\n");
    const QsPart *part;
    QsDocumentPartKind previous = QS_PART_HEADING;
    bool in_item = false;
    for (int index = 0; (part = qs_document_part(document, index)); index++) {
        if (part->kind == QS_PART_MARKUP)
            continue;
        if (part->kind != previous || (previous != QS_PART_FIELD && previous != QS_PART_ITEM))
            g_string_append_c(page, '\n');
        if (part->kind != QS_PART_COMMAND)
            in_item = part->kind == QS_PART_ITEM;
        add_part(page, part, in_item);
        previous = part->kind;
    }
    return g_string_free(page, false);
}
