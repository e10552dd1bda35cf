#include "core/integer/variant.h"

typedef struct {
    QsOp op; /* first, so that the node's pointer to it leads to the rest */
    QsVariantRun run;
    void *context;
} Variant;

static bool run_variant(const QsCall *call, GError **error)
{
    const Variant *variant = (const Variant *)call->node->op;
    return variant->run(call, variant->context, error);
}

bool qs_call_run_variant(const QsCall *call, QsVariantRun run, void *context, GError **error)
{
    Variant variant = {.op = *call->node->op, .run = run, .context = context};
    variant.op.run = run_variant;
    QsNode node = *call->node;
    node.op = &variant.op;
    QsCall varied = *call;
    varied.node = &node;
    return qs_call_run(&varied, error);
}
