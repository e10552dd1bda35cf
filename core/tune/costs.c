#include "core/tune/costs.h"

#include "core/run/timing.h"

/* An element that a layer without a timed kernel writes, in the time of an fp32 product. */
#define ELEMENT_IN_PRODUCTS 8.0

struct QsPrices {
    QsCostKind kind;
    const QsCalibration *calibration;
    double *in_float, *in_bytes; /* per layer */
    double conversion;           /* of one element */
    double total;
};

static double element_count(const QsCalibration *calibration, int value)
{
    const QsValueStats *stats = &calibration->values[value];
    return stats->seen ? (double)qs_shape_count(&stats->shape) : 0;
}

static double arithmetic(const QsCalibration *calibration, int index)
{
    const QsLayer *layer = &calibration->model->layers[index];
    if (calibration->macs[index] > 0)
        return calibration->macs[index];
    bool computes =
        layer->role != QS_ROLE_NONE && layer->role != QS_ROLE_INPUT && layer->role != QS_ROLE_MOVER;
    return computes ? element_count(calibration, layer->outputs[0]) : 0;
}

static double weight_bytes(const QsModel *model, const QsLayer *layer)
{
    double bytes = 0;
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_WEIGHTS)
            bytes +=
                (double)qs_tensor_bytes(model->graph->values[layer->operands[i].value].constant);
    return bytes;
}

static bool time_kernels(QsPrices *prices, const QsEngine *engine, const QsPlan *in_bytes,
                         const QsProgress *progress, GError **error)
{
    const QsModel *model = engine->model;
    const QsDataset *samples = engine->parts.calibration_set;
    g_autofree double *floats = g_new0(double, model->layer_count);
    g_autofree double *bytes = g_new0(double, model->layer_count);
    if (!qs_time_layers(NULL, model, samples, floats, progress, error) ||
        !qs_time_layers(in_bytes, model, samples, bytes, progress, error))
        return false;
    double seconds = 0, products = 0;
    for (int i = 0; i < model->layer_count; i++) {
        seconds += engine->calibration->macs[i] > 0 ? floats[i] : 0;
        products += engine->calibration->macs[i];
    }
    prices->conversion = seconds > 0 ? ELEMENT_IN_PRODUCTS * seconds / products : 1;
    for (int i = 0; i < model->layer_count; i++) {
        bool is_timed = engine->calibration->macs[i] > 0 && floats[i] > 0 && bytes[i] > 0;
        double each =
            prices->conversion / (engine->calibration->macs[i] > 0 ? ELEMENT_IN_PRODUCTS : 1);
        prices->in_float[i] = is_timed ? floats[i] : prices->in_float[i] * each;
        prices->in_bytes[i] = is_timed ? bytes[i] : prices->in_bytes[i] * each;
    }
    return true;
}

QsPrices *qs_prices_new(const QsEngine *engine, QsCostKind kind, const QsPlan *in_bytes,
                        const QsProgress *progress, GError **error)
{
    const QsModel *model = engine->model;
    g_autoptr(QsPrices) prices = g_new(QsPrices, 1);
    *prices = (QsPrices){kind, engine->calibration, g_new(double, model->layer_count),
                         g_new(double, model->layer_count), kind == QS_COST_SIZE ? 0 : 1};
    for (int i = 0; i < model->layer_count; i++) {
        prices->in_float[i] = kind == QS_COST_SIZE ? weight_bytes(model, &model->layers[i])
                                                   : arithmetic(engine->calibration, i);
        prices->in_bytes[i] = prices->in_float[i] / 4;
    }
    if (kind == QS_COST_LATENCY && !time_kernels(prices, engine, in_bytes, progress, error))
        return NULL;
    for (int i = 0; i < model->layer_count; i++)
        prices->total += prices->in_float[i];
    prices->total = prices->total > 0 ? prices->total : 1;
    return g_steal_pointer(&prices);
}

void qs_prices_free(QsPrices *prices)
{
    if (!prices)
        return;
    g_free(prices->in_float);
    g_free(prices->in_bytes);
    g_free(prices);
}

double qs_layer_price(const QsPrices *prices, int layer, const QsSettings *settings)
{
    int data = 32, weights = 32;
    if (settings->precision == QS_PRECISION_FP16) {
        data = weights = 16;
    } else if (qs_settings_is_integer(settings)) {
        weights = qs_settings_weight_bits(settings) > 8 ? 16 : 8;
        if (settings->mode != QS_MODE_WEIGHT_ONLY)
            data = qs_settings_activation_bits(settings) > 8 ? 16 : 8;
    }
    double price = prices->in_float[layer];
    if (prices->kind == QS_COST_SIZE)
        price *= weights / 32.0;
    else if (data == 8 && weights == 8)
        price = prices->in_bytes[layer];
    else if (prices->kind == QS_COST_MACS && data < 32)
        price *= (data + weights) / 64.0; /* oneDNN has no such kernels to time */
    return price / prices->total;
}

double qs_plan_price(const QsPrices *prices, const QsPlan *plan)
{
    double price = 0, converted = 0;
    for (int index = 0; index < plan->model->layer_count; index++) {
        const QsLayer *layer = &plan->model->layers[index];
        price += qs_layer_price(prices, index, &plan->config->layers[index]);
        for (int i = 0; i < layer->operand_count; i++) {
            const QsOperandPlan *operand = &plan->layers[index].operands[i];
            int passes = (operand->rounding.form != QS_ROUND_NONE) + (operand->prescale != NULL);
            converted += passes * element_count(prices->calibration, layer->operands[i].value);
        }
    }
    return price + converted * prices->conversion / prices->total;
}
