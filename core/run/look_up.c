#include "core/run/look_up.h"

bool qs_layer_looks_up_codes(const QsLayerRun *run)
{
    if (!run->plan || run->model->layers[run->layer].role != QS_ROLE_EMBEDDING)
        return false;
    const QsWeights *table = run->plan->operands[0].weights;
    return table && qs_weights_sum_as_integers(table) && table->grid_count == 1 &&
           !run->plan->bias &&
           !qs_layer_node(run->model, &run->model->layers[run->layer])->clamp.present;
}

bool qs_layer_look_up(QsLayerRun *run, const QsActivation *operands, GError **error)
{
    const QsWeights *table = run->plan->operands[0].weights;
    QsTensor *codes = NULL;
    if (!qs_layer_run_nodes(run, (QsTensor *[]){table->codes, operands[1].unrounded}, NULL, false,
                            &codes, error))
        return false;
    g_autoptr(QsWeights) rows = qs_weights_new(codes, QS_NONE, table->grids, 1);
    g_autoptr(QsTensor) floats = qs_weights_decode(rows, error);
    return floats && qs_layer_finish(run, 0, floats, NULL, error);
}
