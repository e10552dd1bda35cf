#include "core/onnx/write/rounding.h"

#include <math.h>

const char *qs_write_scales(QsBuilder *builder, const char *base, const QsGrid *grids,
                            const QsShape *shape)
{
    int64_t count = qs_shape_count(shape);
    g_autofree float *scales = g_new(float, count);
    for (int64_t i = 0; i < count; i++)
        scales[i] = grids[i].scale;
    return qs_builder_values(builder, base, "_scale", QS_FLOAT32, shape, scales);
}

const char *qs_write_zero_points(QsBuilder *builder, const char *owner, const QsGrid *grids,
                                 const QsShape *shape, QsType type)
{
    int64_t count = qs_shape_count(shape);
    g_autofree void *codes = g_malloc_n(count, qs_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        if (qs_type_size(type) == 1)
            ((uint8_t *)codes)[i] = (uint8_t)grids[i].zero_point;
        else
            ((uint16_t *)codes)[i] = (uint16_t)grids[i].zero_point;
    }
    return owner ? qs_builder_own_values(builder, owner, "_zero_point", type, shape, codes)
                 : qs_builder_values(builder, "zero_point", "", type, shape, codes);
}

void qs_write_quantize_pair(QsBuilder *builder, const QsRoundingNames *tensor, const char *scale,
                            const char *zero_point, const char *low, const char *high)
{
    const char *input = tensor->input;
    if (low)
        input = qs_builder_op(builder, "Clip", qs_builder_name(builder, tensor->base, "_clipped"),
                              input, low, high);
    const char *codes =
        qs_builder_op(builder, "QuantizeLinear", qs_builder_name(builder, tensor->base, "_q"),
                      input, scale, zero_point);
    qs_builder_op(builder, "DequantizeLinear", tensor->output, codes, scale, zero_point);
}

static void write_static(QsBuilder *builder, const QsGrid *grid, const QsRoundingNames *tensor)
{
    const char *scale = qs_write_scales(builder, tensor->base, grid, &(QsShape){0});
    const char *zero_point =
        qs_write_zero_points(builder, NULL, grid, &(QsShape){0}, qs_grid_code_type(grid));
    bool clips = !tensor->in_range && !qs_grid_fills_type(grid);
    const char *low = clips ? qs_builder_float(builder, qs_grid_low(grid)) : NULL;
    const char *high = clips ? qs_builder_float(builder, qs_grid_high(grid)) : NULL;
    qs_write_quantize_pair(builder, tensor, scale, zero_point, low, high);
}

/* ONNX Runtime takes any QuantizeLinear or DequantizeLinear for an integer one: it drops a Relu
 * before the first, and fuses the second into kernels that refuse fp8. A Sum on each side of the
 * pair keeps it from both. */
static void write_scaled_floats(QsBuilder *builder, const QsRounding *rounding,
                                const QsRoundingNames *tensor)
{
    const QsShape scalar = {0};
    const QsRoundingNames inner = {
        .input = qs_builder_op(builder, "Sum", qs_builder_name(builder, tensor->base, "_unfused"),
                               tensor->input),
        .output = qs_builder_name(builder, tensor->base, "_rounded"),
        .base = tensor->base,
    };
    const char *scale = qs_write_scales(builder, tensor->base, &rounding->grid, &scalar);
    const char *zero_point = qs_write_zero_points(builder, NULL, &rounding->grid, &scalar,
                                                  rounding->format->layout.type);
    qs_write_quantize_pair(builder, &inner, scale, zero_point, NULL, NULL);
    qs_builder_op(builder, "Sum", tensor->output, inner.output);
}

void qs_write_rounding(QsBuilder *builder, const QsRounding *rounding,
                       const QsRoundingNames *tensor)
{
    if (rounding->form == QS_ROUND_STATIC) {
        write_static(builder, &rounding->grid, tensor);
    } else if (rounding->form == QS_ROUND_DYNAMIC) {
        qs_write_dynamic(builder, &rounding->rule, tensor);
    } else if (rounding->format->is_scaled) {
        write_scaled_floats(builder, rounding, tensor);
    } else {
        const char *halves = qs_builder_cast(builder, tensor->input, rounding->format->layout.type,
                                             qs_builder_name(builder, tensor->base, "_half"));
        qs_builder_cast(builder, halves, QS_FLOAT32, tensor->output);
    }
}
