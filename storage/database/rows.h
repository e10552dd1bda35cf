/* Structs as rows. One list of columns both saves and loads a struct, so the two cannot differ.
 * Each row has a checksum, since SQLite cannot see a changed figure. Loading a row that no longer
 * matches it fails the transaction. */
#pragma once

#include "storage/database/sql.h"

#include <stddef.h>

typedef enum {
    QS_COLUMN_BOOL,
    QS_COLUMN_INT,
    QS_COLUMN_INT64,
    QS_COLUMN_FLOAT,
    QS_COLUMN_DOUBLE,
    QS_COLUMN_TEXT,
    QS_COLUMN_LIST, /* NULL-terminated strings, as a JSON array */
    QS_COLUMN_BYTES,
} QsColumnType;

typedef struct {
    const char *name;
    size_t offset;
    QsColumnType type;
    bool shown_only; /* derived for people's queries, and not loaded */
    bool added;      /* older rows lack it, so the checksum has it only when it is not 0 */
} QsSqlColumn;

// clang-format off
#define QS_COLUMN_OF(Row, member, name, shown_only)                                                \
    {name, offsetof(Row, member),                                                                  \
     _Generic(((Row *)NULL)->member, bool: QS_COLUMN_BOOL, int: QS_COLUMN_INT,                     \
              unsigned: QS_COLUMN_INT, int64_t: QS_COLUMN_INT64, float: QS_COLUMN_FLOAT,           \
              double: QS_COLUMN_DOUBLE, char *: QS_COLUMN_TEXT, const char *: QS_COLUMN_TEXT,      \
              char **: QS_COLUMN_LIST, GBytes *: QS_COLUMN_BYTES),                                 \
     shown_only}
// clang-format on
#define QS_COLUMN(Row, member, name) QS_COLUMN_OF(Row, member, name, false)
#define QS_ADDED_FLAG(Row, member, name)                                                           \
    {                                                                                              \
        name, offsetof(Row, member), QS_COLUMN_BOOL, .added = true                                 \
    }
#define QS_ADDED_REAL(Row, member, name)                                                           \
    {                                                                                              \
        name, offsetof(Row, member), QS_COLUMN_DOUBLE, .added = true                               \
    }
#define QS_SHOWN_COLUMN(Row, member, name) QS_COLUMN_OF(Row, member, name, true)

typedef struct {
    const char *name;
    const char *owner; /* the column that names what a row belongs to */
    size_t row_size;
    const QsSqlColumn *columns; /* up to one without a name */
} QsSqlTable;

/* For a table with an id of its own. Gives the new row's. */
int64_t qs_row_save(QsSql *sql, const QsSqlTable *table, int64_t owner, const void *row);
/* Sets the members that have columns. Text, lists and bytes are the caller's. */
bool qs_row_load(QsSql *sql, const QsSqlTable *table, int64_t id, void *row);

/* For a table of arrays, whose rows have a position. */
void qs_rows_save(QsSql *sql, const QsSqlTable *table, int64_t owner, const void *rows, int count);
/* A new array, in which members without a column are zero. */
void *qs_rows_load(QsSql *sql, const QsSqlTable *table, int64_t owner, int *count);
