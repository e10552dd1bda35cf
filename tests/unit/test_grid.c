#include "core/quant/quantizer.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef enum {
    NORMAL,
    LAPLACE,
    RECTIFIED,
    CAPPED,
    SKEWED,
    OUTLIERS,
    NEGATIVE,
    PIXELS,
    SHAPES
} Shape;

static float draw(GRand *random, Shape shape)
{
    double uniform = 1 - g_rand_double(random), turn = 2 * G_PI * g_rand_double(random);
    double normal = sqrt(-2 * log(uniform)) * cos(turn);
    const double drawn[SHAPES] = {
        [NORMAL] = normal + 0.5,         [LAPLACE] = copysign(log(uniform), normal) * 1e-6,
        [RECTIFIED] = fmax(normal, 0),   [CAPPED] = fmin(fmax(3 * normal + 2, 0), 6),
        [SKEWED] = exp(normal) - 0.4,    [OUTLIERS] = turn < 0.002 ? 30 * normal : normal,
        [NEGATIVE] = 1e5 * log(uniform), [PIXELS] = floor(turn / (2 * G_PI) * 256) / 255,
    };
    return (float)drawn[shape];
}

static float *draw_many(Shape shape, int count)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7 + shape);
    float *values = g_new(float, count);
    for (int i = 0; i < count; i++)
        values[i] = draw(random, shape);
    return values;
}

static double plain_error(const float *values, int count, const QsGrid *grid, bool squared)
{
    double lowest = grid->lowest - grid->zero_point, highest = grid->highest - grid->zero_point;
    double sum = 0;
    for (int i = 0; i < count; i++) {
        double step = rint(values[i] / (double)grid->scale);
        double miss = values[i] - grid->scale * CLAMP(step, lowest, highest);
        sum += squared ? miss * miss : fabs(miss);
    }
    return sum;
}

/* Tries a lattice of ranges on the values themselves. */
static double brute_force(const float *values, int count, QsGridRule rule, bool squared)
{
    float low = 0, high = 0;
    for (int i = 0; i < count; i++) {
        low = fminf(low, values[i]);
        high = fmaxf(high, values[i]);
    }
    bool two_ends = low < 0 && high > 0 && !rule.centred;
    int points = two_ends ? 20 : 200;
    double best = INFINITY;
    for (int i = 0; i < points; i++)
        for (int k = two_ends ? 0 : i; k < (two_ends ? points : i + 1); k++) {
            float low_share = powf(1 - (float)i / (float)points, 2);
            float high_share = powf(1 - (float)k / (float)points, 2);
            QsGrid grid = qs_grid_from_range(low * low_share, high * high_share, &rule);
            best = fmin(best, plain_error(values, count, &grid, squared));
        }
    return best;
}

static void assert_grid(QsGrid grid, double scale, int zero_point)
{
    assert_true(grid.scale == (float)scale);
    assert_int_equal(grid.zero_point, zero_point);
}

static void ranges_give_the_worked_scales(void **state G_GNUC_UNUSED)
{
    const QsGridRule plain = {.bits = 8}, sparse = {.bits = 8, .symmetric = true};
    const QsGridRule signed_sparse = {.bits = 8, .symmetric = true, .is_signed = true};
    const QsGridRule power = {.bits = 8, .power_of_two = true};
    const QsGridRule weights = {.bits = 8, .is_signed = true, .centred = true, .narrow = true};
    assert_grid(qs_grid_from_range(-1, 3, &plain), 4.0 / 255, 64);
    assert_grid(qs_grid_from_range(-1, 3, &sparse), 3.0 / 127, 128);
    assert_grid(qs_grid_from_range(-3, 1, &sparse), 3.0 / 128, 128);
    assert_grid(qs_grid_from_range(-1, 3, &signed_sparse), 3.0 / 127, 0);
    assert_grid(qs_grid_from_range(-1, 3, &power), 1.0 / 32, 32);
    assert_grid(qs_grid_from_range(0, 6, &sparse), 6.0 / 255, 0);
    assert_grid(qs_grid_from_range(0, 6, &signed_sparse), 6.0 / 255, -128);
    assert_grid(qs_grid_from_range(2, 6, &plain), 6.0 / 255, 0);
    assert_grid(qs_grid_from_range(-6, -2, &plain), 6.0 / 255, 255);
    assert_grid(qs_grid_from_range(0, 255, &power), 1, 0);
    assert_grid(qs_grid_from_range(0, 6, &weights), 6.0 / 127, 0);
    assert_int_equal(qs_grid_from_range(0, 6, &weights).lowest, -127);
    /* DNNLOWP has 0.1 and its floor of 6.1e-5 for these two. */
    assert_grid(qs_grid_from_range(0, 0, &plain), 0x1p-16, 0);
    assert_grid(qs_grid_from_range(0, 0.001F, &power), 0x1p-17, 0);
}

static void check_near_brute_force(Shape shape, int count, QsGridRule rule, bool by_histogram)
{
    g_autofree float *values = draw_many(shape, count);
    QsDistribution distribution = qs_distribution_of_values(values, count);
    QsGrid grid = by_histogram ? qs_grid_choose(&distribution, &rule)
                               : qs_grid_for_values(values, count, &rule);
    qs_distribution_clear(&distribution);
    bool squared = rule.kind == QS_KIND_L2;
    double found = plain_error(values, count, &grid, squared);
    double best = brute_force(values, count, rule, squared);
    if (found > 1.01 * best)
        fail_msg("%s, shape %d, %d bits: %g against %g", qs_kind_name(rule.kind), shape, rule.bits,
                 found, best);
}

static void searches_on_histograms_match_brute_force(void **state G_GNUC_UNUSED)
{
    const QsGridRule rules[] = {
        {QS_KIND_L2, .bits = 8},
        {QS_KIND_L2, .bits = 4},
        {QS_KIND_L2, .bits = 2},
        {QS_KIND_L2, .bits = 6, .centred = true},
        {QS_KIND_L2, .bits = 5, .power_of_two = true},
        {QS_KIND_L1, .bits = 6, .symmetric = true},
        {QS_KIND_L1, .bits = 8},
    };
    for (Shape shape = 0; shape < SHAPES; shape++)
        for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
            check_near_brute_force(shape, 40000, rules[i], true);
}

static void searches_on_weights_match_brute_force(void **state G_GNUC_UNUSED)
{
    for (Shape shape = 0; shape < SHAPES; shape++)
        for (int bits = 3; bits <= 8; bits++) {
            QsGridRule rule = {QS_KIND_L2, .bits = bits, .is_signed = true};
            check_near_brute_force(shape, 1153, rule, false);
            rule.centred = rule.narrow = true;
            check_near_brute_force(shape, 1153, rule, false);
        }
}

static void greedy_l2_gets_most_of_the_gain(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 50000 };
    for (Shape shape = NORMAL; shape <= RECTIFIED; shape++) {
        g_autofree float *values = draw_many(shape, COUNT);
        double errors[QS_KIND_L2_APPROX + 1];
        for (QsKind kind = QS_KIND_MIN_MAX; kind <= QS_KIND_L2_APPROX; kind++) {
            QsGrid grid = qs_grid_for_values(values, COUNT, &(QsGridRule){kind, .bits = 4});
            errors[kind] = plain_error(values, COUNT, &grid, true);
        }
        assert_true(errors[QS_KIND_L2_APPROX] < (errors[QS_KIND_MIN_MAX] + errors[QS_KIND_L2]) / 2);
    }
}

static void kl_drops_outliers_and_keeps_a_flat_spread(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 200000 };
    const QsGridRule rule = {QS_KIND_KL, .bits = 8};
    g_autofree float *values = draw_many(RECTIFIED, COUNT);
    values[0] = 100;
    QsGrid grid = qs_grid_for_values(values, COUNT, &rule);
    assert_in_range(lrintf(qs_grid_high(&grid)), 3, 20);
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i / COUNT * 2 - 1;
    grid = qs_grid_for_values(values, COUNT, &rule);
    assert_true(qs_grid_low(&grid) < -0.99 && qs_grid_high(&grid) > 0.99);
}

static void percentiles_match_sorting(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 100000 };
    g_autofree float *values = draw_many(NORMAL, COUNT);
    QsGrid grid = qs_grid_for_values(values, COUNT, &(QsGridRule){QS_KIND_PERCENTILE, 99, 16});
    qs_sort_floats(values, COUNT);
    assert_float_equal(qs_grid_low(&grid), values[COUNT / 200], 0.005);
    assert_float_equal(qs_grid_high(&grid), values[COUNT - COUNT / 200], 0.005);

    grid = qs_grid_for_values((float[]){4, -8, NAN, 0, 2, 1}, 6,
                              &(QsGridRule){QS_KIND_PERCENTILE, 75, 16});
    assert_float_equal(qs_grid_low(&grid), -4, 0.001);
    assert_float_equal(qs_grid_high(&grid), 3, 0.001);

    float minima[] = {-1, -11, NAN, -2}, maxima[] = {30, 10, NAN, 20};
    QsDistribution samples = {&(QsBin){-11, 30, 6}, 1, 6, 0, -11, 30, minima, maxima, 4};
    grid = qs_grid_choose(&samples, &(QsGridRule){QS_KIND_SAMPLE_PERCENTILE, .bits = 16});
    assert_float_equal(qs_grid_low(&grid), -10.82, 0.001);
    assert_float_equal(qs_grid_high(&grid), 29.8, 0.001);
}

static void followers_limit_every_kind(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 20000 };
    g_autofree float *values = draw_many(OUTLIERS, COUNT);
    for (QsKind kind = 0; kind < QS_KIND_COUNT; kind++) {
        QsGridRule rule = {kind, .bits = 8, .useful_low = -3, .useful_high = 3};
        QsGrid grid = qs_grid_for_values(values, COUNT, &rule);
        assert_true(qs_grid_low(&grid) > -3.03 && qs_grid_low(&grid) < -2);
        assert_true(qs_grid_high(&grid) < 3.03 && qs_grid_high(&grid) > 2);
        rule = (QsGridRule){kind, .bits = 8, .useful_high = FLT_MAX};
        assert_int_equal(qs_grid_for_values(values, COUNT, &rule).zero_point, 0);
    }
}

static void assert_usable(QsGrid grid, const QsGridRule *rule)
{
    int exponent;
    assert_true(isnormal(grid.scale) && grid.scale > 0);
    assert_true(isfinite(qs_grid_low(&grid)) && isfinite(qs_grid_high(&grid)));
    assert_true(grid.lowest <= grid.zero_point && grid.zero_point <= grid.highest);
    assert_int_equal(grid.highest - grid.lowest + 1 + rule->narrow, 1 << rule->bits);
    assert_true(!rule->power_of_two || frexpf(grid.scale, &exponent) == 0.5F);
    assert_true(!rule->centred || grid.zero_point == (rule->is_signed ? 0 : 1 << (rule->bits - 1)));
}

static void any_values_get_a_usable_grid(void **state G_GNUC_UNUSED)
{
    const float odd[] = {0,        -0.0F,   NAN,     INFINITY, -INFINITY, FLT_MAX,
                         -FLT_MAX, FLT_MIN, -1e-44F, 1,        -2.5F,     1e-30F};
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int trial = 0; trial < 3000; trial++) {
        float values[2500], pool[3];
        int count = trial % 4 ? g_rand_int_range(random, 0, 40) : (int)G_N_ELEMENTS(values);
        for (int i = 0; i < 3; i++)
            pool[i] = odd[g_rand_int_range(random, 0, G_N_ELEMENTS(odd))];
        for (int i = 0; i < count; i++)
            values[i] = pool[i % 3] * (i < 3 ? 1 : (float)g_rand_double(random));
        guint32 choices = g_rand_int(random);
        QsGridRule rule = {
            .kind = trial % QS_KIND_COUNT,
            .bits = g_rand_int_range(random, 2, 17),
            .is_signed = choices & 1,
            .symmetric = choices & 2,
            .centred = choices & 4,
            .narrow = choices & 8,
            .power_of_two = choices & 16,
            .useful_high = choices & 96 ? 0 : FLT_MAX,
        };
        assert_usable(qs_grid_for_values(values, count, &rule), &rule);
    }
}

static void usage_and_drawing_count_values(void **state G_GNUC_UNUSED)
{
    const float values[] = {-9, -1, 0, 0, 0.2F, 1, 2, 3, 8, 9};
    QsDistribution distribution = qs_distribution_of_values(values, 10);
    QsQuantizer quantizer = qs_quantizer_of_grid((QsGrid){1, 2, 0, 7, 3, false});
    QsRangeUsage usage = qs_quantizer_usage(&quantizer, &distribution);
    assert_float_equal(usage.clipped_low, 0.1, 1e-9);
    assert_float_equal(usage.clipped_high, 0.2, 1e-9);
    assert_float_equal(usage.zeroed, 0.125, 1e-9);
    assert_int_equal(usage.levels_used, 8);
    double counts[3];
    qs_distribution_rebin(&distribution, -3, 9, counts, 3);
    assert_memory_equal(counts, ((double[]){4, 3, 2}), sizeof counts);
    qs_distribution_clear(&distribution);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_give_the_worked_scales),
        cmocka_unit_test(searches_on_histograms_match_brute_force),
        cmocka_unit_test(searches_on_weights_match_brute_force),
        cmocka_unit_test(greedy_l2_gets_most_of_the_gain),
        cmocka_unit_test(kl_drops_outliers_and_keeps_a_flat_spread),
        cmocka_unit_test(percentiles_match_sorting),
        cmocka_unit_test(followers_limit_every_kind),
        cmocka_unit_test(any_values_get_a_usable_grid),
        cmocka_unit_test(usage_and_drawing_count_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
