#include "core/runtime/fixes.h"

#include "core/analysis/fix_text.h"
#include "core/runtime/departure.h"
#include "core/runtime/measure.h"

/* Each costs several passes over the samples in the runtime. */
enum { MOST_FINDINGS = 3 };

typedef struct {
    const char *key, *value;
    bool every_layer;
} Fix;

/* The mildest first. Narrower weights cure kernels whose pairs of products saturate, as on x86
 * without VNNI; in float, a layer leaves whatever kernel is at fault. */
static const Fix fixes[] = {
    {.key = "weight_bits", .value = "7"},
    {.key = "weight_bits", .value = "7", .every_layer = true},
    {.key = "precision", .value = "fp32"},
};

/* A plan's headline on both sides. */
typedef struct {
    QsPlan *plan;
    double simulated_db, actual_db;
} FixFigures;

static bool agree(const FixFigures *figures)
{
    return !qs_departs(figures->actual_db, figures->simulated_db);
}

static bool simulate(QsEngine *engine, FixFigures *figures, const QsProgress *progress,
                     GError **error)
{
    QsSamples all = {.count = engine->evaluator->dataset->count};
    g_autofree QsScore *scores =
        qs_engine_score(engine, NULL, &figures->plan, 1, all, progress, error);
    if (scores)
        figures->simulated_db = qs_judge_sqnr_db(engine->evaluator->judge, scores);
    return scores != NULL;
}

/* Marks the layers that it changes. Returns NULL if there are none, or the target forbids it. */
static QsConfig *apply(const QsPlan *plan, const Fix *fix, int departed, bool *changed)
{
    g_autoptr(QsConfig) config = qs_config_copy(plan->config);
    for (int row = 0; row < plan->model->row_count; row++) {
        int layer = plan->model->rows[row];
        bool narrows = g_str_equal(fix->key, "weight_bits");
        changed[layer] = (fix->every_layer || layer == departed) &&
                         (!narrows || (qs_plan_product_bits(plan, layer) == 8 &&
                                       qs_layer_find_operand(&plan->model->layers[layer],
                                                             QS_USE_WEIGHTS) != QS_NONE));
        if (changed[layer])
            qs_settings_set(&config->layers[layer], fix->key, fix->value, NULL);
    }
    return changed[departed] && qs_config_check(config, NULL) ? g_steal_pointer(&config) : NULL;
}

/* Gives the finding the mildest fix that no later one clearly beats, and moves figures on to it. */
static bool find_fix(QsRunner *runner, QsEngine *engine, FixFigures *figures, QsFinding *finding,
                     GError **error)
{
    g_autoptr(QsPlan) start = qs_plan_ref(figures->plan);
    g_autofree bool *changed = g_new0(bool, engine->model->layer_count);
    finding->sqnr_db_before = finding->sqnr_db_after = figures->actual_db;
    for (const Fix *fix = fixes; fix < fixes + G_N_ELEMENTS(fixes) && !agree(figures); fix++) {
        g_autoptr(QsConfig) config = apply(start, fix, finding->layer, changed);
        if (!config)
            continue;
        g_autoptr(QsPlan) plan = qs_engine_plan(engine, config, runner->progress, error);
        g_autoptr(QsResult) result =
            plan ? qs_runner_judge(runner, engine->evaluator, plan, error) : NULL;
        if (!result)
            return false;
        if (result->sqnr_db < figures->actual_db + QS_DEPARTURE_DB)
            continue;
        qs_plan_unref(figures->plan);
        figures->plan = qs_plan_ref(plan);
        figures->actual_db = finding->sqnr_db_after = result->sqnr_db;
        finding->int8_mac_share = plan->int8_mac_share;
        g_autoptr(GStrvBuilder) words = g_strv_builder_new();
        g_autofree char *assignment = g_strjoin("=", fix->key, fix->value, NULL);
        qs_fix_text_add(words, start->config, changed, assignment, false);
        g_strfreev(finding->fix);
        finding->fix = g_strv_builder_end(words);
        if (!simulate(engine, figures, runner->progress, error))
            return false;
    }
    return true;
}

static const QsNode *find_random_node(const QsGraph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].op && graph->nodes[i].op->is_random)
            return &graph->nodes[i];
    return NULL;
}

static bool explain(QsResult *result, QsRunner *runner, QsEngine *engine, FixFigures *figures,
                    GError **error)
{
    if (!simulate(engine, figures, runner->progress, error))
        return false;
    if (qs_departs(figures->simulated_db, figures->actual_db)) {
        qs_result_add_note(result,
                           "the runtime is %.1f dB better than simulated; in a sensitive model "
                           "that can be chance, so confirm it on more samples",
                           figures->actual_db - figures->simulated_db);
        return qs_note_skipped_roundings(runner, engine->evaluator, figures->plan, result, error);
    }
    const QsNode *random = agree(figures) ? NULL : find_random_node(engine->model->graph);
    if (random) {
        qs_result_add_note(
            result,
            "%s '%s' draws other numbers in the runtime, which count as error there; "
            "turn the model's noise off to measure the quantization alone",
            random->op_type, random->name);
        return true;
    }
    g_autofree char *where = g_strconcat("in ", runner->name, NULL);
    while (!agree(figures) && result->finding_count < MOST_FINDINGS) {
        QsDeparture departure;
        if (!qs_departure_in_runtime(runner, engine->evaluator, figures->plan, &departure, error))
            return false;
        if (departure.layer == QS_NONE) {
            qs_result_add_note(result,
                               "%sthe runtime is %.1f dB worse than simulated, but no single layer "
                               "shows it; the cause may be a fusion of layers, or too few samples",
                               result->finding_count ? "with those fixes " : "",
                               figures->simulated_db - figures->actual_db);
            return qs_note_skipped_roundings(runner, engine->evaluator, figures->plan, result,
                                             error);
        }
        QsFinding *finding = qs_departure_add_finding(&departure, where, result);
        if (!find_fix(runner, engine, figures, finding, error))
            return false;
        if (!*finding->fix)
            break;
    }
    return true;
}

bool qs_deployed_explain(QsDeployed *deployed, QsRunner *runner, QsEngine *engine, GError **error)
{
    FixFigures figures = {.plan = qs_plan_ref(deployed->result->plan),
                          .actual_db = deployed->result->sqnr_db};
    bool done = explain(deployed->result, runner, engine, &figures, error);
    qs_plan_unref(figures.plan);
    return done;
}
