#include "views/report/inspection.h"

#include "views/report/document.h"
#include "views/report/json.h"

#include <inttypes.h>

enum { BRIEF_LAYERS = 30 };

/* In any domain: ONNX Runtime has its own copies of the quantized operators. */
#define IS_ANY(node, ...) g_strv_contains((const char *const[]){__VA_ARGS__, NULL}, (node)->op_type)

/* The size of the constant behind a value, which a quantized model decodes and may rearrange on its
 * way to the layer; 0 if the value depends on an input. */
static int64_t stored_count(const QsModel *model, int value)
{
    while (value != QS_NONE && !model->graph->values[value].constant) {
        int producer = model->links[value].producer;
        const QsNode *node =
            producer == QS_NONE ? NULL : qs_layer_node(model, &model->layers[producer]);
        bool hands_on = node && IS_ANY(node, "QuantizeLinear", "DequantizeLinear", "Cast", "Clip",
                                       "Reshape", "Transpose");
        value = hands_on ? node->inputs[0] : QS_NONE;
    }
    return value == QS_NONE ? 0 : model->graph->values[value].constant->count;
}

/* A bit for each input of the node that holds weights if it is constant. */
static unsigned weight_positions(const QsModel *model, const QsNode *node)
{
    if (IS_ANY(node, "QLinearConv", "QLinearConvTranspose", "QLinearMatMul", "QGemm"))
        return 1U << 3;
    if (node->op->role == QS_ROLE_MULTIPLY || IS_ANY(node, "ConvInteger", "MatMulInteger"))
        return 1U << 1;
    if (node->op->role == QS_ROLE_RECURRENT)
        return 1U << 1 | 1U << 2;
    /* Tables of int64 hold sizes or indices. */
    return IS_ANY(node, "Gather") && qs_type_size(model->graph->values[node->inputs[0]].type) <= 4
               ? 1U
               : 0;
}

static int64_t weight_count(const QsModel *model, const QsLayer *layer)
{
    int64_t count = 0;
    for (int index = 0; index < layer->operand_count; index++) {
        const QsTensor *constant = model->graph->values[layer->operands[index].value].constant;
        if (layer->operands[index].use == QS_USE_WEIGHTS && constant)
            count += constant->count;
    }
    const QsNode *node = count == 0 && model->quantized ? qs_layer_node(model, layer) : NULL;
    for (int position = 0; node && position < MIN(node->input_count, 4); position++)
        if (weight_positions(model, node) >> position & 1)
            count += stored_count(model, node->inputs[position]);
    return count;
}

/* The rows, and the integer operators, which have none because nothing is left to quantize. */
static GArray *listed_layers(const QsModel *model)
{
    GArray *listed = g_array_new(false, false, sizeof(int));
    for (int layer = 0; layer < model->layer_count; layer++)
        if (model->layers[layer].role != QS_ROLE_NONE ||
            weight_count(model, &model->layers[layer]) > 0)
            g_array_append_val(listed, layer);
    return listed;
}

typedef struct {
    const char *op;
    int64_t layers, weights, macs;
} OpTotals;

static void add_to_tally(OpTotals *tally, const QsInspection *inspection, int layer)
{
    tally->layers++;
    tally->weights += weight_count(inspection->model, &inspection->model->layers[layer]);
    tally->macs += inspection->sizes ? inspection->sizes[layer].macs : 0;
}

static OpTotals tally_all(const QsInspection *inspection)
{
    OpTotals total = {0};
    g_autoptr(GArray) rows = listed_layers(inspection->model);
    for (guint row = 0; row < rows->len; row++)
        add_to_tally(&total, inspection, g_array_index(rows, int, row));
    return total;
}

static void add_ports(QsDocument *document, const char *label, const QsPort *ports, int count)
{
    for (const QsPort *port = ports; port < ports + count; port++) {
        g_autoptr(GString) shape = g_string_new(NULL);
        for (int axis = 0; port->has_rank && axis < port->shape.rank; axis++) {
            g_string_append(shape, axis ? " x " : "");
            if (port->shape.dims[axis] >= 0)
                g_string_append_printf(shape, "%" PRId64, port->shape.dims[axis]);
            else
                g_string_append(shape, port->axis_names[axis] ? port->axis_names[axis] : "?");
        }
        qs_document_field(document, label, "%s: %s, %s", port->name, qs_type_name(port->type),
                          shape->len       ? shape->str
                          : port->has_rank ? "scalar"
                                           : "any shape");
    }
}

static void add_counts(QsSheet *table, const OpTotals *tally)
{
    const int64_t counts[] = {tally->weights, tally->macs};
    for (size_t index = 0; index < G_N_ELEMENTS(counts); index++) {
        double count = (double)counts[index];
        qs_sheet_figure(table, count, count > 0 ? qs_figure_count(count) : (QsFigure){"-"});
    }
}

static int compare_tallies(const void *first, const void *second)
{
    const OpTotals *a = first, *b = second;
    if (a->macs != b->macs)
        return a->macs < b->macs ? 1 : -1;
    return a->layers != b->layers ? (int)(b->layers - a->layers) : strcmp(a->op, b->op);
}

static void add_operator_table(QsDocument *document, const QsInspection *inspection)
{
    const QsModel *model = inspection->model;
    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(OpTotals));
    g_autoptr(GArray) rows = listed_layers(model);
    for (guint row = 0; row < rows->len; row++) {
        const char *op = model->layers[g_array_index(rows, int, row)].op;
        guint index = 0;
        while (index < tallies->len && strcmp(g_array_index(tallies, OpTotals, index).op, op) != 0)
            index++;
        g_array_set_size(tallies, MAX(tallies->len, index + 1));
        g_array_index(tallies, OpTotals, index).op = op;
        add_to_tally(&g_array_index(tallies, OpTotals, index), inspection,
                     g_array_index(rows, int, row));
    }
    g_array_sort(tallies, compare_tallies);
    qs_document_add(document, QS_PART_HEADING, "Layers by operator (--all lists each layer)");
    QsSheet *table = qs_document_table(document, "~op|>layers|>weights|#MACs");
    for (guint index = 0; index < tallies->len; index++) {
        const OpTotals *tally = &g_array_index(tallies, OpTotals, index);
        qs_sheet_text(table, tally->op);
        qs_sheet_integer(table, tally->layers);
        add_counts(table, tally);
    }
}

static void add_layer_table(QsDocument *document, const QsInspection *inspection)
{
    const QsModel *model = inspection->model;
    qs_document_add(document, QS_PART_HEADING, "Layers");
    QsSheet *table = qs_document_table(document, ">#|~layer|<op|<output|>weights|#MACs");
    g_autoptr(GArray) rows = listed_layers(model);
    for (guint row = 0; row < rows->len; row++) {
        int layer = g_array_index(rows, int, row);
        bool ran = inspection->sizes && inspection->sizes[layer].ran;
        g_autofree char *shape = ran ? qs_shape_text(&inspection->sizes[layer].shape) : NULL;
        OpTotals tally = {0};
        add_to_tally(&tally, inspection, layer);
        qs_sheet_integer(table, row + 1);
        qs_sheet_text(table, model->layers[layer].label);
        qs_sheet_text(table, model->layers[layer].op);
        qs_sheet_text(table, shape ? shape : "-");
        add_counts(table, &tally);
    }
}

char *qs_inspection_text(const QsInspection *inspection, bool all, int width)
{
    const QsModel *model = inspection->model;
    OpTotals total = tally_all(inspection);
    g_autoptr(QsDocument) document = qs_document_new(model->name);
    qs_document_field(document, "Model", "%s: opset %d, %s, every operator supported", model->name,
                      model->opset, model->quantized ? "already quantized" : "float");
    add_ports(document, "Input", model->inputs, model->input_count);
    add_ports(document, "Output", model->outputs, model->output_count);
    qs_document_field(document, "Size", "%d layer%s, %s weights", (int)total.layers,
                      qs_text_plural((int)total.layers),
                      qs_figure_count((double)total.weights).text);
    qs_document_field(document, "MACs", "%s %s",
                      inspection->sizes ? qs_figure_count((double)total.macs).text : "unknown:",
                      inspection->basis);
    for (char **note = model->notes; note && *note; note++)
        qs_document_field(document, "Note", "%s", *note);
    if (all || (int)total.layers <= BRIEF_LAYERS)
        add_layer_table(document, inspection);
    else
        add_operator_table(document, inspection);
    return qs_document_text(document, width, all);
}

static void add_json_ports(cJSON *array, const QsPort *ports, int count)
{
    for (const QsPort *port = ports; port < ports + count; port++) {
        cJSON *object = qs_json_object(array, NULL);
        qs_json_string(object, "name", port->name);
        qs_json_string(object, "type", qs_type_name(port->type));
        if (port->has_rank)
            qs_json_shape(object, "shape", &port->shape);
    }
}

char *qs_inspection_json(const QsInspection *inspection)
{
    const QsModel *model = inspection->model;
    OpTotals total = tally_all(inspection);
    cJSON *root = qs_json_new();
    qs_json_model(root, model);
    qs_json_bool(root, "quantized", model->quantized);
    add_json_ports(qs_json_array(root, "inputs"), model->inputs, model->input_count);
    add_json_ports(qs_json_array(root, "outputs"), model->outputs, model->output_count);
    qs_json_integer(root, "weights", total.weights);
    if (inspection->sizes)
        qs_json_integer(root, "macs", total.macs);
    qs_json_string(root, "macs_note", inspection->basis);
    cJSON *layers = qs_json_array(root, "layers");
    g_autoptr(GArray) rows = listed_layers(model);
    for (guint row = 0; row < rows->len; row++) {
        int layer = g_array_index(rows, int, row);
        cJSON *object = qs_json_layer(qs_json_object(layers, NULL), &model->layers[layer]);
        qs_json_integer(object, "weights", weight_count(model, &model->layers[layer]));
        if (inspection->sizes && inspection->sizes[layer].ran) {
            qs_json_shape(object, "shape", &inspection->sizes[layer].shape);
            qs_json_integer(object, "macs", inspection->sizes[layer].macs);
        }
    }
    qs_json_strings(root, "notes", model->notes);
    return qs_json_finish(root);
}

char *qs_refusal_json(const GError *refusal)
{
    cJSON *root = qs_json_new();
    qs_json_string(root, "error", refusal->message);
    qs_json_bool(root, "unsupported", g_error_matches(refusal, QS_ERROR, QS_ERROR_UNSUPPORTED));
    return qs_json_finish(root);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char **operator_names(void)
{
    char **names = g_new0(char *, qs_op_count() + 1);
    for (int index = 0; index < qs_op_count(); index++) {
        const QsOp *op = qs_op_at(index);
        names[index] = op->domain ? g_strjoin(".", op->domain, op->name, NULL) : g_strdup(op->name);
    }
    qsort(names, qs_op_count(), sizeof *names, compare_names);
    return names;
}

char *qs_operators_text(int width)
{
    g_auto(GStrv) names = operator_names();
    g_autofree char *listed = g_strjoinv(" ", names);
    g_autoptr(QsDocument) document = qs_document_new("");
    qs_document_add(document, QS_PART_PARAGRAPH, "%s", listed);
    return qs_document_text(document, width, false);
}

char *qs_operators_json(void)
{
    g_auto(GStrv) names = operator_names();
    cJSON *root = qs_json_new();
    qs_json_strings(root, "operators", names);
    return qs_json_finish(root);
}
