#include "core/runtime/kernels.h"

#include <math.h>

/* With more of the multiply-accumulates in layers that no kernel names, the share would be off by
 * more than the whole percent that reports show, so it is not given. */
static const double MOST_UNNAMED_SHARE = 0.01;

/* From the names of the export's nodes and tensors to their layers, plus one. */
static GHashTable *index_names(const QsModel *model)
{
    GHashTable *layers = g_hash_table_new(g_str_hash, g_str_equal);
    /* A kernel that dequantizes weights is named after them. */
    for (int i = 0; i < model->layer_count; i++)
        for (int k = 0; k < model->layers[i].operand_count; k++) {
            const QsValue *value = &model->graph->values[model->layers[i].operands[k].value];
            if (value->constant)
                g_hash_table_insert(layers, value->name, GINT_TO_POINTER(i + 1));
        }
    for (int i = 0; i < model->layer_count; i++)
        for (int k = 0; k < model->layers[i].output_count; k++)
            g_hash_table_insert(layers, model->graph->values[model->layers[i].outputs[k]].name,
                                GINT_TO_POINTER(i + 1));
    for (int i = 0; i < model->output_count; i++)
        g_hash_table_insert(layers, model->outputs[i].name,
                            GINT_TO_POINTER(model->links[model->outputs[i].value].producer + 1));
    for (int i = 0; i < model->layer_count; i++)
        for (char **source = model->layers[i].sources; source && *source; source++)
            g_hash_table_insert(layers, *source, GINT_TO_POINTER(i + 1));
    return layers;
}

/* The exporter and the runtimes make new names by adding to old ones, as in "conv1_token_7". */
static int find_layer(GHashTable *layers, const char *node)
{
    g_autofree char *name = g_strdup(node);
    for (size_t length = strlen(name); length > 0; length--) {
        if (g_ascii_isalnum(name[length]))
            continue;
        name[length] = '\0';
        int found = GPOINTER_TO_INT(g_hash_table_lookup(layers, name));
        if (found)
            return found - 1;
    }
    return QS_NONE;
}

/* Of the layers that were fused into the kernel, the one that multiplies most. */
static int main_layer(GHashTable *layers, const double *macs, const QsRuntimeKernel *kernel)
{
    int chosen = QS_NONE;
    for (char **node = kernel->nodes; *node; node++) {
        int layer = find_layer(layers, *node);
        if (layer != QS_NONE && (chosen == QS_NONE || macs[layer] > macs[chosen]))
            chosen = layer;
    }
    return chosen;
}

static void add_kernel(QsDeployedLayer *layer, const QsRuntimeKernel *kernel)
{
    layer->int8 |= kernel->multiplies_integers;
    if (!isnan(kernel->seconds))
        layer->seconds = fmax(layer->seconds, 0) + kernel->seconds;
    g_auto(GStrv) types = g_strsplit(layer->kernel ? layer->kernel : "", "+", -1);
    if (g_strv_contains((const char **)types, kernel->type))
        return;
    g_autofree char *earlier = layer->kernel;
    layer->kernel = earlier ? g_strjoin("+", earlier, kernel->type, NULL) : g_strdup(kernel->type);
}

static int slowest_first(const void *first, const void *second)
{
    double lead = fmax(((const QsRuntimeKernel *)second)->seconds, 0) -
                  fmax(((const QsRuntimeKernel *)first)->seconds, 0);
    return (lead > 0) - (lead < 0);
}

static void clear_kernel(void *element)
{
    QsRuntimeKernel *kernel = element;
    g_free(kernel->type);
    g_strfreev(kernel->nodes);
}

bool qs_deployed_profile(QsDeployed *deployed, QsRunner *runner, const char *path, GError **error)
{
    const QsModel *model = deployed->result->plan->model;
    const double *macs = deployed->result->plan->calibration->macs;
    g_autoptr(GArray) kernels = g_array_new(false, false, sizeof(QsRuntimeKernel));
    g_array_set_clear_func(kernels, clear_kernel);
    if (runner->runtime->profile && !runner->runtime->profile(runner, path, kernels, error))
        return false;
    g_array_sort(kernels, slowest_first);
    g_autoptr(GHashTable) layers = index_names(model);
    bool all_placed = kernels->len > 0;
    for (guint i = 0; i < kernels->len; i++) {
        const QsRuntimeKernel *kernel = &g_array_index(kernels, QsRuntimeKernel, i);
        int layer = main_layer(layers, macs, kernel);
        if (layer != QS_NONE)
            add_kernel(&deployed->layers[layer], kernel);
        else
            all_placed &= !kernel->multiplies_integers;
    }
    double total = 0, int8 = 0, unnamed = 0;
    for (int i = 0; i < model->layer_count; i++) {
        /* A profile does not show the attribute that chooses this kernel's type. */
        deployed->layers[i].int8 |= deployed->result->plan->layers[i].block_activations &&
                                    g_strcmp0(deployed->layers[i].kernel, "MatMulNBits") == 0;
        total += macs[i];
        int8 += deployed->layers[i].int8 ? macs[i] : 0;
        unnamed += deployed->layers[i].kernel ? 0 : macs[i];
    }
    if (all_placed && unnamed <= MOST_UNNAMED_SHARE * total)
        deployed->int8_mac_share = total > 0 ? int8 / total : 0;
    return true;
}
