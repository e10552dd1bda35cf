/* Names every operator that cannot run, so that the user learns of them all at once. */
#include "core/model/expand/expand.h"
#include "core/model/passes.h"

typedef struct {
    const char *first_node;
    int count;
} Missing;

static gboolean describe(void *op, void *entry, void *list)
{
    const Missing *missing = entry;
    GString *text = list;
    g_string_append_printf(text, "%s%s (node '%s'", text->len ? ", " : "", (char *)op,
                           missing->first_node);
    if (missing->count > 1)
        g_string_append_printf(text, " and %d more", missing->count - 1);
    g_string_append_c(text, ')');
    return false;
}

static int compare_names(const void *a, const void *b, G_GNUC_UNUSED void *user)
{
    return strcmp(a, b);
}

/* Whether it is a tree, an SVM or the like, with no neural network beside it. */
static bool is_classical(const QsGraph *graph)
{
    bool has_ml = false;
    for (const QsNode *node = graph->nodes; node && node < graph->nodes + graph->node_count;
         node++) {
        bool is_ml = g_str_equal(node->domain, "ai.onnx.ml");
        QsRole role = node->op ? node->op->role : QS_ROLE_NONE;
        if (role == QS_ROLE_MULTIPLY || role == QS_ROLE_RECURRENT ||
            (!is_ml && !node->op && *node->domain))
            return false;
        has_ml |= is_ml;
    }
    return has_ml;
}

bool qs_graph_check_support(const QsGraph *graph, GError **error)
{
    g_autoptr(GTree) by_op = g_tree_new_full(compare_names, NULL, g_free, g_free);
    for (int i = 0; i < graph->node_count; i++) {
        const QsNode *node = &graph->nodes[i];
        if (node->op || qs_expansion_find(node))
            continue;
        g_autofree char *op = g_strconcat(node->domain, *node->domain ? "." : "",
                                          *node->op_type ? node->op_type : "(no type)", NULL);
        Missing *missing = g_tree_lookup(by_op, op);
        if (!missing) {
            missing = g_new(Missing, 1);
            *missing = (Missing){node->name, 0};
            g_tree_insert(by_op, g_steal_pointer(&op), missing);
        }
        missing->count++;
    }
    if (g_tree_nnodes(by_op) == 0)
        return true;
    g_autoptr(GString) list = g_string_new(NULL);
    g_tree_foreach(by_op, describe, list);
    if (is_classical(graph))
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "it has nothing to quantize: it is a classical model with no convolution or "
                       "matrix product, "
                       "and runtimes have no integer form of %s",
                       list->str);
    return qs_fail(error, QS_ERROR_UNSUPPORTED, "unsupported operator%s: %s",
                   g_tree_nnodes(by_op) > 1 ? "s" : "", list->str);
}
