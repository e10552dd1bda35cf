/* Finds a node's expansion, and joins what that writes to the node's inputs and outputs. */
#include "core/model/expand/script.h"

#define QS_EXPANSION(name) extern const QsExpansion qs_expansion_##name;
#include "core/model/expand/expansion_list.h"
#undef QS_EXPANSION

static const QsExpansion *const EXPANSIONS[] = {
#define QS_EXPANSION(name) &qs_expansion_##name,
#include "core/model/expand/expansion_list.h"
#undef QS_EXPANSION
};

const QsExpansion *qs_expansion_find(const QsNode *node)
{
    for (size_t i = 0; i < G_N_ELEMENTS(EXPANSIONS); i++)
        if (g_str_equal(EXPANSIONS[i]->name, node->op_type) &&
            g_str_equal(EXPANSIONS[i]->domain, node->domain))
            return EXPANSIONS[i];
    return NULL;
}

const QsNode *qs_layer_origin(const QsGraph *graph, const QsLayer *layer)
{
    const QsNode *origin = NULL;
    for (int i = 0; i < layer->node_count; i++) {
        const QsNode *node = &graph->nodes[layer->nodes[i]];
        if (!node->has_origin || (origin && origin != &graph->nodes[node->origin]))
            return NULL;
        origin = &graph->nodes[node->origin];
    }
    return origin;
}

void qs_expansion_names_clear(QsExpansionNames *names)
{
    g_clear_pointer(&names->nodes, g_hash_table_unref);
    g_clear_pointer(&names->values, g_hash_table_unref);
}

static void gather_names(const QsGraph *graph, QsExpansionNames *names)
{
    *names = (QsExpansionNames){qs_names_new(), qs_names_new()};
    for (int i = 0; i < graph->value_count; i++)
        g_free(qs_names_claim(names->values, graph->values[i].name));
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].name)
            g_free(qs_names_claim(names->nodes, graph->nodes[i].name));
    /* Inputs have rows too. */
    for (int i = 0; i < graph->blocks[0].input_count; i++)
        g_free(qs_names_claim(names->nodes, graph->values[graph->blocks[0].inputs[i]].name));
}

static void bind_inputs(QsScript *script, const char *signature)
{
    g_auto(GStrv) names = g_strsplit(signature, " ", -1);
    int count = (int)g_strv_length(names);
    for (int i = 0; i < MAX(count, script->node.input_count); i++) {
        int value = i < script->node.input_count ? script->node.inputs[i] : QS_NONE;
        if (i >= count) {
            qs_script_require(script, value == QS_NONE, "input %d is not supported", i);
            continue;
        }
        qs_script_require(script, value != QS_NONE || g_str_has_suffix(names[i], "?"),
                          "input %d is required but missing", i);
        names[i][strcspn(names[i], "?")] = '\0';
        qs_script_bind(script, names[i], value);
    }
}

static void replace(int *values, int count, int old, int new)
{
    for (int i = 0; i < count; i++)
        if (values[i] == old)
            values[i] = new;
}

/* The new nodes write the fused node's own values, which so keep the file's names. */
static void bind_outputs(QsScript *script, const char *signature, int first_node)
{
    g_auto(GStrv) names = g_strsplit(signature, " ", -1);
    QsGraph *graph = script->graph;
    int count = MIN((int)g_strv_length(names), script->node.output_count);
    for (int i = 0; i < script->node.output_count; i++)
        if (qs_script_wants(script, i) &&
            qs_script_require(script, i < count && qs_script_has(script, names[i]),
                              "output %d is not supported", i))
            qs_script(script, "%s = Identity(%s);", names[i], names[i]);
    for (int i = 0, copy = graph->node_count; !script->error && i < count; i++) {
        if (!qs_script_wants(script, count - 1 - i))
            continue;
        /* The Identity stays only for a result that is an input, a constant or another output. */
        QsNode *identity = &graph->nodes[--copy];
        int result = identity->inputs[0], output = script->node.outputs[count - 1 - i];
        identity->outputs[0] = output;
        if (result < script->ranked_count || graph->values[result].constant)
            continue;
        identity->outputs[0] = QS_NONE;
        for (QsNode *node = &graph->nodes[first_node]; node < graph->nodes + graph->node_count;
             node++) {
            replace(node->inputs, node->input_count, result, output);
            replace(node->outputs, node->output_count, result, output);
        }
    }
}

bool qs_node_expand(QsGraph *graph, int node, const int *ranks, QsExpansionNames *names,
                    GError **error)
{
    if (!names->nodes)
        gather_names(graph, names);
    const QsExpansion *expansion = qs_expansion_find(&graph->nodes[node]);
    g_autoptr(GHashTable) bindings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    QsScript script = {
        .node = graph->nodes[node],
        .graph = graph,
        .origin = graph->nodes[node].has_origin ? graph->nodes[node].origin : node,
        .ranks = ranks,
        .ranked_count = graph->value_count,
        .names = names,
        .bindings = bindings,
    };
    int first_node = graph->node_count;
    bind_inputs(&script, expansion->inputs);
    if (!script.error)
        expansion->write(&script);
    bind_outputs(&script, expansion->outputs, first_node);
    if (!script.error)
        return true;
    g_propagate_prefixed_error(error, script.error, "%s '%s': ", script.node.op_type,
                               script.node.name);
    return false;
}
