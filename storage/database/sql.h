/* Transactions and statements. The first failure in a transaction makes its later calls do nothing
 * and is reported at its end, so the code between needs no checks of its own. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

typedef struct QsSql QsSql;
typedef struct sqlite3_stmt QsQuery;

/* NULL opens a database in memory, which cannot fail. */
QsSql *qs_sql_open(const char *path, GError **error);
void qs_sql_close(QsSql *sql);
/* Replaces the content with that of a file. waits says whether to wait for a lock on it. */
bool qs_sql_copy(QsSql *to, const char *path, bool waits, GError **error);

typedef enum { QS_SQL_READ, QS_SQL_WRITE } QsSqlAccess;

/* Other threads wait from begin to end. End commits, or rolls back and gives the failure:
 * QS_ERROR_INVALID where the content is at fault, else QS_ERROR_IO. */
void qs_sql_begin(QsSql *sql, QsSqlAccess access);
bool qs_sql_end(QsSql *sql, GError **error);
void qs_sql_fail(QsSql *sql, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* types has a letter per parameter: i int, l int64_t, d double, s string or NULL, b a pointer and
 * a size_t. Text and bytes are borrowed. A query is good until the same text is asked for again. */
QsQuery *qs_sql_query(QsSql *sql, const char *text, const char *types, ...);
bool qs_sql_next(QsSql *sql, QsQuery *query);
/* Runs a statement and gives the first column of its first row, or 0. */
int64_t qs_sql_run(QsSql *sql, const char *text, const char *types, ...);
void qs_sql_script(QsSql *sql, const char *statements);
int64_t qs_sql_inserted_id(QsSql *sql);
/* Gives the space of deleted rows back to the disk. Outside any transaction. */
void qs_sql_shrink(QsSql *sql);

/* NULL reads as 0, NaN, NULL and no bytes. Text lasts until the next row; bytes are the caller's.
 */
bool qs_query_has(QsQuery *query, int column);
int64_t qs_query_integer(QsQuery *query, int column);
double qs_query_real(QsQuery *query, int column);
const char *qs_query_text(QsQuery *query, int column);
GBytes *qs_query_bytes(QsQuery *query, int column);

/* Parameters count from 0, as columns do. Text is handed over, and bytes are borrowed. */
void qs_query_bind_integer(QsQuery *query, int parameter, int64_t number);
void qs_query_bind_real(QsQuery *query, int parameter, double number);
void qs_query_bind_text(QsQuery *query, int parameter, char *text);
void qs_query_bind_bytes(QsQuery *query, int parameter, GBytes *bytes);
