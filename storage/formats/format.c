#include "storage/formats/format.h"

#include "storage/formats/checks.h"

#include <string.h>

static const QsFormat *const formats[] = {
    &qs_format_onnx,     &qs_format_config, &qs_format_ort,     &qs_format_aimet,
    &qs_format_tensorrt, &qs_format_one,    &qs_format_dnnlowp,
};

int qs_format_count(void)
{
    return G_N_ELEMENTS(formats);
}

const QsFormat *qs_format_at(int index)
{
    return formats[index];
}

const QsFormat *qs_format_choose(const char *name, const char *path, GError **error)
{
    g_autofree char *lowered = g_ascii_strdown(path, -1);
    g_autoptr(GString) known = g_string_new(NULL);
    const QsFormat *chosen = NULL;
    for (int i = 0; i < qs_format_count(); i++) {
        const QsFormat *format = formats[i];
        bool fits = name ? g_ascii_strcasecmp(name, format->name) == 0
                         : g_str_has_suffix(lowered, format->extension);
        if (fits && (!chosen || strlen(format->extension) > strlen(chosen->extension)))
            chosen = format;
        g_string_append_printf(known, "%s%s (%s)", i ? ", " : "", format->name, format->extension);
    }
    if (!chosen && name)
        qs_error_set(error, QS_ERROR_INVALID, "there is no export format '%s'; use one of %s", name,
                     known->str);
    else if (!chosen)
        qs_error_set(error, QS_ERROR_INVALID,
                     "cannot tell the format from the name '%s'; give --format, one of %s", path,
                     known->str);
    return chosen;
}

/* Of the formats that can refuse anything, only a model holds more than integer scales and fp16. */
static void check_number_format(const QsFormatCheck *check)
{
    QsPrecision precision = check->planned->precision;
    const QsWeights *weights = qs_layer_weights(check->layer, check->planned);
    qs_check_refuse(check, precision == QS_PRECISION_BF16 || qs_precision_is_fp8(precision),
                    "precision", "it has no such type");
    qs_check_refuse(check, weights && weights->blocks.size, "block_size", "it has no blocks");
    qs_check_refuse(check, qs_layer_cache_bits(check->layer, check->planned), "cache_bits",
                    "it has no quantized cache");
}

char **qs_format_losses(const QsFormat *format, const QsPlan *plan)
{
    const QsModel *model = plan->model;
    GPtrArray *lines = g_ptr_array_new();
    for (int i = 0; format->check && i < model->row_count; i++) {
        int layer = model->rows[i];
        const QsFormatCheck check = {.plan = plan,
                                     .layer = &model->layers[layer],
                                     .planned = &plan->layers[layer],
                                     .settings = &plan->config->layers[layer],
                                     .lines = lines};
        if (format != &qs_format_onnx)
            check_number_format(&check);
        format->check(&check);
    }
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, false);
}
