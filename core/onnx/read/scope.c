#include "core/onnx/read/scope.h"

#include <string.h>

/* The record is Python's text of a list: each module's whole path from the outermost in, and then
 * the operation, as in ['', 'layer1', 'layer1.0.conv1', 'conv2d']. */
const char *qs_read_scope(const Onnx__NodeProto *node)
{
    const char *list = "";
    for (size_t i = 0; i < node->n_metadata_props; i++)
        if (g_str_equal(qs_onnx_text(node->metadata_props[i]->key), "pkg.torch.onnx.name_scopes"))
            list = qs_onnx_text(node->metadata_props[i]->value);
    g_autofree char *module = NULL, *operation = NULL;
    for (const char *start, *end; (start = strpbrk(list, "'\"")); list = end + 1) {
        if (!(end = strchr(start + 1, *start)))
            return NULL;
        g_free(module);
        module = operation;
        operation = g_utf8_make_valid(start + 1, end - start - 1);
    }
    if (!module || !*module || g_str_has_prefix(module, "_empty_nn_module_stack"))
        return NULL;
    /* The exporter numbers each operation through the whole model, which would make identical
     * blocks look different. */
    char *counter = strrchr(operation, '_');
    if (counter && g_ascii_string_to_unsigned(counter + 1, 10, 0, G_MAXUINT64, NULL, NULL))
        *counter = '\0';
    g_autofree char *scope = g_strconcat(module, "/", operation, NULL);
    return g_intern_string(scope);
}
