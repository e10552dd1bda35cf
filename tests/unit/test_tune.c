/* The search on the project's sample, in which one depthwise layer was given channels of very
 * different sizes. Equalization mends that without any further node. */
#include "core/onnx/read/import.h"
#include "core/search/sweep.h"
#include "core/tune/tune.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SAMPLES = 16 };

typedef struct {
    QsModel *model;
    QsDataset *dataset;
    QsStreamPool *pool;
    QsEngine *engine;
    QsConfig *start;
} TuneFixture;

static int set_up(void **state)
{
    TuneFixture *fixture = *state = g_new0(TuneFixture, 1);
    QsDatasetOptions options = {qs_preprocess_default(), .sample_limit = SAMPLES, .threads = 1};
    fixture->model = qs_model_load(SOURCE_ROOT "/samples/fashion.onnx", NULL);
    fixture->dataset =
        qs_dataset_open(SOURCE_ROOT "/samples/calib", fixture->model, &options, NULL);
    fixture->pool = qs_stream_pool_new(1, false, NULL);
    QsEngineParts parts = {.pool = fixture->pool,
                           .calibration_set = fixture->dataset,
                           .evaluation_set = fixture->dataset,
                           .memory.budget = 64 << 20};
    fixture->engine = qs_engine_calibrate(&parts, fixture->model, NULL, NULL);
    fixture->start = qs_config_new(fixture->model, qs_target_find(NULL, NULL));
    return fixture->engine ? 0 : -1;
}

static int tear_down(void **state)
{
    TuneFixture *fixture = *state;
    qs_config_free(fixture->start);
    qs_engine_free(fixture->engine);
    qs_stream_pool_free(fixture->pool);
    qs_dataset_free(fixture->dataset);
    qs_model_free(fixture->model);
    g_free(fixture);
    return 0;
}

static QsTuning *search(const TuneFixture *fixture, const QsConfig *start, QsGoals goals)
{
    QsTuneRequest request = {.options = {.goals = goals, .cost = QS_COST_LATENCY}};
    QsTuning *tuning = qs_tune(fixture->engine, start, &request, NULL, NULL);
    assert_non_null(tuning);
    return tuning;
}

static QsPlan *chosen_plan(const TuneFixture *fixture, const QsTuning *tuning)
{
    return qs_engine_plan(fixture->engine, tuning->points[tuning->chosen].config, NULL, NULL);
}

static void the_planted_fault_is_mended_at_the_plain_models_speed(void **state)
{
    const TuneFixture *fixture = *state;
    g_autoptr(QsTuning) tuning = search(fixture, fixture->start, qs_goals_none());
    g_autoptr(QsPlan) plain = qs_engine_plan(fixture->engine, fixture->start, NULL, NULL);
    g_autoptr(QsPlan) tuned = chosen_plan(fixture, tuning);
    int planted = qs_model_find_layer(fixture->model, "block3.depthwise");
    int input = fixture->model->layers[planted].operands[0].value;
    assert_true(tuning->points[tuning->chosen].sqnr_db > tuning->points[0].sqnr_db + 12);
    assert_non_null(qs_plan_output(tuned, input)->carried);
    assert_true(tuned->layers[planted].integer_kernel);
    assert_true(tuned->relative_time <= 1.1 * plain->relative_time);
    assert_true(tuned->int8_mac_share >= plain->int8_mac_share - 0.02);
}

static void a_model_that_no_remedy_can_mend_is_rescued_and_says_so(void **state)
{
    const TuneFixture *fixture = *state;
    g_autoptr(QsConfig) coarse = qs_config_copy(fixture->start);
    assert_true(qs_config_set(coarse, "*:activation_bits=2", NULL));
    g_autoptr(QsTuning) tuning = search(fixture, coarse, qs_goals_none());
    const QsTunePoint *chosen = &tuning->points[tuning->chosen];
    assert_true(tuning->points[0].sqnr_db < QS_UNUSABLE_DB);
    assert_true(chosen->sqnr_db >= QS_RESCUED_DB);
    assert_true(g_str_has_prefix(chosen->label, QS_RESCUE_LABEL));
}

static void a_speedup_is_kept_or_reported_as_missed(void **state)
{
    const TuneFixture *fixture = *state;
    g_autoptr(QsPlan) plain = qs_engine_plan(fixture->engine, fixture->start, NULL, NULL);
    QsGoals goals = qs_goals_none();
    goals.min_speedup = 0.95 / plain->relative_time;
    g_autoptr(QsTuning) kept = search(fixture, fixture->start, goals);
    g_autoptr(QsPlan) tuned = chosen_plan(fixture, kept);
    assert_null(kept->missed[0]);
    assert_true(tuned->relative_time <= 1 / goals.min_speedup);

    goals.min_speedup = 100;
    g_autoptr(QsTuning) missed = search(fixture, fixture->start, goals);
    assert_non_null(g_strrstr(missed->missed[0], "estimated speed-up"));
}

enum { SWEPT_CONFIGS = 2 };

/* Per config and layer. */
static QsImpact *swept(const QsValidation *validation, QsConfig *const *configs, bool by_trials)
{
    const QsModel *model = validation->engine->model;
    QsImpact *impacts = g_new0(QsImpact, SWEPT_CONFIGS * model->layer_count);
    g_autofree bool *wanted = g_new(bool, model->layer_count);
    for (int i = 0; i < model->layer_count; i++)
        wanted[i] = model->layers[i].role == QS_ROLE_MULTIPLY;
    QsSweepCase cases[SWEPT_CONFIGS];
    for (ptrdiff_t i = 0; i < SWEPT_CONFIGS; i++)
        cases[i] = (QsSweepCase){configs[i], wanted, impacts + i * model->layer_count};
    QsSweep sweep = {
        .cases = cases, .count = SWEPT_CONFIGS, .samples = SAMPLES, .by_trials = by_trials};
    assert_int_equal(qs_sweep_is_estimated(validation, &sweep), !by_trials);
    assert_true(qs_sweep_run(validation, &sweep, NULL));
    return impacts;
}

static void gradients_price_each_config_of_a_slow_model_as_trials_do(void **state)
{
    const TuneFixture *fixture = *state;
    int count = fixture->model->layer_count, compared = 0;
    g_autoptr(QsEngine) slow =
        qs_engine_calibrate(&fixture->engine->parts, fixture->model, NULL, NULL);
    slow->calibration->macs[0] = 1e9;
    g_autoptr(QsValidation) validation = qs_validation_new(slow, false, NULL, NULL);
    g_autoptr(QsConfig) fine = qs_config_copy(fixture->start);
    for (int i = 0; i < count; i++)
        assert_true(qs_settings_apply(&fine->layers[i], "activation_bits=12,headroom=2", NULL));
    QsConfig *configs[SWEPT_CONFIGS] = {fixture->start, fine};
    g_autofree QsImpact *estimated = swept(validation, configs, false);
    g_autofree QsImpact *tried = swept(validation, configs, true);
    double misses_db = 0;
    for (int i = 0; i < SWEPT_CONFIGS * count; i++) {
        if (tried[i].whole == 0)
            continue;
        misses_db += fabs(10 * log10(estimated[i].whole / tried[i].whole));
        compared++;
    }
    assert_true(compared >= 2 * SWEPT_CONFIGS);
    assert_true(misses_db / compared < 1.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_planted_fault_is_mended_at_the_plain_models_speed),
        cmocka_unit_test(a_model_that_no_remedy_can_mend_is_rescued_and_says_so),
        cmocka_unit_test(a_speedup_is_kept_or_reported_as_missed),
        cmocka_unit_test(gradients_price_each_config_of_a_slow_model_as_trials_do),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
