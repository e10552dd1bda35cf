#include "core/tune/costs.h"

#include "core/analysis/fix_text.h"
#include "core/plan/blocks.h"

#include <math.h>

/* With --cost size, time only decides between configs of about one size. */
static const double TIE_BREAK = 1e-3;

/* What the layer's weights take in an export, with the scales of their blocks. */
static double bytes_per_weight(const QsSettings *settings)
{
    int bits = qs_settings_weight_bits(settings), block_size = qs_block_size(settings);
    if (block_size)
        return (bits <= 2 ? 0.25 : bits <= 4 ? 0.5 : 1) + (double)sizeof(float) / block_size;
    if (qs_settings_is_integer(settings))
        return bits > 8 ? 2 : 1;
    if (settings->precision == QS_PRECISION_FP32)
        return 4;
    return qs_precision_is_half(settings->precision) ? 2 : 1;
}

QsWeightSizes qs_weight_sizes(const QsConfig *config)
{
    const QsModel *model = config->model;
    QsWeightSizes sizes = {0};
    for (int index = 0; index < model->layer_count; index++) {
        const QsLayer *layer = &model->layers[index];
        for (int i = 0; i < layer->operand_count; i++) {
            if (layer->operands[i].use != QS_USE_WEIGHTS)
                continue;
            double count = (double)model->graph->values[layer->operands[i].value].constant->count;
            double bytes = count * bytes_per_weight(&config->layers[index]);
            sizes.all += bytes;
            sizes.tables += layer->role == QS_ROLE_EMBEDDING ? bytes : 0;
            sizes.in_fp32 += 4 * count;
        }
    }
    return sizes;
}

/* Of the multiply-accumulates, those of layers that are not set to 8 bits. */
static double lifted_share(const QsPlan *plan)
{
    double macs = 0, lifted = 0;
    for (int i = 0; i < plan->model->layer_count; i++) {
        bool can_be_fast = plan->model->layers[i].role == QS_ROLE_MULTIPLY;
        macs += plan->calibration->macs[i];
        if (can_be_fast && !qs_settings_in_bytes(&plan->config->layers[i]))
            lifted += plan->calibration->macs[i];
    }
    return macs > 0 ? lifted / macs : 0;
}

QsConfigCost qs_plan_cost(const QsPlan *plan, QsCostKind kind)
{
    QsWeightSizes sizes = qs_weight_sizes(plan->config);
    QsConfigCost cost = {
        .time = plan->relative_time, .share = plan->int8_mac_share, .sizes = sizes};
    if (kind == QS_COST_SIZE) {
        cost.cost = sizes.in_fp32 > 0 ? sizes.all / sizes.in_fp32 : 1;
        cost.price = cost.cost + TIE_BREAK * cost.time;
        return cost;
    }
    /* On many small models int8 is no faster than fp32, and by time alone the float model would
     * meet every goal best. The user asked for int8, so leaving it has a price of its own: a
     * product's share of the work, or a table's of the weights. */
    cost.cost = cost.time;
    cost.price = cost.time + lifted_share(plan) + sizes.tables / fmax(sizes.in_fp32, 1);
    return cost;
}
