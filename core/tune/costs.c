#include "core/tune/costs.h"

#include "core/analysis/fix_text.h"

/* With --cost size, time only decides between configs of about one size. */
static const double TIE_BREAK = 1e-3;

static double relative_size(const QsPlan *plan)
{
    const QsModel *model = plan->model;
    double bytes = 0, float_bytes = 0;
    for (int index = 0; index < model->layer_count; index++) {
        const QsLayer *layer = &model->layers[index];
        const QsSettings *settings = &plan->config->layers[index];
        int width = settings->precision == QS_PRECISION_FP16 ? 2 : 4;
        if (qs_settings_is_integer(settings))
            width = qs_settings_weight_bits(settings) > 8 ? 2 : 1;
        for (int i = 0; i < layer->operand_count; i++) {
            if (layer->operands[i].use != QS_USE_WEIGHTS)
                continue;
            double count = (double)model->graph->values[layer->operands[i].value].constant->count;
            bytes += width * count;
            float_bytes += 4 * count;
        }
    }
    return float_bytes > 0 ? bytes / float_bytes : 1;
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
    QsConfigCost cost = {.time = plan->relative_time, .share = plan->int8_mac_share};
    cost.cost = kind == QS_COST_SIZE ? relative_size(plan) : cost.time;
    /* On many small models int8 is no faster than fp32, and by time alone the float model would
     * meet every goal best. The user asked for int8, so leaving it has a price of its own. */
    cost.price = cost.cost + (kind == QS_COST_SIZE ? TIE_BREAK * cost.time : lifted_share(plan));
    return cost;
}
