/* If and Loop. Whoever runs the graph runs their blocks. */
#include "core/ops/arguments.h"

#include <string.h>

/* A Loop's inputs and its body's start alike, and the body's outputs lack the first. */
enum { TRIPS, CONDITION, CARRIED };

static int block_index(const QsNode *node, const char *name)
{
    const QsAttribute *attribute = qs_node_attribute(node, name, QS_ATTRIBUTE_BLOCK);
    return attribute ? attribute->block : QS_NONE;
}

static bool check_block(const QsGraph *graph, const QsNode *node, const char *name, int inputs,
                        int outputs, GError **error)
{
    int index = block_index(node, name);
    if (index == QS_NONE)
        return qs_fail(error, QS_ERROR_INVALID, "%s is required but missing", name);
    const QsBlock *block = &graph->blocks[index];
    if (block->input_count != inputs || block->output_count != outputs)
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s has %d inputs and %d outputs, but needs %d and %d", name,
                       block->input_count, block->output_count, inputs, outputs);
    return true;
}

static bool expect_type(const QsGraph *graph, int value, QsType type, GError **error)
{
    return graph->values[value].type == type ||
           qs_fail(error, QS_ERROR_INVALID, "'%s' is %s, but must be %s", graph->values[value].name,
                   qs_type_name(graph->values[value].type), qs_type_name(type));
}

static QsType if_output(const QsGraph *graph, const QsNode *node, int output)
{
    return graph->values[graph->blocks[block_index(node, "then_branch")].outputs[output]].type;
}

static bool check_if(const QsGraph *graph, const QsNode *node, GError **error)
{
    if (!check_block(graph, node, "then_branch", 0, node->output_count, error) ||
        !check_block(graph, node, "else_branch", 0, node->output_count, error))
        return false;
    const QsBlock *otherwise = &graph->blocks[block_index(node, "else_branch")];
    for (int i = 0; i < node->output_count; i++)
        if (!expect_type(graph, otherwise->outputs[i], if_output(graph, node, i), error))
            return false;
    return true;
}

static bool run_if(const QsCall *call, GError **error)
{
    if (!qs_call_expect_scalar(call, 0, error))
        return false;
    const char *branch = qs_tensor_int_at(call->inputs[0], 0) ? "then_branch" : "else_branch";
    return call->run_block(call, block_index(call->node, branch), NULL, call->outputs, error);
}

static int carried_count(const QsNode *node)
{
    return MAX(node->input_count - CARRIED, 0);
}

static QsType loop_output(const QsGraph *graph, const QsNode *node, int output)
{
    return graph->values[graph->blocks[block_index(node, "body")].outputs[1 + output]].type;
}

static bool check_loop(const QsGraph *graph, const QsNode *node, GError **error)
{
    int carried = carried_count(node);
    if (!check_block(graph, node, "body", CARRIED + carried, 1 + MAX(node->output_count, carried),
                     error))
        return false;
    const QsBlock *body = &graph->blocks[block_index(node, "body")];
    if (!expect_type(graph, body->inputs[TRIPS], QS_INT64, error) ||
        !expect_type(graph, body->inputs[CONDITION], QS_BOOL, error) ||
        !expect_type(graph, body->outputs[0], QS_BOOL, error))
        return false;
    for (int i = CARRIED; i < node->input_count; i++) {
        if (node->inputs[i] == QS_NONE)
            return qs_fail(error, QS_ERROR_INVALID, "input %d is required but missing", i);
        QsType type = graph->values[node->inputs[i]].type;
        if (!expect_type(graph, body->inputs[i], type, error) ||
            !expect_type(graph, body->outputs[i - 1], type, error))
            return false;
    }
    for (int i = carried; i < node->output_count; i++)
        if (loop_output(graph, node, i) >= QS_SEQUENCE_OF)
            return qs_fail(error, QS_ERROR_INVALID, "scan output %d must be a tensor", i);
    return true;
}

/* What one output of the body has given so far, laid end to end. */
typedef struct {
    QsShape shape; /* of each piece */
    QsTensor *room;
} Stack;

typedef struct {
    const QsCall *call;
    int body, carried, stack_count;
    int64_t trips;
    int64_t *all_trips; /* of the outermost loop and those inside it */
    QsTensor **state;   /* the body's inputs */
    Stack *stacks;
} Loop;

static void loop_clear(Loop *loop)
{
    for (int i = 0; i < CARRIED + loop->carried; i++)
        qs_tensor_unref(loop->state[i]);
    for (int i = 0; i < loop->stack_count; i++)
        qs_tensor_unref(loop->stacks[i].room);
    g_free((void *)loop->state);
    g_free(loop->stacks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Loop, loop_clear)

static bool push(Stack *stack, int64_t place, const QsTensor *piece, GError **error)
{
    if (place > 0 && !qs_shape_equal(&stack->shape, &piece->shape))
        return qs_fail_shapes(&stack->shape, &piece->shape, "of a scan output differ", error);
    stack->shape = piece->shape;
    if (place == 0 || place == stack->room->shape.dims[0]) {
        g_autoptr(QsTensor) full = stack->room;
        stack->room =
            qs_tensor_new(piece->type, &(QsShape){2, {2 * place + 1, piece->count}}, error);
        if (!stack->room)
            return false;
        if (full)
            memcpy(stack->room->data, full->data, qs_tensor_bytes(full));
    }
    g_autoptr(QsTensor) plain = qs_tensor_row_major(piece, error);
    if (plain)
        memcpy(qs_tensor_address(stack->room, place * piece->count), plain->data,
               qs_tensor_bytes(plain));
    return plain != NULL;
}

static bool run_trip(Loop *loop, GError **error)
{
    if ((*loop->all_trips)++ >= QS_MAX_LOOP_TRIPS)
        return qs_fail(error, QS_ERROR_LIMIT, "it runs past the limit of %d iterations",
                       QS_MAX_LOOP_TRIPS);
    if (!qs_progress_check(loop->call->progress, error))
        return false;
    qs_tensor_unref(loop->state[TRIPS]);
    loop->state[TRIPS] = qs_tensor_from_data(QS_INT64, &(QsShape){0}, &loop->trips, error);
    g_autofree QsTensor **results = g_new0(QsTensor *, 1 + loop->carried + loop->stack_count);
    if (!loop->state[TRIPS] ||
        !loop->call->run_block(loop->call, loop->body, loop->state, results, error))
        return false;
    for (int i = 0; i <= loop->carried; i++) {
        qs_tensor_unref(loop->state[CONDITION + i]);
        loop->state[CONDITION + i] = results[i];
    }
    bool ok = loop->state[CONDITION]->count == 1 ||
              qs_fail(error, QS_ERROR_INVALID, "the body's condition must have one element");
    for (int i = 0; i < loop->stack_count; i++) {
        g_autoptr(QsTensor) piece = results[1 + loop->carried + i];
        ok = ok && push(&loop->stacks[i], loop->trips, piece, error);
    }
    loop->trips++;
    return ok;
}

static QsTensor *loop_result(const Loop *loop, int output, GError **error)
{
    if (output < loop->carried)
        return qs_tensor_ref(loop->state[CARRIED + output]);
    const Stack *stack = &loop->stacks[output - loop->carried];
    QsShape shape = {1, {loop->trips}};
    if (!qs_shape_extend(&shape, &stack->shape, 0, stack->shape.rank, error))
        return NULL;
    return qs_tensor_from_data(loop_output(loop->call->graph, loop->call->node, output), &shape,
                               stack->room ? stack->room->data : NULL, error);
}

/* As in ONNX Runtime, the body's condition ends the loop even where the node has none. */
static bool iterate(const QsCall *call, int64_t *all_trips, GError **error)
{
    if (!qs_call_expect_scalar(call, TRIPS, error) ||
        !qs_call_expect_scalar(call, CONDITION, error))
        return false;
    g_auto(Loop) loop = {call, block_index(call->node, "body"), carried_count(call->node)};
    loop.all_trips = all_trips;
    loop.stack_count = MAX(call->node->output_count - loop.carried, 0);
    loop.state = g_new0(QsTensor *, CARRIED + loop.carried);
    loop.stacks = g_new0(Stack, loop.stack_count);
    for (int i = CONDITION; i < call->node->input_count; i++)
        loop.state[i] = qs_tensor_ref(call->inputs[i]);
    if (!loop.state[CONDITION])
        loop.state[CONDITION] = qs_tensor_from_data(QS_BOOL, &(QsShape){0}, &(uint8_t){1}, error);

    const QsTensor *given = qs_call_input(call, TRIPS);
    int64_t most = given ? qs_tensor_int_at(given, 0) : INT64_MAX;
    bool ok = loop.state[CONDITION] != NULL;
    while (ok && loop.trips < most && qs_tensor_int_at(loop.state[CONDITION], 0))
        ok = run_trip(&loop, error);
    for (int i = 0; ok && i < call->node->output_count; i++)
        ok = (call->outputs[i] = loop_result(&loop, i, error)) != NULL;
    return ok;
}

/* Nested loops share one count, or their limits would multiply. */
static bool run_loop(const QsCall *call, GError **error)
{
    static _Thread_local int depth;
    static _Thread_local int64_t all_trips;
    if (depth++ == 0)
        all_trips = 0;
    bool done = iterate(call, &all_trips, error);
    depth--;
    return done;
}

const QsOp qs_op_if = {
    .name = "If",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = INT_MAX,
    .input_types = "B",
    .any_layout = true,
    .output_type = if_output,
    .check = check_if,
    .run = run_if,
};

const QsOp qs_op_loop = {
    .name = "Loop",
    .max_inputs = INT_MAX,
    .max_outputs = INT_MAX,
    .input_types = "IBA",
    .any_layout = true,
    .output_type = loop_output,
    .check = check_loop,
    .run = run_loop,
};
