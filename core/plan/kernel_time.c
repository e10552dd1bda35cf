/* An estimate of a plan's time on one CPU thread, from the work that each layer does. */
#include "core/plan/kernels.h"

/* Nanoseconds for each unit of a kernel's work. */
typedef struct {
    double mac, depthwise_mac;
    double element; /* read or written */
} KernelCosts;

static const KernelCosts float_costs = {.mac = 0.025, .depthwise_mac = 0.08, .element = 0.15};
static const KernelCosts integer_costs = {.mac = 0.009, .depthwise_mac = 0.1, .element = 0.1};
static const double CONVERSION_NS = 0.3; /* to quantize or dequantize an element */
static const double WEIGHT_CONVERSION_NS = 0.8;
static const double NODE_NS = 1500;

static double elements_of(const QsPlan *plan, int value)
{
    const QsTensor *constant = plan->model->graph->values[value].constant;
    const QsValueStats *stats = &plan->calibration->values[value];
    if (constant)
        return (double)constant->count;
    return stats->seen ? (double)qs_shape_count(&stats->shape) : 0;
}

static double kernel_ns(const QsPlan *plan, int index, const KernelCosts *costs)
{
    const QsLayer *layer = &plan->model->layers[index];
    if (layer->role == QS_ROLE_INPUT)
        return 0;
    double elements = 0;
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_DATA)
            elements += elements_of(plan, layer->operands[i].value);
    for (int i = 0; i < layer->output_count; i++)
        elements += elements_of(plan, layer->outputs[i]);
    double mac = layer->product.groups > 1 ? costs->depthwise_mac : costs->mac;
    return NODE_NS + plan->calibration->macs[index] * mac + elements * costs->element;
}

static double conversions_ns(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    const QsLayerPlan *planned = &plan->layers[index];
    double total = 0;
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOperandPlan *operand = &planned->operands[i];
        double elements = elements_of(plan, layer->operands[i].value);
        int passes = (operand->prescale != NULL) + (operand->rounding.form != QS_ROUND_NONE) +
                     (operand->effective.form != QS_ROUND_NONE && !planned->integer_kernel);
        total += passes * (NODE_NS + elements * CONVERSION_NS);
        if (layer->operands[i].use == QS_USE_WEIGHTS && planned->fallback)
            total += NODE_NS + elements * WEIGHT_CONVERSION_NS;
    }
    for (int i = 0; i < layer->output_count && !planned->integer_kernel; i++)
        if (planned->outputs[i].rounding.form != QS_ROUND_NONE)
            total += NODE_NS + elements_of(plan, layer->outputs[i]) * CONVERSION_NS;
    return total;
}

void qs_draft_time(const QsDraft *draft)
{
    const QsModel *model = draft->model;
    QsPlan *plan = draft->plan;
    double float_ns = NODE_NS; /* for the run itself */
    for (int row = 0; row < model->row_count; row++)
        float_ns += kernel_ns(plan, model->rows[row], &float_costs);
    double total_ns = NODE_NS;
    for (int row = 0; row < model->row_count; row++) {
        int index = model->rows[row];
        QsLayerPlan *layer = &plan->layers[index];
        double own_ns =
            kernel_ns(plan, index, layer->integer_kernel ? &integer_costs : &float_costs) +
            conversions_ns(plan, index);
        layer->relative_time = own_ns / float_ns;
        total_ns += own_ns;
    }
    plan->relative_time = total_ns / float_ns;
}
