#include "core/tune/lifts.h"

#include "core/analysis/causes/cause.h"
#include "core/analysis/fix_text.h"

#include <math.h>

/* A layer with less than this share of all impact is not worth a sweep at each edit. */
static const double LEAST_MEASURED_SHARE = 0.002;
/* What 16 bits leave of a layer's noise where that is not measured: fp16 has three more bits than
 * int8 at the top of its range, and more below. */
static const double LEFT_AT_16_BITS = 1e-3;
/* Likewise for 8 bits in place of 4-bit blocks: four more bits, on a range up to twice as wide. */
static const double LEFT_AT_8_BITS = 1.0 / 64;
/* A thrifty lift removes this share of the noise per share of time: 0.3 dB for a tenth. */
static const double LEAST_RETURN = 0.7;
static const double ROUNDING_SLACK = 1e-9; /* of a sum of noises */
static const double LEAST_PRICE = 1e-9;    /* stands for free, in a ratio */

/* The first two remove one source of a layer's noise each. The others are modes and precisions. */
enum {
    EDIT_MUL,
    EDIT_OUTPUT,
    EDIT_STATIC,
    EDIT_DYNAMIC,
    EDIT_WEIGHT_ONLY,
    EDIT_WIDE_DATA,
    EDIT_INT16,
    EDIT_FP16,
    EDIT_FP32,
    EDIT_COUNT
};

static const char *const edits[EDIT_COUNT] = {
    [EDIT_MUL] = "equalize=true",
    [EDIT_OUTPUT] = "dequantize_output=true",
    [EDIT_STATIC] = "mode=static",
    [EDIT_DYNAMIC] = "mode=dynamic",
    [EDIT_WEIGHT_ONLY] = "mode=weight_only",
    [EDIT_WIDE_DATA] = ("activation_bits=16," QS_WIDE_RANGES),
    [EDIT_INT16] = ("precision=int16," QS_WIDE_RANGES),
    [EDIT_FP16] = "precision=fp16,activation_bits=auto",
    [EDIT_FP32] = "precision=fp32",
};

/* A config with some lifts, and what they leave of each layer's noise. */
typedef struct {
    QsConfig *config;
    double *left;
    double noise;
    QsConfigCost cost;
} LiftState;

struct QsLiftOrder {
    const QsTuner *tuner;
    const QsModel *model;
    bool cheap_only;
    int samples;
    QsConfig *unlifted;          /* the base, with every output unrounded that a kernel rounds */
    double *impacts;             /* per layer, under that */
    double total_impact;         /* their sum */
    double *output_noise;        /* per layer: what rounding such an output adds */
    double *left_by[EDIT_COUNT]; /* per layer: its impact after the edit; NaN where not offered */
    GArray *candidates, *taken;  /* of QsLift */
    LiftState state;
};

static void lift_clear(void *lift)
{
    g_array_unref(((QsLift *)lift)->layers);
}

static GArray *lift_array_new(void)
{
    GArray *lifts = g_array_new(false, false, sizeof(QsLift));
    g_array_set_clear_func(lifts, lift_clear);
    return lifts;
}

static void state_clear(LiftState *state)
{
    g_clear_pointer(&state->config, qs_config_free);
    g_clear_pointer(&state->left, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LiftState, state_clear)

/* The layer that computes a data operand, through any movers; else QS_NONE. */
static int origin_of(const QsModel *model, int layer, int operand)
{
    const QsOperand *read = &model->layers[layer].operands[operand];
    return read->use == QS_USE_DATA ? qs_value_origin(model, read->value) : QS_NONE;
}

/* Whether the layer's kernel rounds its output, whatever the precision of its readers. */
static bool rounds_for_kernel(const QsTuner *tuner, const QsConfig *config, int layer)
{
    return layer != QS_NONE && tuner->traits[layer].needs_rounding &&
           config->layers[layer].dequantize_output != QS_YES &&
           config->layers[layer].mode == QS_MODE_STATIC &&
           qs_settings_in_bytes(&config->layers[layer]);
}

static bool arrives_rounded(const QsTuner *tuner, const QsConfig *config, int layer, int operand)
{
    return rounds_for_kernel(tuner, config, origin_of(config->model, layer, operand));
}

/* Whether the layer's weights are in blocks to meet a size limit, which a lift then undoes. */
static bool is_shrunk(const QsTuner *tuner, int layer)
{
    return qs_tuner_wants_size(tuner) && tuner->base->layers[layer].block_size;
}

static bool apply_edit(const QsTuner *tuner, int edit, int layer, QsSettings *settings)
{
    bool widens = edit >= EDIT_STATIC && is_shrunk(tuner, layer);
    /* A table has one scale otherwise, so blocks give it much for 3% more bytes. */
    bool is_table = tuner->base->model->layers[layer].role == QS_ROLE_EMBEDDING;
    g_autofree char *assignments =
        g_strconcat(widens ? "weight_bits=auto,block_size=off," : "", edits[edit],
                    is_table && edit == EDIT_WEIGHT_ONLY ? ",block_size=128" : "", NULL);
    return qs_space_edit(&tuner->space, layer, settings, assignments);
}

static void apply_lift(const QsTuner *tuner, const QsLift *lift, QsConfig *config)
{
    for (guint i = 0; i < lift->layers->len; i++) {
        int layer = g_array_index(lift->layers, int, i);
        apply_edit(tuner, lift->edit, layer, &config->layers[layer]);
    }
    for (guint i = 0; lift->frees_inputs && i < lift->layers->len; i++) {
        int layer = g_array_index(lift->layers, int, i);
        for (int k = 0; k < config->model->layers[layer].operand_count; k++)
            if (arrives_rounded(tuner, config, layer, k))
                qs_space_set(&tuner->space, config, origin_of(config->model, layer, k),
                             edits[EDIT_OUTPUT]);
    }
}

QsConfig *qs_lifted_config(const QsTuner *tuner, const QsConfig *remedies, const GArray *lifts,
                           const bool *taken, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(remedies);
    for (guint i = 0; i < lifts->len; i++)
        if (!taken || taken[i])
            apply_lift(tuner, &g_array_index(lifts, QsLift, i), config);
    return qs_tuner_keep_kernels(tuner, config, error) ? g_steal_pointer(&config) : NULL;
}

/* Whether leaving int8 loses the layer neither a kernel for its multiplications nor a form that the
 * user chose for another reason, such as 4-bit weights alone. */
static bool is_cheap(const QsLiftOrder *order, int index)
{
    const QsTuner *tuner = order->tuner;
    const QsLayer *layer = &order->model->layers[index];
    const QsSettings *settings = &tuner->base->layers[index];
    if (!qs_layer_is_heavy(layer))
        return true;
    return layer->role != QS_ROLE_EMBEDDING && !tuner->traits[index].has_kernel &&
           settings->mode == QS_MODE_STATIC && qs_settings_activation_bits(settings) == 8 &&
           qs_settings_weight_bits(settings) == 8 && tuner->cost != QS_COST_SIZE;
}

static bool is_quantized(const QsLiftOrder *order, int layer)
{
    QsRole role = order->model->layers[layer].role;
    return role != QS_ROLE_NONE && role != QS_ROLE_INPUT && role != QS_ROLE_MOVER &&
           qs_settings_is_integer(&order->tuner->base->layers[layer]);
}

static bool is_allowed(const QsLiftOrder *order, int layer, int edit)
{
    QsSettings settings = order->tuner->base->layers[layer];
    return is_quantized(order, layer) && apply_edit(order->tuner, edit, layer, &settings);
}

static bool leaves_the_model(const QsModel *model, int layer)
{
    return model->layers[layer].output_count > 0 &&
           model->links[model->layers[layer].outputs[0]].leaves_block;
}

/* Weights alone have no integer kernel, so they are for layers that have none anyway, and for a
 * search that saves bytes. */
static bool is_mode_offered(const QsLiftOrder *order, int index, int edit)
{
    const QsTuner *tuner = order->tuner;
    const QsLayer *layer = &order->model->layers[index];
    bool is_table = layer->role == QS_ROLE_EMBEDDING;
    if (qs_layer_find_operand(layer, QS_USE_WEIGHTS) == QS_NONE)
        return false;
    if (edit == EDIT_WEIGHT_ONLY)
        return is_cheap(order, index) || (!order->cheap_only && tuner->cost == QS_COST_SIZE &&
                                          (!is_table || qs_tuner_wants_size(tuner)));
    if (order->cheap_only || is_table)
        return false;
    if (edit == EDIT_STATIC)
        return is_shrunk(tuner, index);
    return qs_tuner_may_be_dynamic(tuner, index) &&
           (tuner->base->layers[index].mode == QS_MODE_STATIC || is_shrunk(tuner, index));
}

static bool is_offered(const QsLiftOrder *order, int layer, int edit)
{
    const QsLayerTraits *traits = &order->tuner->traits[layer];
    bool may_use_floats = order->tuner->space.precisions >> QS_PRECISION_FP32 & 1;
    if (!is_allowed(order, layer, edit))
        return false;
    if (edit == EDIT_MUL)
        return traits->needs_mul && !order->cheap_only;
    if (edit == EDIT_OUTPUT)
        return may_use_floats && !order->cheap_only &&
               (traits->needs_rounding || leaves_the_model(order->model, layer));
    if (edit < EDIT_WIDE_DATA)
        return is_mode_offered(order, layer, edit) && (may_use_floats || edit != EDIT_WEIGHT_ONLY);
    if (!is_cheap(order, layer))
        return !order->cheap_only;
    /* Nothing is won by taking a cheap layer only part of the way. */
    for (int further = edit + 1; further < EDIT_COUNT; further++)
        if (is_allowed(order, layer, further))
            return false;
    return true;
}

/* Whether the precision is cheaper than fp32 at all. Most CPU runtimes have no 16-bit kernels. */
static bool pays(const QsLiftOrder *order, int edit, bool *is_cheaper, GError **error)
{
    const QsTuner *tuner = order->tuner;
    const int compared[] = {edit, EDIT_FP32};
    double prices[G_N_ELEMENTS(compared)];
    for (size_t i = 0; i < G_N_ELEMENTS(compared); i++) {
        g_autoptr(QsConfig) config = qs_config_copy(tuner->base);
        bool changed = qs_space_set_all(&tuner->space, config, true, edits[compared[i]]);
        qs_space_set_all(&tuner->space, config, false, edits[compared[i]]);
        g_autoptr(QsPlan) plan = qs_tuner_sketch(tuner, config, error);
        if (!plan)
            return false;
        prices[i] = changed ? qs_plan_cost(plan, tuner->cost).price : INFINITY;
    }
    *is_cheaper = prices[0] <= prices[1];
    return true;
}

static bool sweep(const QsLiftOrder *order, const QsConfig *config, const bool *wanted,
                  double *impacts, GError **error)
{
    g_autofree QsImpact *measured = g_new0(QsImpact, order->model->layer_count);
    QsSweepCase only = {.config = config, .wanted = wanted, .impacts = measured};
    if (!qs_sweep_run(order->tuner->validation,
                      &(QsSweep){.cases = &only, .count = 1, .samples = order->samples}, error))
        return false;
    for (int i = 0; i < order->model->layer_count; i++)
        if (wanted[i])
            impacts[i] = measured[i].whole;
    return true;
}

static bool measure_edit(QsLiftOrder *order, int edit, GError **error)
{
    bool is_precision = edit >= EDIT_WIDE_DATA, is_useful = true;
    if (is_precision && edit != EDIT_FP32 && !pays(order, edit, &is_useful, error))
        return false;
    g_autoptr(QsConfig) config = qs_config_copy(order->unlifted);
    g_autofree bool *wanted = g_new0(bool, order->model->layer_count);
    double *left = order->left_by[edit] = g_new(double, order->model->layer_count);
    bool any_wanted = false;
    for (int i = 0; i < order->model->layer_count; i++) {
        left[i] = NAN;
        if (!is_offered(order, i, edit) || (!is_useful && !is_cheap(order, i)))
            continue;
        bool is_unrounded = edit == EDIT_OUTPUT && order->tuner->traits[i].needs_rounding;
        wanted[i] = edit != EDIT_FP32 && (!order->cheap_only || edit == EDIT_WEIGHT_ONLY) &&
                    !is_unrounded && order->impacts[i] > LEAST_MEASURED_SHARE * order->total_impact;
        if (wanted[i])
            any_wanted |= apply_edit(order->tuner, edit, i, &config->layers[i]);
        else if (edit == EDIT_OUTPUT)
            left[i] = order->impacts[i]; /* its gain, if any, is the output_noise */
        else if (edit == EDIT_WEIGHT_ONLY && is_shrunk(order->tuner, i))
            left[i] = LEFT_AT_8_BITS * order->impacts[i];
        else if (edit >= EDIT_INT16)
            left[i] = edit == EDIT_FP32 ? 0 : LEFT_AT_16_BITS * order->impacts[i];
    }
    return !any_wanted || sweep(order, config, wanted, left, error);
}

/* Marks the layers whose kernel rounds a result that a lift, or the model, may want unrounded. */
static void find_rounded_outputs(const QsLiftOrder *order, bool *rounded)
{
    const QsTuner *tuner = order->tuner;
    for (int i = 0; i < order->model->layer_count; i++) {
        rounded[i] = !order->cheap_only && rounds_for_kernel(tuner, tuner->base, i);
        for (int k = 0; is_cheap(order, i) && k < order->model->layers[i].operand_count; k++)
            if (is_quantized(order, i) && arrives_rounded(tuner, tuner->base, i, k))
                rounded[origin_of(order->model, i, k)] = true;
    }
}

static bool measure_outputs(const QsLiftOrder *order, const bool *rounded, GError **error)
{
    g_autoptr(QsConfig) config = qs_config_copy(order->unlifted);
    for (int i = 0; i < order->model->layer_count; i++)
        if (rounded[i])
            config->layers[i].dequantize_output = QS_NO;
    if (!sweep(order, config, rounded, order->output_noise, error))
        return false;
    for (int i = 0; i < order->model->layer_count; i++)
        order->output_noise[i] = fmax(order->output_noise[i] - order->impacts[i], 0);
    return true;
}

static bool measure(QsLiftOrder *order, GError **error)
{
    const QsTuner *tuner = order->tuner;
    g_autofree bool *wanted = g_new(bool, order->model->layer_count);
    g_autofree bool *rounded = g_new0(bool, order->model->layer_count);
    find_rounded_outputs(order, rounded);
    for (int i = 0; i < order->model->layer_count; i++) {
        wanted[i] =
            rounded[i] || (is_quantized(order, i) && (!order->cheap_only || is_cheap(order, i)));
        if (rounded[i])
            order->unlifted->layers[i].dequantize_output = QS_YES;
    }
    QsSweep all = {.cases = &(QsSweepCase){.wanted = wanted}, .count = 1};
    order->samples = (int)qs_sweep_affordable(tuner->validation, &all, QS_WORK_LIFT_SWEEP);
    qs_progress_advance(tuner->progress, "weighing lifts", 0, EDIT_COUNT + 1);
    if (!sweep(order, order->unlifted, wanted, order->impacts, error) ||
        !measure_outputs(order, rounded, error))
        return false;
    for (int i = 0; i < order->model->layer_count; i++)
        order->total_impact += order->impacts[i];
    for (int edit = 0; edit < EDIT_COUNT; edit++) {
        qs_progress_advance(tuner->progress, "weighing lifts", edit + 1, EDIT_COUNT + 1);
        if (!measure_edit(order, edit, error))
            return false;
    }
    return true;
}

static void offer(QsLiftOrder *order, GArray *layers, int edit)
{
    bool any_rounded = false;
    for (guint i = 0; i < layers->len; i++) {
        int layer = g_array_index(layers, int, i);
        for (int k = 0; k < order->model->layers[layer].operand_count; k++)
            any_rounded |= arrives_rounded(order->tuner, order->tuner->base, layer, k);
    }
    bool may_free = any_rounded && edit != EDIT_OUTPUT && !order->cheap_only;
    for (int frees = 0; frees <= may_free; frees++) {
        QsLift lift = {.layers = g_array_ref(layers), .edit = edit, .frees_inputs = frees};
        g_array_append_val(order->candidates, lift);
    }
}

static int noisier_first(const void *a, const void *b, void *user)
{
    const QsLiftOrder *order = user;
    int first = *(const int *)a, second = *(const int *)b;
    double x = order->impacts[first] + order->output_noise[first];
    double y = order->impacts[second] + order->output_noise[second];
    return x == y ? first - second : (x < y) - (x > y);
}

/* Pricing a lift plans the whole model. So that the time stays linear in the layers, only the
 * noisiest are offered singly, and the others in groups of neighbours, the cheap ones apart. */
static void offer_layers(QsLiftOrder *order, int edit)
{
    const guint most_single = 96, most_groups = 32;
    g_autoptr(GArray) offered = qs_group_new();
    for (int layer = 0; layer < order->model->layer_count; layer++)
        if (!isnan(order->left_by[edit][layer]))
            g_array_append_val(offered, layer);
    g_array_sort_with_data(offered, noisier_first, order);
    g_autofree bool *is_single = g_new0(bool, order->model->layer_count);
    guint singles = MIN(offered->len, most_single);
    for (guint i = 0; i < singles; i++)
        is_single[g_array_index(offered, int, i)] = true;
    guint size = (offered->len - singles + most_groups - 1) / most_groups;
    GArray *groups[] = {qs_group_new(), qs_group_new(), qs_group_new()};
    for (int layer = 0; layer < order->model->layer_count; layer++) {
        if (isnan(order->left_by[edit][layer]))
            continue;
        GArray **group = &groups[is_single[layer] ? 2 : is_cheap(order, layer)];
        g_array_append_val(*group, layer);
        if (is_single[layer] || (*group)->len == size) {
            offer(order, *group, edit);
            g_array_unref(*group);
            *group = qs_group_new();
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) {
        if (groups[i]->len > 0)
            offer(order, groups[i], edit);
        g_array_unref(groups[i]);
    }
}

static int run_of(const int *parents, int layer)
{
    while (parents[layer] != layer)
        layer = parents[layer];
    return layer;
}

/* One float layer among int8 ones pays for conversions on both sides, which a whole run of them
 * between multiplying layers pays only once. So such runs are offered too. */
static void offer_runs(QsLiftOrder *order, int edit)
{
    const QsModel *model = order->model;
    g_autofree int *parents = g_new(int, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        parents[i] = i;
        for (int k = 0; is_cheap(order, i) && k < model->layers[i].operand_count; k++) {
            int origin = origin_of(model, i, k);
            if (origin != QS_NONE && is_cheap(order, origin))
                parents[run_of(parents, origin)] = i;
        }
    }
    for (int i = model->layer_count - 1; i >= 0; i--)
        parents[i] = parents[parents[i]];
    for (int last = 0; last < model->layer_count; last++) {
        g_autoptr(GArray) layers = qs_group_new();
        for (int i = 0; parents[last] == last && i <= last; i++)
            if (parents[i] == last && !isnan(order->left_by[edit][i]))
                g_array_append_val(layers, i);
        if (layers->len > 1)
            offer(order, layers, edit);
    }
}

/* A reader's impact includes the rounding of its input. Once the reader has no use for that
 * rounding, it is the producer's doing. */
static double unwanted_rounding_noise(const QsLiftOrder *order, const QsPlan *plan)
{
    const QsModel *model = order->model;
    g_autofree bool *is_unwanted = g_new0(bool, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayerPlan *planned = &plan->layers[i];
        is_unwanted[i] = leaves_the_model(model, i);
        for (int k = 0; k < model->layers[i].operand_count; k++)
            if (origin_of(model, i, k) != QS_NONE &&
                (planned->precision != QS_PRECISION_INT8 ||
                 planned->operands[k].rounding.form != QS_ROUND_NONE))
                is_unwanted[origin_of(model, i, k)] = true;
    }
    double noise = 0;
    for (int i = 0; i < model->layer_count; i++)
        if (is_unwanted[i] && rounds_for_kernel(order->tuner, plan->config, i))
            noise += order->output_noise[i];
    return noise;
}

/* Sets the state's noise and cost. */
static bool predict(const QsLiftOrder *order, LiftState *state, GError **error)
{
    g_autoptr(QsPlan) plan = qs_tuner_sketch(order->tuner, state->config, error);
    if (!plan)
        return false;
    state->cost = qs_plan_cost(plan, order->tuner->cost);
    state->noise = unwanted_rounding_noise(order, plan);
    for (int i = 0; i < order->model->layer_count; i++)
        state->noise += state->left[i];
    return true;
}

/* Makes next the state after the lift, and sets the lift's gain and price. */
static bool try_lift(const QsLiftOrder *order, QsLift *lift, LiftState *next, GError **error)
{
    const LiftState *now = &order->state;
    next->config = qs_config_copy(now->config);
    next->left = g_memdup2(now->left, sizeof *now->left * (size_t)order->model->layer_count);
    apply_lift(order->tuner, lift, next->config);
    for (guint i = 0; i < lift->layers->len; i++) {
        int layer = g_array_index(lift->layers, int, i);
        double left = order->left_by[lift->edit][layer];
        if (qs_settings_equal(&now->config->layers[layer], &next->config->layers[layer]))
            continue;
        next->left[layer] = lift->edit >= EDIT_STATIC
                                ? left
                                : next->left[layer] * fmin(left / order->impacts[layer], 1);
    }
    if (!predict(order, next, error))
        return false;
    lift->gain = now->noise - next->noise;
    lift->price = next->cost.price - now->cost.price;
    return true;
}

/* The config that lifts are priced on. Remedies that cost no time only slow the planner down. */
static QsConfig *pricing_config(const QsLiftOrder *order)
{
    QsConfig *config = qs_config_copy(order->tuner->base);
    for (int i = 0; i < order->model->layer_count; i++) {
        QsSettings *settings = &config->layers[i];
        settings->equalize &= order->tuner->traits[i].needs_mul;
        if (order->tuner->traits[i].needs_rounding && settings->dequantize_output == QS_AUTO)
            settings->dequantize_output = QS_NO;
    }
    return config;
}

QsLiftOrder *qs_lift_order_new(const QsTuner *tuner, bool cheap_only, GError **error)
{
    int count = tuner->base->model->layer_count;
    g_autoptr(QsLiftOrder) order = g_new(QsLiftOrder, 1);
    *order = (QsLiftOrder){
        .tuner = tuner,
        .model = tuner->base->model,
        .cheap_only = cheap_only,
        .unlifted = qs_config_copy(tuner->base),
        .output_noise = g_new0(double, count),
        .impacts = g_new0(double, count),
        .candidates = lift_array_new(),
        .taken = lift_array_new(),
    };
    if (!measure(order, error))
        return NULL;
    for (int edit = 0; edit < EDIT_COUNT; edit++) {
        offer_layers(order, edit);
        if (edit >= EDIT_INT16)
            offer_runs(order, edit);
    }
    order->state = (LiftState){.config = pricing_config(order),
                               .left = g_memdup2(order->impacts, sizeof(double) * (size_t)count)};
    return predict(order, &order->state, error) ? g_steal_pointer(&order) : NULL;
}

void qs_lift_order_free(QsLiftOrder *order)
{
    for (int edit = 0; edit < EDIT_COUNT; edit++)
        g_free(order->left_by[edit]);
    state_clear(&order->state);
    g_array_unref(order->candidates);
    g_array_unref(order->taken);
    qs_config_free(order->unlifted);
    g_free(order->impacts);
    g_free(order->output_noise);
    g_free(order);
}

/* Gain over price; 0 for a lift that is not to be taken. */
static double yield_of(const QsLiftOrder *order, const QsLift *lift, const LiftState *next,
                       QsCostLimits limits, bool is_thrifty)
{
    const LiftState *now = &order->state;
    bool fits = next->cost.time <= fmax(limits.most_time, now->cost.time) &&
                next->cost.share >= fmin(limits.least_share, now->cost.share) &&
                next->cost.sizes.all <= fmax(limits.most_bytes, now->cost.sizes.all) &&
                next->cost.sizes.tables <= limits.most_table_bytes;
    /* No limit on kernels guards a layer that has none, and in fp32 it would be faster too. */
    int layer = g_array_index(lift->layers, int, 0);
    fits &= !is_thrifty || lift->edit < EDIT_WIDE_DATA || is_cheap(order, layer) ||
            order->tuner->traits[layer].has_kernel;
    double added_time = (next->cost.time - now->cost.time) / order->tuner->plain.time;
    if (!fits || !(lift->gain > ROUNDING_SLACK * now->noise) ||
        (is_thrifty && lift->gain < LEAST_RETURN * added_time * now->noise))
        return 0;
    return lift->gain / fmax(lift->price, LEAST_PRICE);
}

/* A lift changes the gain and price of those on the same and on neighbouring layers. */
static void mark_neighbours(const QsLiftOrder *order, const QsLift *lift, double *yields)
{
    const QsModel *model = order->model;
    g_autofree bool *touched = g_new0(bool, model->layer_count);
    for (guint i = 0; i < lift->layers->len; i++) {
        int layer = g_array_index(lift->layers, int, i);
        touched[layer] = true;
        for (int k = 0; k < model->layers[layer].operand_count; k++)
            if (origin_of(model, layer, k) != QS_NONE)
                touched[origin_of(model, layer, k)] = true;
    }
    for (guint at = 0; at < order->candidates->len; at++) {
        const GArray *layers = g_array_index(order->candidates, QsLift, at).layers;
        for (guint i = 0; i < layers->len && isfinite(yields[at]); i++) {
            int layer = g_array_index(layers, int, i);
            bool is_near = touched[layer];
            for (int k = 0; k < model->layers[layer].operand_count; k++)
                is_near |=
                    origin_of(model, layer, k) != QS_NONE && touched[origin_of(model, layer, k)];
            yields[at] = is_near ? INFINITY : yields[at];
        }
    }
}

/* Lazy greedy: a candidate keeps its last yield until it comes out on top, and is then priced again
 * before it is taken. An infinite yield is one that is yet to be priced. */
GArray *qs_lift_order_extend(QsLiftOrder *order, QsCostLimits limits, bool is_thrifty,
                             GError **error)
{
    guint count = order->candidates->len;
    g_autofree double *yields = g_new(double, count);
    for (guint i = 0; i < count; i++)
        yields[i] = INFINITY;
    for (;;) {
        guint best = 0;
        for (guint i = 1; i < count; i++)
            best = yields[i] > yields[best] ? i : best;
        if (count == 0 || yields[best] <= 0)
            return g_array_ref(order->taken);
        QsLift lift = g_array_index(order->candidates, QsLift, best);
        g_auto(LiftState) next = {0};
        if (!qs_progress_check(order->tuner->progress, error) ||
            !try_lift(order, &lift, &next, error))
            return NULL;
        double expected = yields[best];
        yields[best] = fmin(yield_of(order, &lift, &next, limits, is_thrifty), G_MAXDOUBLE);
        if (yields[best] < expected)
            continue;
        LiftState before = order->state;
        order->state = next;
        next = before;
        g_array_ref(lift.layers);
        g_array_append_val(order->taken, lift);
        mark_neighbours(order, &lift, yields);
    }
}
