#include "core/analysis/bad_samples.h"

#include "core/analysis/findings.h"

#include <math.h>

/* A bad sample is this many times the median one, and so costs all the others over three bits. */
#define OVER_MEDIAN 10.0F
/* And this many times the next: loud samples that shade into the rest are only loud. */
#define OVER_NEXT 3.0F
/* Dropping data is a strong step, so it must at least halve the noise. */
#define LEAST_GAIN_DB 3.0
enum { MOST_SKIPPED = 64 }; /* each is an argument of the fix */

typedef struct {
    int input;           /* the layer */
    float limit;         /* the samples that reach this are bad */
    float median, reach; /* of all samples' reach */
} Outliers;

static float sample_reach(const QsDistribution *seen, int sample)
{
    float reach = fmaxf(fabsf(seen->sample_min[sample]), fabsf(seen->sample_max[sample]));
    return isnan(reach) ? 0 : reach;
}

static const QsDistribution *seen_at(const QsCalibration *calibration, int layer)
{
    return &calibration->values[calibration->model->layers[layer].outputs[0]].distribution;
}

static bool find_outliers(const QsCalibration *calibration, int input, Outliers *outliers)
{
    const QsDistribution *seen = seen_at(calibration, input);
    int count = seen->sample_count;
    if (count < 3)
        return false;
    g_autofree float *reach = g_new(float, count);
    for (int i = 0; i < count; i++)
        reach[i] = sample_reach(seen, i);
    qs_sort_floats(reach, count);
    float median = reach[(count - 1) / 2];
    for (int first = count - MIN(count / 3, MOST_SKIPPED); first < count; first++) {
        if (median > 0 && reach[first] > OVER_MEDIAN * median &&
            reach[first] > OVER_NEXT * reach[first - 1]) {
            *outliers = (Outliers){
                .input = input, .limit = reach[first], .median = median, .reach = reach[count - 1]};
            return true;
        }
    }
    return false;
}

static char **skip_arguments(const QsCalibration *calibration, const Outliers *outliers)
{
    const QsDistribution *seen = seen_at(calibration, outliers->input);
    g_autoptr(GStrvBuilder) fix = g_strv_builder_new();
    for (int i = 0; i < seen->sample_count; i++) {
        if (sample_reach(seen, i) >= outliers->limit) {
            g_strv_builder_add(fix, "--skip");
            g_strv_builder_add(fix, calibration->sample_names[i]);
        }
    }
    return g_strv_builder_end(fix);
}

static QsFinding describe(const QsModel *model, const Outliers *outliers, char **fix)
{
    guint count = g_strv_length(fix) / 2;
    g_autofree char *names =
        count == 1 ? g_strdup(fix[1]) : g_strdup_printf("%s and %u more", fix[1], count - 1);
    return (QsFinding){
        .cause = g_strdup("bad_sample"),
        .layer = outliers->input,
        .message = g_strdup(
            count == 1 ? "One sample is far larger than the rest, and stretches every range."
                       : "A few samples are far larger than the rest, and stretch every range."),
        .evidence = g_strdup_printf("%s reaches %.3g in %s, perhaps preprocessed differently, and "
                                    "%.3g in the median sample; "
                                    "before and after are measured without %s",
                                    model->layers[outliers->input].name, outliers->reach, names,
                                    outliers->median, count == 1 ? "it" : "them"),
        .fix = g_strdupv(fix),
    };
}

void qs_skipping_clear(QsSkipping *skipping)
{
    qs_plan_unref(skipping->plan);
    qs_engine_free(skipping->engine);
    g_clear_pointer(&skipping->rest, qs_dataset_free);
}

static QsEngine *calibrate_without(const QsEngine *engine, const Outliers *outliers,
                                   QsDataset **rest, const QsProgress *progress, GError **error)
{
    const QsDistribution *seen = seen_at(engine->calibration, outliers->input);
    g_autofree int *kept = g_new(int, seen->sample_count);
    int count = 0;
    for (int i = 0; i < seen->sample_count; i++)
        if (sample_reach(seen, i) < outliers->limit)
            kept[count++] = i;
    QsEngineParts parts = engine->parts;
    parts.calibration_set = *rest = qs_dataset_subset(parts.calibration_set, kept, count);
    if (!engine->evaluator->held_out)
        parts.evaluation_set = *rest;
    parts.memory.budget = 0; /* the first engine has the budget */
    return qs_engine_calibrate(&parts, engine->model, progress, error);
}

bool qs_try_skipping(const QsEngine *engine, QsResult *result, QsSkipping *skipping,
                     const QsProgress *progress, GError **error)
{
    const QsModel *model = engine->model;
    Outliers outliers;
    bool found = false;
    for (int i = 0; !found && i < model->layer_count; i++)
        found = model->layers[i].role == QS_ROLE_INPUT &&
                find_outliers(engine->calibration, i, &outliers);
    if (!found)
        return true;
    g_auto(GStrv) fix = skip_arguments(engine->calibration, &outliers);
    g_autoptr(QsConfig) config = qs_config_copy(result->plan->config);
    if (!qs_config_apply_fix(config, fix, error))
        return false;
    QsEngine *without = skipping->engine =
        calibrate_without(engine, &outliers, &skipping->rest, progress, error);
    QsPlan *plan = skipping->plan =
        without ? qs_engine_plan(without, config, progress, error) : NULL;
    if (!plan)
        return false;
    /* A huge sample is most of the signal too, and would make the model look healthy. */
    QsSamples all = {NULL, without->evaluator->dataset->count};
    QsPlan *plans[] = {result->plan, plan};
    g_autofree QsScore *scores = qs_engine_score(without, plan, plans, 2, all, progress, error);
    if (!scores)
        return false;
    const QsJudge *judge = without->evaluator->judge;
    double before = qs_judge_sqnr_db(judge, scores);
    double after = qs_judge_sqnr_db(judge, scores + judge->count);
    if (after - before < LEAST_GAIN_DB || before >= QS_HEALTHY_DB)
        return true;
    QsFinding finding = describe(model, &outliers, fix);
    finding.sqnr_db_before = before;
    finding.sqnr_db_after = after;
    finding.samples = all.count;
    finding.int8_mac_share = plan->int8_mac_share;
    qs_result_insert_finding(result, result->finding_count, &finding);
    skipping->helped = true;
    return true;
}
