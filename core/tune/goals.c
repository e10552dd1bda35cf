#include "core/tune/tuning.h"

#include <math.h>

QsGoals qs_goals_none(void)
{
    return (QsGoals){.min_sqnr_db = NAN,
                     .min_agreement = NAN,
                     .max_accuracy_drop = NAN,
                     .min_int8_share = NAN,
                     .min_speedup = NAN};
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
static bool check_above_chance(const QsResult *result, const QsOutputResult *output, GError **error)
{
    /* Wrong labels then get through once in a hundred, and 7 right answers of 7 are enough. */
    const double most_chance = 0.01;
    const QsPlan *plan = result->plan;
    const QsShape *shape =
        &plan->calibration->values[plan->model->measured[output - result->outputs].value].shape;
    int64_t classes = 2;
    for (int axis = 0; axis < shape->rank; axis++)
        classes = shape->dims[axis] > 1 ? shape->dims[axis] : classes;
    return chance_of(output->fp32_correct, output->labelled, classes) <= most_chance ||
           qs_fail(error, QS_ERROR_INVALID,
                   "--max-accuracy-drop cannot be judged: fp32 itself is right on %lld of %lld, no "
                   "better than chance among %lld classes. The labels or the preprocessing are "
                   "likely wrong; check them, or give more samples",
                   (long long)output->fp32_correct, (long long)output->labelled,
                   (long long)classes);
}

char **qs_goals_missed(const QsGoals *goals, const QsResult *result, GError **error)
{
    const QsOutputResult *classes = qs_result_classifier(result);
    if (!classes && (!isnan(goals->min_agreement) || !isnan(goals->max_accuracy_drop))) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "%s needs an output of class scores, and this model has none; use --min-sqnr",
                     isnan(goals->min_agreement) ? "--max-accuracy-drop" : "--min-agreement");
        return NULL;
    }
    if (classes && classes->labelled == 0 && !isnan(goals->max_accuracy_drop)) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "--max-accuracy-drop needs the samples' classes; give --labels FILE");
        return NULL;
    }
    if (!isnan(goals->max_accuracy_drop) && !check_above_chance(result, classes, error))
        return NULL;
    /* A figure that only rounding keeps from its goal has met it. */
    const double slack = 1e-9;
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    if (result->sqnr_db < goals->min_sqnr_db)
        say(missed, "SQNR is %.2f dB, below --min-sqnr %g", result->sqnr_db, goals->min_sqnr_db);
    double agreement = classes ? (double)classes->agreed / (double)classes->items : 1;
    if (agreement + slack < goals->min_agreement)
        say(missed, "top-1 agreement is %.4f, below --min-agreement %g", agreement,
            goals->min_agreement);
    double lost = classes ? (double)(classes->fp32_correct - classes->quantized_correct) : 0;
    double drop = lost == 0 ? 0 : 100 * lost / (double)classes->labelled;
    if (drop - slack > goals->max_accuracy_drop)
        say(missed, "accuracy drops by %.2f points, more than --max-accuracy-drop %g", drop,
            goals->max_accuracy_drop);
    if (result->plan->int8_mac_share + slack < goals->min_int8_share)
        say(missed, "%.4f of the multiply-accumulates are int8, below --min-int8-share %g",
            result->plan->int8_mac_share, goals->min_int8_share);
    if (1 / result->plan->relative_time + slack < goals->min_speedup)
        say(missed,
            "the estimated speed-up over fp32 is %.2f, below --min-speedup %g; --runtime would "
            "measure it",
            1 / result->plan->relative_time, goals->min_speedup);
    return g_strv_builder_end(missed);
}
