#include "core/dnn/primitive.h"

#include <math.h>
#include <stdlib.h>

static const int slot_arguments[QS_SLOT_COUNT] = {
    [QS_SLOT_SOURCE] = DNNL_ARG_SRC,
    [QS_SLOT_WEIGHTS] = DNNL_ARG_WEIGHTS,
    [QS_SLOT_BIAS] = DNNL_ARG_BIAS,
    [QS_SLOT_RESULT] = DNNL_ARG_DST,
    [QS_SLOT_SCALES] = QS_DNN_SCALES_ARGUMENT,
    [QS_SLOT_ZERO_POINT] = DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC,
    [QS_SLOT_SCRATCH] = DNNL_ARG_SCRATCHPAD,
};

static dnnl_status_t set_clamp(dnnl_primitive_attr_t attributes, QsClamp clamp)
{
    dnnl_post_ops_t post_ops = NULL;
    dnnl_status_t status = dnnl_post_ops_create(&post_ops);
    if (status != dnnl_success)
        return status;
    if (clamp.low == 0 && clamp.high == INFINITY)
        status = qs_dnn_append_eltwise(post_ops, dnnl_eltwise_relu, 0, 0);
    else
        status = qs_dnn_append_eltwise(post_ops, dnnl_eltwise_clip, fminf(clamp.low, clamp.high),
                                       clamp.high);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_post_ops(attributes, post_ops);
    dnnl_post_ops_destroy(post_ops);
    return status;
}

static dnnl_status_t describe(dnnl_primitive_desc_t *description, const QsStream *stream,
                              const QsDnnProblem *problem, const QsDnnOperands *operands,
                              int channel_mask)
{
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_status_t status = dnnl_primitive_attr_create(&attributes);
    if (status != dnnl_success)
        return status;
    /* The library's own scratchpad is shared by the threads that run equal primitives. */
    status = dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_fpmath_mode(attributes, dnnl_fpmath_mode_strict);
    if (status == dnnl_success && operands->clamp.present)
        status = set_clamp(attributes, operands->clamp);
    if (status == dnnl_success && operands->codes)
        status = qs_dnn_set_codes(attributes, operands->codes, channel_mask);
    if (status == dnnl_success)
        status = qs_dnn_describe(description, stream->engine, problem, attributes);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}

static dnnl_status_t create_memories(QsDnnPrimitive *primitive, const QsStream *stream,
                                     const QsDnnProblem *problem, const QsDnnCodes *codes)
{
    const_dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status = dnnl_primitive_get_primitive_desc(primitive->handle, &description);
    if (status != dnnl_success)
        return status;
    const QsDnnLayout *scratch =
        dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    primitive->scratch_size = dnnl_memory_desc_get_size(scratch);
    primitive->weights = dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
    status = dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0,
                                       (void *)&primitive->kernel);

    g_autoptr(QsDnnLayout) scales = NULL;
    g_autoptr(QsDnnLayout) zero_point = NULL;
    if (codes)
        scales = qs_dnn_layout_channels_last(1, (dnnl_dims_t){codes->scale_count}, dnnl_f32);
    if (codes && codes->zero_point != 0)
        zero_point = qs_dnn_layout_channels_last(1, (dnnl_dims_t){1}, dnnl_s32);
    const QsDnnLayout *layouts[QS_SLOT_COUNT] = {
        [QS_SLOT_SOURCE] = problem->source,
        [QS_SLOT_WEIGHTS] = primitive->weights,
        [QS_SLOT_BIAS] = problem->bias,
        [QS_SLOT_RESULT] = problem->result,
        [QS_SLOT_SCALES] = scales,
        [QS_SLOT_ZERO_POINT] = zero_point,
        [QS_SLOT_SCRATCH] = primitive->scratch_size ? scratch : NULL,
    };
    for (int slot = 0; slot < QS_SLOT_COUNT && status == dnnl_success; slot++)
        if (layouts[slot])
            status = dnnl_memory_create(&primitive->memories[slot], layouts[slot], stream->engine,
                                        DNNL_MEMORY_NONE);
    return status;
}

QsDnnPrimitive *qs_dnn_primitive_new(QsStream *stream, const QsDnnProblem *problem,
                                     const QsDnnOperands *operands, int channel_mask,
                                     GError **error)
{
    dnnl_primitive_desc_t description = NULL;
    if (!qs_dnn_check(describe(&description, stream, problem, operands, channel_mask),
                      "find a kernel for these shapes", error))
        return NULL;
    QsDnnPrimitive *primitive = g_new0(QsDnnPrimitive, 1);
    dnnl_status_t status = dnnl_primitive_create(&primitive->handle, description);
    dnnl_primitive_desc_destroy(description);
    if (status == dnnl_success)
        status = create_memories(primitive, stream, problem, operands->codes);
    if (!qs_dnn_check(status, "create a kernel", error))
        g_clear_pointer(&primitive, qs_dnn_primitive_free);
    return primitive;
}

void qs_dnn_primitive_free(QsDnnPrimitive *primitive)
{
    for (int slot = 0; slot < QS_SLOT_COUNT; slot++)
        g_clear_pointer(&primitive->memories[slot], dnnl_memory_destroy);
    g_clear_pointer(&primitive->handle, dnnl_primitive_destroy);
    g_free(primitive);
}

static bool reserve_scratch(QsStream *stream, size_t size, GError **error)
{
    if (size <= stream->scratch_size)
        return true;
    free(stream->scratch);
    stream->scratch = qs_dnn_allocate(size, error);
    stream->scratch_size = stream->scratch ? size : 0;
    return stream->scratch != NULL;
}

bool qs_dnn_primitive_run(QsStream *stream, const QsDnnPrimitive *primitive, const void *weights,
                          const QsDnnOperands *operands, GError **error)
{
    if (!reserve_scratch(stream, primitive->scratch_size, error))
        return false;
    const void *data[QS_SLOT_COUNT] = {
        [QS_SLOT_SOURCE] = operands->source,
        [QS_SLOT_WEIGHTS] = weights,
        [QS_SLOT_BIAS] = operands->bias,
        [QS_SLOT_RESULT] = operands->result,
        [QS_SLOT_SCALES] = operands->codes ? operands->codes->scales : NULL,
        [QS_SLOT_ZERO_POINT] = operands->codes ? &operands->codes->zero_point : NULL,
        [QS_SLOT_SCRATCH] = stream->scratch,
    };
    dnnl_exec_arg_t arguments[QS_SLOT_COUNT];
    int count = 0;
    dnnl_status_t status = dnnl_success;
    for (int slot = 0; slot < QS_SLOT_COUNT && status == dnnl_success; slot++) {
        if (!primitive->memories[slot])
            continue;
        status = dnnl_memory_set_data_handle(primitive->memories[slot], (void *)data[slot]);
        arguments[count++] = (dnnl_exec_arg_t){slot_arguments[slot], primitive->memories[slot]};
    }
    if (status == dnnl_success)
        status = dnnl_primitive_execute(primitive->handle, stream->handle, count, arguments);
    if (status == dnnl_success)
        status = dnnl_stream_wait(stream->handle);
    stream->last_kernel = primitive->kernel;
    return qs_dnn_check(status, "run a kernel", error);
}
