#include "core/onnx/write/upgrade.h"

#include "core/ops/window.h"

#include "core/model/edit.h"

/* An attribute that an operator lost in some opset. */
typedef struct {
    const char *op_types; /* a glob */
    int since;
    const char *attribute;
    int position; /* of the input that it became, or QS_NONE */
} RemovedAttribute;

static const RemovedAttribute LOSSES[] = {
    {"BatchNormalization", 9, "spatial", QS_NONE},
    {"Clip", 11, "min", 1},
    {"Clip", 11, "max", 2},
    {"Dropout", 12, "ratio", 1},
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},
    {"ReduceSum", 13, "axes", 1},
    {"Reduce*", 18, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},
    {"TopK", 10, "k", 1},
    {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1},
};

static bool crosses(const QsBuilder *builder, const QsNode *node, int opset)
{
    return node->opset < opset && builder->opset >= opset;
}

static const RemovedAttribute *find_loss(const QsBuilder *builder, const QsNode *node,
                                         const char *attribute)
{
    for (size_t i = 0; !*node->domain && i < G_N_ELEMENTS(LOSSES); i++)
        if (g_str_equal(LOSSES[i].attribute, attribute) &&
            crosses(builder, node, LOSSES[i].since) &&
            g_pattern_match_simple(LOSSES[i].op_types, node->op_type))
            return &LOSSES[i];
    return NULL;
}

static const char *input_at(const QsNodeDraft *draft, guint position)
{
    return position < draft->inputs->len ? draft->inputs->pdata[position] : "";
}

static void set_input(QsNodeDraft *draft, guint position, const char *name)
{
    while (draft->inputs->len <= position)
        g_ptr_array_add(draft->inputs, "");
    draft->inputs->pdata[position] = (char *)name;
}

static const char *attribute_as_input(QsBuilder *builder, const QsAttribute *attribute)
{
    if (attribute->type == QS_ATTRIBUTE_FLOAT)
        return qs_builder_float(builder, attribute->floats[0]);
    if (attribute->type == QS_ATTRIBUTE_FLOATS)
        return qs_builder_values(builder, attribute->name, "", QS_FLOAT32,
                                 &(QsShape){1, {attribute->count}}, attribute->floats);
    return qs_builder_ints(builder, attribute->ints, attribute->count);
}

/* Writes the draft as an op_type node, without the attributes in left_out, if any. */
static void write_as(QsBuilder *builder, QsNodeDraft *draft, const char *op_type,
                     const char *const *left_out)
{
    const QsNode *node = draft->node;
    while (draft->inputs->len > 0 && !*input_at(draft, draft->inputs->len - 1))
        g_ptr_array_set_size(draft->inputs, (int)draft->inputs->len - 1);
    Onnx__NodeProto *proto = qs_builder_node(
        builder, op_type, node->name, (const char **)draft->inputs->pdata, (int)draft->inputs->len,
        (const char **)draft->outputs->pdata, (int)draft->outputs->len);
    if (*node->domain)
        proto->domain = node->domain;
    for (int i = 0; i < node->attribute_count; i++) {
        const QsAttribute *attribute = &node->attributes[i];
        if (attribute->type != QS_ATTRIBUTE_BLOCK &&
            !(left_out && g_strv_contains(left_out, attribute->name)) &&
            !find_loss(builder, node, attribute->name))
            qs_builder_copy_attribute(builder, attribute);
    }
}

static const char *step_name(QsBuilder *builder, const QsNodeDraft *draft, const char *suffix)
{
    return qs_builder_name(builder, draft->node->name, suffix);
}

/* Sends the node's result to a new tensor, and returns the name that it had. */
static const char *divert_output(QsBuilder *builder, QsNodeDraft *draft, const char *suffix)
{
    const char *output = draft->outputs->pdata[0];
    draft->outputs->pdata[0] = (char *)qs_builder_name(builder, output, suffix);
    return output;
}

/* Every float inside the graph is fp32, so a cast to another float only rounds. */
static void write_cast(QsBuilder *builder, QsNodeDraft *draft)
{
    QsType to = (QsType)qs_node_int(draft->node, "to", QS_FLOAT32);
    const char *output =
        qs_type_is_float(to) && to != QS_FLOAT32 ? divert_output(builder, draft, "_cast") : NULL;
    write_as(builder, draft, "Cast", NULL);
    if (output)
        qs_builder_cast(builder, draft->outputs->pdata[0], QS_FLOAT32, output);
}

/* For an operator whose dtype may name a float type that the graph widens. */
static void write_typed(QsBuilder *builder, QsNodeDraft *draft)
{
    write_as(builder, draft, draft->node->op_type, QS_OPS("dtype"));
    qs_builder_int_attribute(builder, "dtype",
                             draft->graph->values[draft->node->outputs[0]].type & ~QS_SEQUENCE_OF);
}

/* The axis became an input, with another default. */
static void write_dft(QsBuilder *builder, QsNodeDraft *draft)
{
    int64_t axis = qs_node_int(draft->node, "axis", 1);
    set_input(draft, 2, qs_builder_values(builder, "axis", "", QS_INT64, &(QsShape){0}, &axis));
    write_as(builder, draft, "DFT", QS_OPS("axis"));
}

static void write_gemm(QsBuilder *builder, QsNodeDraft *draft)
{
    const QsNode *node = draft->node;
    bool has_own_addend = node->input_count > 2 && node->inputs[2] != QS_NONE;
    write_as(builder, draft, "Gemm", has_own_addend ? NULL : QS_OPS("beta"));
}

/* Before opset 13, all the axes from the given one on were taken together. */
static void write_softmax(QsBuilder *builder, QsNodeDraft *draft)
{
    int64_t axis = qs_node_int(draft->node, "axis", 1);
    bool is_last = axis == -1 || (draft->rank > 0 && axis == draft->rank - 1);
    const char *input = input_at(draft, 0), *output = NULL;
    if (!is_last) {
        set_input(draft, 0,
                  qs_builder_op(builder, "Flatten", step_name(builder, draft, "_rows"), input));
        qs_builder_int_attribute(builder, "axis", axis);
        output = divert_output(builder, draft, "_rows");
    }
    write_as(builder, draft, draft->node->op_type, QS_OPS("axis"));
    qs_builder_int_attribute(builder, "axis", -1);
    if (output)
        qs_builder_op(builder, "Reshape", output, draft->outputs->pdata[0],
                      qs_builder_op(builder, "Shape", step_name(builder, draft, "_shape"), input));
}

/* Which axes have a constant scale below 1 and which above; the old nearest mode rounded up on the
 * former. */
static void find_directions(const QsNodeDraft *draft, bool *shrinks, bool *grows)
{
    const QsTensor *scales = qs_node_constant(draft->graph, draft->node, 1);
    for (int64_t i = 0; scales && i < scales->count; i++) {
        *shrinks |= qs_tensor_float_at(scales, i) < 1;
        *grows |= qs_tensor_float_at(scales, i) > 1;
    }
}

static void add_old_resize_attributes(QsBuilder *builder, bool nearest, const char *rounding)
{
    qs_builder_string_attribute(builder, "mode", nearest ? "nearest" : "linear");
    qs_builder_string_attribute(builder, "coordinate_transformation_mode", "asymmetric");
    if (nearest)
        qs_builder_string_attribute(builder, "nearest_mode", rounding);
}

static void write_old_resize(QsBuilder *builder, QsNodeDraft *draft)
{
    bool nearest = g_str_equal(qs_node_string(draft->node, "mode", "nearest"), "nearest");
    bool shrinks = false, grows = false;
    find_directions(draft, &shrinks, &grows);
    const char *scales = input_at(draft, 1);
    if (nearest && shrinks && grows) {
        const char *one = qs_builder_float(builder, 1);
        const char *down =
            qs_builder_op(builder, "Min", step_name(builder, draft, "_down"), scales, one);
        scales = qs_builder_op(builder, "Max", step_name(builder, draft, "_up"), scales, one);
        set_input(draft, 0,
                  qs_builder_op(builder, "Resize", step_name(builder, draft, "_shrunk"),
                                input_at(draft, 0), "", down));
        add_old_resize_attributes(builder, nearest, "ceil");
    }
    set_input(draft, 1, "");
    set_input(draft, 2, scales);
    write_as(builder, draft, "Resize", QS_OPS("mode"));
    add_old_resize_attributes(builder, nearest, shrinks && !grows ? "ceil" : "floor");
}

/* Opset 13 dropped tf_half_pixel_for_nn, which lies half a pixel past half_pixel. This is the
 * rounding that makes up for it, or NULL. */
static const char *shifted_nearest_mode(const QsNode *node)
{
    const char *rounding = qs_node_string(node, "nearest_mode", "round_prefer_floor");
    if (!g_str_equal(qs_node_string(node, "coordinate_transformation_mode", ""),
                     "tf_half_pixel_for_nn") ||
        !g_str_equal(qs_node_string(node, "mode", "nearest"), "nearest"))
        return NULL;
    if (g_str_equal(rounding, "floor"))
        return "round_prefer_ceil";
    return g_str_equal(rounding, "round_prefer_floor") ? "ceil" : NULL;
}

/* Opset 11 had no way to omit roi and scales but to leave them empty. */
static void write_resize(QsBuilder *builder, QsNodeDraft *draft)
{
    for (int i = 1; i <= 2; i++) {
        const QsTensor *constant = qs_node_constant(draft->graph, draft->node, i);
        if (constant && constant->count == 0)
            set_input(draft, i, "");
    }
    const char *rounding = shifted_nearest_mode(draft->node);
    write_as(builder, draft, "Resize",
             rounding ? QS_OPS("coordinate_transformation_mode", "nearest_mode") : NULL);
    if (rounding)
        qs_builder_string_attribute(builder, "nearest_mode", rounding);
}

static void write_split(QsBuilder *builder, QsNodeDraft *draft)
{
    write_as(builder, draft, "Split", NULL);
    if (draft->inputs->len == 1)
        qs_builder_int_attribute(builder, "num_outputs", draft->outputs->len);
}

/* Idle attributes are left out. ONNX Runtime's fused kernel refuses dilations, and with
 * count_include_pad it miscounts the windows that ceil_mode adds. */
static void write_average_pool(QsBuilder *builder, QsNodeDraft *draft)
{
    bool dilates = qs_window_lists_other_than(draft->node, "dilations", 1);
    write_as(builder, draft, "AveragePool",
             QS_OPS(dilates ? "" : "dilations",
                    qs_window_counts_padding(draft->node) ? "" : "count_include_pad"));
}

/* ONNX Runtime's own name for it, until ONNX gained the operator. */
static void write_simplified_norm(QsBuilder *builder, QsNodeDraft *draft)
{
    write_as(builder, draft, builder->opset >= 23 ? "RMSNormalization" : draft->node->op_type,
             NULL);
}

static void write_scatter(QsBuilder *builder, QsNodeDraft *draft)
{
    write_as(builder, draft, "ScatterElements", NULL);
}

static void write_grid_sample(QsBuilder *builder, QsNodeDraft *draft)
{
    const char *mode = qs_node_string(draft->node, "mode", "bilinear");
    write_as(builder, draft, "GridSample", QS_OPS("mode"));
    qs_builder_string_attribute(builder, "mode", g_str_has_prefix(mode, "bi") ? mode + 2 : mode);
}

static void write_roi_align(QsBuilder *builder, QsNodeDraft *draft)
{
    write_as(builder, draft, "RoiAlign", NULL);
    qs_builder_string_attribute(builder, "coordinate_transformation_mode", "output_half_pixel");
}

/* Scale and bias went from one number per group to one per channel. */
static void write_group_normalization(QsBuilder *builder, QsNodeDraft *draft)
{
    int64_t groups = qs_node_int(draft->node, "num_groups", 1);
    const char *channels =
        qs_builder_op(builder, "Shape", step_name(builder, draft, "_channels"), input_at(draft, 0));
    qs_builder_int_attribute(builder, "start", 1);
    qs_builder_int_attribute(builder, "end", 2);
    const char *repeats = qs_builder_op(builder, "Div", step_name(builder, draft, "_repeats"),
                                        channels, qs_builder_ints(builder, &groups, 1));
    for (int i = 1; i <= 2; i++) {
        const char *column =
            qs_builder_op(builder, "Reshape", step_name(builder, draft, "_column"),
                          input_at(draft, i), qs_builder_ints(builder, (int64_t[]){-1, 1}, 2));
        const char *table =
            qs_builder_op(builder, "Expand", step_name(builder, draft, "_table"), column, repeats);
        set_input(draft, i,
                  qs_builder_op(builder, "Reshape", step_name(builder, draft, "_per_channel"),
                                table, channels));
    }
    write_as(builder, draft, "GroupNormalization", NULL);
}

/* With spatial=0 the parameters could span all axes but the batch, which only arithmetic can now
 * say. */
static void write_batch_normalization(QsBuilder *builder, QsNodeDraft *draft)
{
    const QsTensor *scale = qs_node_constant(draft->graph, draft->node, 1);
    if (qs_node_int(draft->node, "spatial", 1) || (scale && scale->shape.rank == 1)) {
        write_as(builder, draft, "BatchNormalization", NULL);
        return;
    }
    const char *epsilon = qs_builder_float(builder, qs_node_float(draft->node, "epsilon", 1e-5F));
    const char *variance = qs_builder_op(builder, "Add", step_name(builder, draft, "_variance"),
                                         input_at(draft, 4), epsilon);
    const char *deviation =
        qs_builder_op(builder, "Sqrt", step_name(builder, draft, "_deviation"), variance);
    const char *gain = qs_builder_op(builder, "Div", step_name(builder, draft, "_gain"),
                                     input_at(draft, 1), deviation);
    const char *centred = qs_builder_op(builder, "Sub", step_name(builder, draft, "_centred"),
                                        input_at(draft, 0), input_at(draft, 3));
    const char *scaled =
        qs_builder_op(builder, "Mul", step_name(builder, draft, "_scaled"), centred, gain);
    qs_builder_op(builder, "Add", draft->outputs->pdata[0], scaled, input_at(draft, 2));
}

#define ANY_OPSET 0

/* Operators that need more than their attributes moved. The first row that applies is used. */
static const struct {
    const char *op_type;
    int changed_in;
    void (*write)(QsBuilder *builder, QsNodeDraft *draft);
} REWRITES[] = {
    {"AveragePool", ANY_OPSET, write_average_pool},
    {"BatchNormalization", 9, write_batch_normalization},
    {"Cast", ANY_OPSET, write_cast},
    {"DFT", 20, write_dft},
    {"EyeLike", ANY_OPSET, write_typed},
    {"Gemm", ANY_OPSET, write_gemm},
    {"GridSample", 20, write_grid_sample},
    {"GroupNormalization", 21, write_group_normalization},
    {"LogSoftmax", 13, write_softmax},
    {"RandomNormal", ANY_OPSET, write_typed},
    {"RandomNormalLike", ANY_OPSET, write_typed},
    {"RandomUniform", ANY_OPSET, write_typed},
    {"RandomUniformLike", ANY_OPSET, write_typed},
    {"Resize", 11, write_old_resize},
    {"Resize", ANY_OPSET, write_resize},
    {"RoiAlign", 16, write_roi_align},
    {"Scatter", ANY_OPSET, write_scatter},
    {"SequenceEmpty", ANY_OPSET, write_typed},
    {"SimplifiedLayerNormalization", ANY_OPSET, write_simplified_norm},
    {"Softmax", 13, write_softmax},
    {"Split", 18, write_split},
    {"Upsample", ANY_OPSET, write_old_resize},
};

int qs_upgrade_lowest_opset(const QsNode *node)
{
    if (*node->domain)
        return 0;
    /* ONNX has withdrawn its first version. */
    return g_str_equal(node->op_type, "GroupNormalization") ? MAX(node->opset, 21) : node->opset;
}

void qs_upgrade_write(QsBuilder *builder, QsNodeDraft *draft)
{
    const QsNode *node = draft->node;
    for (int i = 0; i < node->attribute_count; i++) {
        const QsAttribute *attribute = &node->attributes[i];
        const RemovedAttribute *loss = find_loss(builder, node, attribute->name);
        if (loss && loss->position != QS_NONE && attribute->count > 0)
            set_input(draft, loss->position, attribute_as_input(builder, attribute));
    }
    for (size_t i = 0; !*node->domain && i < G_N_ELEMENTS(REWRITES); i++) {
        int changed_in = REWRITES[i].changed_in;
        if (g_str_equal(REWRITES[i].op_type, node->op_type) &&
            (changed_in == ANY_OPSET || crosses(builder, node, changed_in))) {
            REWRITES[i].write(builder, draft);
            return;
        }
    }
    write_as(builder, draft, node->op_type, NULL);
}
