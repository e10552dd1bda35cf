#include "core/eval/own_error.h"

bool qs_plan_adds_error(const QsPlan *plan, int layer)
{
    const QsLayerPlan *planned = &plan->layers[layer];
    return planned->key && !planned->passes_codes && planned->precision != QS_PRECISION_FP32;
}

QsLayerPlan qs_own_plan(const QsPlan *plan, int index)
{
    const QsLayer *layer = &plan->model->layers[index];
    QsLayerPlan own = plan->layers[index];
    own.operands = g_memdup2(own.operands, sizeof *own.operands * (size_t)layer->operand_count);
    own.outputs = g_memdup2(own.outputs, sizeof *own.outputs * (size_t)layer->output_count);
    for (int i = 0; i < layer->operand_count; i++) {
        const QsOutputPlan *source = qs_plan_output(plan, layer->operands[i].value);
        own.operands[i].takes_rounded = false;
        own.operands[i].rounding = own.operands[i].effective;
        if (source && source->carried)
            own.operands[i].prescale = source->carried;
    }
    for (int i = 0; i < layer->output_count; i++)
        own.outputs[i].needs_unrounded = false;
    return own;
}

void qs_own_plan_clear(QsLayerPlan *own)
{
    g_free(own->operands);
    g_free(own->outputs);
    *own = (QsLayerPlan){0};
}

bool qs_own_run(const QsLayerRun *reference, const QsLayerPlan *own, QsLoss *loss,
                QsTensor **output, GError **error)
{
    int count = reference->model->layers[reference->layer].output_count;
    g_autofree QsTensor **expected = g_new(QsTensor *, count);
    g_autofree QsActivation *outputs = output ? g_new0(QsActivation, count) : NULL;
    for (int i = 0; i < count; i++)
        expected[i] = reference->outputs[i].unrounded;
    QsLayerRun run = {
        .model = reference->model,
        .layer = reference->layer,
        .plan = own,
        .execution = reference->execution,
        .operands = reference->operands,
        .expected = expected,
        .outputs = outputs,
    };
    bool done = qs_layer_run(&run, error);
    qs_loss_add(loss, run.loss);
    if (done && output) {
        const QsTensor *carried = own->outputs[0].carried;
        g_autoptr(QsTensor) real = qs_activation_real(&outputs[0], true, error);
        *output = real && carried ? qs_tensor_over(real, carried, error) : qs_tensor_ref(real);
        done = *output != NULL;
    }
    for (int i = 0; outputs && i < count; i++)
        qs_activation_clear(&outputs[i]);
    return done;
}
