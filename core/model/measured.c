/* Chooses the tensors that a model is judged on: its outputs, and the floats before a selection
 * such as NMS, which show the error on every candidate and not only on those that were kept. */
#include "core/model/passes.h"
#include "core/model/selection.h"

typedef struct {
    const QsModel *model;
    const QsSelection *traits;
    bool *visited, *listed; /* per value */
    GArray *measured;
} Chooser;

static void list(const Chooser *chooser, const char *name, int value, bool in_headline,
                 const char *note)
{
    QsMeasured measured = {
        .name = g_strdup(name), .value = value, .in_headline = in_headline, .note = g_strdup(note)};
    g_array_append_val(chooser->measured, measured);
    chooser->listed[value] = true;
}

/* Walks back from the pending values to the last floats that no selection has touched. */
static void list_stand_ins(const Chooser *chooser, GArray *pending, const char *note)
{
    const QsModel *model = chooser->model;
    for (guint i = 0; i < pending->len; i++) {
        int value = g_array_index(pending, int, i);
        const QsSelection *trait = &chooser->traits[value];
        int producer = model->links[value].producer;
        if (chooser->visited[value] || !trait->inexact || producer == QS_NONE)
            continue;
        chooser->visited[value] = true;
        if (model->graph->values[value].type == QS_FLOAT32 && !trait->sizer && !trait->ranker) {
            if (!chooser->listed[value])
                list(chooser, model->graph->values[value].name, value, true, note);
            continue;
        }
        const QsLayer *layer = &model->layers[producer];
        for (int k = 0; k < layer->output_count; k++)
            chooser->visited[layer->outputs[k]] = true;
        for (int k = 0; k < layer->operand_count; k++)
            if (layer->operands[k].use != QS_USE_SHAPE ||
                chooser->traits[layer->operands[k].value].sizer)
                g_array_append_val(pending, layer->operands[k].value);
    }
}

static void look_behind(const Chooser *chooser, bool by_shape, GPtrArray *notes)
{
    const QsModel *model = chooser->model;
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(int));
    g_autoptr(GString) names = g_string_new(NULL);
    const QsNode *cause = NULL;
    enum { NAMED = 4 };
    for (const QsPort *port = model->outputs; port && port < model->outputs + model->output_count;
         port++) {
        const QsSelection *trait = &chooser->traits[port->value];
        const QsNode *selector = by_shape ? trait->sizer : trait->sizer ? NULL : trait->ranker;
        if (!selector)
            continue;
        if (pending->len < NAMED)
            g_string_append_printf(names, "%s'%s'", cause ? ", " : "", port->name);
        else if (pending->len == NAMED)
            g_string_append(names, " and more");
        cause = cause ? cause : selector;
        g_array_append_val(pending, port->value);
    }
    if (!cause)
        return;
    bool several = pending->len > 1;
    const char *reason =
        by_shape ? (several ? "their shapes depend on the data" : "its shape depends on the data")
                 : (several ? "they are chosen by rank" : "it is chosen by rank");
    g_autofree char *note = g_strdup_printf(
        "output%s %s %s also measured before %s '%s', because %s", several ? "s" : "", names->str,
        several ? "are" : "is", cause->op_type, cause->name, reason);
    guint before = chooser->measured->len;
    list_stand_ins(chooser, pending, note);
    if (chooser->measured->len > before)
        g_ptr_array_add(notes, g_steal_pointer(&note));
}

void qs_model_choose_measured(QsModel *model, GPtrArray *notes)
{
    g_autofree QsSelection *traits = qs_model_selections(model);
    g_autofree bool *visited = g_new0(bool, model->graph->value_count + 1);
    g_autofree bool *listed = g_new0(bool, model->graph->value_count + 1);
    g_autoptr(GArray) measured = g_array_new(false, false, sizeof(QsMeasured));
    Chooser chooser = {.model = model,
                       .traits = traits,
                       .visited = visited,
                       .listed = listed,
                       .measured = measured};
    for (const QsPort *port = model->outputs; port && port < model->outputs + model->output_count;
         port++) {
        const QsSelection *trait = &traits[port->value];
        bool is_float = model->graph->values[port->value].type == QS_FLOAT32;
        bool in_headline = !trait->ranker && !trait->sizer && (trait->inexact || is_float);
        list(&chooser, port->name, port->value, in_headline, NULL);
    }
    look_behind(&chooser, true, notes);
    look_behind(&chooser, false, notes);
    model->measured_count = (int)measured->len;
    model->measured = g_array_steal(measured, NULL);
}
