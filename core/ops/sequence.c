/* Sequences and optionals. The graph types them by a flag on their element type. At run time each
 * is a scalar that holds its length and has its items attached, so it passes through traces and
 * loops like any tensor. An optional is a sequence of at most one item. */
#include "core/ops/floats.h"

#include <inttypes.h>

#define ITEMS_KEY ((QsKey)0x73657175656e6365) /* any constant would do */

static GPtrArray *new_items(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
}

static GPtrArray *items_of(const QsTensor *container)
{
    GPtrArray *items = qs_tensor_attachment(container, ITEMS_KEY);
    g_assert(items);
    return items;
}

static void *share(const void *tensor, void *user G_GNUC_UNUSED)
{
    return qs_tensor_ref(tensor);
}

static bool return_items(const QsCall *call, GPtrArray *items, GError **error)
{
    QsTensor *container =
        qs_tensor_from_data(QS_INT64, &(QsShape){0}, &(int64_t){items->len}, error);
    if (container)
        qs_tensor_attach(container, ITEMS_KEY, g_ptr_array_ref(items),
                         (GDestroyNotify)g_ptr_array_unref);
    return qs_call_return(call, container);
}

static QsType input_type(const QsGraph *graph, const QsNode *node)
{
    return graph->values[node->inputs[0]].type;
}

static QsType sequence_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    QsType type =
        node->input_count ? input_type(graph, node) : qs_node_type(node, "dtype", QS_FLOAT32);
    return QS_SEQUENCE_OF | (qs_type_is_float(type) ? QS_FLOAT32 : type);
}

static QsType item_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    return input_type(graph, node) & ~QS_SEQUENCE_OF;
}

static QsType optional_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    return input_type(graph, node) | QS_OPTIONAL_OF;
}

static QsType element_type(const QsGraph *graph, const QsNode *node, int output G_GNUC_UNUSED)
{
    return input_type(graph, node) & ~QS_OPTIONAL_OF;
}

static bool check_empty(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, GError **error)
{
    return qs_node_expect_type(node, "dtype", QS_FLOAT32, error);
}

static bool check_optional(const QsGraph *graph, const QsNode *node, GError **error)
{
    return input_type(graph, node) < QS_OPTIONAL_OF ||
           qs_fail(error, QS_ERROR_INVALID, "an optional cannot hold another");
}

static bool check_insert(const QsGraph *graph, const QsNode *node, GError **error)
{
    return graph->values[node->inputs[1]].type == item_type(graph, node, 0) ||
           qs_fail(error, QS_ERROR_INVALID, "the sequence holds another type than the tensor's");
}

static bool run_construct(const QsCall *call, GError **error)
{
    g_autoptr(GPtrArray) items = new_items();
    for (int i = 0; i < call->node->input_count; i++)
        g_ptr_array_add(items, qs_tensor_ref(call->inputs[i]));
    return qs_call_expect_all_inputs(call, error) && return_items(call, items, error);
}

/* The last item, where the input is omitted. */
static bool read_place(const QsCall *call, int position, int64_t *place, GError **error)
{
    const QsTensor *given = qs_call_input(call, position);
    return qs_call_expect_scalar(call, position, error) &&
           qs_index_resolve(given ? qs_tensor_int_at(given, 0) : -1, items_of(call->inputs[0])->len,
                            place, error);
}

static bool run_at(const QsCall *call, GError **error)
{
    int64_t place;
    return read_place(call, 1, &place, error) &&
           qs_call_return(call, qs_tensor_ref(items_of(call->inputs[0])->pdata[place]));
}

static bool run_insert(const QsCall *call, GError **error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_copy(items_of(call->inputs[0]), share, NULL);
    const QsTensor *given = qs_call_input(call, 2);
    int64_t place = items->len;
    bool appends = !given || (given->count == 1 && qs_tensor_int_at(given, 0) == place);
    if (!appends && !read_place(call, 2, &place, error))
        return false;
    g_ptr_array_insert(items, (int)place, qs_tensor_ref(call->inputs[1]));
    return return_items(call, items, error);
}

static bool run_erase(const QsCall *call, GError **error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_copy(items_of(call->inputs[0]), share, NULL);
    int64_t place;
    if (!read_place(call, 1, &place, error))
        return false;
    g_ptr_array_remove_index(items, place);
    return return_items(call, items, error);
}

static bool run_length(const QsCall *call, GError **error)
{
    return qs_call_return(
        call, qs_tensor_from_data(QS_INT64, &(QsShape){0}, call->inputs[0]->data, error));
}

static QsTensor *cut(const QsTensor *input, int axis, int64_t start, int64_t length,
                     bool keeps_axis, GError **error)
{
    QsShape shape = input->shape;
    shape.dims[axis] = length;
    g_autoptr(QsTensor) piece = qs_tensor_new(input->type, &shape, error);
    if (!piece)
        return NULL;
    if (piece->count > 0)
        qs_copy_strided(piece->data, piece->strides,
                        qs_tensor_address(input, start * input->strides[axis]), input->strides,
                        &shape, qs_type_size(input->type));
    bool dropped[QS_MAX_RANK] = {false};
    dropped[axis] = !keeps_axis;
    shape = qs_shape_drop(&shape, dropped);
    return qs_tensor_reshape(piece, &shape, error);
}

static bool run_split(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0], *split = qs_call_input(call, 1);
    int axis = 0;
    if (!qs_call_axis(call, 0, &axis, error))
        return false;
    g_autoptr(GPtrArray) items = new_items();
    bool listed = split && split->shape.rank > 0;
    int64_t total = input->shape.dims[axis], start = 0;
    while (listed ? items->len < split->count : start < total) {
        int64_t length = split ? qs_tensor_int_at(split, listed ? items->len : 0) : 1;
        length = listed ? length : MIN(length, total - start);
        if (length < !listed || length > total - start)
            return qs_fail(error, QS_ERROR_INVALID, "split does not fit an axis of %" PRId64,
                           total);
        QsTensor *piece =
            cut(input, axis, start, length, split || qs_node_int(call->node, "keepdims", 1), error);
        if (!piece)
            return false;
        g_ptr_array_add(items, piece);
        start += length;
    }
    if (start != total)
        return qs_fail(error, QS_ERROR_INVALID, "split does not fit an axis of %" PRId64, total);
    return return_items(call, items, error);
}

static QsTensor *with_new_axis(const QsTensor *item, int64_t given, GError **error)
{
    QsShape shape = {0};
    int axis = 0;
    bool fits = qs_axis_resolve(given, item->shape.rank + 1, &axis, error) &&
                qs_shape_extend(&shape, &item->shape, 0, axis, error) &&
                qs_shape_extend(&shape, &(QsShape){1, {1}}, 0, 1, error) &&
                qs_shape_extend(&shape, &item->shape, axis, item->shape.rank, error);
    return fits ? qs_tensor_reshape(item, &shape, error) : NULL;
}

static bool run_concat(const QsCall *call, GError **error)
{
    const GPtrArray *items = items_of(call->inputs[0]);
    if (items->len == 0)
        return qs_fail(error, QS_ERROR_INVALID, "the sequence is empty");
    g_autoptr(GPtrArray) pieces = new_items();
    for (guint i = 0; i < items->len; i++) {
        QsTensor *piece =
            qs_node_int(call->node, "new_axis", 0)
                ? with_new_axis(items->pdata[i], qs_node_int(call->node, "axis", 0), error)
                : qs_tensor_ref(items->pdata[i]);
        if (!piece)
            return false;
        g_ptr_array_add(pieces, piece);
    }
    return qs_call_return(
        call, qs_call_as(call, "Concat", (QsTensor **)pieces->pdata, (int)pieces->len, error));
}

/* Only an Optional with an input can be read, so every optional has its element. */
static bool run_has_element(const QsCall *call, GError **error)
{
    return qs_call_return(call,
                          qs_tensor_from_data(QS_BOOL, &(QsShape){0},
                                              &(uint8_t){qs_call_input(call, 0) != NULL}, error));
}

static bool run_get_element(const QsCall *call, GError **error G_GNUC_UNUSED)
{
    bool is_wrapped = input_type(call->graph, call->node) & QS_OPTIONAL_OF;
    return qs_call_return(
        call, qs_tensor_ref(is_wrapped ? items_of(call->inputs[0])->pdata[0] : call->inputs[0]));
}

#define CONTAINER(text, types, fewest, most, type_of, ...)                                         \
    {                                                                                              \
        .name = (text), .min_inputs = (fewest), .max_inputs = (most), .input_types = (types),      \
        .output_type = (type_of), __VA_ARGS__                                                      \
    }

const QsOp qs_op_concat_from_sequence =
    CONTAINER("ConcatFromSequence", "S", 1, 1, item_type, .run = run_concat);
const QsOp qs_op_optional =
    CONTAINER("Optional", "A", 1, 1, optional_type, .check = check_optional, .run = run_construct);
const QsOp qs_op_optional_get_element =
    CONTAINER("OptionalGetElement", "A", 1, 1, element_type, .run = run_get_element);
const QsOp qs_op_optional_has_element =
    CONTAINER("OptionalHasElement", "A", 0, 1, qs_output_bool, .run = run_has_element);
const QsOp qs_op_sequence_at = CONTAINER("SequenceAt", "SI", 2, 2, item_type, .run = run_at);
const QsOp qs_op_sequence_construct =
    CONTAINER("SequenceConstruct", "T", 1, INT_MAX, sequence_type, .run = run_construct);
const QsOp qs_op_sequence_empty = CONTAINER("SequenceEmpty", NULL, 0, 0, sequence_type,
                                            .check = check_empty, .run = run_construct);
const QsOp qs_op_sequence_erase = CONTAINER("SequenceErase", "SI", 1, 2, NULL, .run = run_erase);
const QsOp qs_op_sequence_insert =
    CONTAINER("SequenceInsert", "S*I", 2, 3, NULL, .check = check_insert, .run = run_insert);
const QsOp qs_op_sequence_length =
    CONTAINER("SequenceLength", "S", 1, 1, qs_output_int64, .run = run_length);
const QsOp qs_op_split_to_sequence =
    CONTAINER("SplitToSequence", "*I", 1, 2, sequence_type, .run = run_split);
