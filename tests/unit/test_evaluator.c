/* What is kept between evaluations, the number of threads and the order of the samples must never
 * show in a figure. The oracle is a cold run on one thread.
 *
 * Usage: test_evaluator [MODEL SAMPLES], by default on the project's sample. */
#include "core/eval/engine.h"
#include "core/onnx/read/import.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SAMPLES = 7, TOGGLES = 14, MAX_THREADS = 4 };

static const char *model_path = SOURCE_ROOT "/samples/fashion.onnx";
static const char *samples_path = SOURCE_ROOT "/samples/calib";

typedef struct {
    QsModel *model;
    QsDataset *dataset;
    QsStreamPool *pools[MAX_THREADS + 1]; /* by their size */
    QsCalibration *calibration;
} Fixture;

static void *checked(void *made, GError *const *error)
{
    if (!made)
        fail_msg("%s", (*error)->message);
    return made;
}

static QsCalibration *calibrate(const Fixture *fixture, const QsDataset *dataset, int threads)
{
    GError *error = NULL;
    QsPassSetup setup = {fixture->pools[threads], fixture->model, dataset};
    return checked(qs_calibrate(&setup, NULL, &error), &error);
}

static int set_up(void **state)
{
    GError *error = NULL;
    Fixture *fixture = *state = g_new0(Fixture, 1);
    QsDatasetOptions options = {qs_preprocess_default(), .sample_limit = SAMPLES, .threads = 1};
    fixture->model = checked(qs_model_load(model_path, &error), &error);
    fixture->dataset =
        checked(qs_dataset_open(samples_path, fixture->model, &options, &error), &error);
    for (int threads = 1; threads <= MAX_THREADS; threads++)
        fixture->pools[threads] = checked(qs_stream_pool_new(threads, false, &error), &error);
    fixture->calibration = calibrate(fixture, fixture->dataset, 1);
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;
    qs_calibration_unref(fixture->calibration);
    for (int threads = 1; threads <= MAX_THREADS; threads++)
        qs_stream_pool_free(fixture->pools[threads]);
    qs_dataset_free(fixture->dataset);
    qs_model_free(fixture->model);
    g_free(fixture);
    return 0;
}

static QsEngine *engine_new(const Fixture *fixture, int threads, int64_t memory, bool keeps)
{
    QsEngineParts parts = {fixture->pools[threads], fixture->dataset, fixture->dataset,
                           .memory.budget = memory, .keeps = keeps};
    return qs_engine_new(&parts, fixture->calibration);
}

static const char *const changes[] = {
    "precision=fp32",
    "precision=int8",
    "precision=int16",
    "precision=fp16",
    "precision=bf16",
    "precision=fp8",
    "precision=fp8_e5m2",
    "block_size=16",
    "mode=weight_only,weight_bits=4,block_size=16,block_activations=true",
    "kind=percentile",
    "mode=dynamic",
    "mode=weight_only",
    "per_channel=false",
    "power_of_two=true",
    "equalize=true",
    "bias_correction=true",
    "weight_rounding=compensated",
    "activation_bits=5",
    "dequantize_output=true",
    "activation_type=signed",
    "weight_symmetric=false",
    "headroom=2",
    "dequantize_output=false",
    "multiplier_bits=8",
    "eltwise_bits=8",
    "followed_by=tanh",
    "weight_bits=6",
    "equalize_strength=0.5",
    "output_kind=l2",
    "activation_symmetric=true",
};

static QsConfig *toggled(const QsConfig *config, GRand *random)
{
    const QsModel *model = config->model;
    for (;;) {
        int layer = model->rows[g_rand_int_range(random, 0, model->row_count)];
        g_autofree char *edit = g_strdup_printf(
            "%s:%s", g_rand_int_range(random, 0, 6) ? model->layers[layer].name : "*",
            changes[g_rand_int_range(random, 0, G_N_ELEMENTS(changes))]);
        g_autoptr(QsConfig) next = qs_config_copy(config);
        if (qs_config_set(next, edit, NULL) && qs_config_check(next, NULL) &&
            !qs_config_equal(next, config))
            return g_steal_pointer(&next);
    }
}

/* Mostly a change to the last config, and now and then an undo. */
static GPtrArray *toggle_sequence(const QsModel *model, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    GPtrArray *configs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_config_free);
    g_ptr_array_add(configs, qs_config_new(model, qs_target_find(NULL, NULL)));
    for (int i = 1; i < TOGGLES; i++)
        g_ptr_array_add(configs, i % 5 == 4 ? qs_config_copy(configs->pdata[i - 2])
                                            : toggled(configs->pdata[i - 1], random));
    return configs;
}

static QsPlan *plan_of(QsEngine *engine, const QsConfig *config)
{
    GError *error = NULL;
    return checked(qs_engine_plan(engine, config, NULL, &error), &error);
}

static QsResult *measure(QsEngine *engine, const QsConfig *config)
{
    GError *error = NULL;
    g_autoptr(QsPlan) plan = plan_of(engine, config);
    return checked(qs_evaluator_measure(engine->evaluator, plan, NULL, &error), &error);
}

static QsResult *measure_cold(const Fixture *fixture, const QsConfig *config)
{
    g_autoptr(QsEngine) engine = engine_new(fixture, 1, 0, false);
    return measure(engine, config);
}

static void assert_same_loss(QsLoss actual, QsLoss expected, const char *figure, const char *name)
{
    if (actual.noise != expected.noise || actual.signal != expected.signal)
        fail_msg("%s of %s is %.17g/%.17g, and %.17g/%.17g when cold", figure, name, actual.noise,
                 actual.signal, expected.noise, expected.signal);
}

static void assert_same_result(const QsResult *actual, const QsResult *expected)
{
    const QsModel *model = expected->plan->model;
    for (int row = 0; row < model->row_count; row++) {
        int i = model->rows[row];
        const char *name = model->layers[i].name;
        assert_same_loss(actual->layers[i].own, expected->layers[i].own, "own error", name);
        assert_same_loss(actual->layers[i].total, expected->layers[i].total, "total error", name);
        assert_int_equal(actual->layers[i].samples, expected->layers[i].samples);
        assert_int_equal(actual->layers[i].overflows, expected->layers[i].overflows);
    }
    for (int i = 0; i < model->measured_count; i++)
        assert_same_loss(actual->outputs[i].loss, expected->outputs[i].loss, "the error",
                         model->measured[i].name);
    assert_true(actual->sqnr_db_low == expected->sqnr_db_low);
}

static void assert_trial_agrees(QsEngine *engine, const QsConfig *base, const QsResult *cold)
{
    GError *error = NULL;
    g_autoptr(QsPlan) base_plan = base ? plan_of(engine, base) : NULL;
    g_autoptr(QsPlan) plan = plan_of(engine, cold->plan->config);
    QsSamples all = {NULL, cold->samples};
    g_autofree QsScore *scores =
        checked(qs_engine_score(engine, base_plan, &plan, 1, all, NULL, &error), &error);
    for (int i = 0; i < engine->model->measured_count; i++)
        assert_same_loss(scores[i].loss, cold->outputs[i].loss, "the trial's error",
                         engine->model->measured[i].name);
}

/* The bytes that it takes to keep everything. */
static int64_t full_cache(const Fixture *fixture, const QsConfig *config)
{
    g_autoptr(QsEngine) engine = engine_new(fixture, 1, INT64_MAX, true);
    qs_result_unref(measure(engine, config));
    return qs_activation_cache_bytes(engine->evaluator->cache);
}

static void incremental_results_equal_cold_ones(void **state)
{
    const Fixture *fixture = *state;
    for (guint32 seed = 1; seed <= 2; seed++) {
        g_autoptr(GPtrArray) configs = toggle_sequence(fixture->model, seed);
        int64_t full = full_cache(fixture, configs->pdata[0]);
        int64_t budgets[MAX_THREADS] = {2 * full, full / 2, full / 20, 0};
        QsEngine *benches[MAX_THREADS];
        for (guint32 i = 0; i < MAX_THREADS; i++)
            benches[i] = engine_new(fixture, 1 + (int)((i + seed) % MAX_THREADS), budgets[i], true);
        for (int step = 0; step < TOGGLES; step++) {
            g_autoptr(QsResult) cold = measure_cold(fixture, configs->pdata[step]);
            for (int i = 0; i < MAX_THREADS; i++) {
                /* Trials leave other values on the activation cache than measuring does. */
                if (step % 3 == 2)
                    assert_trial_agrees(benches[i], configs->pdata[step / 2], cold);
                g_autoptr(QsResult) warm = measure(benches[i], configs->pdata[step]);
                assert_same_result(warm, cold);
                assert_in_range(qs_activation_cache_bytes(benches[i]->evaluator->cache), 0,
                                budgets[i]);
            }
        }
        for (int i = 0; i < MAX_THREADS; i++)
            qs_engine_free(benches[i]);
    }
}

/* Random toggles seldom change one setting under a remedy that depends on it. */
static void each_change_under_the_remedies_equals_a_cold_run(void **state)
{
    static const char *const starts[] = {
        "*:equalize=true,bias_correction=true",
        "*:equalize=true,bias_correction=true,weight_rounding=compensated",
        "*:equalize=true,mode=weight_only,weight_bits=4"};
    const Fixture *fixture = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        g_autoptr(QsEngine) engine = engine_new(fixture, 1, INT64_MAX, true);
        g_autoptr(QsConfig) start = qs_config_new(fixture->model, qs_target_find(NULL, NULL));
        assert_true(qs_config_set(start, starts[i], NULL));
        qs_result_unref(measure(engine, start));
        for (size_t k = 0; k < G_N_ELEMENTS(changes); k++) {
            g_autoptr(QsConfig) config = qs_config_copy(start);
            g_autofree char *edit = g_strconcat("*:", changes[k], NULL);
            if (!qs_config_set(config, edit, NULL) || !qs_config_check(config, NULL))
                continue;
            g_autoptr(QsResult) warm = measure(engine, config),
                                cold = measure_cold(fixture, config);
            assert_same_result(warm, cold);
        }
    }
}

static void trials_equal_cold_results_from_any_base(void **state)
{
    const Fixture *fixture = *state;
    g_autoptr(GPtrArray) configs = toggle_sequence(fixture->model, 3);
    g_autoptr(QsEngine) roomy = engine_new(fixture, 2, INT64_MAX, false);
    g_autoptr(QsEngine) tight =
        engine_new(fixture, 3, full_cache(fixture, configs->pdata[0]) / 4, false);
    for (int step = 1; step < TOGGLES; step++) {
        g_autoptr(QsResult) cold = measure_cold(fixture, configs->pdata[step]);
        assert_trial_agrees(roomy, step % 4 ? configs->pdata[step - 1] : NULL, cold);
        assert_trial_agrees(tight, step % 3 ? configs->pdata[step - 1] : NULL, cold);
    }
}

static void cancel(void *progress, const char *stage G_GNUC_UNUSED, int done G_GNUC_UNUSED,
                   int total G_GNUC_UNUSED)
{
    ((QsProgress *)progress)->cancelled = true;
}

static void a_cancelled_run_changes_no_later_result(void **state)
{
    const Fixture *fixture = *state;
    g_autoptr(GPtrArray) configs = toggle_sequence(fixture->model, 4);
    g_autoptr(QsEngine) engine = engine_new(fixture, 3, INT64_MAX, true);
    for (int step = 1; step < TOGGLES; step += 2) {
        QsProgress progress = {.advanced = cancel, .user = &progress};
        g_autoptr(QsPlan) plan = plan_of(engine, configs->pdata[step]);
        qs_result_unref(qs_evaluator_measure(engine->evaluator, plan, &progress, NULL));
        assert_true(progress.cancelled);
        g_autoptr(QsResult) cold = measure_cold(fixture, configs->pdata[step - 1]);
        g_autoptr(QsResult) warm = measure(engine, configs->pdata[step - 1]);
        assert_same_result(warm, cold);
    }
}

static void assert_same_statistics(const QsValueStats *actual, const QsValueStats *expected)
{
    const QsDistribution *got = &actual->distribution, *wanted = &expected->distribution;
    assert_true(got->min == wanted->min && got->max == wanted->max);
    assert_true(got->count == wanted->count && got->zeros == wanted->zeros);
    assert_int_equal(got->bin_count, wanted->bin_count);
    assert_memory_equal(got->bins, wanted->bins, sizeof(QsBin) * (size_t)wanted->bin_count);
    assert_int_equal(actual->channel_count, expected->channel_count);
    size_t channel_bytes = sizeof(float) * (size_t)expected->channel_count;
    assert_memory_equal(actual->channel_min, expected->channel_min, channel_bytes);
    assert_memory_equal(actual->channel_max, expected->channel_max, channel_bytes);
}

static void calibration_ignores_order_and_threads(void **state)
{
    const Fixture *fixture = *state;
    int count = fixture->dataset->count, order[SAMPLES];
    for (int threads = 1; threads <= MAX_THREADS; threads++) {
        for (int i = 0; i < count; i++)
            order[i] = (count - i + threads) % count;
        g_autoptr(QsDataset) turned = qs_dataset_subset(fixture->dataset, order, count);
        g_autoptr(QsCalibration) other = calibrate(fixture, turned, threads);
        for (int i = 0; i < fixture->model->graph->value_count; i++)
            assert_same_statistics(&other->values[i], &fixture->calibration->values[i]);
        assert_memory_equal(other->macs, fixture->calibration->macs,
                            sizeof(double) * (size_t)fixture->model->layer_count);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        model_path = argv[1];
        samples_path = argv[2];
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(incremental_results_equal_cold_ones),
        cmocka_unit_test(each_change_under_the_remedies_equals_a_cold_run),
        cmocka_unit_test(trials_equal_cold_results_from_any_base),
        cmocka_unit_test(a_cancelled_run_changes_no_later_result),
        cmocka_unit_test(calibration_ignores_order_and_threads),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
