#include "views/screens/repeats.h"

enum { LEAST_BLOCKS = 3 }; /* two alike are seldom worth a row that hides one */

/* A label's patterns, one for each number in it that ends a part of its path. */
static GPtrArray *patterns_of(const char *label)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = label + strcspn(label, "0123456789"); *at;
         at += strcspn(at, "0123456789")) {
        int start = (int)(at - label);
        at += strspn(at, "0123456789");
        if (*at == '.' || *at == '/')
            g_ptr_array_add(patterns, g_strdup_printf("%.*s*%s", start, label, at));
    }
    return patterns;
}

typedef struct {
    const QsLayer *first;
    int count; /* 0 once two of its layers differ */
} Repeat;

static int64_t weight_count(const QsModel *model, const QsLayer *layer)
{
    int weights = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
    return weights == QS_NONE
               ? 0
               : model->graph->values[layer->operands[weights].value].constant->count;
}

static void count_layer(GHashTable *repeats, const QsModel *model, const QsLayer *layer)
{
    g_autoptr(GPtrArray) patterns = patterns_of(layer->label);
    for (guint i = 0; i < patterns->len; i++) {
        Repeat *repeat = g_hash_table_lookup(repeats, patterns->pdata[i]);
        if (!repeat)
            g_hash_table_insert(repeats, g_strdup(patterns->pdata[i]),
                                g_memdup2(&(Repeat){.first = layer, .count = 1}, sizeof(Repeat)));
        else if (repeat->count > 0 && g_str_equal(repeat->first->op, layer->op) &&
                 weight_count(model, repeat->first) == weight_count(model, layer))
            repeat->count++;
        else
            repeat->count = 0;
    }
}

const char **qs_find_repeats(const QsModel *model)
{
    g_autoptr(GHashTable) repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (int row = 0; row < model->row_count; row++)
        count_layer(repeats, model, &model->layers[model->rows[row]]);
    const char **found = g_new0(const char *, model->layer_count + 1);
    for (int row = 0; row < model->row_count; row++) {
        int layer = model->rows[row], most = LEAST_BLOCKS - 1;
        g_autoptr(GPtrArray) patterns = patterns_of(model->layers[layer].label);
        for (guint i = 0; i < patterns->len; i++) {
            const Repeat *repeat = g_hash_table_lookup(repeats, patterns->pdata[i]);
            if (repeat->count > most) {
                most = repeat->count;
                found[layer] = g_intern_string(patterns->pdata[i]);
            }
        }
    }
    return found;
}
