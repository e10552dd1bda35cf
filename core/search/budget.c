#include "core/search/budget.h"

#include <math.h>

/* Roughly what one core gets through in a second of oneDNN's fp32 convolutions. */
static const double MACS_PER_SECOND = 6e10;

/* In such seconds. They follow from how long a user will wait: the detail screen answers a key, a
 * quick report takes about a second more than its errors, and a search takes tens of seconds. */
static const double SECONDS[] = {
    [QS_WORK_DETAIL] = 1.0 / 15, [QS_WORK_IMPACT] = 0.25,        [QS_WORK_FINDINGS] = 0.5,
    [QS_WORK_REMEASURE] = 5,     [QS_WORK_VALIDATION] = 1.0 / 3, [QS_WORK_LAYER_SWEEP] = 2.0 / 3,
    [QS_WORK_LAYER_TRIALS] = 2,  [QS_WORK_LIFT_SWEEP] = 1,
};

static double inference_macs(const QsCalibration *calibration)
{
    /* Small layers are bound by memory and by their set-up, and short sequences by reading the
     * weights. So those count too, each as the multiply-accumulates that take as long: half a
     * nanosecond, two microseconds, and a third of a nanosecond. */
    const double per_element = 30, per_layer = 1e5, per_weight = 20;
    const QsModel *model = calibration->model;
    double macs = 0;
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        int weights = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
        macs += calibration->macs[i] + per_layer;
        if (weights != QS_NONE && calibration->macs[i] > 0)
            macs += per_weight *
                    (double)model->graph->values[layer->operands[weights].value].constant->count;
        for (int k = 0; k < layer->output_count; k++)
            macs +=
                per_element * (double)qs_shape_count(&calibration->values[layer->outputs[k]].shape);
    }
    return macs;
}

double qs_budget_inferences(const QsCalibration *calibration, QsWork stage)
{
    return SECONDS[stage] * MACS_PER_SECOND / inference_macs(calibration);
}

double qs_budget_unnoticed(const QsCalibration *calibration, QsWork stage)
{
    return qs_budget_inferences(calibration, stage) / 16;
}

double qs_budget_at_most(const QsCalibration *calibration, QsWork stage, double inferences)
{
    return fmax(fmin(qs_budget_inferences(calibration, stage), inferences),
                qs_budget_unnoticed(calibration, stage));
}
