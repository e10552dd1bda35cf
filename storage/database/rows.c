#include "storage/database/rows.h"

#include "core/base/key.h"
#include "storage/json.h"

#include <math.h>
#include <string.h>

static char *list_to_text(char **list)
{
    g_autoptr(GString) text = g_string_new("[");
    for (int i = 0; list && list[i]; i++) {
        cJSON item = {.type = cJSON_String, .valuestring = list[i]};
        char *quoted = cJSON_PrintUnformatted(&item);
        g_string_append_printf(text, "%s%s", i ? "," : "", quoted);
        cJSON_free(quoted);
    }
    return g_strconcat(text->str, "]", NULL);
}

static char **list_from_text(const char *text)
{
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    cJSON *array = cJSON_Parse(text);
    for (const cJSON *item = array ? array->child : NULL; item; item = item->next)
        if (cJSON_IsString(item))
            g_strv_builder_add(list, item->valuestring);
    cJSON_Delete(array);
    return g_strv_builder_end(list);
}

static void bind_member(QsQuery *query, int parameter, QsColumnType type, const void *member)
{
    switch (type) {
    case QS_COLUMN_BOOL:
        qs_query_bind_integer(query, parameter, *(const bool *)member);
        break;
    case QS_COLUMN_INT:
        qs_query_bind_integer(query, parameter, *(const int *)member);
        break;
    case QS_COLUMN_INT64:
        qs_query_bind_integer(query, parameter, *(const int64_t *)member);
        break;
    case QS_COLUMN_FLOAT:
        qs_query_bind_real(query, parameter, *(const float *)member);
        break;
    case QS_COLUMN_DOUBLE:
        qs_query_bind_real(query, parameter, *(const double *)member);
        break;
    case QS_COLUMN_TEXT:
        qs_query_bind_text(query, parameter, g_strdup(*(char *const *)member));
        break;
    case QS_COLUMN_LIST:
        qs_query_bind_text(query, parameter, list_to_text(*(char **const *)member));
        break;
    case QS_COLUMN_BYTES:
        qs_query_bind_bytes(query, parameter, *(GBytes *const *)member);
        break;
    }
}

static void read_member(QsQuery *query, int column, QsColumnType type, void *member)
{
    switch (type) {
    case QS_COLUMN_BOOL:
        *(bool *)member = qs_query_integer(query, column) != 0;
        break;
    case QS_COLUMN_INT:
        *(int *)member = (int)qs_query_integer(query, column);
        break;
    case QS_COLUMN_INT64:
        *(int64_t *)member = qs_query_integer(query, column);
        break;
    case QS_COLUMN_FLOAT:
        *(float *)member = (float)qs_query_real(query, column);
        break;
    case QS_COLUMN_DOUBLE:
        *(double *)member = qs_query_real(query, column);
        break;
    case QS_COLUMN_TEXT:
        *(char **)member = g_strdup(qs_query_text(query, column));
        break;
    case QS_COLUMN_LIST:
        *(char ***)member = list_from_text(qs_query_text(query, column));
        break;
    case QS_COLUMN_BYTES:
        *(GBytes **)member = qs_query_bytes(query, column);
        break;
    }
}

static QsKey mix_bytes(QsKey key, const void *bytes, size_t size)
{
    return qs_key_bytes(key, size ? bytes : "", size);
}

static QsKey mix_text(QsKey key, const char *text)
{
    return mix_bytes(key, text, text ? strlen(text) + 1 : 0);
}

/* SQLite keeps neither the payload of a NaN nor, in a REAL column, the sign of zero. */
static QsKey mix_real(QsKey key, double number)
{
    return isnan(number) ? qs_key_mix(key, 0)
                         : mix_bytes(key, &(double){number + 0.0}, sizeof number);
}

static QsKey mix_member(QsKey key, QsColumnType type, const void *member)
{
    switch (type) {
    case QS_COLUMN_BOOL:
        return qs_key_mix(key, *(const bool *)member);
    case QS_COLUMN_INT:
        return qs_key_mix(key, *(const int *)member);
    case QS_COLUMN_INT64:
        return qs_key_mix(key, *(const int64_t *)member);
    case QS_COLUMN_FLOAT:
        return mix_real(key, *(const float *)member);
    case QS_COLUMN_DOUBLE:
        return mix_real(key, *(const double *)member);
    case QS_COLUMN_TEXT:
        return mix_text(key, *(char *const *)member);
    case QS_COLUMN_LIST:
        for (char **text = *(char **const *)member; text && *text; text++)
            key = mix_text(key, *text);
        return key;
    case QS_COLUMN_BYTES:
        break;
    }
    GBytes *bytes = *(GBytes *const *)member;
    return mix_bytes(key, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static bool is_set(const QsSqlColumn *column, const void *member)
{
    return column->type == QS_COLUMN_BOOL ? *(const bool *)member : *(const double *)member != 0;
}

static int64_t checksum(const QsSqlTable *table, const char *row, int position)
{
    QsKey key = qs_key_mix(0, position);
    for (const QsSqlColumn *column = table->columns; column->name; column++)
        if (!column->shown_only && (!column->added || is_set(column, row + column->offset)))
            key = mix_member(key, column->type, row + column->offset);
    return (int64_t)key;
}

static void insert(QsSql *sql, const QsSqlTable *table, int64_t owner, const char *rows, int count,
                   bool positioned)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(positioned ? "?3, ?1, ?2" : "?3, ?1");
    g_string_printf(text, "INSERT INTO %s (checksum, %s%s", table->name, table->owner,
                    positioned ? ", position" : "");
    for (int i = 0; table->columns[i].name; i++) {
        g_string_append_printf(text, ", %s", table->columns[i].name);
        g_string_append_printf(values, ", ?%d", i + 4);
    }
    g_string_append_printf(text, ") VALUES (%s)", values->str);
    for (int position = 0; position < count; position++, rows += table->row_size) {
        QsQuery *query =
            qs_sql_query(sql, text->str, "lil", owner, position, checksum(table, rows, position));
        if (!query)
            return;
        for (int i = 0; table->columns[i].name; i++)
            bind_member(query, i + 3, table->columns[i].type, rows + table->columns[i].offset);
        qs_sql_next(sql, query);
    }
}

static QsQuery *select_rows(QsSql *sql, const QsSqlTable *table, const char *column, int64_t value,
                            const char *order)
{
    g_autoptr(GString) text = g_string_new("SELECT checksum");
    for (int i = 0; table->columns[i].name; i++)
        g_string_append_printf(text, ", %s",
                               table->columns[i].shown_only ? "0" : table->columns[i].name);
    g_string_append_printf(text, " FROM %s WHERE %s = ? ORDER BY %s", table->name, column, order);
    return qs_sql_query(sql, text->str, "l", value);
}

static void read_row(QsSql *sql, QsQuery *query, const QsSqlTable *table, char *row, int position)
{
    for (int i = 0; table->columns[i].name; i++)
        if (!table->columns[i].shown_only)
            read_member(query, i + 1, table->columns[i].type, row + table->columns[i].offset);
    if (qs_query_integer(query, 0) != checksum(table, row, position))
        qs_sql_fail(sql, "a row of %s was changed, so it is made again", table->name);
}

int64_t qs_row_save(QsSql *sql, const QsSqlTable *table, int64_t owner, const void *row)
{
    insert(sql, table, owner, row, 1, false);
    return qs_sql_inserted_id(sql);
}

bool qs_row_load(QsSql *sql, const QsSqlTable *table, int64_t id, void *row)
{
    QsQuery *query = select_rows(sql, table, "id", id, "id");
    if (!qs_sql_next(sql, query))
        return false;
    read_row(sql, query, table, row, 0);
    return true;
}

void qs_rows_save(QsSql *sql, const QsSqlTable *table, int64_t owner, const void *rows, int count)
{
    insert(sql, table, owner, rows, count, true);
}

void *qs_rows_load(QsSql *sql, const QsSqlTable *table, int64_t owner, int *count)
{
    GArray *rows = g_array_new(false, true, (guint)table->row_size);
    QsQuery *query = select_rows(sql, table, table->owner, owner, "position");
    for (*count = 0; qs_sql_next(sql, query); ++*count) {
        g_array_set_size(rows, rows->len + 1);
        read_row(sql, query, table, rows->data + (size_t)*count * table->row_size, *count);
    }
    return g_array_free(rows, false);
}
