#include "core/model/state.h"

#include "core/model/expand/expand.h"

#include <string.h>

int qs_state_find_output(const GArray *pairs, int output)
{
    for (guint i = 0; i < pairs->len; i++)
        if (g_array_index(pairs, QsStatePair, i).output == output)
            return (int)i;
    return QS_NONE;
}

int qs_state_find_input(const GArray *pairs, int input)
{
    for (guint i = 0; i < pairs->len; i++)
        if (g_array_index(pairs, QsStatePair, i).input == input)
            return (int)i;
    return QS_NONE;
}

static bool holds_any(const char *name, const char *const *words)
{
    while (*words && !strcasestr(name, *words))
        words++;
    return *words != NULL;
}

bool qs_state_axis_grows(const QsPort *input, int axis)
{
    static const char *const growing[] = {"past", "seq", "len", "time", NULL};
    const char *name = input->axis_names[axis];
    return input->shape.dims[axis] < 0 && (name || axis > 0) &&
           holds_any(name ? name : input->name, growing);
}

/* The last axis of a value that is a product with a constant matrix, perhaps with more added. */
static int64_t product_width(const QsModel *model, int value)
{
    for (int index; value != QS_NONE && (index = model->links[value].producer) != QS_NONE;) {
        const QsLayer *layer = &model->layers[index];
        const QsNode *fused = qs_layer_origin(model->graph, layer);
        int weights = qs_layer_find_operand(layer, QS_USE_WEIGHTS);
        if (fused && qs_node_int(fused, "N", 0) > 0) /* MatMulNBits */
            return qs_node_int(fused, "N", 0);
        if (weights != QS_NONE && layer->product.form == QS_PRODUCT_MATRIX) {
            const QsTensor *matrix = model->graph->values[layer->operands[weights].value].constant;
            int rank = matrix->shape.rank;
            return matrix->count /
                   MAX(matrix->shape.dims[(layer->product.summed_axis + rank) % rank], 1);
        }
        value = layer->operand_count > 0 ? layer->operands[0].value : QS_NONE;
    }
    return 0;
}

void qs_state_size_caches(QsModel *model)
{
    enum { QUERY, VALUE = 2, PAST_KEY, PAST_VALUE }; /* GroupQueryAttention's inputs */
    for (int input = 0; input < model->input_count; input++) {
        QsPort *port = &model->inputs[input];
        const QsLinks *links = &model->links[port->value];
        for (int i = 0; port->shape.rank == 4 && port->shape.dims[3] < 0 && i < links->reader_count;
             i++) {
            const QsNode *node = qs_layer_origin(model->graph, &model->layers[links->readers[i]]);
            if (!node || !g_str_equal(node->op_type, "GroupQueryAttention") ||
                node->input_count <= PAST_VALUE ||
                (node->inputs[PAST_KEY] != port->value && node->inputs[PAST_VALUE] != port->value))
                continue;
            bool is_packed = node->inputs[VALUE] == QS_NONE;
            int64_t heads = qs_node_int(node, "kv_num_heads", 1);
            heads = is_packed ? 2 * heads + qs_node_int(node, "num_heads", 1) : heads;
            int64_t width = product_width(model, node->inputs[is_packed ? QUERY : VALUE]);
            if (width > 0 && width % heads == 0)
                port->shape.dims[3] = width / heads;
        }
    }
}

bool qs_state_grows(const QsPort *input)
{
    bool grows = false;
    for (int axis = 0; axis < input->shape.rank; axis++)
        grows |= qs_state_axis_grows(input, axis);
    return grows;
}

QsTensor *qs_state_zeros(const QsPort *input, int64_t batch, GError **error)
{
    if (!input->has_rank) {
        qs_error_set(error, QS_ERROR_INVALID,
                     "the model gives its state '%s' no shape to start from; add --shape",
                     input->name);
        return NULL;
    }
    QsShape shape = input->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = qs_state_axis_grows(input, axis) ? 0 : batch;
    return qs_tensor_from_data(qs_type_is_float(input->type) ? QS_FLOAT32 : input->type, &shape,
                               NULL, error);
}

static bool is_named_like_cache(const QsPort *output)
{
    const char *name = output->name;
    return g_str_has_prefix(name, "past_key_value") ||
           (g_str_has_prefix(name, "present") && !g_ascii_isalpha(name[strlen("present")]));
}

/* A decoder that is exported for the prompt alone hands its cache to another model. */
static bool is_cache_beside_answer(const QsModel *model, int output)
{
    if (output >= model->output_count || !is_named_like_cache(&model->outputs[output]))
        return false;
    for (int i = 0; i < model->output_count; i++)
        if (!is_named_like_cache(&model->outputs[i]))
            return true;
    return false;
}

bool qs_state_is_set_aside(const QsModel *model, const GArray *pairs, int output, bool is_fed_back)
{
    int pair = qs_state_find_output(pairs, output);
    if (pair == QS_NONE)
        return is_cache_beside_answer(model, output);
    /* Where every output is fed back, the state is also the answer. */
    if ((int)pairs->len >= model->output_count)
        return false;
    return is_fed_back ||
           qs_state_grows(&model->inputs[g_array_index(pairs, QsStatePair, pair).input]);
}

static bool can_feed(const QsPort *output, const QsPort *input)
{
    if (output->type != input->type)
        return false;
    if (!output->has_rank || !input->has_rank)
        return true;
    bool fits = output->shape.rank == input->shape.rank;
    for (int axis = 0; fits && axis < input->shape.rank; axis++) {
        int64_t made = output->shape.dims[axis], taken = input->shape.dims[axis];
        fits = made < 0 || taken < 0 || made == taken;
    }
    return fits;
}

/* The name in lower case, without the words that tell the two ends of a state apart. So
 * "past_key_values.0.key" and "present.0.key" both give "0.key.". */
static char *stem_of(const char *name)
{
    static const char *const ends[] = {"in",      "out",  "input",    "output", "new",
                                       "next",    "prev", "previous", "past",   "present",
                                       "updated", "n",    "",         NULL};
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        if (at > name && g_ascii_isupper(*at) && g_ascii_islower(at[-1]))
            g_string_append_c(text, '_');
        g_string_append_c(text, g_ascii_isalnum(*at) ? g_ascii_tolower(*at) : '_');
    }
    g_string_replace(text, "key_values", "", 0);
    g_auto(GStrv) words = g_strsplit(text->str, "_", -1);
    GString *stem = g_string_new(NULL);
    for (char **word = words; *word; word++) {
        /* PyTorch's h0 and c0 come back as hn and cn. */
        if (strlen(*word) == 2 && strchr("hc", **word) && strchr("0n", (*word)[1]))
            (*word)[1] = '\0';
        if (!g_strv_contains(ends, *word))
            g_string_append_printf(stem, "%s.", *word);
    }
    return g_string_free(stem, false);
}

/* Like names are not enough: audio_in and audio_out are no state. */
static bool sounds_like_state(const char *name, const char *stem)
{
    static const char *const words[] = {"state", "cache", "past", "prev", "hidden", "mem",
                                        "cell",  "lstm",  "gru",  "rnn",  NULL};
    return holds_any(name, words) ||
           (*stem && strchr("hc", *stem) && !stem[1 + strspn(stem + 1, ".0123456789")]);
}

static void recognise(const QsModel *model, GArray *pairs)
{
    g_autoptr(GPtrArray) stems = g_ptr_array_new_with_free_func(g_free);
    for (int output = 0; output < model->output_count; output++)
        g_ptr_array_add(stems, stem_of(model->outputs[output].name));
    for (int input = 0; input < model->input_count; input++) {
        const QsPort *port = &model->inputs[input];
        g_autofree char *stem = stem_of(port->name);
        /* Transformers pass hidden_states from one block to the next, not from step to step. */
        if (!sounds_like_state(port->name, stem) || g_str_equal(stem, "hidden.states."))
            continue;
        int found = QS_NONE, count = 0;
        for (int output = 0; output < model->output_count; output++)
            if (g_str_equal(stems->pdata[output], stem) &&
                can_feed(&model->outputs[output], port)) {
                found = output;
                count++;
            }
        if (count == 1 && qs_state_find_output(pairs, found) == QS_NONE)
            g_array_append_vals(pairs, &(QsStatePair){.output = found, .input = input}, 1);
    }
    if ((int)pairs->len == model->input_count || (int)pairs->len == model->output_count)
        g_array_set_size(pairs, 0);
}

static int find_port(const QsPort *ports, int count, const char *name, size_t length)
{
    for (int i = 0; i < count; i++)
        if (strlen(ports[i].name) == length && strncmp(ports[i].name, name, length) == 0)
            return i;
    return QS_NONE;
}

static bool add_named(const QsModel *model, const char *text, GArray *pairs, GError **error)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return qs_fail(error, QS_ERROR_INVALID, "it must look like OUTPUT=INPUT, or be none");
    QsStatePair pair = {
        .output = find_port(model->outputs, model->output_count, text, (size_t)(equals - text)),
        .input = find_port(model->inputs, model->input_count, equals + 1, strlen(equals + 1)),
    };
    if (pair.output == QS_NONE || pair.input == QS_NONE)
        return qs_fail(error, QS_ERROR_INVALID,
                       "the model has no such %s; `qscope inspect` lists its inputs and outputs",
                       pair.output == QS_NONE ? "output" : "input");
    const QsPort *output = &model->outputs[pair.output], *input = &model->inputs[pair.input];
    g_autofree char *made = qs_shape_text(&output->shape), *taken = qs_shape_text(&input->shape);
    if (!can_feed(output, input))
        return qs_fail(error, QS_ERROR_INVALID, "the output is %s %s, but the input takes %s %s",
                       qs_type_name(output->type), made, qs_type_name(input->type), taken);
    if (qs_state_find_input(pairs, pair.input) != QS_NONE)
        return qs_fail(error, QS_ERROR_INVALID, "another --state feeds that input");
    g_array_append_val(pairs, pair);
    return (int)pairs->len < model->input_count ||
           qs_fail(error, QS_ERROR_INVALID, "that leaves no input for the samples to feed");
}

GArray *qs_state_pairs(const QsModel *model, const char *choice, GError **error)
{
    g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(QsStatePair));
    if (!choice)
        recognise(model, pairs);
    g_auto(GStrv) lines =
        g_strsplit(choice && !g_str_equal(choice, "none") ? choice : "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (!add_named(model, *line, pairs, error)) {
            g_prefix_error(error, "--state %s: ", *line);
            return NULL;
        }
    return g_steal_pointer(&pairs);
}
