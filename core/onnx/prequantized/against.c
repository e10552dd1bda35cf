/* Walks the float model's layers, matching each to nodes of the quantized model. */
#include "core/onnx/prequantized/against.h"

#include "core/onnx/prequantized/matching.h"
#include "core/onnx/read/import.h"
#include "core/plan/ties.h"

#define LISTED_NAMES 12

/* The tensor that a rounding node rounds, as the float model would call it. */
static char *rounded_name(const QsCodedModel *coded, const QsNode *theirs)
{
    bool only_rounds = g_str_has_suffix(theirs->op_type, "QuantizeLinear");
    return qs_coded_bare_name(
        coded->graph->values[only_rounds ? theirs->inputs[0] : theirs->outputs[0]].name);
}

static GPtrArray *live_nodes(const QsGraph *graph)
{
    GPtrArray *nodes = g_ptr_array_new();
    for (int i = 0; i < graph->block_count; i++)
        for (int k = 0; k < graph->blocks[i].node_count; k++)
            g_ptr_array_add(nodes, &graph->nodes[graph->blocks[i].nodes[k]]);
    return nodes;
}

QsModel *qs_model_load_against(const char *path, const char *quantized_path, GError **error)
{
    g_autoptr(QsCodedModel) coded = qs_coded_load(quantized_path, error);
    if (!coded)
        return NULL;
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) nodes = live_nodes(coded->graph);
    for (guint i = 0; i < nodes->len; i++)
        if (qs_coded_rounds(coded, nodes->pdata[i]))
            g_hash_table_add(names, rounded_name(coded, nodes->pdata[i]));
    return qs_model_load_keeping(path, names, error);
}

static void index_nodes(const QsMatching *matching, const GPtrArray *nodes)
{
    const QsValue *values = matching->coded->graph->values;
    for (guint i = 0; i < nodes->len; i++) {
        QsNode *theirs = nodes->pdata[i];
        if (g_str_has_suffix(theirs->op_type, "uantizeLinear") || theirs->outputs[0] == QS_NONE)
            continue;
        g_hash_table_insert(matching->by_name, qs_coded_bare_name(theirs->name), theirs);
        g_hash_table_insert(matching->by_output,
                            qs_coded_bare_name(values[theirs->outputs[0]].name), theirs);
    }
}

static bool match_inputs(const QsMatching *matching, GError **error)
{
    const QsModel *model = matching->model, *theirs = matching->coded->model;
    if (model->input_count != theirs->input_count)
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s has %d inputs and %s has %d; --against needs the model that was "
                       "quantized from this one",
                       model->path, model->input_count, theirs->path, theirs->input_count);
    for (int i = 0; i < model->input_count; i++) {
        int found = i;
        for (int k = 0; k < theirs->input_count; k++)
            if (g_str_equal(theirs->inputs[k].name, model->inputs[i].name))
                found = k;
        for (int earlier = 0; earlier < i; earlier++)
            if (matching->counterparts[model->inputs[earlier].value] == theirs->inputs[found].value)
                return qs_fail(error, QS_ERROR_INVALID,
                               "the inputs of %s match those of %s neither by name nor by order; "
                               "give them the same names",
                               theirs->path, model->path);
        matching->counterparts[model->inputs[i].value] = theirs->inputs[found].value;
    }
    return true;
}

static void read_operands(const QsMatching *matching, int index, const QsNode *node,
                          const QsNode *theirs)
{
    const QsLayer *layer = &matching->model->layers[index];
    for (int position = 0; position < node->input_count; position++)
        for (int i = 0; i < layer->operand_count; i++) {
            int value = layer->operands[i].value, their_value = qs_coded_input(theirs, position);
            if (value != node->inputs[position] || matching->model->graph->values[value].constant ||
                matching->model->graph->values[value].type != QS_FLOAT32)
                continue;
            int origin = matching->counterparts[value];
            if (!qs_matching_trace(matching, their_value, origin, false).arrived)
                origin = QS_NONE;
            matching->readings[index][i] = qs_matching_trace(matching, their_value, origin, true);
        }
}

static bool match_node(const QsMatching *matching, int index, const QsNode *node)
{
    const QsNode *theirs = qs_matching_find(matching, node);
    if (!theirs)
        return false;
    read_operands(matching, index, node, theirs);
    qs_matching_claim(matching, theirs);
    const QsNode *last = qs_matching_take_constants(matching, index, node, theirs);
    for (int i = 0; last && i < MIN(node->output_count, last->output_count); i++)
        if (node->outputs[i] != QS_NONE)
            matching->counterparts[node->outputs[i]] = last->outputs[i];
    return last != NULL;
}

/* An optimizer may have put one operator in place of a written-out pattern. */
static bool match_fused(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    const QsNode *theirs = g_hash_table_lookup(
        matching->by_output, matching->model->graph->values[layer->outputs[0]].name);
    int origin = matching->counterparts[layer->operands[0].value];
    if (!theirs || !qs_matching_trace(matching, qs_coded_input(theirs, 0), origin, false).arrived)
        return false;
    matching->readings[index][0] =
        qs_matching_trace(matching, qs_coded_input(theirs, 0), origin, true);
    matching->counterparts[layer->outputs[0]] = theirs->outputs[0];
    qs_matching_claim(matching, theirs);
    return true;
}

/* A grid's ends can do a ReLU's work, and optimizers merge reshapes and pads into other nodes. */
static bool match_dropped(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    const QsNode *node = &matching->model->graph->nodes[layer->nodes[0]];
    if (layer->output_count != 1 ||
        !qs_node_is_any(node, QS_OPS("Relu", "Clip", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
                                     "Transpose", "Pad", "Slice", "Expand")) ||
        matching->counterparts[node->inputs[0]] == QS_NONE)
        return false;
    matching->counterparts[layer->outputs[0]] = matching->counterparts[node->inputs[0]];
    return matching->dropped[index] = true;
}

static bool match_nodes(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    bool matched = true;
    for (int i = 0; matched && i < layer->node_count; i++)
        matched = match_node(matching, index, &matching->model->graph->nodes[layer->nodes[i]]);
    return matched ||
           (layer->node_count > 1 ? match_fused(matching, index) : match_dropped(matching, index));
}

static bool match_layer(const QsMatching *matching, int index)
{
    const QsLayer *layer = &matching->model->layers[index];
    QsImportedLayer *imported = &matching->imported->layers[index];
    int count = layer->operand_count + 1; /* no array may be NULL */
    *imported = (QsImportedLayer){
        .inputs = g_new0(QsImportedGrid, count),
        .constants = g_new0(QsWeights *, count),
        .floats = g_new0(QsTensor *, count),
        .prescales = g_new0(QsTensor *, count),
        .outputs = g_new0(QsImportedGrid, layer->output_count + 1),
    };
    matching->readings[index] = g_new0(QsTensorPath, count);
    bool matched = match_nodes(matching, index);
    if (!matched) {
        qs_imported_layer_clear(imported, layer->operand_count);
        g_clear_pointer(&matching->readings[index], g_free);
    }
    imported->settings = qs_settings_default();
    imported->settings.precision = QS_PRECISION_FP32;
    return matched;
}

static void add_note(GStrvBuilder *notes, const char *model, const char *what,
                     const GPtrArray *names)
{
    if (names->len == 0)
        return;
    g_autoptr(GString) note = g_string_new(NULL);
    g_string_printf(note, "%s %s:", model, what);
    for (guint i = 0; i < MIN(names->len, LISTED_NAMES); i++)
        g_string_append_printf(note, "%s '%s'", i ? "," : "", (char *)names->pdata[i]);
    if (names->len > LISTED_NAMES)
        g_string_append_printf(note, " and %u more", names->len - LISTED_NAMES);
    g_strv_builder_add(notes, note->str);
}

static void note_changes(const QsMatching *matching, GStrvBuilder *notes)
{
    static const char *const wordings[QS_CHANGE_COUNT] = {
        [QS_CHANGE_WEIGHTS] = "has other weights in these layers, retrained or rescaled, so their "
                              "errors are not those of rounding alone",
        [QS_CHANGE_BIAS] =
            "has another bias in these layers, corrected or changed, so their errors "
            "are not those of rounding alone",
        [QS_CHANGE_FACTORS] = "multiplies the input of these layers by factors that their weights "
                              "do not undo",
    };
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (int change = 0; change < QS_CHANGE_COUNT; change++)
        g_ptr_array_add(lists, g_ptr_array_new());
    for (int i = 0; i < matching->model->layer_count; i++)
        g_ptr_array_add(lists->pdata[qs_matching_change(matching, i)],
                        matching->model->layers[i].name);
    for (int change = QS_CHANGE_NONE + 1; change < QS_CHANGE_COUNT; change++)
        add_note(notes, matching->coded->model->name, wordings[change], lists->pdata[change]);
}

static char **list_leftovers(const QsMatching *matching, const GPtrArray *nodes,
                             const GPtrArray *unmatched)
{
    const QsCodedModel *coded = matching->coded;
    g_autoptr(GPtrArray) roundings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < nodes->len; i++) {
        const QsNode *theirs = nodes->pdata[i];
        if (qs_coded_rounds(coded, theirs) && !matching->accounted[theirs->outputs[0]])
            g_ptr_array_add(roundings, rounded_name(coded, theirs));
    }
    g_autoptr(GPtrArray) tied = g_ptr_array_new();
    for (int i = 0; i < matching->model->layer_count; i++)
        if (matching->imported->layers[i].tie != i)
            g_ptr_array_add(tied, matching->model->layers[i].name);
    g_autoptr(GStrvBuilder) notes = g_strv_builder_new();
    const char *name = coded->model->name;
    add_note(notes, name, "has no match for these layers, which stay in float", unmatched);
    add_note(notes, name, "rounds these tensors in a way that the figures leave out", roundings);
    note_changes(matching, notes);
    add_note(notes, name,
             "has equalized channels between these layers, so their errors are left out, "
             "and an edit to one drops the equalization around it",
             tied);
    return g_strv_builder_end(notes);
}

static QsImportedGrid static_grid(const QsCodedModel *coded, int value)
{
    QsRounding rounding = qs_coded_rounding(coded, value);
    return (QsImportedGrid){.rounded = rounding.form == QS_ROUND_STATIC, .grid = rounding.grid};
}

static QsCounterpart counterpart_at(const QsCodedModel *coded, int value)
{
    QsCounterpart counterpart = {.value = value};
    if (value == QS_NONE)
        return counterpart;
    counterpart.range = counterpart.codes = static_grid(coded, value);
    const GPtrArray *readers = coded->readers[value];
    for (guint i = 0; readers && i < readers->len && !counterpart.range.rounded; i++) {
        const QsNode *reader = readers->pdata[i];
        if (g_str_equal(reader->op_type, "QuantizeLinear") && reader->outputs[0] != QS_NONE)
            counterpart.range = static_grid(coded, reader->outputs[0]);
    }
    return counterpart;
}

/* Their tensor that equals the value, or should. A mover that they dropped leaves none, and a layer
 * that found no match may still have one of the same name. */
static int equal_value(const QsMatching *matching, int value)
{
    const QsModel *model = matching->model;
    int producer = model->links[value].producer;
    if (producer != QS_NONE && matching->dropped[producer] &&
        model->layers[producer].role == QS_ROLE_MOVER &&
        !qs_node_is_any(&model->graph->nodes[model->layers[producer].nodes[0]],
                        QS_OPS("Relu", "Clip")))
        return QS_NONE;
    if (producer == QS_NONE || matching->counterparts[value] != QS_NONE)
        return matching->counterparts[value];
    const QsNode *namesake =
        g_hash_table_lookup(matching->by_output, model->graph->values[value].name);
    return namesake ? namesake->outputs[0] : QS_NONE;
}

/* An optimizer cancels two Transposes by running the layers between them in the other layout, so
 * their tensors cannot be compared element by element. */
static void forget_transposed(const QsMatching *matching)
{
    const QsModel *model = matching->model;
    g_autofree bool *transposed = g_new0(bool, model->graph->value_count);
    for (int index = 0; index < model->layer_count; index++) {
        const QsLayer *layer = &model->layers[index];
        bool inherits = false;
        for (int i = 0; i < layer->operand_count; i++)
            inherits |=
                layer->operands[i].use != QS_USE_SHAPE && transposed[layer->operands[i].value];
        bool is_transposed = g_str_equal(layer->op_type, "Transpose")
                                 ? matching->dropped[index] && !inherits
                                 : inherits && layer->role != QS_ROLE_MULTIPLY;
        for (int i = 0; is_transposed && i < layer->output_count; i++) {
            transposed[layer->outputs[i]] = true;
            matching->imported->counterparts[layer->outputs[i]].value = QS_NONE;
        }
    }
}

static int their_output(const QsModel *model, const QsModel *theirs, int index)
{
    for (int i = 0; i < theirs->output_count; i++)
        if (g_str_equal(theirs->outputs[i].name, model->outputs[index].name))
            return theirs->outputs[i].value;
    return model->output_count == theirs->output_count ? theirs->outputs[index].value : QS_NONE;
}

static void keep_counterparts(const QsMatching *matching)
{
    const QsModel *model = matching->model;
    const QsCodedModel *coded = matching->coded;
    QsImported *imported = matching->imported;
    imported->counterparts = g_new(QsCounterpart, model->graph->value_count);
    for (int i = 0; i < model->graph->value_count; i++)
        imported->counterparts[i] = counterpart_at(coded, equal_value(matching, i));
    forget_transposed(matching);
    imported->outputs = g_new(QsCounterpart, model->output_count);
    for (int i = 0; i < model->output_count; i++)
        imported->outputs[i] = counterpart_at(coded, their_output(model, coded->model, i));
}

static bool match(const QsMatching *matching, GError **error)
{
    const QsModel *model = matching->model;
    g_autoptr(GPtrArray) nodes = live_nodes(matching->coded->graph);
    g_autoptr(GPtrArray) unmatched = g_ptr_array_new();
    index_nodes(matching, nodes);
    if (!match_inputs(matching, error))
        return false;
    int matched = 0;
    for (int i = 0; i < model->layer_count; i++) {
        QsRole role = model->layers[i].role;
        if (match_layer(matching, i))
            matched += role != QS_ROLE_NONE && role != QS_ROLE_INPUT && !matching->dropped[i];
        else if (role != QS_ROLE_NONE)
            g_ptr_array_add(unmatched, model->layers[i].name);
    }
    if (matched == 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "no layer of %s matches %s; --against needs the model that was quantized "
                       "from this one",
                       model->path, matching->coded->model->path);
    qs_matching_settle(matching);
    keep_counterparts(matching);
    qs_imported_find_ties(matching->imported);
    matching->imported->notes = list_leftovers(matching, nodes, unmatched);
    return true;
}

QsImported *qs_imported_load(const QsModel *model, const char *path, GError **error)
{
    g_autoptr(QsCodedModel) coded = qs_coded_load(path, error);
    if (!coded)
        return NULL;
    g_autoptr(QsImported) imported = g_new0(QsImported, 1);
    imported->model = model;
    imported->layer_count = model->layer_count;
    imported->layers = g_new0(QsImportedLayer, model->layer_count);
    g_strlcpy(imported->digest, coded->model->digest, sizeof imported->digest);

    g_autofree int *counterparts = g_new(int, model->graph->value_count);
    for (int i = 0; i < model->graph->value_count; i++)
        counterparts[i] = QS_NONE;
    g_autofree bool *claimed = g_new0(bool, coded->graph->node_count);
    g_autofree bool *accounted = g_new0(bool, coded->graph->value_count);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) by_output = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) readings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(readings, model->layer_count);
    g_autofree bool *dropped = g_new0(bool, model->layer_count);
    QsMatching matching = {
        .model = model,
        .coded = coded,
        .imported = imported,
        .counterparts = counterparts,
        .claimed = claimed,
        .accounted = accounted,
        .by_name = by_name,
        .by_output = by_output,
        .readings = (QsTensorPath **)readings->pdata,
        .dropped = dropped,
    };
    if (!match(&matching, error))
        return NULL;
    imported->file = g_steal_pointer(&coded->model);
    return g_steal_pointer(&imported);
}
