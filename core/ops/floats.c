#include "core/ops/floats.h"

#include "core/base/copies.h"
#include "core/base/simd.h"

bool qs_check_float_data(const QsGraph *graph, const QsNode *node, GError **error)
{
    QsType type = graph->values[node->inputs[0]].type;
    return type == QS_FLOAT32 || qs_fail(error, QS_ERROR_UNSUPPORTED,
                                         "input 0 is %s, but must be a float", qs_type_name(type));
}

void qs_set_misfit(GError **error, const char *name, const QsShape *shape, const char *other_name,
                   const QsShape *other_shape)
{
    g_autofree char *text = qs_shape_text(shape);
    g_autofree char *other_text = qs_shape_text(other_shape);
    qs_error_set(error, QS_ERROR_INVALID, "the shape of %s (%s) does not fit that of %s (%s)", name,
                 text, other_name, other_text);
}

QsType qs_output_float(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node G_GNUC_UNUSED,
                       int output G_GNUC_UNUSED)
{
    return QS_FLOAT32;
}

QsTensor *qs_call_as(const QsCall *call, const char *op_name, QsTensor *const *inputs,
                     int input_count, GError **error)
{
    QsNode node = *call->node;
    node.op = qs_op_find(NULL, op_name);
    node.input_count = input_count;
    g_assert(node.op->any_layout);
    g_autoptr(QsTensor) output = NULL;
    QsCall other = *call;
    other.node = &node;
    other.inputs = inputs;
    other.outputs = &output;
    return node.op->run(&other, error) ? g_steal_pointer(&output) : NULL;
}

QsTensor *qs_floats_channels_last(const QsTensor *tensor, GError **error)
{
    g_autoptr(QsTensor) floats = qs_tensor_cast(tensor, QS_FLOAT32, error);
    return floats ? qs_tensor_channels_last(floats, error) : NULL;
}

bool qs_call_is_constant(const QsCall *call, int position)
{
    return call->constant_inputs >> position & 1;
}

QsTensor *qs_derive(const QsTensor *source, bool constant, QsDerivation make, const void *recipe,
                    size_t recipe_size, GError **error)
{
    if (!constant)
        return make(source, recipe, error);
    QsKey key = qs_key_bytes((uintptr_t)make, recipe, recipe_size);
    QsTensor *derived = qs_copy_find(source, key);
    if (derived)
        return derived;
    derived = make(source, recipe, error);
    /* A view holds its source, which could then never be freed. */
    if (!derived || derived->data == source->data)
        return derived;
    return qs_copy_keep(source, key, derived);
}

static QsTensor *cast_to_float(const QsTensor *source, const void *recipe G_GNUC_UNUSED,
                               GError **error)
{
    return qs_tensor_cast(source, QS_FLOAT32, error);
}

QsTensor *qs_derive_floats(const QsTensor *source, bool constant, GError **error)
{
    return qs_derive(source, constant, cast_to_float, NULL, 0, error);
}

QsTensor *qs_spread_like(const QsTensor *parameter, const char *name, const QsTensor *model,
                         GError **error)
{
    int64_t strides[QS_MAX_RANK] = {0};
    for (int axis = 0; axis < parameter->shape.rank; axis++) {
        int place = model->shape.rank - parameter->shape.rank + axis;
        int64_t length = parameter->shape.dims[axis];
        if (place < 0 || (length != 1 && length != model->shape.dims[place])) {
            qs_set_misfit(error, name, &parameter->shape, "the input", &model->shape);
            return NULL;
        }
        strides[place] = length == 1 ? 0 : parameter->strides[axis];
    }
    QsTensor *spread = qs_tensor_new_ordered(parameter->type, &model->shape, model, error);
    if (spread)
        qs_copy_strided(spread->data, spread->strides, parameter->data, strides, &spread->shape,
                        qs_type_size(spread->type));
    return spread;
}

QsLanes qs_lanes_along(const QsTensor *tensor, int axis)
{
    int64_t length = tensor->shape.dims[axis];
    if (tensor->count == 0)
        return (QsLanes){0, length, 1};
    int64_t inner = length == 1 ? tensor->count : tensor->strides[axis];
    return (QsLanes){tensor->count / (length * inner), length, inner};
}

QS_INLINE void affine_row(float *to, const float *from, int64_t count, const float *scales,
                          const float *shifts)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i] * (scales ? scales[i] : 1) + (shifts ? shifts[i] : 0);
}

QS_VECTORIZED void qs_lanes_affine(float *to, const float *from, QsLanes lanes, const float *scales,
                                   const float *shifts)
{
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        int64_t start = outer * lanes.length * lanes.inner;
        if (lanes.inner == 1) {
            affine_row(to + start, from + start, lanes.length, scales, shifts);
            continue;
        }
        for (int64_t index = 0; index < lanes.length; index++, start += lanes.inner) {
            float scale = scales ? scales[index] : 1;
            float shift = shifts ? shifts[index] : 0;
#pragma omp simd
            for (int64_t i = start; i < start + lanes.inner; i++)
                to[i] = from[i] * scale + shift;
        }
    }
}

void qs_finish_rows(float *rows, int64_t row_count, int64_t width, const float *bias, QsClamp clamp)
{
    if (bias)
        qs_lanes_affine(rows, rows, (QsLanes){row_count, width, 1}, NULL, bias);
    if (clamp.present)
        qs_clamp_floats(rows, rows, row_count * width, clamp);
}
