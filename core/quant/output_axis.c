#include "core/quant/output_axis.h"

/* A head has far fewer fields than rows; a selection may leave slightly fewer rows than fields. */
enum { ROWS_PER_FIELD = 3 };

static int only_long_axis(const QsShape *shape)
{
    int64_t count = qs_shape_count(shape);
    for (int axis = 0; count > 1 && axis < shape->rank; axis++)
        if (shape->dims[axis] == count)
            return axis;
    return QS_NONE;
}

/* A constant with one number for each field, as in a Mul that turns shares into pixels. */
static int axis_of_constant(const QsModel *model, int value, const QsShape *shape)
{
    int producer = model->links[value].producer;
    const QsNode *node =
        producer == QS_NONE ? NULL : qs_layer_node(model, &model->layers[producer]);
    static const char *const elementwise[] = {"Add", "Sub", "Mul", "Div", NULL};
    for (int i = 0; node && g_strv_contains(elementwise, node->op_type) && i < 2; i++) {
        const QsTensor *constant = model->graph->values[node->inputs[i]].constant;
        int axis = constant ? only_long_axis(&constant->shape) : QS_NONE;
        if (axis != QS_NONE)
            return axis + shape->rank - constant->shape.rank;
    }
    return QS_NONE;
}

int qs_output_axis(const QsModel *model, int value, const QsShape *shape)
{
    bool is_measured = false;
    for (int i = 0; i < model->measured_count; i++)
        is_measured |= model->measured[i].value == value;
    if (!is_measured || shape->rank < 2)
        return QS_NONE;
    int told = axis_of_constant(model, value, shape), last = shape->rank - 1;
    const int64_t *dims = shape->dims;
    if (told != QS_NONE)
        return told;
    if (shape->rank <= 3) {
        bool fields_first = dims[last - 1] > 1 && ROWS_PER_FIELD * dims[last - 1] <= dims[last];
        /* In a matrix the first axis is the batch. */
        return shape->rank == 3 && (fields_first || dims[last] == 1) ? 1 : last;
    }
    /* Height and width are the two neighbours that are most alike. */
    bool channels_last = ABS(dims[last - 2] - dims[last - 1]) < ABS(dims[last - 1] - dims[last]);
    return dims[last] > 1 && channels_last && (dims[1] > 3 || shape->rank > 4) ? last : 1;
}
