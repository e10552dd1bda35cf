/* Unique names for values and nodes. */
#include "core/model/passes.h"

/* Maps each name to the last number tried after it. */
GHashTable *qs_names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

char *qs_names_claim(GHashTable *names, const char *wanted)
{
    char *base = g_utf8_make_valid(wanted, -1);
    char *name = g_strdup(base);
    unsigned number = MAX(GPOINTER_TO_UINT(g_hash_table_lookup(names, base)), 1);
    while (g_hash_table_contains(names, name)) {
        g_free(name);
        name = g_strdup_printf("%s_%u", base, ++number);
    }
    g_hash_table_insert(names, g_strdup(name), NULL);
    g_hash_table_insert(names, base, GUINT_TO_POINTER(number));
    return name;
}

static char *wanted_name(const QsGraph *graph, const QsNode *node)
{
    if (node->name)
        return g_strdup(node->name);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != QS_NONE)
            return g_strconcat(node->op_type, "_", graph->values[node->outputs[i]].name, NULL);
    return g_strconcat(node->op_type, "_unused", NULL);
}

/* Inputs have rows too, so they come first; then the first bearer of each name in the file. */
void qs_graph_name_nodes(QsGraph *graph)
{
    g_autoptr(GHashTable) names = qs_names_new();
    for (int i = 0; i < graph->blocks[0].input_count; i++)
        g_free(qs_names_claim(names, graph->values[graph->blocks[0].inputs[i]].name));
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < graph->node_count; i++) {
            QsNode *node = &graph->nodes[i];
            bool must_wait = !node->name || g_hash_table_contains(names, node->name);
            if (node->sources || (round == 0 && must_wait))
                continue;
            g_autofree char *wanted = wanted_name(graph, node);
            g_free(node->name);
            node->name = qs_names_claim(names, wanted);
            node->sources = g_strdupv((char *[]){node->name, NULL});
        }
}
