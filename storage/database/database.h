/* What the store's files share. The functions that take a QsSql need a transaction. */
#pragma once

#include "storage/database/rows.h"
#include "storage/history.h"

struct QsStore {
    QsSql *sql;
    char *path;
    bool in_memory;
    char *scope; /* the ids of the models that the history is limited to, in JSON; or NULL */
    GAsyncQueue *notes;

    GMutex mutex;        /* for all below */
    GHashTable *told;    /* the notes given so far, so that a full disk is reported once */
    GHashTable *results; /* per config digest, the key of the fullest result since opening */
};

/* A condition on a model's id, where the parameter is the store's scope. */
#define QS_IN_SCOPE(id, parameter)                                                                 \
    "(" parameter " IS NULL OR " id " IN (SELECT value FROM json_each(" parameter ")))"

/* Ends a transaction on what is only cached, where a failure is a note. doing follows "cannot". */
bool qs_store_end_quietly(QsStore *store, const char *doing);
bool qs_store_end(QsStore *store, const char *doing, GError **error);

/* The id of the row, which is added if need be. */
int64_t qs_model_row(QsSql *sql, const QsModel *model);
int64_t qs_config_row(QsSql *sql, const QsConfig *config);
/* The stored JSON, for the caller to free; NULL if there is no such row. */
char *qs_config_row_json(QsSql *sql, int64_t id);

/* Puts a result in the history: on the entries that wait for it, else on a new one. */
void qs_history_attach(QsStore *store, const char *key, const QsResult *result);
/* The latest entry that shows the config's result, as seen since opening; or 0. */
int64_t qs_history_run_of(QsStore *store, const QsConfig *config);
/* Of QsHistoryDeployment. */
GArray *qs_deployments_of_run(QsSql *sql, int64_t run);
/* Whether qs_history_attach would write anything. */
bool qs_history_lacks(QsStore *store, const char *key, const QsResult *result);
