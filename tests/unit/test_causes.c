/* Each cause must see its own signature, planted in the statistics of a small chain of layers, and
 * must keep quiet about healthy ones. Nothing is run. */
#include "core/analysis/causes/cause.h"
#include "core/plan/planner.h"
#include "tests/unit/chain_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { VALUES = 4000, CHANNELS = 8, SAMPLES = 10 };

typedef struct {
    const QsCause *cause;
    int suspect;
    const char *edit;    /* for --set, or NULL */
    const char *op_type; /* in place of the Div's, or NULL */
    /* What is planted in the suspect's input, which is otherwise uniform from -1 to 1. */
    float scale, stray, loud_channel;
    QsLayerResult measured;
    const char *fix; /* the first that it must offer */
} Case;

static const Case cases[] = {
    {&qs_cause_long_tail, CHAIN_CONV, .stray = 50, .fix = "activation_kind=l2"},
    {&qs_cause_channel_spread, CHAIN_CONV, .loud_channel = 10, .fix = "equalize=true"},
    {&qs_cause_power_of_two, CHAIN_CONV, "*:power_of_two=true", .scale = 1.1F, .fix = "kind=l2"},
    {&qs_cause_clipping, CHAIN_CONV, "*:activation_kind=percentile,percentile=99", .stray = 50,
     .fix = "activation_kind=min_max"},
    {&qs_cause_clipping, CHAIN_CONV,
     .measured = {.has_split = true, .split[QS_SOURCE_CLIPPING] = 0.9}, .fix = "mode=dynamic"},
    {&qs_cause_fp16_overflow, CHAIN_CONV, "*:precision=fp16", .scale = 1e5F,
     .fix = "precision=fp32"},
    {&qs_cause_flat_follower, CHAIN_DIV, "@Sigmoid:precision=int8", "Sigmoid", .scale = 40,
     .fix = "followed_by=sigmoid"},
    {&qs_cause_small_values, CHAIN_DIV, "@Log:precision=int8", "Log", .stray = 1000,
     .fix = "precision=fp32"},
    {&qs_cause_saturation, CHAIN_CONV,
     .measured = {.has_stray = true, .stray = {0.9, 10}, .own = {1, 10}}, .fix = "weight_bits=7"},
};

static void plant(QsValueStats *stats, const Case *planted)
{
    float scale = planted->scale > 0 ? planted->scale : 1;
    float values[VALUES];
    for (int i = 0; i < VALUES; i++)
        values[i] = scale * (2 * ((float)i + 0.5F) / VALUES - 1);
    if (planted->stray > 0)
        values[0] = planted->stray;
    for (int i = 0; planted->loud_channel > 0 && i < VALUES; i += CHANNELS)
        values[i] *= planted->loud_channel;
    stats->seen = true;
    stats->shape = (QsShape){2, {VALUES / CHANNELS, CHANNELS}};
    stats->distribution = qs_distribution_of_values(values, VALUES);
    stats->channel_axis = 1;
    stats->channel_count = CHANNELS;
    stats->channel_min = g_new0(float, CHANNELS);
    stats->channel_max = g_new0(float, CHANNELS);
    for (int i = 0; i < VALUES; i++) {
        stats->channel_min[i % CHANNELS] = fminf(stats->channel_min[i % CHANNELS], values[i]);
        stats->channel_max[i % CHANNELS] = fmaxf(stats->channel_max[i % CHANNELS], values[i]);
    }
    QsDistribution *seen = &stats->distribution;
    seen->sample_count = SAMPLES;
    seen->sample_min = g_new(float, SAMPLES);
    seen->sample_max = g_new(float, SAMPLES);
    for (int i = 0; i < SAMPLES; i++) {
        seen->sample_min[i] = seen->min;
        seen->sample_max[i] = planted->stray > 0 && i > 0 ? scale : seen->max;
    }
}

/* The first fix that the cause offers, or NULL if it sees nothing. */
static const char *first_fix(const Case *setting, const Case *planted)
{
    g_autoptr(QsModel) model = chain_model();
    if (setting->op_type) {
        g_free(model->layers[CHAIN_DIV].op_type);
        model->layers[CHAIN_DIV].op_type = g_strdup(setting->op_type);
    }
    g_autoptr(QsCalibration) calibration = qs_calibration_new(model);
    for (int value = 0; value < CHAIN_SHAPE; value++)
        plant(&calibration->values[value], value == setting->suspect - 1 ? planted : &(Case){0});
    g_autoptr(QsConfig) config = qs_config_new(model, qs_target_find(NULL, NULL));
    assert_true(!setting->edit || qs_config_set(config, setting->edit, NULL));
    QsFit *fit = qs_fit_new(model);
    QsPlanner *planner = qs_planner_new(calibration, fit, 1);
    g_autoptr(QsPlan) plan = qs_planner_plan(planner, config, NULL, NULL);
    qs_planner_free(planner);
    qs_fit_free(fit);
    assert_non_null(plan);

    QsLayerResult layers[CHAIN_LENGTH] = {0};
    layers[setting->suspect] = planted->measured;
    QsDiagnosis diagnosis = {.layer = setting->suspect};
    bool found = setting->cause->detect(&(QsEvidence){.plan = plan, .layers = layers},
                                        setting->suspect, &diagnosis);
    const char *fix = found ? diagnosis.fixes[0].assignments : NULL;
    qs_diagnosis_clear(&diagnosis);
    return fix;
}

static void a_cause_finds_its_planted_fault(G_GNUC_UNUSED void **state)
{
    for (const Case *each = cases; each < cases + G_N_ELEMENTS(cases); each++) {
        const char *fix = first_fix(each, each);
        if (g_strcmp0(fix, each->fix) != 0)
            fail_msg("%s offers %s, not %s", each->cause->name, fix ? fix : "nothing", each->fix);
    }
}

static void a_cause_keeps_quiet_without_it(G_GNUC_UNUSED void **state)
{
    /* This range fills a power-of-two grid, and the error is not from clipping. */
    const Case healthy = {.scale = 0.98F, .measured.has_split = true};
    for (const Case *each = cases; each < cases + G_N_ELEMENTS(cases); each++)
        if (first_fix(each, &healthy))
            fail_msg("%s sees a fault in healthy values", each->cause->name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cause_finds_its_planted_fault),
        cmocka_unit_test(a_cause_keeps_quiet_without_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
