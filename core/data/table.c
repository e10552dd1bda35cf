#include "core/data/table.h"

#include "core/data/cells.h"

#include <math.h>
#include <string.h>

/* Enough text to show the separator, even where a row has thousands of columns. */
#define PROBE_BYTES (1 << 18)
#define MAX_CELLS 100000000 /* 800 MB as doubles; short rows count as full ones */

typedef struct {
    GPtrArray *rows;
    char separator;
    const GPtrArray *header; /* or NULL */
    GArray *samples;         /* the indices of the rows that hold one */
    guint width;
    bool has_row_names; /* in a first column for which the header has no cell, as R writes it */
    /* A row that proves the decimal mark to be a point, and one for a comma; from 1, or 0. */
    guint proof[2];
} FeatureTable;

static void clear_table(FeatureTable *table)
{
    g_ptr_array_unref(table->rows);
    g_array_unref(table->samples);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FeatureTable, clear_table)

static const char *cell_at(const GPtrArray *row, guint column)
{
    return row && column < row->len ? row->pdata[column] : "";
}

static guint sample_row(const FeatureTable *table, guint sample)
{
    return g_array_index(table->samples, guint, sample);
}

/* With a point or a comma as the decimal mark. NaN for anything but a finite number. */
static double parse_number(const char *cell)
{
    static const char minus_sign[] = "\xe2\x88\x92";
    if (g_ascii_strcasecmp(cell, "true") == 0 || g_ascii_strcasecmp(cell, "false") == 0)
        return g_ascii_tolower(*cell) == 't';
    bool negated = g_str_has_prefix(cell, minus_sign);
    g_autofree char *digits =
        g_strdelimit(g_strdup(cell + (negated ? strlen(minus_sign) : 0)), ",", '.');
    char *end = NULL;
    double number = g_ascii_strtod(digits, &end);
    if (end == digits || *end || !isfinite(number) || g_str_has_suffix(cell, ","))
        return NAN;
    return negated ? -number : number;
}

static guint count_numbers(const GPtrArray *row)
{
    guint count = 0;
    for (guint column = 0; column < row->len; column++)
        count += !isnan(parse_number(row->pdata[column]));
    return count;
}

static guint count_filled(const GPtrArray *row)
{
    guint count = 0;
    for (guint column = 0; column < row->len; column++)
        count += *cell_at(row, column) != '\0';
    return count;
}

/* The one that yields the most numbers. The comma loses ties, since it may be a decimal mark. */
static char choose_separator(const char *text)
{
    char best = ',';
    guint most = 0;
    for (const char *separator = ";\t|, "; *separator; separator++) {
        size_t size = strnlen(text, PROBE_BYTES);
        if (!memchr(text, *separator, size))
            continue;
        g_autoptr(GPtrArray) rows = qs_cells_split(text, size, *separator);
        guint count = 0;
        for (guint row = 0; row < rows->len; row++)
            count += count_numbers(rows->pdata[row]);
        if (count > most) {
            most = count;
            best = *separator;
        }
    }
    return best;
}

/* pandas calls unnamed columns 0, 1, 2..., after an empty cell if it writes the index. Fewer than
 * three could as well be a sample. */
static bool numbers_the_columns(const GPtrArray *row)
{
    guint first = !*cell_at(row, 0);
    for (guint column = first; column < row->len; column++) {
        g_autofree char *number = g_strdup_printf("%u", column - first);
        if (strcmp(number, row->pdata[column]) != 0)
            return false;
    }
    return row->len >= 3;
}

/* Numbers can be titles too, as wavelengths are. Then a word that only a header holds tells. */
static bool has_column_title(const GPtrArray *row)
{
    static const char *const titles[] = {"id",   "index",  "name",    "file", "filename",
                                         "path", "sample", "species", NULL};
    for (guint column = 0; column < row->len; column++) {
        g_autofree char *cell = g_ascii_strdown(row->pdata[column], -1);
        if (g_strv_contains(titles, cell) || (strlen(cell) > 1 && qs_is_label_name(cell)))
            return true;
    }
    return false;
}

/* How tools write a missing value. */
static bool has_missing(const GPtrArray *row)
{
    for (guint column = 0; column < row->len; column++)
        if (g_strv_contains((const char *[]){"NA", "N/A", "#N/A", "NaN", "nan", NULL},
                            row->pdata[column]))
            return true;
    return false;
}

/* The header is the fullest row without numbers above the samples, and the first such, since a row
 * of units may follow it. Above it, rows that fill at most half of the columns are titles. */
static void find_samples(FeatureTable *table)
{
    guint fullest = 0;
    for (guint index = 0; index < table->rows->len; index++) {
        const GPtrArray *row = table->rows->pdata[index];
        if (count_filled(row) > fullest && count_numbers(row))
            fullest = count_filled(row);
    }
    for (guint index = 0; index < table->rows->len; index++) {
        const GPtrArray *row = table->rows->pdata[index];
        guint filled = count_filled(row), numbers = count_numbers(row);
        bool is_title =
            !table->samples->len && !table->header && 2 * filled <= fullest && numbers < filled;
        if (filled == 0 || is_title)
            continue;
        if (table->samples->len ||
            (table->header ? numbers || (fullest && has_missing(row))
                           : numbers && !numbers_the_columns(row) && !has_column_title(row))) {
            g_array_append_val(table->samples, index);
            table->width = MAX(table->width, row->len);
        } else if (!table->header || filled > count_filled(table->header) || fullest == 1) {
            table->header = row;
        }
    }
}

/* Whether the mark of a number such as 1,234 could as well be there to group thousands. */
static bool may_be_thousands(const char *cell, const char *mark)
{
    const char *first = cell + strcspn(cell, "0123456789");
    return first < mark && mark - first <= 3 && *first != '0' && strlen(mark + 1) == 3 &&
           strspn(mark + 1, "0123456789") == 3;
}

/* Numbers that might hold thousands are taken only where others show which mark is decimal. */
static bool check_marks(FeatureTable *table, const GArray *columns, GError **error)
{
    const char *doubtful[2] = {0};
    guint doubtful_row[2] = {0};
    for (guint sample = 0; sample < table->samples->len; sample++)
        for (guint index = 0, row = sample_row(table, sample); index < columns->len; index++) {
            const char *cell =
                cell_at(table->rows->pdata[row], g_array_index(columns, guint, index));
            const char *mark = strpbrk(cell, ".,");
            int kind = mark && *mark == ',';
            if (mark && !may_be_thousands(cell, mark)) {
                table->proof[kind] = row + 1;
            } else if (mark && !doubtful[kind]) {
                doubtful[kind] = cell;
                doubtful_row[kind] = row + 1;
            }
        }
    if (table->proof[0] && table->proof[1])
        return qs_fail(error, QS_ERROR_INVALID,
                       "row %u has a decimal point and row %u a decimal comma; use one of them",
                       table->proof[0], table->proof[1]);
    /* Where decimal commas are the custom, spreadsheets separate with semicolons or tabs. */
    bool points = table->proof[0] || (!table->proof[1] && !strchr(";\t", table->separator));
    for (int kind = 0; kind < 2; kind++)
        if (doubtful[kind] && !(kind ? table->proof[1] : points))
            return qs_fail(error, QS_ERROR_INVALID,
                           "row %u: '%s' may be a fraction or thousands; save the numbers without "
                           "thousands separators, and with other than three decimals",
                           doubtful_row[kind], doubtful[kind]);
    return true;
}

/* numpy.savetxt puts "# " before the header. */
static const char *title_of(const FeatureTable *table, guint column)
{
    bool has_sign = table->separator == ' ' && strcmp(cell_at(table->header, 0), "#") == 0;
    if (table->has_row_names && column == 0)
        return "";
    const char *title = cell_at(table->header, column + has_sign - table->has_row_names);
    return title + strspn(title, "# ");
}

static char *column_name(const FeatureTable *table, guint column)
{
    return *title_of(table, column) ? g_strdup_printf("'%.60s'", title_of(table, column))
                                    : g_strdup_printf("%u", column + 1);
}

static bool holds(const FeatureTable *table, guint column, bool numbers)
{
    for (guint sample = 0; sample < table->samples->len; sample++) {
        const char *cell = cell_at(table->rows->pdata[sample_row(table, sample)], column);
        if (numbers ? !isnan(parse_number(cell)) : *cell != '\0')
            return true;
    }
    return false;
}

static bool has_row_names(const FeatureTable *table)
{
    bool has = table->header && table->header->len + 1 == table->width &&
               holds(table, table->width - 1, false);
    for (guint sample = 0; has && sample < table->samples->len; sample++) {
        double first = parse_number(cell_at(table->rows->pdata[sample_row(table, sample)], 0));
        has = isnan(first) || first == floor(first);
    }
    return has;
}

static bool is_row_number(const FeatureTable *table, guint column)
{
    g_autofree char *title = g_ascii_strdown(title_of(table, column), -1);
    return table->header &&
           (g_strv_contains((const char *[]){"id", "index", "unnamed: 0", NULL}, title) ||
            (column == 0 && !*title));
}

/* For an input x: -1 for the title x, 7 for x7, x_7 or x[7], and -2 for any other. */
static gint64 place_in_input(const char *title, const char *input)
{
    if (g_ascii_strncasecmp(title, input, strlen(input)) != 0)
        return -2;
    const char *rest = title + strlen(input), *digits = rest + strspn(rest, "_.[ ");
    char *end = NULL;
    gint64 place = g_ascii_isdigit(*digits) ? g_ascii_strtoll(digits, &end, 10) : -2;
    return !*rest ? -1 : end && !end[*end == ']'] ? place : -2;
}

typedef struct {
    const FeatureTable *table;
    const char *input;
} ColumnOrder;

static int compare_places(const void *a, const void *b, void *user)
{
    const ColumnOrder *order = user;
    gint64 first = place_in_input(title_of(order->table, *(const guint *)a), order->input);
    gint64 second = place_in_input(title_of(order->table, *(const guint *)b), order->input);
    return (first > second) - (first < second);
}

/* An input with one dynamic axis takes a number from each row, since that axis is the batch. */
static int64_t row_width(const QsPort *port)
{
    QsShape shape;
    bool is_batch = port->has_rank && port->shape.rank == 1 && port->shape.dims[0] < 0;
    return is_batch ? 1 : qs_fit_item(port, 0, &shape) ? qs_shape_count(&shape) : -1;
}

/* Appends the columns of each input, and gives their number in counts. */
static bool choose_by_name(const FeatureTable *table, const QsPort *ports, int port_count,
                           GArray *columns, guint *counts)
{
    for (int input = 0; input < port_count; input++) {
        g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(guint));
        for (guint column = 0; column < table->width; column++)
            if (place_in_input(title_of(table, column), ports[input].name) >= -1)
                g_array_append_val(own, column);
        int64_t width = row_width(&ports[input]);
        if (own->len == 0 || (width >= 0 && width != own->len))
            return false;
        g_array_sort_with_data(own, compare_places, &(ColumnOrder){table, ports[input].name});
        g_array_append_vals(columns, own->data, counts[input] = own->len);
    }
    return true;
}

static bool choose_by_order(const FeatureTable *table, const QsPort *ports, int port_count,
                            GArray *columns, guint *counts, GError **error)
{
    int64_t wanted = 0;
    for (int input = 0; input < port_count; input++) {
        int64_t width = row_width(&ports[input]);
        if (port_count > 1 && (table->header || width < 0))
            return qs_fail(error, QS_ERROR_INVALID,
                           "its columns do not match the inputs; name them after their input, as "
                           "in %s, or %s_0, %s_1 for several",
                           ports[input].name, ports[input].name, ports[input].name);
        wanted += counts[input] = (guint)MIN(width, G_MAXINT);
        wanted = width < 0 ? -1 : wanted;
    }
    /* y is a feature, as in x, y, z, where the input would be one short without it. */
    for (int with_y = 0; with_y < 2; with_y++) {
        g_array_set_size(columns, 0);
        for (guint column = 0; column < table->width; column++) {
            const char *title = title_of(table, column);
            if (holds(table, column, true) && !is_row_number(table, column) &&
                (!qs_is_label_name(title) || (with_y && strlen(title) == 1)))
                g_array_append_val(columns, column);
        }
        if (wanted < 0)
            counts[0] = columns->len;
        if (wanted < 0 || wanted == columns->len)
            return true;
    }
    return qs_fail(error, QS_ERROR_INVALID,
                   "it has %u columns of plain numbers, but the model takes %" G_GINT64_FORMAT
                   "; delete the others, or name the right ones %s_0, %s_1 and so on",
                   columns->len, (gint64)wanted, ports->name, ports->name);
}

static QsTensor *read_columns(const FeatureTable *table, const guint *columns, guint count,
                              GError **error)
{
    g_autoptr(QsTensor) values =
        qs_tensor_new(QS_FLOAT64, &(QsShape){2, {table->samples->len, count}}, error);
    for (int64_t at = 0; values && at < values->count; at++) {
        guint row = sample_row(table, at / count), column = columns[at % count];
        const char *cell = cell_at(table->rows->pdata[row], column);
        if (!isnan(((double *)values->data)[at] = parse_number(cell)))
            continue;
        g_autofree char *name = column_name(table, column);
        qs_error_set(error, QS_ERROR_INVALID,
                     "row %u, column %s: '%.60s' is not a plain number; mend it or delete the row",
                     row + 1, name, cell);
        return NULL;
    }
    return g_steal_pointer(&values);
}

static bool add_input(const FeatureTable *table, const QsPort *port, const guint *columns,
                      guint count, GPtrArray *arrays, GError **error)
{
    QsShape item, stack = {1, {table->samples->len}};
    if (!qs_fit_item(port, count, &item) || item.rank == QS_MAX_RANK)
        return qs_fail(error, QS_ERROR_INVALID,
                       "its %u columns give input '%s' no one shape; set it with --shape", count,
                       port->name);
    for (int axis = 0; axis < item.rank; axis++)
        stack.dims[stack.rank++] = item.dims[axis];
    g_autoptr(QsTensor) values = read_columns(table, columns, count, error);
    g_autoptr(QsTensor) shaped = values ? qs_tensor_reshape(values, &stack, error) : NULL;
    if (shaped)
        qs_arrays_hold(arrays, port->name, shaped);
    return shaped != NULL;
}

/* Of the columns that feed no input, one may hold the labels. A note names the rest. */
static void add_others(const FeatureTable *table, const GArray *columns, GPtrArray *arrays,
                       GPtrArray *notes)
{
    g_autofree bool *used = g_new0(bool, table->width);
    for (guint index = 0; index < columns->len; index++)
        used[g_array_index(columns, guint, index)] = true;
    g_autoptr(GString) names = g_string_new("");
    for (guint column = 0; column < table->width; column++) {
        if (used[column] || !holds(table, column, false))
            continue;
        const char *title = title_of(table, column);
        g_autoptr(QsTensor) labels =
            qs_is_label_name(title) ? read_columns(table, &column, 1, NULL) : NULL;
        g_autofree char *name = column_name(table, column);
        if (labels)
            qs_arrays_hold(arrays, title, labels);
        else
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
    if (names->len)
        g_ptr_array_add(notes, g_strdup_printf("passed over the table's columns %s", names->str));
}

/* A row of totals would pass for a sample, and stretch every range. */
static bool check_last_row(const FeatureTable *table, GError **error)
{
    static const char *const words[] = {"total",   "totals", "grand total", "sum",
                                        "average", "mean",   NULL};
    guint row = sample_row(table, table->samples->len - 1);
    g_autofree char *first = g_ascii_strdown(cell_at(table->rows->pdata[row], 0), -1);
    return !g_strv_contains(words, g_strstrip(g_strdelimit(first, ":", ' '))) ||
           qs_fail(error, QS_ERROR_INVALID, "row %u is called '%s', so it is no sample; delete it",
                   row + 1, first);
}

/* Nothing in the model shows whether the order is the one that it was trained on. */
static void note_order(const FeatureTable *table, const GArray *columns, GPtrArray *notes)
{
    g_autofree char *first = column_name(table, g_array_index(columns, guint, 0));
    g_autofree char *last = column_name(table, g_array_index(columns, guint, columns->len - 1));
    g_ptr_array_add(notes, g_strdup_printf("the columns from %s to %s are fed in the table's order",
                                           first, last));
}

GPtrArray *qs_arrays_of_table(const char *text, const QsPort *ports, int port_count,
                              QsTitles *titles, GPtrArray *notes, GError **error)
{
    g_auto(FeatureTable) table = {.separator = choose_separator(text),
                                  .samples = g_array_new(FALSE, FALSE, sizeof(guint))};
    table.rows = qs_cells_split(text, strlen(text), table.separator);
    find_samples(&table);
    if (table.samples->len == 0) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "it has no rows of numbers, and names no files. If these are sentences, make "
                     "samples of them with qscope-prepare");
        return NULL;
    }
    if ((int64_t)table.samples->len * table.width > MAX_CELLS) {
        qs_error_set(error, QS_ERROR_LIMIT, "it has more than the limit of %d cells", MAX_CELLS);
        return NULL;
    }
    table.has_row_names = has_row_names(&table);
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(guint));
    g_autofree guint *counts = g_new0(guint, port_count);
    bool by_name = choose_by_name(&table, ports, port_count, columns, counts);
    if (!by_name && !choose_by_order(&table, ports, port_count, columns, counts, error))
        return NULL;
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    const guint *next = (guint *)columns->data;
    for (int input = 0; input < port_count; next += counts[input++])
        if (!add_input(&table, &ports[input], next, counts[input], arrays, error))
            return NULL;
    if (!check_marks(&table, columns, error) || !check_last_row(&table, error))
        return NULL;
    if (!by_name && table.header && columns->len > 1)
        note_order(&table, columns, notes);
    for (guint index = 0; table.header && index < columns->len; index++) {
        g_autofree char *title =
            g_utf8_casefold(title_of(&table, g_array_index(columns, guint, index)), -1);
        titles->set += qs_key_bytes(0, title, strlen(title));
        titles->order = qs_key_bytes(qs_key_mix(titles->order, index), title, strlen(title));
    }
    add_others(&table, columns, arrays, notes);
    return g_steal_pointer(&arrays);
}
