/* The arguments of a recurrent layer, and its passes over time. */
#include "core/base/rounding.h"
#include "core/ops/cell.h"
#include "core/ops/codes.h"
#include "core/ops/floats.h"

#include <inttypes.h>
#include <string.h>

enum { X, W, R, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_MEMORY, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

typedef struct {
    const QsCall *call;
    QsRecurrentCell cell;
    int direction, passes;
    bool batch_first;
    int64_t steps, depth;
    /* All are row-major, whatever the layout. */
    QsTensor *input;     /* steps x batch x depth */
    QsTensor *sequence;  /* steps x passes x batch x width */
    QsTensor *states[2]; /* passes x batch x width: hidden and memory, first and then last */
    QsTensor *gates;     /* gates x steps x batch x width */
    QsTensor *spare;     /* the scratch and the next memory, each batch x width */
} Layer;

static void layer_clear(Layer *layer)
{
    QsTensor *tensors[] = {layer->input,     layer->sequence, layer->states[0],
                           layer->states[1], layer->gates,    layer->spare};
    for (size_t i = 0; i < G_N_ELEMENTS(tensors); i++)
        qs_tensor_unref(tensors[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layer, layer_clear)

static void take_parameter(const QsNode *node, const char *name, int *taken, float *parameter)
{
    const QsAttribute *list = qs_node_attribute(node, name, QS_ATTRIBUTE_FLOATS);
    if (list && *taken < list->count)
        *parameter = list->floats[(*taken)++];
}

/* The functions of all passes use up one list of alphas and one of betas. */
static bool read_functions(const QsNode *node, int pass, QsActivationFunction *functions,
                           GError **error)
{
    int count = node->op->variant == QS_CELL_RNN ? 1 : node->op->variant - 1;
    const QsAttribute *names = qs_node_attribute(node, "activations", QS_ATTRIBUTE_STRINGS);
    if (names && names->count > 0 && names->count < (pass + 1) * count)
        return qs_fail(error, QS_ERROR_INVALID, "activations must name %d for each direction",
                       count);
    int alphas = 0;
    int betas = 0;
    for (int i = 0; i < (pass + 1) * count; i++) {
        const char *usual = count > 1 && i % count == 0 ? "Sigmoid" : "Tanh";
        const char *name = names && names->count > 0 ? names->strings[i] : usual;
        QsActivationFunction *function = &functions[i % count];
        int parameters = qs_activation_find(name, function);
        if (parameters == QS_NONE)
            return qs_fail(error, QS_ERROR_UNSUPPORTED, "there is no activation '%s'", name);
        if (parameters > 0)
            take_parameter(node, "activation_alpha", &alphas, &function->alpha);
        if (parameters > 1)
            take_parameter(node, "activation_beta", &betas, &function->beta);
    }
    return true;
}

static bool recurrent_check(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    int direction = qs_node_choice(node, "direction", directions, error);
    QsActivationFunction functions[QS_CELL_FUNCTIONS];
    return direction != QS_NONE &&
           read_functions(node, direction == BIDIRECTIONAL, functions, error);
}

static bool check_shapes(const Layer *layer, GError **error)
{
    static const char *const names[] = {"X",         "W",         "R", "B", "sequence_lens",
                                        "initial_h", "initial_c", "P"};
    const QsRecurrentCell *cell = &layer->cell;
    int64_t rows = cell->kind * cell->width;
    QsShape state = layer->batch_first ? (QsShape){3, {cell->batch, layer->passes, cell->width}}
                                       : (QsShape){3, {layer->passes, cell->batch, cell->width}};
    const QsShape wanted[] = {
        [W] = {3, {layer->passes, rows, layer->depth}},
        [R] = {3, {layer->passes, rows, cell->width}},
        [BIASES] = {2, {layer->passes, 2 * rows}},
        [LENGTHS] = {1, {cell->batch}},
        [FIRST_HIDDEN] = state,
        [FIRST_MEMORY] = state,
        [PEEPHOLES] = {2, {layer->passes, 3 * cell->width}},
    };
    for (int i = W; i <= PEEPHOLES; i++) {
        const QsTensor *input = qs_call_input(layer->call, i);
        if (!input || qs_shape_equal(&input->shape, &wanted[i]))
            continue;
        g_autofree char *given = qs_shape_text(&input->shape);
        g_autofree char *needed = qs_shape_text(&wanted[i]);
        return qs_fail(error, QS_ERROR_INVALID, "%s is %s, but must be %s", names[i], given,
                       needed);
    }
    const QsTensor *lengths = qs_call_input(layer->call, LENGTHS);
    for (int64_t item = 0; lengths && item < cell->batch; item++) {
        int64_t length = qs_tensor_int_at(lengths, item);
        if (length < 0 || length > layer->steps)
            return qs_fail(error, QS_ERROR_INVALID,
                           "sequence_lens holds %" PRId64 ", but must be from 0 to %" PRId64,
                           length, layer->steps);
    }
    return true;
}

static bool read_layer(Layer *layer, GError **error)
{
    const QsNode *node = layer->call->node;
    const QsShape *input = &layer->call->inputs[X]->shape;
    const QsTensor *recurrence = layer->call->inputs[R];
    if (input->rank != 3 || recurrence->shape.rank != 3 || recurrence->count == 0 ||
        input->dims[2] == 0)
        return qs_fail_misfit(error, "X", input, "R", &recurrence->shape);
    layer->direction = qs_node_choice(node, "direction", directions, NULL);
    layer->passes = layer->direction == BIDIRECTIONAL ? 2 : 1;
    layer->batch_first = qs_node_int(node, "layout", 0) != 0;
    layer->steps = input->dims[layer->batch_first];
    layer->depth = input->dims[2];
    QsRecurrentCell *cell = &layer->cell;
    cell->kind = node->op->variant;
    cell->batch = input->dims[!layer->batch_first];
    cell->width = recurrence->shape.dims[2];
    float clip = qs_node_float(node, "clip", 0);
    cell->clip = (QsClamp){clip > 0, -clip, clip};
    cell->linear_before_reset = qs_node_int(node, "linear_before_reset", 0) != 0;
    cell->input_forget = qs_node_int(node, "input_forget", 0) != 0;
    if (qs_node_int(node, "hidden_size", cell->width) != cell->width)
        return qs_fail(error, QS_ERROR_INVALID, "hidden_size differs from R's, which is %" PRId64,
                       cell->width);
    return check_shapes(layer, error);
}

/* A row-major copy with the batch on axis 1, or zeros for an omitted input. */
static QsTensor *copy_input(const Layer *layer, int position, const QsShape *shape, GError **error)
{
    const QsTensor *input = qs_call_input(layer->call, position);
    if (!input)
        return qs_tensor_from_data(QS_FLOAT32, shape, NULL, error);
    const int64_t *strides = input->strides;
    QsTensor *copy = qs_tensor_new(QS_FLOAT32, shape, error);
    if (copy)
        qs_copy_strided(
            copy->data, copy->strides, input->data,
            (int64_t[]){strides[layer->batch_first], strides[!layer->batch_first], strides[2]},
            shape, sizeof(float));
    return copy;
}

static bool allocate(Layer *layer, GError **error)
{
    int64_t batch = layer->cell.batch;
    int64_t width = layer->cell.width;
    QsShape state = {3, {layer->passes, batch, width}};
    QsShape sequence = {4, {layer->steps, layer->passes, batch, width}};
    QsShape gates = {4, {layer->cell.kind, layer->steps, batch, width}};
    return (layer->input =
                copy_input(layer, X, &(QsShape){3, {layer->steps, batch, layer->depth}}, error)) &&
           (layer->states[0] = copy_input(layer, FIRST_HIDDEN, &state, error)) &&
           (layer->states[1] = copy_input(layer, FIRST_MEMORY, &state, error)) &&
           (layer->sequence = qs_tensor_new(QS_FLOAT32, &sequence, error)) &&
           (layer->gates = qs_tensor_new(QS_FLOAT32, &gates, error)) &&
           (layer->spare =
                qs_tensor_from_data(QS_FLOAT32, &(QsShape){3, {2, batch, width}}, NULL, error));
}

typedef struct {
    int64_t first_row, width;
} GateRows;

/* One gate's weights, as floats of depth x width. */
static QsTensor *gate_matrix(const QsTensor *weights, const void *recipe, GError **error)
{
    const GateRows *rows = recipe;
    int64_t depth = weights->shape.dims[2];
    g_autoptr(QsTensor) matrix =
        qs_tensor_new(weights->type, &(QsShape){2, {depth, rows->width}}, error);
    if (!matrix)
        return NULL;
    qs_copy_strided(matrix->data, matrix->strides,
                    qs_tensor_address(weights, rows->first_row * depth), (int64_t[]){1, depth},
                    &matrix->shape, qs_type_size(weights->type));
    return qs_tensor_cast(matrix, QS_FLOAT32, error);
}

/* Of W or R. The caller releases the factor's weights. */
static bool gate_factor(const Layer *layer, int position, int pass, int gate, QsFactor *factor,
                        GError **error)
{
    const QsRecurrentCell *cell = &layer->cell;
    const QsTensor *biases = qs_call_input(layer->call, BIASES);
    int64_t bias_at = ((2 * pass + (position == R)) * (int)cell->kind + gate) * cell->width;
    GateRows rows = {(pass * (int)cell->kind + gate) * cell->width, cell->width};
    bool constant = qs_call_is_constant(layer->call, position);
    *factor = (QsFactor){
        .weights = qs_derive(layer->call->inputs[position], constant, gate_matrix, &rows,
                             sizeof rows, error),
        .constant = constant,
        .bias = biases ? qs_tensor_address(biases, bias_at) : NULL,
    };
    return factor->weights != NULL;
}

static float *gate_at(const Layer *layer, int gate, int64_t step)
{
    return qs_tensor_address(layer->gates,
                             (gate * layer->steps + step) * layer->cell.batch * layer->cell.width);
}

/* The input's part of a gate does not depend on the state, so all steps are done at once. */
static bool project_input(const Layer *layer, int pass, int gate, GError **error)
{
    QsFactor factor;
    bool done =
        gate_factor(layer, W, pass, gate, &factor, error) &&
        qs_rows_multiply(layer->cell.stream, layer->input->data, layer->steps * layer->cell.batch,
                         &factor, gate_at(layer, gate, 0), error);
    qs_tensor_unref((QsTensor *)factor.weights);
    return done;
}

/* An item that has ended keeps its state and gives zeros. One with no steps has no state. */
static void advance(const Layer *layer, int64_t step, const QsCellState *state,
                    const QsCellState *next)
{
    const QsTensor *lengths = qs_call_input(layer->call, LENGTHS);
    int64_t parts = lengths ? layer->cell.batch : 1;
    int64_t count = layer->cell.batch * layer->cell.width / parts;
    size_t size = sizeof(float) * (size_t)count;
    for (int64_t part = 0, at = 0; part < parts; part++, at += count) {
        int64_t length = lengths ? qs_tensor_int_at(lengths, part) : layer->steps;
        if (step >= length) {
            memset(next->hidden + at, 0, size);
            memset(next->memory + at, 0, size);
        }
        if (step < length || length == 0) {
            memcpy(state->hidden + at, next->hidden + at, size);
            memcpy(state->memory + at, next->memory + at, size);
        }
    }
}

static void round_dynamically(float *values, int64_t count)
{
    float step, zero;
    qs_dynamic_coding(values, count, &step, &zero);
    for (int64_t i = 0; i < count; i++)
        values[i] = qs_round_within(values[i] / step, -zero, UINT8_MAX - zero) * step;
}

static bool run_steps(Layer *layer, int pass, GError **error)
{
    QsRecurrentCell *cell = &layer->cell;
    int64_t count = cell->batch * cell->width;
    QsCellState state = {qs_tensor_address(layer->states[0], pass * count),
                         qs_tensor_address(layer->states[1], pass * count)};
    qs_cell_round(cell, state.hidden, count);
    bool has_dynamic_state = qs_node_int(layer->call->node, QS_DYNAMIC_STATE, 0) ||
                             (cell->rounding && cell->rounding->is_dynamic);
    cell->scratch = layer->spare->data;
    for (int64_t done = 0; done < layer->steps; done++) {
        int64_t step = layer->direction == REVERSE || pass == 1 ? layer->steps - 1 - done : done;
        for (int gate = 0; gate < (int)cell->kind; gate++)
            cell->gates[gate] = gate_at(layer, gate, step);
        QsCellState next = {
            qs_tensor_address(layer->sequence, (step * layer->passes + pass) * count),
            cell->scratch + count};
        if (has_dynamic_state)
            round_dynamically(state.hidden, count);
        if (!qs_cell_step(cell, &state, &next, error))
            return false;
        advance(layer, step, &state, &next);
    }
    return true;
}

static bool run_pass(Layer *layer, int pass, GError **error)
{
    QsRecurrentCell *cell = &layer->cell;
    const QsTensor *peepholes = qs_call_input(layer->call, PEEPHOLES);
    cell->peepholes = peepholes ? qs_tensor_address(peepholes, cell->width * 3 * pass) : NULL;
    bool done = read_functions(layer->call->node, pass, cell->functions, error);
    for (int gate = 0; done && gate < (int)cell->kind; gate++)
        done = project_input(layer, pass, gate, error) &&
               gate_factor(layer, R, pass, gate, &cell->recurrence[gate], error);
    done = done && run_steps(layer, pass, error);
    for (int gate = 0; gate < QS_MAX_GATES; gate++)
        qs_tensor_unref((QsTensor *)g_steal_pointer(&cell->recurrence[gate].weights));
    return done;
}

bool qs_recurrent_run(const QsCall *call, const QsStateRounding *rounding, GError **error)
{
    g_auto(Layer) layer = {.call = call, .cell = {.rounding = rounding, .stream = call->stream}};
    if (!read_layer(&layer, error) || !allocate(&layer, error))
        return false;
    qs_cell_round(&layer.cell, layer.input->data, layer.input->count);
    for (int pass = 0; pass < layer.passes && layer.sequence->count > 0; pass++)
        if (!run_pass(&layer, pass, error))
            return false;
    for (int i = 0; i < call->node->output_count; i++) {
        const QsTensor *output = i == 0 ? layer.sequence : layer.states[i - 1];
        call->outputs[i] =
            layer.batch_first
                ? qs_tensor_transpose(output, i == 0 ? (int[]){2, 0, 1, 3} : (int[]){1, 0, 2})
                : qs_tensor_ref(output);
    }
    return true;
}

static bool recurrent_run(const QsCall *call, GError **error)
{
    return qs_recurrent_run(call, NULL, error);
}

static int64_t recurrent_macs(const QsCall *call)
{
    const int64_t *dims = call->inputs[X]->shape.dims;
    return dims[0] * dims[1] * (call->inputs[W]->count + call->inputs[R]->count);
}

#define DEFINE_OP(symbol, onnx_name, inputs, outputs)                                              \
    const QsOp qs_op_##symbol = {.name = #onnx_name,                                               \
                                 .min_inputs = 3,                                                  \
                                 .max_inputs = (inputs),                                           \
                                 .max_outputs = (outputs),                                         \
                                 .input_types = "FFFFIF",                                          \
                                 .role = QS_ROLE_RECURRENT,                                        \
                                 .data_inputs = 0x7,                                               \
                                 .variant = QS_CELL_##onnx_name,                                   \
                                 .check = recurrent_check,                                         \
                                 .run = recurrent_run,                                             \
                                 .macs = recurrent_macs}

DEFINE_OP(gru, GRU, 6, 2);
DEFINE_OP(lstm, LSTM, 8, 3);
DEFINE_OP(rnn, RNN, 6, 2);
