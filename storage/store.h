/* The SQLite database. Any thread may call; each save is one transaction. */
#pragma once

#include "core/plan/fit.h"
#include "core/runtime/deployed.h"
#include "core/tune/tuning.h"

typedef struct QsStore QsStore;

/* ":memory:" keeps nothing. A corrupt, foreign or newer file is refused and left untouched. Where
 * the file cannot be created or written, the store carries on in memory and says so in a note. */
QsStore *qs_store_open(const char *path, GError **error);
void qs_store_free(QsStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsStore, qs_store_free)

/* The path that it was opened with, and whether what is saved really goes there. */
const char *qs_store_path(const QsStore *store);
bool qs_store_is_on_disk(const QsStore *store);

/* Hands over the oldest unread note for the user, such as a failed save; NULL when there is none.
 */
char *qs_store_take_note(QsStore *store);

/* Records where the model's file lies, which tells its versions from other models of its name. */
void qs_store_save_model_path(QsStore *store, const QsModel *model);

/* What is cached only makes things faster, so failing to load or save it is a note, not an error.
 * engine names all that figures depend on beyond the files: the versions and the CPU's kernels. */

/* The stored calibration that covers the most of the dataset's samples and no others; or NULL. */
QsCalibration *qs_store_load_calibration(QsStore *store, const char *engine, const QsModel *model,
                                         const QsDataset *dataset);
void qs_store_save_calibration(QsStore *store, const char *engine,
                               const QsCalibration *calibration);

typedef struct {
    const char *key; /* names the engine, the model and the calibration set */
    const QsCalibration *calibration;
    QsFit *fit;
    bool profiles;       /* are wanted */
    const bool *moments; /* likewise, per layer */
} QsFitQuery;

/* Each gives the fit, or the database, the wanted parts that it lacks and the other has. */
void qs_store_load_fit(QsStore *store, const QsFitQuery *query);
void qs_store_save_fit(QsStore *store, const QsFitQuery *query);

/* key is a digest of everything that the result depends on. NULL when it is not stored. */
QsResult *qs_store_load_result(QsStore *store, const char *key, const QsPlan *plan);
void qs_store_save_result(QsStore *store, const char *key, const QsResult *result);

/* Adds it to the run of its config, whose result was saved or loaded before. */
void qs_store_save_deployed(QsStore *store, const QsDeployed *deployed);

QsTuning *qs_store_load_tuning(QsStore *store, const char *key, const QsModel *model);
void qs_store_save_tuning(QsStore *store, const char *key, const QsTuning *tuning);

/* Measurements that only their maker reads, such as those of a search under way, so that it can
 * resume. Only the latest few are kept. The caller unrefs the bytes. */
GBytes *qs_store_load_trial(QsStore *store, const char *key);
void qs_store_save_trial(QsStore *store, const char *key, GBytes *figures);

/* Records a config in the history as the model's latest, with a line on what changed. When this
 * returns true it is on disk. */
bool qs_store_save_config(QsStore *store, const QsConfig *config, const char *change,
                          GError **error);
/* The model's latest config. NULL without an error when there is none. */
QsConfig *qs_store_last_config(QsStore *store, const QsModel *model, GError **error);
