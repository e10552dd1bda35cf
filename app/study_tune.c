/* A study's search, with what it measures kept in the database so that it can resume. */
#include "app/study_parts.h"
#include "core/tune/tune.h"

enum { CHECKPOINT_INTERVAL_US = 5000000 };

typedef struct {
    const QsStudy *study;
    char *key;
    gint64 last;
} Checkpoints;

static void save_outcomes(Checkpoints *checkpoints)
{
    g_autoptr(GBytes) score_cache =
        qs_score_cache_save(checkpoints->study->engine->evaluator->score_cache);
    qs_store_save_trial(checkpoints->study->store, checkpoints->key, score_cache);
    checkpoints->last = g_get_monotonic_time();
}

static void checkpoint(void *user)
{
    Checkpoints *checkpoints = user;
    if (g_get_monotonic_time() - checkpoints->last > CHECKPOINT_INTERVAL_US)
        save_outcomes(checkpoints);
}

/* The time limit is no part of it, since a search that ends in time gives the same answer. */
static char *tuning_key(const QsStudy *study, const QsConfig *start, const QsTuneOptions *options,
                        bool interrupted)
{
    const QsGoals *goals = &options->goals;
    g_autofree char *question =
        g_strdup_printf("tuning %a %a %a %a %a %a %u %d %d %d %d", goals->min_sqnr_db,
                        goals->min_agreement, goals->max_accuracy_drop, goals->min_int8_share,
                        goals->min_speedup, goals->max_bytes, options->precisions, options->cost,
                        options->runtime_judges_speed, options->keeps_static, interrupted);
    return qs_study_key(study, start, question);
}

QsTuning *qs_study_tune(QsStudy *study, const QsConfig *start, const QsTuneOptions *options,
                        const QsProgress *progress, GError **error)
{
    if (!qs_study_prepare(study, start, progress, error))
        return NULL;
    g_autofree char *finished = tuning_key(study, start, options, false);
    QsTuning *tuning = qs_store_load_tuning(study->store, finished, study->model);
    if (tuning)
        return tuning;

    g_autofree char *trials = qs_study_key(study, start, "trials");
    g_autoptr(GBytes) earlier = qs_store_load_trial(study->store, trials);
    if (earlier)
        qs_score_cache_restore(study->engine->evaluator->score_cache, earlier);
    Checkpoints checkpoints = {.study = study, .key = trials, .last = g_get_monotonic_time()};
    tuning = qs_tune(
        study->engine, start,
        &(QsTuneRequest){.options = *options, .checkpoint = checkpoint, .user = &checkpoints},
        progress, error);
    if (!tuning)
        return NULL;
    if (tuning->interrupted)
        save_outcomes(&checkpoints);
    g_autofree char *key = tuning_key(study, start, options, tuning->interrupted);
    qs_store_save_tuning(study->store, key, tuning);
    return tuning;
}
