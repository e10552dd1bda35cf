#include "core/integer/methods.h"

#include "core/ops/floats.h"

static bool is_product(const QsCall *call)
{
    return qs_call_is_conv(call) || qs_node_product(call->node).form == QS_PRODUCT_MATRIX;
}

static bool is_depthwise(const QsCall *call)
{
    const QsShape *weights = &call->inputs[1]->shape;
    return qs_call_is_conv(call) && weights->dims[1] == 1 &&
           weights->dims[0] == qs_node_int(call->node, "group", 1);
}

static bool native_applies(const QsCall *call, const QsIntegerSums *how)
{
    for (int i = 0; i < how->weight_zero_point_count; i++)
        if (how->weight_zero_points[i] != 0)
            return false;
    return how->weights_signed && qs_call_is_constant(call, 1) && !qs_call_input(call, 2) &&
           (qs_call_is_conv(call) || call->inputs[1]->shape.rank == 2);
}

bool qs_integer_sums_apply(const QsCall *call, const QsIntegerSums *how)
{
    if (!is_product(call) || call->inputs[0]->count == 0 || call->inputs[1]->count == 0)
        return false;
    switch (how->method) {
    case QS_SUMS_NATIVE:
        return native_applies(call, how);
    case QS_SUMS_EXACT:
        return native_applies(call, how) && qs_native_is_exact_and_fast(call);
    case QS_SUMS_SATURATING_PAIRS:
        return how->weights_signed && !is_depthwise(call);
    case QS_SUMS_16_BITS:
        break;
    }
    return true;
}

bool qs_integer_sums(const QsCall *call, const QsIntegerSums *how, int64_t *overflows,
                     GError **error)
{
    if (!qs_integer_sums_apply(call, how))
        return qs_call_run(call, error);
    if (how->method == QS_SUMS_NATIVE || how->method == QS_SUMS_EXACT)
        return qs_integer_native_layer(call, how, &(float){1}, 1, error);
    if (!qs_call_run(call, error))
        return false;
    if (qs_saturate_sums(call, how, overflows ? overflows : &(int64_t){0}, error))
        return true;
    g_clear_pointer(&call->outputs[0], qs_tensor_unref);
    return false;
}
