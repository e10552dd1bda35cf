/* LSTM and GRU, back through time. The layer is run once more to keep what its gates did, which
 * then serves every probe. */
#include "core/dnn/product.h"
#include "core/gradient/rule.h"
#include "core/ops/cell.h"

#include <math.h>
#include <string.h>

enum { X, W, R, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_MEMORY, PEEPHOLES };
enum { INPUT, OUTPUT, FORGET, CONTENT };   /* an LSTM's gates */
enum { UPDATE, RESET, CANDIDATE, MASKED }; /* a GRU's, and what its reset gate multiplies */
/* Also kept of each step: the hidden state or memory before it, and tanh of the memory after. */
enum { BEFORE = QS_MAX_GATES, SQUASHED, KEPT };

/* One item of the batch, in one direction. */
typedef struct {
    const QsCall *call;
    bool is_lstm;
    int64_t steps, batch, depth, passes, width, gates; /* gates counts all their units */
    int64_t pass, item;
} Sequence;

static Sequence sequence_of(const QsCall *call)
{
    const int64_t *data = call->inputs[X]->shape.dims, *weights = call->inputs[R]->shape.dims;
    return (Sequence){.call = call,
                      .is_lstm = call->node->op->variant == QS_CELL_LSTM,
                      .steps = data[0],
                      .batch = data[1],
                      .depth = data[2],
                      .passes = weights[0],
                      .gates = weights[1],
                      .width = weights[2]};
}

static int64_t length_of(const Sequence *sequence)
{
    const QsTensor *lengths = qs_call_input(sequence->call, LENGTHS);
    return lengths ? qs_tensor_int_at(lengths, sequence->item) : sequence->steps;
}

static int64_t step_after(const Sequence *sequence, int64_t done)
{
    const char *direction = qs_node_string(sequence->call->node, "direction", "forward");
    bool reverses = sequence->pass == 1 || g_str_equal(direction, "reverse");
    return reverses ? length_of(sequence) - 1 - done : done;
}

/* Its row of a tensor of [steps x] passes x batch x width, in any memory order; zeros for NULL. */
static void add_row(float *to, const Sequence *sequence, const QsTensor *tensor, int64_t step)
{
    if (!tensor)
        return;
    const int64_t *strides = tensor->strides + tensor->shape.rank - 3;
    const float *from =
        qs_tensor_address(tensor, step * tensor->strides[0] + sequence->pass * strides[0] +
                                      sequence->item * strides[1]);
    for (int64_t i = 0; i < sequence->width; i++)
        to[i] += from[i * strides[2]];
}

/* Multiplies rows by this pass's W or R: towards the gates, or back from them. */
static bool multiply(const Sequence *sequence, int weights, bool back, QsMatrix rows, int64_t count,
                     float *result, GError **error)
{
    const QsTensor *all = sequence->call->inputs[weights];
    int64_t depth = all->shape.dims[2];
    const float *data = qs_tensor_address(all, sequence->pass * sequence->gates * depth);
    return back ? qs_dnn_gemm(&(QsProductSize){count, sequence->gates, depth}, &rows,
                              &(QsMatrix){data, depth, 1}, result, depth, error)
                : qs_dnn_gemm(&(QsProductSize){count, depth, sequence->gates}, &rows,
                              &(QsMatrix){data, 1, depth}, result, sequence->gates, error);
}

static float *kept_at(const Sequence *sequence, const QsTensor *kept, int64_t step)
{
    int64_t row = (sequence->pass * sequence->batch + sequence->item) * sequence->steps + step;
    return qs_tensor_address(kept, row * KEPT * sequence->width);
}

static float logistic(float x)
{
    return 1 / (1 + expf(-x));
}

/* One unit, given the gates' sums from the data and from the state, `width` apart. */
static void step_unit(bool is_lstm, const float *of_data, const float *of_state, int64_t width,
                      float *hidden, float *memory, float *kept)
{
    for (int gate = 0; gate < (is_lstm ? CONTENT : CANDIDATE); gate++)
        kept[gate] = logistic(of_data[gate * width] + of_state[gate * width]);
    if (is_lstm) {
        kept[CONTENT] = tanhf(of_data[CONTENT * width] + of_state[CONTENT * width]);
        kept[BEFORE] = *memory;
        *memory = kept[FORGET] * *memory + kept[INPUT] * kept[CONTENT];
        kept[SQUASHED] = tanhf(*memory);
        *hidden = kept[OUTPUT] * kept[SQUASHED];
    } else {
        kept[MASKED] = of_state[CANDIDATE * width];
        kept[CANDIDATE] = tanhf(of_data[CANDIDATE * width] + kept[RESET] * kept[MASKED]);
        kept[BEFORE] = *hidden;
        *hidden = (1 - kept[UPDATE]) * kept[CANDIDATE] + kept[UPDATE] * *hidden;
    }
}

static bool run_forward(const Sequence *sequence, const QsTensor *data, QsTensor *kept,
                        GError **error)
{
    int64_t width = sequence->width, gates = sequence->gates;
    g_autofree float *hidden = g_new0(float, 2 * width + (1 + sequence->steps) * gates);
    float *memory = hidden + width, *of_state = memory + width, *of_data = of_state + gates;
    add_row(hidden, sequence, qs_call_input(sequence->call, FIRST_HIDDEN), 0);
    add_row(memory, sequence, qs_call_input(sequence->call, FIRST_MEMORY), 0);
    const QsTensor *biases = qs_call_input(sequence->call, BIASES);
    const float *bias = biases ? qs_tensor_address(biases, 2 * sequence->pass * gates) : NULL;
    QsMatrix rows = {qs_tensor_address(data, sequence->item * sequence->depth),
                     sequence->batch * sequence->depth, 1};
    if (!multiply(sequence, W, false, rows, sequence->steps, of_data, error))
        return false;
    for (int64_t done = 0; done < length_of(sequence); done++) {
        int64_t step = step_after(sequence, done);
        if (!multiply(sequence, R, false, (QsMatrix){hidden, width, 1}, 1, of_state, error))
            return false;
        for (int64_t i = 0; bias && i < gates; i++) {
            of_data[step * gates + i] += bias[i];
            of_state[i] += bias[gates + i];
        }
        for (int64_t i = 0; i < width; i++)
            step_unit(sequence->is_lstm, of_data + step * gates + i, of_state + i, width,
                      &hidden[i], &memory[i], kept_at(sequence, kept, step) + i * KEPT);
    }
    return true;
}

/* Per pass, item, step and unit, what is kept. */
static QsTensor *keep_gates(const QsCall *call, G_GNUC_UNUSED int input, GError **error)
{
    Sequence sequence = sequence_of(call);
    QsShape shape = {5, {sequence.passes, sequence.batch, sequence.steps, sequence.width, KEPT}};
    g_autoptr(QsTensor) data = qs_tensor_row_major(call->inputs[X], error);
    g_autoptr(QsTensor) kept = data ? qs_tensor_new(QS_FLOAT32, &shape, error) : NULL;
    for (; kept && data->count > 0 && sequence.pass < sequence.passes; sequence.pass++)
        for (sequence.item = 0; sequence.item < sequence.batch; sequence.item++)
            if (!run_forward(&sequence, data, kept, error))
                return NULL;
    return g_steal_pointer(&kept);
}

/* step_unit backwards, on gradients. It leaves in hidden only what does not pass through R. */
static void step_unit_back(bool is_lstm, float *of_data, float *of_state, int64_t width,
                           float *hidden, float *memory, const float *kept)
{
    float sums[QS_MAX_GATES];
    if (is_lstm) {
        *memory += *hidden * kept[OUTPUT] * (1 - kept[SQUASHED] * kept[SQUASHED]);
        sums[INPUT] = *memory * kept[CONTENT];
        sums[OUTPUT] = *hidden * kept[SQUASHED];
        sums[FORGET] = *memory * kept[BEFORE];
        sums[CONTENT] = *memory * kept[INPUT] * (1 - kept[CONTENT] * kept[CONTENT]);
        *memory *= kept[FORGET];
        *hidden = 0;
    } else {
        sums[CANDIDATE] = *hidden * (1 - kept[UPDATE]) * (1 - kept[CANDIDATE] * kept[CANDIDATE]);
        sums[UPDATE] = *hidden * (kept[BEFORE] - kept[CANDIDATE]);
        sums[RESET] = sums[CANDIDATE] * kept[MASKED];
        *hidden *= kept[UPDATE];
    }
    int last = is_lstm ? CONTENT : CANDIDATE;
    for (int gate = 0; gate < last; gate++)
        of_data[gate * width] = of_state[gate * width] = sums[gate] * kept[gate] * (1 - kept[gate]);
    of_data[last * width] = sums[last];
    of_state[last * width] = sums[last] * (is_lstm ? 1 : kept[RESET]);
}

/* Adds the sequence's part to the row-major gradient of the wanted input. */
static bool run_back(const Sequence *sequence, const QsBackward *backward, float *gradient,
                     GError **error)
{
    int64_t width = sequence->width, gates = sequence->gates, depth = sequence->depth;
    g_autofree float *hidden = g_new0(float, 3 * width + gates + sequence->steps * (gates + depth));
    float *memory = hidden + width, *through = memory + width, *of_state = through + width;
    float *of_data = of_state + gates, *of_rows = of_data + sequence->steps * gates;
    int64_t length = length_of(sequence);
    for (int i = 1; length > 0 && i < backward->call->node->output_count; i++)
        add_row(i == 1 ? hidden : memory, sequence, backward->of_outputs[i], 0);
    for (int64_t done = length - 1; done >= 0; done--) {
        int64_t step = step_after(sequence, done);
        add_row(hidden, sequence, backward->gradient, step);
        for (int64_t i = 0; i < width; i++)
            step_unit_back(sequence->is_lstm, of_data + step * gates + i, of_state + i, width,
                           &hidden[i], &memory[i],
                           kept_at(sequence, backward->prepared, step) + i * KEPT);
        if (!multiply(sequence, R, true, (QsMatrix){of_state, gates, 1}, 1, through, error))
            return false;
        for (int64_t i = 0; i < width; i++)
            hidden[i] += through[i];
    }
    if (backward->input != X) {
        memcpy(gradient + (sequence->pass * sequence->batch + sequence->item) * width,
               backward->input == FIRST_HIDDEN ? hidden : memory, sizeof(float) * (size_t)width);
        return true;
    }
    if (!multiply(sequence, W, true, (QsMatrix){of_data, gates, 1}, sequence->steps, of_rows,
                  error))
        return false;
    for (int64_t step = 0; step < length; step++)
        for (int64_t i = 0; i < depth; i++)
            gradient[(step * sequence->batch + sequence->item) * depth + i] +=
                of_rows[step * depth + i];
    return true;
}

static QsTensor *recurrent_apply(const QsBackward *backward, GError **error)
{
    Sequence sequence = sequence_of(backward->call);
    g_autoptr(QsTensor) gradient = qs_tensor_from_data(
        QS_FLOAT32, &backward->call->inputs[backward->input]->shape, NULL, error);
    for (; gradient && sequence.pass < sequence.passes; sequence.pass++)
        for (sequence.item = 0; sequence.item < sequence.batch; sequence.item++)
            if (!run_back(&sequence, backward, gradient->data, error))
                return NULL;
    return g_steal_pointer(&gradient);
}

/* The cells that PyTorch, Keras and Paddle export, with constant, row-major weights. */
static bool is_usual_cell(const QsGraph *graph, const QsNode *node)
{
    bool is_lstm = node->op->variant == QS_CELL_LSTM;
    const QsAttribute *names = qs_node_attribute(node, "activations", QS_ATTRIBUTE_STRINGS);
    for (int i = 0; names && i < names->count; i++)
        if (g_ascii_strcasecmp(names->strings[i], i % (is_lstm ? 3 : 2) ? "Tanh" : "Sigmoid") != 0)
            return false;
    for (int i = W; i <= BIASES && i < node->input_count; i++) {
        const QsTensor *constant = qs_node_constant(graph, node, i);
        if (node->inputs[i] != QS_NONE &&
            !(constant && constant->type == QS_FLOAT32 && qs_tensor_is_row_major(constant)))
            return false;
    }
    return (is_lstm || qs_node_int(node, "linear_before_reset", 0)) &&
           (node->input_count <= PEEPHOLES || node->inputs[PEEPHOLES] == QS_NONE) &&
           !qs_node_int(node, "layout", 0) && !qs_node_int(node, "input_forget", 0) &&
           !qs_node_int(node, QS_DYNAMIC_STATE, 0) && qs_node_float(node, "clip", 0) <= 0;
}

const QsGradientRule qs_gradient_recurrent = {
    .inputs = 1U << X | 1U << FIRST_HIDDEN | 1U << FIRST_MEMORY,
    .all_outputs = true,
    .covers = is_usual_cell,
    .prepare = keep_gates,
    .apply = recurrent_apply,
};
