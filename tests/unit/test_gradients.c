/* Every operator's gradient against finite differences of the operator itself. */
#include "core/dnn/stream.h"
#include "core/gradient/gradient.h"
#include "core/gradient/rule.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_INPUTS = 7, MOST_OUTPUTS = 3, MOST_ATTRIBUTES = 6, PROBES = 2 };

/* Inputs are "2x3" for floats of either sign, "+2x3" for positive ones, "?2x3" for a mask, "i1,2"
 * and "f1,2" for given vectors, and "-" for none. Attributes are "name=i1", "name=l1,2",
 * "name=f0.5" and "name=stext". */
typedef struct {
    const char *op, *inputs, *attributes;
    int opset, outputs;
    bool clamped;
    unsigned constants; /* bit i: input i is one */
} Case;

static const Case cases[] = {
    {"Abs", "2x5"},
    {"Add", "2x3x4 3x1", .clamped = true},
    {"AveragePool", "1x3x5x6", "kernel_shape=l3,2 strides=l2,1 pads=l1,0,1,1"},
    {"AveragePool", "2x2x6",
     "kernel_shape=l3 strides=l2 pads=l1,1 count_include_pad=i1 ceil_mode=i1"},
    {"BatchNormalization", "2x3x2x2 3 3 3 +3"},
    {"Cast", "2x3", "to=i1"},
    {"Clip", "3x6 f-0.5 f0.75"},
    {"Concat", "2x1x3 2x4x3 2x2x3", "axis=i-2"},
    {"Conv", "2x3x5x4 4x3x3x3 4", "pads=l1,1,1,1", .clamped = true},
    {"Conv", "1x2x8x7 3x2x3x2", "strides=l2,3 pads=l0,1,1,0"},
    {"Conv", "1x2x9x7 3x2x1x1", "strides=l3,2 pads=l1,2,2,1"},
    {"Conv", "1x4x7x6 4x1x3x3", "group=i4 strides=l2,2 auto_pad=sSAME_UPPER"},
    {"Conv", "1x4x9 6x2x2", "group=i2 dilations=l3 strides=l2 pads=l5,0"},
    {"Conv", "1x2x3x4x3 2x2x2x1x2", "pads=l0,2,1,1,0,3"},
    {"ConvTranspose", "2x4x3x3 4x3x3x2", "strides=l2,2 pads=l1,0,0,1 output_padding=l1,0"},
    {"ConvTranspose", "1x4x5 4x1x2", "group=i2 strides=l3 dilations=l2 output_padding=l2"},
    {"Cos", "7"},
    {"DepthToSpace", "1x8x2x3", "blocksize=i2 mode=sCRD"},
    {"Div", "2x3x4 +3x1"},
    {"Dropout", "2x3"},
    {"Elu", "9", "alpha=f0.7"},
    {"Erf", "9"},
    {"Exp", "9"},
    {"Expand", "3x1 i2,3,4"},
    {"Flatten", "2x3x2x2"},
    {"GRU", "3x2x2 2x9x2 2x9x3 2x18 - 2x2x3", "direction=sbidirectional linear_before_reset=i1",
     .outputs = 2, .constants = 0xe},
    {"Gather", "3x4x2 i3,0,-1,1", "axis=i1"},
    {"GatherElements", "5 i4,4,0"},
    {"GatherND", "3x4x2 i2,1"},
    {"Gelu", "16"},
    {"Gelu", "16", "approximate=stanh"},
    {"Gemm", "3x4 4x5 5", .clamped = true},
    {"Gemm", "4x3 5x4", "transA=i1 transB=i1 alpha=f0.5"},
    {"GlobalAveragePool", "2x3x2x4"},
    {"GlobalMaxPool", "2x3x2x4"},
    {"GroupNormalization", "2x4x2x3 4 4", "num_groups=i2"},
    {"GroupNormalization", "2x4x3 2 2", "num_groups=i2", .opset = 18},
    {"HardSigmoid", "16", "alpha=f0.4"},
    {"HardSwish", "f-4,-2,-0.5,0.5,2,4"},
    {"Identity", "2x3"},
    {"InstanceNormalization", "2x3x2x4 3 3"},
    {"LSTM", "4x2x3 2x8x3 2x8x2 2x16 i4,2 2x2x2 2x2x2", "direction=sbidirectional", .outputs = 3,
     .constants = 0xe},
    {"LSTM", "3x1x2 1x12x2 1x12x3", "direction=sreverse", .constants = 0x6},
    {"LayerNormalization", "2x3x4 3x4 3x4", "axis=i1"},
    {"LeakyRelu", "9", "alpha=f0.2"},
    {"Log", "+9"},
    {"LogSoftmax", "2x4x3", "axis=i1"},
    {"MatMul", "2x3x4 4x5"},
    {"MatMul", "2x1x3x4 3x4x2"},
    {"MatMul", "4 2x4x3"},
    {"MatMul", "2x3x4 4"},
    {"Max", "3x4 f0.01,0.02,0.03,0.04"},
    {"MaxPool", "2x2x5x4", "kernel_shape=l3,2 strides=l2,1 pads=l1,0,1,1 dilations=l1,2"},
    {"Mean", "2x3 3 2x1"},
    {"Min", "3x4 f0.01,0.02,0.03,0.04"},
    {"Mish", "16"},
    {"Mul", "2x3x2x4 1x3x1x1"},
    {"Neg", "4"},
    {"PRelu", "2x3x4 3x1"},
    {"Pad", "2x3 i1,-1,0,2 f7"},
    {"Pad", "2x3", "pads=l1,0,0,2 value=f3", .opset = 10},
    {"Pad", "1x2x3x4 i0,0,2,1,0,0,1,3", "mode=sreflect"},
    {"Pow", "2x4 f2"},
    {"Pow", "+2x4 f1.5,-1,3,0.5"},
    {"RMSNormalization", "2x3x5 5", .opset = 23},
    {"Reciprocal", "+6"},
    {"ReduceL2", "2x3x4 i-1"},
    {"ReduceMax", "2x3x4 i1", "keepdims=i0"},
    {"ReduceMean", "2x3x2x2", "axes=l0,2 keepdims=i0", .opset = 13},
    {"ReduceMin", "2x3x4 i0,2"},
    {"ReduceSum", "2x3", "keepdims=i0"},
    {"ReduceSumSquare", "2x3 i0"},
    {"Relu", "9"},
    {"Reshape", "2x3x2x2 i4,-1"},
    {"Resize", "1x2x3x2 - f1,1,2,2.5"},
    {"Resize", "1x2x3x4 - - i1,2,7,1", "mode=slinear"},
    {"Resize", "1x2x1x6 - - i1,2,3,4", "mode=scubic antialias=i1"},
    {"ScatterND", "3x4x2 i2,1 2"},
    {"Selu", "9"},
    {"Sigmoid", "9"},
    {"SimplifiedLayerNormalization", "2x3x5 5"},
    {"Sin", "9"},
    {"Slice", "2x5x3x2 i4,0 i0,2 i1,2 i-2,1"},
    {"Softmax", "2x3x2x4", "axis=i1"},
    {"Softmax", "2x3x4", .opset = 11},
    {"Softplus", "9"},
    {"Softsign", "9"},
    {"SpaceToDepth", "1x2x4x2", "blocksize=i2"},
    {"Split", "2x5x2x2 i2,3", "axis=i1", .outputs = 2},
    {"Sqrt", "+9"},
    {"Squeeze", "2x1x3 i1"},
    {"Sub", "3x1 2x3x4"},
    {"Sum", "2x3 3 2x1"},
    {"Swish", "16", "alpha=f1.702", .opset = 24},
    {"Tanh", "9"},
    {"Tile", "2x3 i2,2"},
    {"Transpose", "2x3x4x2", "perm=l1,3,0,2"},
    {"Transpose", "2x3x4"},
    {"Trilu", "2x3x4"},
    {"Unsqueeze", "2x3 i1"},
    {"Upsample", "1x2x2x3 f1,1,2,2", "mode=slinear", .opset = 9},
    {"Where", "?3x4 2x3x4 4"},
};

static QsTensor *given_vector(const char *text)
{
    g_auto(GStrv) words = g_strsplit(text + 1, ",", -1);
    QsShape shape = {1, {g_strv_length(words)}};
    QsTensor *tensor = qs_tensor_new(*text == 'f' ? QS_FLOAT32 : QS_INT64, &shape, NULL);
    for (int i = 0; words[i]; i++)
        qs_type_convert(qs_tensor_address(tensor, i), tensor->type,
                        &(double){g_ascii_strtod(words[i], NULL)}, QS_FLOAT64, 1);
    return tensor;
}

/* Evenly spaced and shuffled, so that no step of the differences crosses a tie. */
static QsTensor *shuffled(const QsShape *shape, float low, float high, GRand *random)
{
    QsTensor *tensor = qs_tensor_from_data(QS_FLOAT32, shape, NULL, NULL);
    float *data = tensor->data;
    for (int i = 0; i < tensor->count; i++) {
        int other = g_rand_int_range(random, 0, i + 1);
        data[i] = data[other];
        data[other] = low + (high - low) * ((float)i + 0.37F) / (float)tensor->count;
    }
    return tensor;
}

static QsTensor *make_input(const char *text, bool channels_last, GRand *random)
{
    if (strchr("if-", *text))
        return *text == '-' ? NULL : given_vector(text);
    g_auto(GStrv) dims = g_strsplit(text + !g_ascii_isdigit(*text), "x", -1);
    QsShape shape = {0};
    for (; dims[shape.rank]; shape.rank++)
        shape.dims[shape.rank] = g_ascii_strtoll(dims[shape.rank], NULL, 10);
    g_autoptr(QsTensor) floats = shuffled(&shape, *text == '+' ? 0.5F : -2, 2, random);
    for (int i = 0; *text == '?' && i < floats->count; i++)
        ((float *)floats->data)[i] = ((float *)floats->data)[i] > 0;
    if (*text == '?')
        return qs_tensor_cast(floats, QS_BOOL, NULL);
    return channels_last && shape.rank > 2 ? qs_tensor_channels_last(floats, NULL)
                                           : g_steal_pointer(&floats);
}

/* It borrows from word, and from the tensor that is added to held. */
static QsAttribute make_attribute(char **word, GPtrArray *held)
{
    char *name = *word, *value = strchr(name, '=') + 1;
    value[-1] = '\0';
    if (*value == 's') {
        *word = value + 1;
        return (QsAttribute){name, QS_ATTRIBUTE_STRING, 1, .strings = word};
    }
    QsTensor *numbers = given_vector(value);
    g_ptr_array_add(held, numbers);
    QsAttributeType type = *value == 'f'   ? QS_ATTRIBUTE_FLOAT
                           : *value == 'i' ? QS_ATTRIBUTE_INT
                                           : QS_ATTRIBUTE_INTS;
    return (QsAttribute){name, type, (int)numbers->count, numbers->data, numbers->data};
}

static void run(const QsCall *call)
{
    g_autoptr(GError) error = NULL;
    for (int i = 0; i < call->node->output_count; i++)
        g_clear_pointer(&call->outputs[i], qs_tensor_unref);
    if (!qs_call_run(call, &error))
        fail_msg("%s", error->message);
}

/* The outputs' dot product with a probe, with one input element moved. */
static double moved_by(const QsCall *call, float *element, float step, QsTensor *const *probe)
{
    float original = *element;
    *element += step;
    run(call);
    double sum = 0;
    for (int i = 0; i < call->node->output_count; i++) {
        g_autoptr(QsTensor) output = qs_tensor_ordered_like(call->outputs[i], probe[i], NULL);
        for (int64_t k = 0; k < output->count; k++)
            sum += qs_tensor_float_at(output, k) * qs_tensor_float_at(probe[i], k);
    }
    *element = original;
    return sum;
}

static void check_input(const Case *tested, const QsCall *call, int input, QsTensor *const *probes)
{
    const float step = 1.F / 512;
    QsTensor *data = call->inputs[input], *gradients[PROBES] = {0};
    g_autoptr(GError) error = NULL;
    run(call);
    if (!qs_call_backward(call, input, probes, PROBES, gradients, &error))
        fail_msg("%s %s: %s", tested->op, tested->inputs, error->message);
    for (int p = 0; p < PROBES; p++, probes += call->node->output_count) {
        assert_true(qs_shape_equal(&gradients[p]->shape, &data->shape));
        g_autoptr(QsTensor) gradient = qs_tensor_ordered_like(gradients[p], data, NULL);
        qs_tensor_unref(gradients[p]);
        for (int64_t k = 0; k < data->count; k++) {
            float *element = qs_tensor_address(data, k);
            double here = moved_by(call, element, 0, probes);
            double after = (moved_by(call, element, step, probes) - here) / step;
            double before = (here - moved_by(call, element, -step, probes)) / step;
            /* They differ by the curvature, or by a kink within the step. */
            double slack = fabs(after - before) / 2 + 3e-3 * (1 + fabs(after));
            if (!(fabs(qs_tensor_float_at(gradient, k) - (after + before) / 2) <= slack))
                fail_msg("%s %s: element %d of input %d has gradient %g, but slope %g", tested->op,
                         tested->inputs, (int)k, input, qs_tensor_float_at(gradient, k), after);
        }
    }
}

static void check_case(const Case *tested, bool channels_last, QsStream *stream)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_auto(GStrv) texts = g_strsplit(tested->inputs, " ", -1);
    g_autofree char *settings = g_strdup(tested->attributes ? tested->attributes : "");
    QsValue values[MOST_INPUTS + MOST_OUTPUTS] = {0};
    QsGraph graph = {.values = values, .value_count = G_N_ELEMENTS(values)};
    QsAttribute attributes[MOST_ATTRIBUTES];
    char *words[MOST_ATTRIBUTES + 1], *rest = settings;
    QsNode node = {
        .name = (char *)tested->inputs,
        .op_type = (char *)tested->op,
        .op = qs_op_find(NULL, tested->op),
        .opset = tested->opset ? tested->opset : 21,
        .inputs = (int[MOST_INPUTS]){0},
        .outputs = (int[]){MOST_INPUTS, MOST_INPUTS + 1},
        .output_count = MAX(tested->outputs, 1),
        .attributes = attributes,
        .clamp = {.present = tested->clamped, .low = 0, .high = 2},
    };
    for (int i = 0; (words[i] = strtok_r(rest, " ", &rest)); i++)
        attributes[node.attribute_count++] = make_attribute(&words[i], held);
    QsTensor *inputs[MOST_INPUTS], *outputs[MOST_OUTPUTS] = {0}, *probes[PROBES * MOST_OUTPUTS];
    for (int i = 0; texts[i]; i++, node.input_count++) {
        bool is_constant = tested->constants >> i & 1;
        inputs[i] = make_input(texts[i], channels_last && !is_constant, random);
        g_ptr_array_add(held, inputs[i]);
        node.inputs[i] = inputs[i] ? i : QS_NONE;
        values[i].type = inputs[i] ? inputs[i]->type : QS_TYPE_UNKNOWN;
        values[i].constant = is_constant ? inputs[i] : NULL;
    }
    assert_true(qs_node_check(&graph, &node, NULL));
    QsCall call = {&graph, &node, inputs, outputs, stream, .clamp = node.clamp};
    run(&call);
    /* The second probe lies in another memory order than the first. */
    for (int i = 0; i < PROBES * node.output_count; i++) {
        g_autoptr(QsTensor) probe = shuffled(&outputs[i % node.output_count]->shape, -1, 2, random);
        probes[i] = i >= node.output_count && probe->shape.rank > 2
                        ? qs_tensor_channels_last(probe, NULL)
                        : qs_tensor_ref(probe);
        g_ptr_array_add(held, probes[i]);
    }
    int checked = 0;
    for (int i = 0; i < node.input_count; i++) {
        if (values[i].type == QS_FLOAT32 && qs_node_has_gradient(&graph, &node, i)) {
            check_input(tested, &call, i, probes);
            checked++;
        }
    }
    if (checked == 0)
        fail_msg("%s has no gradient", tested->op);
    for (int i = 0; i < node.output_count; i++)
        qs_tensor_unref(outputs[i]);
}

static void gradients_match_finite_differences(G_GNUC_UNUSED void **state)
{
    g_autoptr(QsStream) stream = qs_stream_new(NULL);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++)
        check_case(&cases[i / 2], i % 2, stream);
}

static void every_listed_operator_has_a_case(G_GNUC_UNUSED void **state)
{
    const char *const listed[] = {
#define QS_GRADIENT(op, rule) qs_op_##op.name,
#include "core/gradient/rule_list.h"
#undef QS_GRADIENT
    };
    for (size_t i = 0; i < G_N_ELEMENTS(listed); i++) {
        bool found = false;
        for (size_t k = 0; k < G_N_ELEMENTS(cases); k++)
            found |= g_str_equal(cases[k].op, listed[i]);
        if (!found)
            fail_msg("%s has no case", listed[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(every_listed_operator_has_a_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
