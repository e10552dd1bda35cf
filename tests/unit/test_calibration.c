#include "core/calibrate/collector.h"
#include "core/quant/calibration.h"
#include "tests/unit/chain_model.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MAX_SAMPLES = 32, WORKERS = 3 };

/* Each sample is named by one character, from which its tensors are drawn. */
typedef struct {
    QsDataset dataset;
    QsSample samples[MAX_SAMPLES];
} Samples;

static void make_samples(Samples *made, const char *names)
{
    *made = (Samples){.dataset = {.samples = made->samples}};
    for (; *names; names++) {
        QsSample *sample = &made->samples[made->dataset.count++];
        sample->digest[0] = *names;
        sample->name = sample->digest;
        sample->scene = made->dataset.scene_count++;
    }
}

/* Magnitudes differ by many octaves between samples, so that histograms must be coarsened. */
static QsTensor *draw_tensor(char name, int value)
{
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)(name * 16 + value));
    QsShape shape = {4, {2, 5, 7, value == CHAIN_DIV ? 3 + name % 3 : 11}};
    QsTensor *tensor = qs_tensor_new(QS_FLOAT32, &shape, NULL);
    float *data = tensor->data;
    int octave = g_rand_int_range(random, -6, 6);
    for (int64_t i = 0; i < tensor->count; i++)
        data[i] = i % 3 ? (float)ldexp(pow(g_rand_double_range(random, -1, 2), 5), octave) : -0.0F;
    data[1] = name % 4 == 2 ? NAN : 1e-42F;
    return tensor;
}

typedef struct {
    QsCollector *collector;
    const QsDataset *dataset;
    int worker, workers, ran;
} Job;

static void *run_job(void *argument)
{
    Job *job = argument;
    for (int i = job->worker; i < job->dataset->count; i += job->workers) {
        int sample = job->workers > 1 ? job->dataset->count - 1 - i : i;
        char name = job->dataset->samples[sample].name[0];
        if (!qs_collector_needs(job->collector, sample))
            continue;
        job->ran++;
        qs_collector_add_macs(job->collector, job->worker, CHAIN_CONV, name);
        for (int value = 0; value < CHAIN_SHAPE; value++) {
            g_autoptr(QsTensor) tensor = draw_tensor(name, value);
            if (value != CHAIN_STARRED || name % 3 == 0) /* as in a branch */
                qs_collector_add(job->collector, job->worker, sample, value, tensor);
        }
    }
    return NULL;
}

static QsCalibration *calibrate(const QsModel *model, const char *names,
                                const QsCalibration *earlier, int workers, int expected_runs)
{
    Samples samples;
    make_samples(&samples, names);
    g_autoptr(QsCollector) collector = qs_collector_new(model, &samples.dataset, earlier, workers);
    Job jobs[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < workers; i++) {
        jobs[i] = (Job){collector, &samples.dataset, i, workers};
        pthread_create(&threads[i], NULL, run_job, &jobs[i]);
    }
    for (int i = 0; i < workers; i++) {
        pthread_join(threads[i], NULL);
        expected_runs -= jobs[i].ran;
    }
    assert_int_equal(expected_runs, 0);
    return qs_collector_finish(collector);
}

#define ASSERT_SAME(field) assert_memory_equal(&a->field, &b->field, sizeof a->field)
#define ASSERT_SAME_ARRAY(field, count)                                                            \
    ASSERT_SAME(count);                                                                            \
    assert_memory_equal(a->field, b->field, sizeof *a->field *(size_t)a->count)

static void assert_same_stats(const QsValueStats *a, const QsValueStats *b)
{
    assert_true(qs_shape_equal(&a->shape, &b->shape));
    ASSERT_SAME(first_sample);
    ASSERT_SAME(min_sample);
    ASSERT_SAME(max_sample);
    ASSERT_SAME(non_finite);
    ASSERT_SAME(non_finite_sample);
    ASSERT_SAME(channel_axis);
    ASSERT_SAME(distribution.count);
    ASSERT_SAME(distribution.zeros);
    ASSERT_SAME(distribution.min);
    ASSERT_SAME(distribution.max);
    ASSERT_SAME_ARRAY(distribution.bins, distribution.bin_count);
    ASSERT_SAME_ARRAY(distribution.sample_min, distribution.sample_count);
    ASSERT_SAME_ARRAY(distribution.sample_max, distribution.sample_count);
    ASSERT_SAME_ARRAY(channel_min, channel_count);
    ASSERT_SAME_ARRAY(channel_max, channel_count);
}

static void assert_same(const QsCalibration *a, const QsCalibration *b)
{
    for (int value = 0; value < CHAIN_LENGTH; value++)
        assert_same_stats(&a->values[value], &b->values[value]);
    ASSERT_SAME(macs[CHAIN_CONV]);
    ASSERT_SAME(readiness.range_growth);
}

static void order_and_threads_leave_no_trace(void **state)
{
    g_autoptr(QsCalibration) alone = calibrate(*state, "abcdefghijk", NULL, 1, 11);
    g_autoptr(QsCalibration) shared = calibrate(*state, "abcdefghijk", NULL, WORKERS, 11);
    assert_same(alone, shared);
    assert_true(alone->macs[CHAIN_CONV] == 'f');
    assert_int_equal(alone->values[CHAIN_INPUT].channel_count, 5);
    assert_int_equal(alone->values[CHAIN_DIV].channel_count, 0);
    assert_int_equal(alone->values[CHAIN_MATMUL].channel_axis, 3);
    assert_int_equal(alone->values[CHAIN_STARRED].first_sample, 2);
    assert_int_equal(alone->values[CHAIN_CONV].non_finite, 3);
    assert_int_equal(alone->values[CHAIN_CONV].non_finite_sample, 1);
    assert_false(alone->values[CHAIN_SHAPE].seen);
}

static void an_extension_equals_a_cold_pass(void **state)
{
    const char *const parts[] = {"a", "k", "dfi", "bb", "abbcdefghijk"};
    g_autoptr(QsCalibration) cold = calibrate(*state, "abbcdefghijk", NULL, 1, 12);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        int count = (int)strlen(parts[i]);
        g_autoptr(QsCalibration) earlier = calibrate(*state, parts[i], NULL, 1, count);
        g_autoptr(QsCalibration) grown = calibrate(*state, "abbcdefghijk", earlier, 2, 12 - count);
        assert_same(cold, grown);
    }
    g_autoptr(QsCalibration) reordered = calibrate(*state, "fb", NULL, 1, 2);
    g_autoptr(QsCalibration) again = calibrate(*state, "abbcdefghijk", reordered, 2, 12);
    assert_same(cold, again);
}

static QsCalibration *calibrate_tensors(const QsModel *model, QsTensor *const *tensors, int count)
{
    Samples samples;
    g_autofree char *names = g_strnfill((size_t)count, 'a');
    make_samples(&samples, names);
    g_autoptr(QsCollector) collector = qs_collector_new(model, &samples.dataset, NULL, 1);
    for (int i = 0; i < count; i++)
        qs_collector_add(collector, 0, i, CHAIN_INPUT, tensors[i]);
    return qs_collector_finish(collector);
}

/* Bins are taken in order, so each value must lie in the one that its rank puts it in. */
static void check_bins(const QsDistribution *distribution, const QsTensor *tensor)
{
    g_autofree float *sorted = g_new(float, tensor->count);
    int count = 0, zeros = 0, next = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        float value = ((float *)tensor->data)[i];
        zeros += value == 0;
        if (isfinite(value) && value != 0)
            sorted[count++] = value;
    }
    qs_sort_floats(sorted, count);
    assert_true(distribution->zeros == zeros && distribution->count == count + zeros);
    for (const QsBin *bin = distribution->bins; next < count; bin++) {
        assert_true(bin->high - bin->low <= fmaxf(fabsf(bin->low), FLT_MIN) / 16);
        for (int i = 0; i < bin->count; i++, next++)
            assert_true(bin->low <= sorted[next] && sorted[next] <= bin->high);
    }
}

static void check_channels(const QsValueStats *stats, const QsTensor *tensor)
{
    g_autoptr(QsTensor) plain = qs_tensor_row_major(tensor, NULL);
    int64_t channels = plain->shape.dims[1], area = plain->shape.dims[2] * plain->shape.dims[3];
    assert_int_equal(stats->channel_count, channels);
    for (int channel = 0; channel < channels; channel++) {
        float low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < plain->count / channels; i++) {
            float value = ((float *)plain->data)[(i / area * channels + channel) * area + i % area];
            low = isfinite(value) ? fminf(low, value) : low;
            high = isfinite(value) ? fmaxf(high, value) : high;
        }
        assert_true(stats->channel_min[channel] == (low <= high ? low : 0));
        assert_true(stats->channel_max[channel] == (low <= high ? high : 0));
    }
}

static void statistics_match_plain_loops_in_any_layout(void **state)
{
    const int channels[] = {1, 3, 16, 24, 700};
    const int orders[][4] = {{0, 1, 2, 3}, {0, 2, 3, 1}, {1, 3, 0, 2}, {2, 0, 1, 3}};
    const float odd[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 1e-40F, -FLT_MAX, -NAN};
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int trial = 0; trial < 200; trial++) {
        QsShape shape = {4,
                         {g_rand_int_range(random, 1, 3), channels[trial % 5],
                          g_rand_int_range(random, 0, 9), g_rand_int_range(random, 1, 12)}};
        g_autoptr(QsTensor) tensor =
            qs_tensor_new_in_order(QS_FLOAT32, &shape, orders[trial % 4], NULL);
        for (int64_t i = 0; i < tensor->count; i++) {
            int choice = g_rand_int_range(random, 0, 200);
            ((float *)tensor->data)[i] =
                choice < 8 ? odd[choice] : (float)pow(g_rand_double_range(random, -2, 3), 3);
        }
        g_autoptr(QsCalibration) calibration = calibrate_tensors(*state, &tensor, 1);
        const QsValueStats *stats = &calibration->values[CHAIN_INPUT];
        check_bins(&stats->distribution, tensor);
        check_channels(stats, tensor);
        assert_true(stats->non_finite + stats->distribution.count == tensor->count);
    }
}

static QsReadiness readiness_of(const QsModel *model, int count, float first_peak)
{
    QsTensor *tensors[MAX_SAMPLES];
    for (int i = 0; i < count; i++)
        tensors[i] = qs_tensor_from_data(QS_FLOAT32, &(QsShape){1, {1}},
                                         &(float){i == 0 ? first_peak : 1}, NULL);
    g_autoptr(QsCalibration) calibration = calibrate_tensors(model, tensors, count);
    for (int i = 0; i < count; i++)
        qs_tensor_unref(tensors[i]);
    return calibration->readiness;
}

static void readiness_needs_settled_ranges(void **state)
{
    assert_true(readiness_of(*state, 20, 1).ready);
    assert_false(readiness_of(*state, 2, 1).ready);
    QsReadiness moving = readiness_of(*state, 20, 4);
    assert_false(moving.ready);
    assert_float_equal(moving.range_growth, (0 + 0.75) / 2, 1e-9);
    assert_float_equal(moving.held_out_clipped, 0.05, 1e-9);
    assert_int_equal(moving.worst_value, CHAIN_INPUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_and_threads_leave_no_trace),
        cmocka_unit_test(an_extension_equals_a_cold_pass),
        cmocka_unit_test(statistics_match_plain_loops_in_any_layout),
        cmocka_unit_test(readiness_needs_settled_ranges),
    };
    return cmocka_run_group_tests(tests, set_up_chain, tear_down_chain);
}
