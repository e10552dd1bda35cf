/* Each int8 layer's codes, through the importer, the planner and the evaluator, against a plain
 * integer loop. Under ONEDNN_MAX_CPU_ISA=AVX2, oneDNN's own int8 kernels would saturate here. */
#include "core/data/npy.h"
#include "core/eval/engine.h"
#include "core/onnx/read/import.h"
#include "core/onnx/write/builder.h"

#include <glib/gstdio.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { AXES = 3, OPSET = 17, CASES = 24 };

static const char *const schemes[] = {
    "*:precision=int8",
    "*:activation_type=signed",
    "*:per_channel=false,activation_symmetric=true",
    "*:weight_symmetric=false",
    "*:power_of_two=true", /* which makes ties common */
};

/* A convolution. With no spatial axes it is a Gemm or a MatMul. */
typedef struct {
    const char *op;
    int rank; /* of the spatial axes; the others have one element */
    int64_t batch, groups, inputs, outputs;
    int64_t sides[AXES], kernel[AXES], strides[AXES], dilations[AXES], pads[2][AXES];
    bool has_bias, has_relu;
    bool is_loud; /* its sums pass 2^24, where floats skip whole numbers */
} Case;

typedef struct {
    GRand *random;
    QsBuilder *builder;
    QsTensor *sample, *weights, *bias; /* as a Conv has them */
    QsModel *model;
    QsPlan *plan;
    QsTrace *trace;
} Trial;

static void trial_clear(Trial *trial)
{
    qs_trace_free(trial->trace);
    qs_plan_unref(trial->plan);
    qs_model_free(trial->model);
    qs_builder_free(trial->builder);
    qs_tensor_unref(trial->sample);
    qs_tensor_unref(trial->weights);
    qs_tensor_unref(trial->bias);
    g_rand_free(trial->random);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static Trial trial_new(int seed)
{
    return (Trial){g_rand_new_with_seed(seed), qs_builder_new(OPSET)};
}

static void *checked(void *made, GError *const *error)
{
    if (!made)
        fail_msg("%s", (*error)->message);
    return made;
}

static int64_t pick(const Trial *trial, int low, int high)
{
    return g_rand_int_range(trial->random, low, high + 1);
}

static QsTensor *uniform(const Trial *trial, const QsShape *shape, double low, double high)
{
    QsTensor *tensor = qs_tensor_new(QS_FLOAT32, shape, NULL);
    for (int64_t i = 0; i < tensor->count; i++)
        ((float *)tensor->data)[i] = (float)g_rand_double_range(trial->random, low, high);
    return tensor;
}

/* From the input "x" to the output "y". */
static QsModel *load_model(const Trial *trial)
{
    Onnx__TypeProto__Tensor floats = ONNX__TYPE_PROTO__TENSOR__INIT;
    floats.has_elem_type = true;
    floats.elem_type = QS_FLOAT32;
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.tensor_type = &floats;
    Onnx__ValueInfoProto input = ONNX__VALUE_INFO_PROTO__INIT;
    input.type = &type;
    Onnx__ValueInfoProto output = input;
    input.name = "x";
    output.name = "y";
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    graph.node = qs_builder_list(trial->builder, trial->builder->nodes, &graph.n_node);
    graph.initializer =
        qs_builder_list(trial->builder, trial->builder->initializers, &graph.n_initializer);
    graph.input = (Onnx__ValueInfoProto *[]){&input};
    graph.output = (Onnx__ValueInfoProto *[]){&output};
    graph.n_input = graph.n_output = 1;
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = 8;
    model.graph = &graph;
    model.opset_import = (Onnx__OperatorSetIdProto *[]){&opset};
    model.n_opset_import = 1;
    uint8_t *packed = g_malloc(onnx__model_proto__get_packed_size(&model));
    g_autoptr(GBytes) bytes = g_bytes_new_take(packed, onnx__model_proto__pack(&model, packed));
    GError *error = NULL;
    return checked(qs_model_load_bytes(bytes, "case.onnx", &error), &error);
}

/* Calibrates on the one sample, plans and runs. */
static void run_trial(Trial *trial, const char *scheme)
{
    GError *error = NULL;
    trial->model = load_model(trial);
    g_autofree char *folder = checked(g_dir_make_tmp("qscope-XXXXXX", &error), &error);
    g_autofree char *path = g_build_filename(folder, "sample.npy", NULL);
    g_autoptr(GString) file = qs_npy_format_header(QS_FLOAT32, &trial->sample->shape);
    g_string_append_len(file, trial->sample->data, (gssize)qs_tensor_bytes(trial->sample));
    assert_true(g_file_set_contents_full(path, file->str, (gssize)file->len, 0, 0600, NULL));

    QsDatasetOptions options = {qs_preprocess_default(), .threads = 1};
    g_autoptr(QsDataset) dataset =
        checked(qs_dataset_open(folder, trial->model, &options, &error), &error);
    g_autoptr(QsStreamPool) pool = checked(qs_stream_pool_new(1, false, &error), &error);
    g_autoptr(QsEngine) engine = checked(
        qs_engine_calibrate(&(QsEngineParts){pool, dataset, dataset}, trial->model, NULL, &error),
        &error);
    /* This target leaves the weights their full width, so that sums can be large. */
    g_autoptr(QsConfig) config = qs_config_new(trial->model, qs_target_find("x86-vnni", NULL));
    assert_true(qs_config_set(config, scheme, NULL));
    trial->plan = checked(qs_engine_plan(engine, config, NULL, &error), &error);
    trial->trace = qs_trace_new(trial->model, &trial->sample);
    QsExecution execution = qs_stream_pool_execution(pool, 0, NULL);
    assert_true(
        qs_trace_run(trial->trace, &(QsRunSpec){trial->plan, .execution = &execution}, NULL, NULL));
    assert_int_equal(g_remove(path) | g_rmdir(folder), 0);
}

/* QuantizeLinear, less the zero point. */
static int step_of(float value, const QsGrid *grid)
{
    float code = nearbyintf(value / grid->scale) + (float)grid->zero_point;
    return (int)CLAMP(code, (float)grid->lowest, (float)grid->highest) - grid->zero_point;
}

static int *steps_of(const QsTensor *floats, const QsGrid *grids, int grid_count)
{
    int *steps = g_new0(int, floats->count);
    for (int64_t i = 0; i < floats->count; i++)
        steps[i] = step_of(((float *)floats->data)[i], &grids[i * grid_count / floats->count]);
    return steps;
}

static const QsLayerPlan *last_layer(const Trial *trial)
{
    return &trial->plan->layers[trial->model->layer_count - 1];
}

/* The evaluator's steps of the output, in row-major order. */
static QsTensor *output_steps(const Trial *trial)
{
    const QsActivation *output = qs_trace_value(trial->trace, trial->model->outputs[0].value);
    assert_true(output->on_grid);
    assert_int_equal(output->grid.bits, 8);
    return qs_tensor_row_major(output->rounded, NULL);
}

static int64_t output_side(const Case *c, int axis)
{
    int64_t reach = (c->kernel[axis] - 1) * c->dilations[axis] + 1;
    return (c->sides[axis] + c->pads[0][axis] + c->pads[1][axis] - reach) / c->strides[axis] + 1;
}

static int64_t product_of(const int64_t *lengths)
{
    return lengths[0] * lengths[1] * lengths[2];
}

/* Where in a channel's plane a tap of an output position falls; -1 in the padding. */
static int64_t source_of(const Case *c, int64_t position, int64_t tap)
{
    int64_t source = 0;
    int64_t stride = 1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        int64_t at = position % output_side(c, axis) * c->strides[axis] - c->pads[0][axis] +
                     tap % c->kernel[axis] * c->dilations[axis];
        if (at < 0 || at >= c->sides[axis])
            return -1;
        source += at * stride;
        stride *= c->sides[axis];
        position /= output_side(c, axis);
        tap /= c->kernel[axis];
    }
    return source;
}

/* data and filter start at the first input channel that the output reads. */
static int64_t sum_at(const Case *c, const int *data, const int *filter, int64_t position)
{
    int64_t sum = 0;
    int64_t taps = product_of(c->kernel);
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t source = source_of(c, position, tap);
        for (int64_t input = 0; source >= 0 && input < c->inputs; input++)
            sum +=
                (int64_t)data[input * product_of(c->sides) + source] * filter[input * taps + tap];
    }
    return sum;
}

static void compare_products(const Trial *trial, const Case *c)
{
    const QsLayerPlan *plan = last_layer(trial);
    const QsGrid *input = &plan->operands[0].effective.grid;
    const QsWeights *weights = plan->operands[1].weights;
    g_autofree int *data = steps_of(trial->sample, input, 1);
    g_autofree int *filters = steps_of(trial->weights, weights->grids, weights->grid_count);
    g_autoptr(QsTensor) actual = output_steps(trial);
    int64_t channels = c->groups * c->outputs;
    int64_t plane = output_side(c, 0) * output_side(c, 1) * output_side(c, 2);
    assert_int_equal(actual->count, c->batch * channels * plane);
    int64_t largest = 0;
    for (int64_t at = 0; at < actual->count; at++) {
        int64_t channel = at / plane % channels;
        int64_t first = (at / plane / channels * c->groups + channel / c->outputs) * c->inputs;
        int64_t sum = sum_at(c, data + first * product_of(c->sides),
                             filters + channel * c->inputs * product_of(c->kernel), at % plane);
        largest = MAX(largest, ABS(sum));
        float scale = input->scale * weights->grids[channel % weights->grid_count].scale;
        if (c->has_bias)
            sum += (int64_t)nearbyintf(((float *)trial->bias->data)[channel] / scale);
        float value = (float)(c->has_relu ? MAX(sum, 0) : sum) * scale;
        assert_int_equal(qs_tensor_int_at(actual, at),
                         step_of(value, &plan->outputs[0].rounding.grid));
    }
    assert_true(!c->is_loud || largest > 1 << 24);
}

static void add_ints(QsBuilder *builder, const char *name, const int64_t *numbers, int count)
{
    Onnx__AttributeProto *attribute = qs_builder_attribute(builder, name, QS_ATTRIBUTE_INTS);
    attribute->ints = qs_builder_copy(builder, numbers, sizeof *numbers * (size_t)count);
    attribute->n_ints = count;
}

static void add_window(QsBuilder *builder, const Case *c)
{
    int64_t pads[2 * AXES];
    for (int i = 0; i < 2 * c->rank; i++)
        pads[i] = c->pads[i / c->rank][i % c->rank];
    add_ints(builder, "pads", pads, 2 * c->rank);
    add_ints(builder, "strides", c->strides, c->rank);
    add_ints(builder, "dilations", c->dilations, c->rank);
    qs_builder_int_attribute(builder, "group", c->groups);
}

static void build_product(const Trial *trial, const Case *c)
{
    QsBuilder *builder = trial->builder;
    const char *weights = qs_builder_initializer(builder, "weights", trial->weights);
    const char *bias = c->has_bias ? qs_builder_initializer(builder, "bias", trial->bias) : NULL;
    const char *sums = c->has_relu ? "sums" : "y";
    if (g_str_equal(c->op, "MatMul")) {
        weights = qs_builder_op(builder, "Transpose", "columns", weights);
        qs_builder_op(builder, c->op, bias ? "product" : sums, "x", weights);
        if (bias)
            qs_builder_op(builder, "Add", sums, "product", bias);
    } else {
        qs_builder_op(builder, c->op, sums, "x", weights, bias);
        if (c->rank > 0)
            add_window(builder, c);
        else
            qs_builder_int_attribute(builder, "transB", 1);
    }
    if (c->has_relu)
        qs_builder_op(builder, "Relu", "y", sums);
}

static void check_product(Trial *trial, Case c, const char *scheme)
{
    QsShape input = {2 + c.rank, {c.batch, c.groups * c.inputs}};
    QsShape filters = {2 + c.rank, {c.groups * c.outputs, c.inputs}};
    for (int axis = 0; axis < AXES; axis++) {
        if (axis >= c.rank)
            c.sides[axis] = c.kernel[axis] = c.strides[axis] = c.dilations[axis] = 1;
        input.dims[2 + axis] = c.sides[axis];
        filters.dims[2 + axis] = c.kernel[axis];
    }
    trial->sample = uniform(trial, &input, c.is_loud ? 0 : -(double)pick(trial, 0, 3), 3);
    trial->weights = uniform(trial, &filters, c.is_loud ? 0 : -1, 1);
    trial->bias = uniform(trial, &(QsShape){1, {filters.dims[0]}}, -2, 2);
    build_product(trial, &c);
    run_trial(trial, scheme);
    compare_products(trial, &c);
}

static const char *scheme_for(int seed)
{
    return schemes[seed % G_N_ELEMENTS(schemes)];
}

static void convolutions_match_a_plain_loop(void **state G_GNUC_UNUSED)
{
    for (int seed = 0; seed < 2 * CASES; seed++) {
        g_auto(Trial) trial = trial_new(seed);
        Case c = {"Conv", 1 + seed % AXES};
        bool is_depthwise = seed % 4 == 0;
        c.batch = pick(&trial, 1, 2);
        c.groups = is_depthwise ? pick(&trial, 2, 20) : pick(&trial, 1, 3);
        c.inputs = is_depthwise ? 1 : pick(&trial, 2, 20);
        c.outputs = pick(&trial, 1, is_depthwise ? 2 : 20);
        c.has_bias = pick(&trial, 0, 1);
        c.has_relu = pick(&trial, 0, 1);
        for (int axis = 0; axis < c.rank; axis++) {
            c.sides[axis] = pick(&trial, 5, 5 + 12 / c.rank);
            c.kernel[axis] = pick(&trial, 1, 3);
            c.strides[axis] = pick(&trial, 1, 3);
            c.dilations[axis] = pick(&trial, 1, 2);
            c.pads[0][axis] = pick(&trial, 0, 2);
            c.pads[1][axis] = pick(&trial, 0, 2);
        }
        check_product(&trial, c, scheme_for(seed));
    }
}

static void matrix_products_match_a_plain_loop(void **state G_GNUC_UNUSED)
{
    for (int seed = 0; seed < CASES; seed++) {
        g_auto(Trial) trial = trial_new(seed);
        Case c = {seed % 2 ? "Gemm" : "MatMul", .groups = 1};
        c.batch = pick(&trial, 1, 40);
        c.inputs = pick(&trial, 2, 700);
        c.outputs = pick(&trial, 2, 70);
        c.has_bias = pick(&trial, 0, 1);
        c.has_relu = pick(&trial, 0, 1);
        check_product(&trial, c, scheme_for(seed));
    }
}

/* These go to the int8 primitives where those are exact, or are summed digit by digit. */
static void large_layers_match_a_plain_loop(void **state G_GNUC_UNUSED)
{
    static const Case cases[] = {
        {"Conv", 2, 1, 1, 32, 32, {12, 12}, {3, 3}, {1, 1}, {1, 1}, {{1, 1}, {1, 1}}, true},
        {"Conv", 1, 1, 1, 16, 16, {1500}, {3}, {1}, {2}, {{2}, {1}}, true},
        {"Conv", 2, 1, 1, 400, 4, {5, 5}, {3, 3}, {1, 1}, {1, 1}, {{1, 1}}, .is_loud = true},
        {"Gemm", 0, 16, 1, 4096, 16, .is_loud = true},
    };
    for (int i = 0; i < 2 * (int)G_N_ELEMENTS(cases); i++) {
        g_auto(Trial) trial = trial_new(i);
        check_product(&trial, cases[i / 2], schemes[i % 2]);
    }
}

/* The sample plus its own transpose through a ReLU, so that the terms' grids differ. */
static void additions_match_a_plain_loop(void **state G_GNUC_UNUSED)
{
    for (int seed = 0; seed < CASES; seed++) {
        g_auto(Trial) trial = trial_new(seed);
        int64_t side = pick(&trial, 3, 50);
        trial.sample = uniform(&trial, &(QsShape){2, {side, side}}, -(double)pick(&trial, 1, 9), 2);
        qs_builder_op(trial.builder, "Relu", "positive", "x");
        qs_builder_op(trial.builder, "Transpose", "turned", "positive");
        qs_builder_op(trial.builder, "Add", "y", "x", "turned");
        run_trial(&trial, scheme_for(seed));

        const QsLayerPlan *plan = last_layer(&trial);
        const QsGrid *first = &plan->operands[0].effective.grid;
        const QsGrid *second = &plan->operands[1].effective.grid;
        g_autofree int *steps = steps_of(trial.sample, first, 1);
        g_autoptr(QsTensor) actual = output_steps(&trial);
        for (int64_t at = 0; at < side * side; at++) {
            int turned = MAX(steps[at % side * side + at / side], 0);
            /* DequantizeLinear rounds each term, which a fused multiply-add would not. */
            volatile float left = (float)steps[at] * first->scale;
            volatile float right =
                (float)step_of((float)turned * first->scale, second) * second->scale;
            assert_int_equal(qs_tensor_int_at(actual, at),
                             step_of(left + right, &plan->outputs[0].rounding.grid));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_match_a_plain_loop),
        cmocka_unit_test(matrix_products_match_a_plain_loop),
        cmocka_unit_test(large_layers_match_a_plain_loop),
        cmocka_unit_test(additions_match_a_plain_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
