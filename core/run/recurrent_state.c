#include "core/run/recurrent_state.h"

#include "core/integer/recurrent.h"
#include "core/ops/recurrent.h"

#include <math.h>

/* The input's own grid where it has room for the state, which lies in [-1, 1]. */
static QsGrid shared_grid(const QsGrid *input)
{
    float low = qs_grid_low(input), high = qs_grid_high(input);
    if (low <= -1 && high >= 1)
        return *input;
    QsGridRule rule = {.bits = input->bits, .is_signed = input->is_signed};
    return qs_grid_from_range(fminf(low, -1), fmaxf(high, 1), &rule);
}

bool qs_layer_recur_quantized(QsLayerRun *run, const QsActivation *operands, GError **error)
{
    const QsLayer *layer = &run->model->layers[run->layer];
    const QsNode *node = qs_layer_node(run->model, layer);
    g_autoptr(GPtrArray) reals = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < layer->operand_count; i++) {
        g_ptr_array_add(reals, qs_activation_real(&operands[i], true, error));
        if (!reals->pdata[i])
            return false;
    }
    g_autofree QsTensor **inputs = g_new(QsTensor *, node->input_count);
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(outputs, node->output_count);
    QsCall call = qs_layer_call(run, (QsTensor **)reals->pdata, inputs);
    call.outputs = (QsTensor **)outputs->pdata;
    QsGrid grid = shared_grid(&operands[0].grid);
    bool is_dynamic = run->plan->operands[0].effective.form == QS_ROUND_DYNAMIC;
    if (is_dynamic ? !qs_recurrent_run(&call, &(QsStateRounding){.is_dynamic = true}, error)
                   : !qs_integer_recur(&call, &grid, error))
        return false;
    for (int i = 0; i < layer->output_count; i++)
        for (int k = 0; k < node->output_count; k++)
            if (node->outputs[k] == layer->outputs[i] &&
                !qs_layer_finish(run, i, call.outputs[k], NULL, error))
                return false;
    return true;
}
