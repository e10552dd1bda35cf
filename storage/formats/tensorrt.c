/* TensorRT's calibration cache: one symmetric scale per activation, and nothing else. */
#include "core/model/copies.h"
#include "storage/formats/checks.h"

#include <string.h>

/* The last release in which calibration was not deprecated, and its default calibrator. */
#define HEADER "TRT-8601-EntropyCalibration2\n"

static bool is_centred(const QsGrid *grid)
{
    return grid->bits == 8 && grid->zero_point == (grid->is_signed ? 0 : 128);
}

static bool fits_a_line(const char *name)
{
    return !strpbrk(name, "\r\n");
}

static void check_tensor(const QsFormatCheck *check, int value, const QsRounding *rounding,
                         bool *off_centre)
{
    const QsGrid *listed = qs_value_grid(check->plan, value);
    const char *name = qs_value_file_name(check->plan->model, value);
    if (rounding->form != QS_ROUND_STATIC || !listed)
        return;
    *off_centre |= rounding->grid.bits == 8 && !is_centred(&rounding->grid);
    const char *reason = !fits_a_line(name)                        ? "its name has a line break"
                         : !qs_grid_equal(listed, &rounding->grid) ? "its readers differ in scale"
                                                                   : NULL;
    if (reason)
        g_ptr_array_add(check->lines, g_strdup_printf("layer '%s': tensor '%s' (%s)",
                                                      check->layer->name, name, reason));
}

static void check_weights(const QsFormatCheck *check)
{
    const char *reason = "TensorRT rounds weights itself: 8 bits, symmetric, min_max, per channel";
    const QsSettings *settings = check->settings;
    qs_check_refuse(check, qs_settings_weight_bits(settings) != 8, "weight_bits", reason);
    qs_check_refuse(check, !settings->weight_symmetric, "weight_symmetric", reason);
    qs_check_refuse(check, settings->weight_kind != QS_KIND_MIN_MAX, "weight_kind", reason);
    qs_check_refuse(check, !settings->per_channel, "per_channel", reason);
    qs_check_refuse(check, settings->power_of_two, "power_of_two", reason);
}

/* TensorRT may run any layer in int8 whose tensors all have a scale. */
static bool is_surrounded(const QsFormatCheck *check)
{
    const QsLayer *layer = check->layer;
    for (int i = 0; i < layer->operand_count; i++) {
        int value = layer->operands[i].value;
        if (layer->operands[i].use == QS_USE_DATA &&
            !check->plan->model->graph->values[value].constant &&
            !qs_value_grid(check->plan, value))
            return false;
    }
    return layer->output_count > 0 && qs_value_grid(check->plan, layer->outputs[0]);
}

static void check_layer(const QsFormatCheck *check)
{
    const QsLayer *layer = check->layer;
    const QsLayerPlan *planned = check->planned;
    qs_check_float_arithmetic(check);
    qs_check_static_in_main_graph(check);
    qs_check_plain_weights(check);
    if (planned->precision != QS_PRECISION_INT8) {
        bool kept_float = planned->precision == QS_PRECISION_FP32 &&
                          (layer->role == QS_ROLE_SCALAR || layer->role == QS_ROLE_MOVER ||
                           layer->role == QS_ROLE_INPUT || !is_surrounded(check));
        qs_check_refuse(check, !kept_float && !planned->passes_codes, "precision",
                        "a cache cannot set a layer's precision");
        return;
    }
    if (planned->passes_codes)
        return;
    bool off_centre = false;
    for (int i = 0; i < layer->operand_count; i++)
        check_tensor(check, layer->operands[i].value, &planned->operands[i].effective, &off_centre);
    for (int i = 0; i < layer->output_count; i++)
        if (planned->outputs[i].ships_rounded &&
            check->plan->model->links[layer->outputs[i]].leaves_block)
            check_tensor(check, layer->outputs[i], &planned->outputs[i].rounding, &off_centre);
    qs_check_refuse(check, off_centre, "activation_type",
                    "its activations are signed, with zero point 0");
    qs_check_refuse(check, qs_settings_activation_bits(check->settings) != 8, "activation_bits",
                    "its activations have 8 bits");
    qs_check_refuse(check, check->settings->mode == QS_MODE_WEIGHT_ONLY, "mode",
                    "it has scales for activations only");
    if (qs_layer_weights(layer, planned))
        check_weights(check);
}

static void add_line(GString *cache, const char *name, const QsGrid *grid)
{
    /* Any other grid becomes the symmetric one that covers it. */
    float scale =
        is_centred(grid) ? grid->scale : MAX(-qs_grid_low(grid), qs_grid_high(grid)) / 127;
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    if (fits_a_line(name))
        g_string_append_printf(cache, "%s: %08x\n", name, bits);
}

static char *text(const QsPlan *plan, const QsFloatExport *float_export G_GNUC_UNUSED)
{
    const QsModel *model = plan->model;
    GString *cache = g_string_new(HEADER);
    /* TensorRT reads the original file, where the output of a Dropout needs a scale as well. */
    g_autofree int *originals = qs_graph_find_originals(model->graph);
    for (int i = 0; i < model->graph->value_count; i++) {
        int producer = model->links[originals[i]].producer;
        bool in_main_graph = producer != QS_NONE && model->layers[producer].block == 0;
        const QsGrid *grid = in_main_graph ? qs_value_grid(plan, originals[i]) : NULL;
        if (grid)
            add_line(cache, model->graph->values[i].name, grid);
    }
    return g_string_free(cache, false);
}

const QsFormat qs_format_tensorrt = {
    .name = "tensorrt",
    .extension = ".cache",
    .summary = "A calibration cache for TensorRT 8 to 10",
    .target = "tensorrt",
    .usage = "TensorRT 11 reads no calibration cache; give it the onnx export instead",
    .check = check_layer,
    .text = text,
};
