/* Unique, of elements or of the slices along an axis. */
#include "core/ops/floats.h"

#include <math.h>

enum { VALUES, FIRSTS, INVERSE, COUNTS };

/* Row-major data as [outer][length][inner]. */
typedef struct {
    const QsTensor *data;
    QsLanes lanes;
} Slices;

/* NaN counts as the largest number. */
static int compare_elements(const QsTensor *data, int64_t a, int64_t b)
{
    if (data->type != QS_FLOAT32) {
        int64_t x = qs_tensor_int_at(data, a), y = qs_tensor_int_at(data, b);
        return (x > y) - (x < y);
    }
    float x = ((const float *)data->data)[a], y = ((const float *)data->data)[b];
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

static int compare_slices(const void *a, const void *b, void *user)
{
    const Slices *slices = user;
    QsLanes lanes = slices->lanes;
    int order = 0;
    for (int64_t i = 0; order == 0 && i < lanes.outer * lanes.inner; i++) {
        int64_t start = i / lanes.inner * lanes.length * lanes.inner + i % lanes.inner;
        order = compare_elements(slices->data, start + (int64_t)GPOINTER_TO_SIZE(a) * lanes.inner,
                                 start + (int64_t)GPOINTER_TO_SIZE(b) * lanes.inner);
    }
    return order;
}

static gboolean list_first(void *first, void *value G_GNUC_UNUSED, void *list)
{
    g_array_append_vals(list, &(int64_t){(int64_t)GPOINTER_TO_SIZE(first)}, 1);
    return false;
}

/* Lists the first index of each distinct slice, and sets each slice's place in that list. */
static GArray *find_firsts(Slices *slices, bool sorted, int64_t *inverse)
{
    g_autoptr(GTree) seen = g_tree_new_with_data(compare_slices, slices);
    GArray *firsts = g_array_new(false, false, sizeof(int64_t));
    for (int64_t i = 0; i < slices->lanes.length; i++) {
        if (g_tree_lookup_node(seen, GSIZE_TO_POINTER(i)))
            continue;
        g_tree_insert(seen, GSIZE_TO_POINTER(i), NULL);
        if (!sorted)
            g_array_append_val(firsts, i);
    }
    if (sorted)
        g_tree_foreach(seen, list_first, firsts);
    for (guint i = 0; i < firsts->len; i++)
        g_tree_insert(seen, GSIZE_TO_POINTER(g_array_index(firsts, int64_t, i)),
                      GUINT_TO_POINTER(i));
    for (int64_t i = 0; i < slices->lanes.length; i++)
        inverse[i] = GPOINTER_TO_UINT(g_tree_lookup(seen, GSIZE_TO_POINTER(i)));
    return firsts;
}

static bool unique_run(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    bool flat = !qs_node_attribute(call->node, "axis", QS_ATTRIBUTE_INT);
    int axis = 0;
    if (!flat && !qs_call_axis(call, 0, &axis, error))
        return false;
    g_autoptr(QsTensor) data =
        qs_tensor_reshape(input, flat ? &(QsShape){1, {input->count}} : &input->shape, error);
    g_autoptr(QsTensor) inverse =
        data ? qs_tensor_new(QS_INT64, &(QsShape){1, {data->shape.dims[axis]}}, error) : NULL;
    if (!inverse)
        return false;
    Slices slices = {data,
                     data->count ? qs_lanes_along(data, axis) : (QsLanes){0, inverse->count, 0}};
    g_autoptr(GArray) list =
        find_firsts(&slices, qs_node_int(call->node, "sorted", 1), inverse->data);
    QsShape shape = {1, {list->len}};
    g_autoptr(QsTensor) firsts = qs_tensor_from_data(QS_INT64, &shape, list->data, error);
    g_autoptr(QsTensor) counts = firsts ? qs_tensor_from_data(QS_INT64, &shape, NULL, error) : NULL;
    if (!counts)
        return false;
    for (int64_t i = 0; i < inverse->count; i++)
        ((int64_t *)counts->data)[qs_tensor_int_at(inverse, i)]++;
    for (int i = FIRSTS; i < call->node->output_count; i++)
        call->outputs[i] = qs_tensor_ref(i == FIRSTS ? firsts : i == INVERSE ? inverse : counts);
    return qs_call_return(call, qs_call_as(call, "Gather", (QsTensor *[]){data, firsts}, 2, error));
}

static QsType unique_type(const QsGraph *graph, const QsNode *node, int output)
{
    return output == VALUES ? graph->values[node->inputs[0]].type : QS_INT64;
}

const QsOp qs_op_unique = {
    .name = "Unique",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = COUNTS + 1,
    .output_type = unique_type,
    .run = unique_run,
};
