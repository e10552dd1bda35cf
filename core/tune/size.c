/* A search under a size limit starts from a config that fits, and lifts spend what is left. */
#include "core/onnx/write/export.h"
#include "core/tune/stages.h"

/* With their scales, these take 5 and 4.25 bits a weight. Fewer bits leave most models unusable. */
static const char *const narrower_forms[] = {
    "mode=weight_only,weight_bits=4,block_size=32",
    "mode=weight_only,weight_bits=4,block_size=128",
};

bool qs_tuner_fits(const QsTuner *tuner, const QsConfig *config, bool *fits, GError **error)
{
    *fits = true;
    if (!qs_tuner_wants_size(tuner))
        return true;
    g_autoptr(QsPlan) plan =
        qs_engine_plan(tuner->validation->folds[0].engine, config, tuner->progress, error);
    int64_t bytes;
    if (!plan || !qs_onnx_export_size(plan, &bytes, error))
        return false;
    *fits = (double)bytes <= tuner->request->options.goals.max_bytes;
    return true;
}

static void narrow_weights(QsTuner *tuner, const char *form)
{
    const QsModel *model = tuner->base->model;
    for (int i = 0; i < model->layer_count; i++)
        if (qs_layer_find_operand(&model->layers[i], QS_USE_WEIGHTS) != QS_NONE)
            qs_space_set(&tuner->space, tuner->base, i, form);
}

bool qs_tuner_shrink_base(QsTuner *tuner, GError **error)
{
    if (qs_tuner_wants_size(tuner) && !qs_tuner_wants_accuracy(tuner))
        tuner->cost = QS_COST_SIZE;
    for (size_t i = 0; i < G_N_ELEMENTS(narrower_forms); i++) {
        bool fits;
        if (!qs_tuner_fits(tuner, tuner->base, &fits, error))
            return false;
        if (fits)
            break;
        narrow_weights(tuner, narrower_forms[i]);
        tuner->cost = QS_COST_SIZE;
    }
    return true;
}
