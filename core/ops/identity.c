/* Identity, and Dropout as it is at inference. */
#include "core/ops/mover.h"

#include <string.h>

static bool run_identity(const QsCall *call, GError **error G_GNUC_UNUSED)
{
    return qs_call_return(call, qs_tensor_ref(call->inputs[0]));
}

static QsType mask_type(const QsNode *node)
{
    return node->opset < 10 ? QS_FLOAT32 : QS_BOOL;
}

static QsType dropout_output(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node, int output)
{
    return output == 0 ? QS_FLOAT32 : mask_type(node);
}

static bool run_dropout(const QsCall *call, GError **error)
{
    if (!qs_call_expect_scalar(call, 1, error) || !qs_call_expect_scalar(call, 2, error))
        return false;
    const QsTensor *ratio = qs_call_input(call, 1), *training = qs_call_input(call, 2);
    if (training && qs_tensor_int_at(training, 0) && (!ratio || qs_tensor_float_at(ratio, 0) != 0))
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "training_mode is not supported; export the model for inference");
    if (call->node->output_count > 1 && call->node->outputs[1] != QS_NONE) {
        g_autoptr(QsTensor) kept = qs_tensor_new(QS_BOOL, &call->inputs[0]->shape, error);
        if (!kept)
            return false;
        memset(kept->data, 1, kept->count);
        call->outputs[1] = qs_tensor_cast(kept, mask_type(call->node), error);
        if (!call->outputs[1])
            return false;
    }
    return run_identity(call, error);
}

const QsOp qs_op_identity = QS_MOVER("Identity", "A", 1, 1, .run = run_identity);
const QsOp qs_op_dropout = QS_MOVER("Dropout", "FFB", 1, 3, .max_outputs = 2,
                                    .output_type = dropout_output, .run = run_dropout);
