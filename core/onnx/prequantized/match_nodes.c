/* Finds a node's counterpart. Other tools rename, fuse and drop nodes, so names only choose among
 * the nodes that read the right tensors. */
#include "core/onnx/prequantized/matching.h"

#include <math.h>

#define MOST_STEPS 12 /* of their nodes between two layers */
#define NAME_POINTS 2
#define CERTAIN (MOST_STEPS + NAME_POINTS) /* the right name, reading the right tensors */

static bool is_claimed(const QsMatching *matching, const QsNode *theirs)
{
    return matching->claimed[theirs - matching->coded->graph->nodes];
}

void qs_matching_claim(const QsMatching *matching, const QsNode *theirs)
{
    matching->claimed[theirs - matching->coded->graph->nodes] = true;
}

/* The 16-bit format that a Cast rounds to, or NULL. */
static const QsNumberFormat *casts_to_half(const QsNode *theirs)
{
    int64_t to = qs_node_is(theirs, "Cast") ? qs_node_int(theirs, "to", 0) : 0;
    return to == QS_FLOAT16 ? &qs_number_fp16 : to == QS_BFLOAT16 ? &qs_number_bf16 : NULL;
}

static bool converts(const QsNode *theirs)
{
    return g_str_has_suffix(theirs->op_type, "uantizeLinear") || casts_to_half(theirs);
}

static const QsTensor *factor_of(const QsMatching *matching, const QsNode *theirs, int position)
{
    const QsTensor *factor = qs_node_constant(matching->coded->graph, theirs, position);
    return qs_node_is(theirs, "Mul") && factor && factor->type == QS_FLOAT32 ? factor : NULL;
}

/* The input that a node hands on, if it is one that tools put between layers; else QS_NONE. */
static int handed_on(const QsMatching *matching, const QsNode *theirs)
{
    if (is_claimed(matching, theirs))
        return QS_NONE;
    if (factor_of(matching, theirs, 0))
        return theirs->inputs[1];
    bool passes = converts(theirs) || factor_of(matching, theirs, 1) ||
                  qs_node_is_any(theirs, QS_OPS("Clip", "Reshape", "Flatten")) ||
                  (qs_node_is(theirs, "Sum") && theirs->input_count == 1);
    return passes ? theirs->inputs[0] : QS_NONE;
}

/* A clip to a power of two of the codes is how a narrower width is written. */
static void narrow(QsRounding *rounding, double low, double high)
{
    QsGrid *grid = &rounding->grid;
    if (rounding->form != QS_ROUND_STATIC)
        return;
    double lowest = rint(low / grid->scale) + grid->zero_point;
    double highest = rint(high / grid->scale) + grid->zero_point;
    for (int bits = grid->bits; bits >= 2; bits--) {
        int start = grid->is_signed ? -(1 << (bits - 1)) : 0;
        if (highest == start + (1 << bits) - 1 && (lowest == start || lowest == start + 1)) {
            *grid = (QsGrid){.scale = grid->scale,
                             .zero_point = grid->zero_point,
                             .lowest = (int)lowest,
                             .highest = (int)highest,
                             .bits = bits,
                             .is_signed = grid->is_signed};
            return;
        }
    }
}

static void apply_clip(const QsMatching *matching, const QsNode *theirs, QsRounding *rounding)
{
    const QsTensor *low = qs_node_constant(matching->coded->graph, theirs, 1);
    const QsTensor *high = qs_node_constant(matching->coded->graph, theirs, 2);
    if (theirs->clamp.present)
        narrow(rounding, theirs->clamp.low, theirs->clamp.high);
    else if (qs_node_is(theirs, "Clip") && low && high && low->count == 1 && high->count == 1)
        narrow(rounding, qs_tensor_float_at(low, 0), qs_tensor_float_at(high, 0));
}

static bool same_rounding(const QsRounding *a, const QsRounding *b)
{
    return a->form == b->form && qs_grid_equal(&a->grid, &b->grid);
}

QsTensorPath qs_matching_trace(const QsMatching *matching, int value, int origin, bool settles)
{
    const QsCodedModel *coded = matching->coded;
    QsTensorPath reading = {0};
    for (int steps = 0; value != QS_NONE && steps < MOST_STEPS; steps++) {
        const QsNode *theirs = qs_coded_producer(coded, value);
        QsRounding rounding =
            theirs && casts_to_half(theirs)
                ? qs_rounding_to_floats(qs_quantizer_of_floats(casts_to_half(theirs), 0, false))
                : qs_coded_rounding(coded, value);
        if (rounding.form != QS_ROUND_NONE) {
            if (reading.last.form == QS_ROUND_NONE && !reading.prescale)
                reading.last = rounding;
            reading.first = rounding;
            matching->accounted[value] |= settles;
        }
        bool is_only = same_rounding(&reading.first, &reading.last);
        if (theirs)
            apply_clip(matching, theirs, &reading.first);
        if (is_only)
            reading.last = reading.first;
        if (value == origin || !theirs || (origin == QS_NONE && !converts(theirs)))
            break;
        value = handed_on(matching, theirs);
        reading.detours += !converts(theirs);
        if (qs_node_is(theirs, "Mul") && value != QS_NONE) {
            if (reading.prescale)
                return (QsTensorPath){0};
            reading.prescale = factor_of(matching, theirs, value == theirs->inputs[0]);
            reading.first = (QsRounding){0};
        }
    }
    reading.arrived = value != QS_NONE && (origin == QS_NONE || value == origin);
    return reading;
}

static const char *family_of(const char *op_type)
{
    static const char *const renamed[][2] = {
        {"Gemm", "MatMul"}, {"Upsample", "Resize"}, {"Scatter", "ScatterElements"}};
    for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
        if (g_str_equal(op_type, renamed[i][0]))
            return renamed[i][1];
    return op_type;
}

static bool has_source(const QsNode *node, const QsNode *theirs)
{
    g_autofree char *name = qs_coded_bare_name(theirs->name);
    return g_strv_contains((const char *const *)node->sources, name);
}

static const QsNode *maker_of_output(const QsMatching *matching, const QsNode *node)
{
    return node->outputs[0] == QS_NONE
               ? NULL
               : g_hash_table_lookup(matching->by_output,
                                     matching->model->graph->values[node->outputs[0]].name);
}

/* A Slice's starts, which are an attribute before opset 10, as a key. */
static QsKey starts_of(const QsGraph *graph, const QsNode *slice)
{
    const QsAttribute *attribute = qs_node_attribute(slice, "starts", QS_ATTRIBUTE_INTS);
    const QsTensor *input = qs_node_constant(graph, slice, 1);
    QsKey key = 0;
    for (int64_t i = 0; i < (attribute ? attribute->count : input ? input->count : 0); i++)
        key = qs_key_mix(key,
                         (uint64_t)(attribute ? attribute->ints[i] : qs_tensor_int_at(input, i)));
    return key;
}

/* Negative if it cannot be the counterpart. */
static double score(const QsMatching *matching, const QsNode *node, const QsNode *theirs)
{
    /* An optimizer keeps one of two nodes that compute the same, which then stands for both. */
    bool is_shared = is_claimed(matching, theirs);
    if ((is_shared && !qs_node_is(node, "Slice") &&
         (node->op->role == QS_ROLE_MOVER || node->op->role == QS_ROLE_NONE ||
          qs_node_is(node, "Clip"))) ||
        !g_str_equal(family_of(node->op_type), family_of(qs_coded_op_type(theirs))))
        return -1;
    bool is_named =
        !is_shared && (has_source(node, theirs) || maker_of_output(matching, node) == theirs);
    double points = MOST_STEPS + NAME_POINTS * is_named - is_shared / 2.0;
    /* Several Slices often read one tensor. */
    if (qs_node_is(node, "Slice") &&
        starts_of(matching->model->graph, node) != starts_of(matching->coded->graph, theirs)) {
        if (is_shared)
            return -1;
        points--;
    }
    for (int i = 0; i < node->input_count; i++) {
        const QsValue *input =
            node->inputs[i] == QS_NONE ? NULL : &matching->model->graph->values[node->inputs[i]];
        if (!input || input->type != QS_FLOAT32)
            continue;
        if (input->constant) {
            g_autoptr(QsTensor) floats = qs_matching_floats(matching, node, theirs, i);
            points += floats ? fabs(qs_matching_likeness(input->constant, floats)) : 0;
            continue;
        }
        QsTensorPath reading = qs_matching_trace(matching, qs_coded_input(theirs, i),
                                                 matching->counterparts[node->inputs[i]], false);
        if (!reading.arrived && !is_named)
            return -1;
        points -= reading.arrived ? reading.detours / 4.0 : 3;
    }
    return MAX(points, 0);
}

/* Appends the nodes that read the value, at once or through nodes that hand it on. */
static void gather_readers(const QsMatching *matching, int value, int steps, GPtrArray *found)
{
    const GPtrArray *readers = value == QS_NONE ? NULL : matching->coded->readers[value];
    for (guint i = 0; readers && steps < MOST_STEPS && i < readers->len; i++) {
        const QsNode *theirs = readers->pdata[i];
        if (i > 0 && theirs == readers->pdata[i - 1])
            continue;
        g_ptr_array_add(found, (QsNode *)theirs);
        if (handed_on(matching, theirs) == value)
            gather_readers(matching, theirs->outputs[0], steps + 1, found);
    }
}

const QsNode *qs_matching_find(const QsMatching *matching, const QsNode *node)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    g_ptr_array_add(candidates, g_hash_table_lookup(matching->by_name, node->name));
    g_ptr_array_add(candidates, (QsNode *)maker_of_output(matching, node));
    guint named = candidates->len;
    for (int i = 0; i < node->input_count && candidates->len == named; i++)
        if (node->inputs[i] != QS_NONE)
            gather_readers(matching, matching->counterparts[node->inputs[i]], 0, candidates);

    const QsNode *best = NULL;
    double most = -1;
    for (guint i = 0; i < candidates->len && most < CERTAIN; i++) {
        const QsNode *theirs = candidates->pdata[i];
        double points = theirs && theirs != best ? score(matching, node, theirs) : -1;
        if (points > most) {
            best = theirs;
            most = points;
        }
    }
    return best;
}

static double channel_of(const QsTensor *tensor, int64_t channel)
{
    return qs_tensor_float_at(tensor, tensor->count == 1 ? 0 : channel);
}

static QsTensor *per_channel(const QsMatching *matching, const QsNode *theirs, int position,
                             const QsChannelMap *map)
{
    g_autoptr(QsTensor) floats = qs_coded_floats(matching->coded, theirs, position);
    bool fits = floats && (floats->count == 1 || floats->count == map->channels);
    return fits ? g_steal_pointer(&floats) : NULL;
}

static bool fold_arithmetic(const QsMatching *matching, const QsNode *theirs, QsChannelMap *map)
{
    bool adds = g_str_equal(qs_coded_op_type(theirs), "Add");
    if (!adds && !g_str_equal(qs_coded_op_type(theirs), "Mul"))
        return false;
    bool comes_first = matching->coded->depths[qs_coded_input(theirs, 0)] > 0;
    g_autoptr(QsTensor) term = per_channel(matching, theirs, !comes_first, map);
    for (int64_t i = 0; term && i < map->channels; i++) {
        double number = channel_of(term, i);
        map->factors[i] *= adds ? 1 : number;
        map->shifts[i] = adds ? map->shifts[i] + number : map->shifts[i] * number;
    }
    map->scaled |= term && !adds;
    map->shifted |= term && adds;
    return term != NULL;
}

static bool fold_batch_norm(const QsMatching *matching, const QsNode *theirs, QsChannelMap *map)
{
    if (!qs_node_is(theirs, "BatchNormalization") || qs_node_int(theirs, "training_mode", 0))
        return false;
    g_autoptr(QsTensor) gain = per_channel(matching, theirs, 1, map);
    g_autoptr(QsTensor) offset = per_channel(matching, theirs, 2, map);
    g_autoptr(QsTensor) mean = per_channel(matching, theirs, 3, map);
    g_autoptr(QsTensor) variance = per_channel(matching, theirs, 4, map);
    if (!gain || !offset || !mean || !variance)
        return false;
    double epsilon = qs_node_float(theirs, "epsilon", 1e-5F);
    for (int64_t i = 0; i < map->channels; i++) {
        double factor = channel_of(gain, i) / sqrt(channel_of(variance, i) + epsilon);
        map->factors[i] *= factor;
        map->shifts[i] = (map->shifts[i] - channel_of(mean, i)) * factor + channel_of(offset, i);
    }
    map->scaled = map->shifted = true;
    return true;
}

/* The one node that reads the result, past any roundings; or NULL. */
static const QsNode *follower(const QsMatching *matching, const QsNode *theirs)
{
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        const GPtrArray *readers = matching->coded->readers[theirs->outputs[0]];
        if (!readers || readers->len != 1 || is_claimed(matching, readers->pdata[0]))
            return NULL;
        theirs = readers->pdata[0];
        if (theirs->outputs[0] == QS_NONE)
            return NULL;
        if (!converts(theirs))
            return theirs;
    }
    return NULL;
}

const QsNode *qs_matching_follow(const QsMatching *matching, const QsNode *node,
                                 const QsNode *theirs, QsChannelMap *map)
{
    for (const QsNode *next; !theirs->clamp.present && (next = follower(matching, theirs));) {
        bool is_ours = has_source(node, next) || maker_of_output(matching, node) == next;
        if (node->clamp.present && qs_node_is_any(next, QS_OPS("Relu", "Clip")) &&
            (is_ours || qs_node_is(next, "Relu"))) {
            qs_matching_claim(matching, next);
            return next;
        }
        bool adds_bias = node->bias && !map->shifted && g_str_equal(qs_coded_op_type(next), "Add");
        if (map->channels == 0 || !(is_ours || adds_bias) ||
            !(fold_arithmetic(matching, next, map) || fold_batch_norm(matching, next, map)))
            break;
        qs_matching_claim(matching, next);
        theirs = next;
    }
    return theirs;
}
