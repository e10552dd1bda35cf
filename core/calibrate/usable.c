#include "core/calibrate/usable.h"

static bool any_input_varied(const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    for (int i = 0; i < model->input_count; i++) {
        const QsDistribution *seen = &calibration->values[model->inputs[i].value].distribution;
        /* Integers have no distribution. */
        if (seen->count == 0 || seen->min != seen->max)
            return true;
    }
    return model->input_count == 0;
}

bool qs_calibration_check_usable(const QsCalibration *calibration, GError **error)
{
    const QsModel *model = calibration->model;
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayer *layer = &model->layers[i];
        if (layer->role != QS_ROLE_MULTIPLY || layer->output_count == 0)
            continue;
        const QsValueStats *made = &calibration->values[layer->outputs[0]];
        if (made->non_finite > 0 && made->distribution.count == 0)
            return qs_fail(error, QS_ERROR_INVALID,
                           "in fp32, layer '%s' gives nothing but NaN or infinity on every sample; "
                           "look for missing values in the samples",
                           layer->name);
    }
    return any_input_varied(calibration) ||
           qs_fail(error, QS_ERROR_INVALID,
                   "input '%s' holds one and the same value throughout, so no range can be taken; "
                   "give samples like those that the model will see",
                   model->inputs[0].name);
}
