#include "core/tune/tuning.h"

#include "core/onnx/write/export.h"

#include <math.h>

QsGoals qs_goals_none(void)
{
    return (QsGoals){.min_sqnr_db = NAN,
                     .min_agreement = NAN,
                     .max_accuracy_drop = NAN,
                     .min_int8_share = NAN,
                     .min_speedup = NAN,
                     .max_bytes = NAN};
}

static void G_GNUC_PRINTF(2, 3) say(GStrvBuilder *sentences, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sentence = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strv_builder_add(sentences, sentence);
}

/* How often guessing among so many classes gets at least this many of the items right. */
static double chance_of(int64_t correct, int64_t items, int64_t classes)
{
    double share = 1 / (double)classes, log_term = (double)items * log1p(-share), fewer = 0;
    for (int64_t right = 0; right < correct; right++) {
        fewer += exp(log_term);
        log_term += log((double)(items - right) / (double)(right + 1) * share / (1 - share));
    }
    return 1 - fewer;
}

/* Where fp32 does no better than guessing, no damage can lower the accuracy. */
static bool check_above_chance(const QsTaskResult *task, GError **error)
{
    /* Wrong labels then get through once in a hundred, and 7 right answers of 7 are enough. */
    const double most_chance = 0.01;
    /* Boxes, masks and texts that belong to other samples score under this. */
    const double least_accuracy = 0.05;
    int64_t correct = llround(task->fp32_accuracy * (double)task->labelled);
    if (task->classes == 0)
        return task->fp32_accuracy >= least_accuracy ||
               qs_fail(error, QS_ERROR_INVALID,
                       "--max-accuracy-drop cannot be judged: fp32's own %s is %.3f. The labels or "
                       "the preprocessing are likely wrong; check them",
                       task->accuracy_measure, task->fp32_accuracy);
    return chance_of(correct, task->labelled, task->classes) <= most_chance ||
           qs_fail(error, QS_ERROR_INVALID,
                   "--max-accuracy-drop cannot be judged: fp32 itself is right on %lld of %lld, no "
                   "better than chance among %d classes. The labels or the preprocessing are "
                   "likely wrong; check them, or give more samples",
                   (long long)correct, (long long)task->labelled, task->classes);
}

static bool check_measurable(const QsGoals *goals, const QsTaskResult *task, GError **error)
{
    bool wants_agreement = !isnan(goals->min_agreement);
    if (!task && (wants_agreement || !isnan(goals->max_accuracy_drop)))
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s needs a task, such as class scores or boxes, and this model was not "
                       "taken for one; give --task or --metric, or use --min-sqnr",
                       wants_agreement ? "--min-agreement" : "--max-accuracy-drop");
    if (wants_agreement && isnan(task->agreement))
        return qs_fail(
            error, QS_ERROR_INVALID,
            "--min-agreement cannot be judged: these samples give %s nothing to compare. %s",
            task->name, task->summary);
    if (isnan(goals->max_accuracy_drop))
        return true;
    if (!*task->accuracy_measure)
        return qs_fail(error, QS_ERROR_INVALID,
                       "--max-accuracy-drop needs a task with labels, and %s has none; use "
                       "--min-agreement",
                       task->name);
    if (task->labelled == 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "--max-accuracy-drop needs the samples' labels; give --labels FILE");
    return check_above_chance(task, error);
}

char **qs_goals_missed(const QsGoals *goals, const QsResult *result, GError **error)
{
    const QsTaskResult *task = result->task;
    int64_t bytes = 0;
    if (!check_measurable(goals, task, error) ||
        (!isnan(goals->max_bytes) && !qs_onnx_export_size(result->plan, &bytes, error)))
        return NULL;
    /* A figure that only rounding keeps from its goal has met it. */
    const double slack = 1e-9;
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    if (result->sqnr_db < goals->min_sqnr_db)
        say(missed, "SQNR is %.2f dB, below --min-sqnr %g", result->sqnr_db, goals->min_sqnr_db);
    if (task && task->agreement + slack < goals->min_agreement)
        say(missed, "%s agreement is %.4f, below --min-agreement %g", task->measure,
            task->agreement, goals->min_agreement);
    double drop = task ? 100 * (task->fp32_accuracy - task->quantized_accuracy) : NAN;
    if (task && drop - slack > goals->max_accuracy_drop)
        say(missed, "%s drops by %.2f points, more than --max-accuracy-drop %g",
            task->accuracy_measure, drop, goals->max_accuracy_drop);
    if (result->plan->int8_mac_share + slack < goals->min_int8_share)
        say(missed, "%.4f of the multiply-accumulates are int8, below --min-int8-share %g",
            result->plan->int8_mac_share, goals->min_int8_share);
    if (1 / result->plan->relative_time + slack < goals->min_speedup)
        say(missed,
            "the estimated speed-up over fp32 is %.2f, below --min-speedup %g; --runtime would "
            "measure it",
            1 / result->plan->relative_time, goals->min_speedup);
    if ((double)bytes > goals->max_bytes)
        say(missed, "the exported model has %lld bytes, more than --max-size %.0f",
            (long long)bytes, goals->max_bytes);
    return g_strv_builder_end(missed);
}
