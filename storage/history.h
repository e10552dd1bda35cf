/* The history in the database: every config that was edited or measured, with its result. Reading
 * it needs no model. Any thread may call. */
#pragma once

#include "core/metrics/history.h"
#include "storage/store.h"

/* For the history command: a missing file is an error, and none is created. */
QsStore *qs_store_open_existing(const char *path, GError **error);

/* Limits the list, "last" and the forgetting of calibrations or of everything to the versions of
 * one model file. digest is NULL if the file cannot be read. Runs that may be another model's are
 * left out when to_forget, and it is then an error if none remain. Not while other threads call. */
bool qs_history_limit(QsStore *store, const char *path, const char *digest, bool to_forget,
                      GError **error);

/* QsHistoryEntry pointers, oldest first; the array frees them. With a model, only the entries of
 * files with its content or its name. */
GPtrArray *qs_history_list(QsStore *store, const QsModel *model, GError **error);

/* A reference is an id, a checkpoint's name, or "last". One that names nothing is an error. */
bool qs_history_find(QsStore *store, const char *reference, int64_t *id, GError **error);

QsHistoryRecord *qs_history_read(QsStore *store, int64_t id, GError **error);
/* The latest search that chose the entry's config, or NULL. Its points have no configs. */
QsTuning *qs_history_search(QsStore *store, int64_t id);

/* The entry's config, for this model or a retrained one. Save it to make it the latest. */
QsConfig *qs_history_restore(QsStore *store, int64_t id, const QsModel *model, GError **error);

/* Names an entry as a checkpoint, taking the name from any other that has it. NULL or "" removes
 * the name. A number and "last" are refused, since they are references already. */
bool qs_history_name(QsStore *store, int64_t id, const char *name, GError **error);

/* Drops an entry, and the config and results that no other entry uses. The last entry of a model
 * takes that model's calibrations with it. */
bool qs_history_forget(QsStore *store, int64_t id, GError **error);
/* Drops the calibrations, and keeps the history. */
bool qs_history_forget_calibrations(QsStore *store, GError **error);
/* Drops everything: history, checkpoints, results, searches and calibrations. */
bool qs_history_forget_all(QsStore *store, GError **error);
