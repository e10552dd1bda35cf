#include "core/metrics/parts.h"

#include "core/metrics/fields.h"

#include <math.h>

static bool is_joint(const QsLayer *layer)
{
    return layer->block == 0 && layer->output_count == 1 &&
           !g_str_has_prefix(layer->op_type, "Scatter") &&
           (layer->role == QS_ROLE_MOVER || g_str_equal(layer->op_type, "Concat"));
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int larger_first(const void *a, const void *b)
{
    const QsLeaf *first = a, *second = b;
    return (first->span < second->span) - (first->span > second->span);
}

static void walk_back(QsParts *parts, const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(int));
    g_array_append_val(values, parts->value);
    for (guint next = 0; next < values->len; next++) {
        int value = g_array_index(values, int, next), producer = model->links[value].producer;
        if (!g_hash_table_add(visited, GINT_TO_POINTER(value)))
            continue;
        if (producer == QS_NONE || !is_joint(&model->layers[producer])) {
            const QsDistribution *seen = &calibration->values[value].distribution;
            QsLeaf leaf = {
                .value = value, .part = QS_NONE, .span = fmaxf(seen->max, 0) - fminf(seen->min, 0)};
            g_array_append_val(parts->leaves, leaf);
            continue;
        }
        const QsLayer *layer = &model->layers[producer];
        g_array_append_val(parts->joints, producer);
        for (int i = 0; i < layer->operand_count; i++)
            if (layer->operands[i].use == QS_USE_DATA)
                g_array_append_val(values, layer->operands[i].value);
    }
    g_array_sort(parts->joints, ascending);
    g_array_sort(parts->leaves, larger_first);
}

static void add_part(QsParts *parts, QsOutputPart part)
{
    parts->list = g_renew(QsOutputPart, parts->list, parts->count + 1);
    parts->list[parts->count++] = part;
}

static const char *op_of(const QsModel *model, const QsLeaf *leaf)
{
    int producer = model->links[leaf->value].producer;
    return producer == QS_NONE ? "" : model->layers[producer].op_type;
}

/* Leaves are grouped by size. The small ones are also told apart by the operator that made them,
 * as a Sigmoid's objectness is from a Softmax's classes. */
static void add_leaves(QsParts *parts, const QsModel *model)
{
    QsLeaf *leaves = (QsLeaf *)parts->leaves->data;
    int count = 0;
    for (guint i = 0, top = 0; i < parts->leaves->len && leaves[i].span > 0; i++) {
        if (leaves[i].span * QS_UNLIKE_RATIO < leaves[top].span)
            top = i;
        guint like = top;
        while (top > 0 && !g_str_equal(op_of(model, &leaves[like]), op_of(model, &leaves[i])))
            like++;
        leaves[i].part = like == i ? count++ : leaves[like].part;
    }
    parts->has_map = count > 1;
    for (guint i = 0; parts->has_map && i < parts->leaves->len; i++)
        if (leaves[i].part == parts->count)
            add_part(parts, (QsOutputPart){
                                .kind = QS_PART_OF_LEAVES,
                                .name = g_strdup(model->graph->values[leaves[i].value].name),
                            });
}

static void add_fields(QsParts *parts, const QsCalibration *calibration)
{
    g_autoptr(GArray) fields = qs_fields_find(calibration, parts->value);
    for (guint i = 0; i < fields->len; i++) {
        const QsField *field = &g_array_index(fields, QsField, i);
        add_part(parts, (QsOutputPart){
                            .kind = QS_PART_OF_CHANNELS,
                            .name = qs_field_name(field),
                            .channels = g_array_ref(field->channels),
                            .offsets = g_memdup2(&field->level, sizeof field->level),
                            .offset_count = 1,
                        });
    }
}

/* The axis along which the fields of one selected row lie, or QS_NONE for single numbers. */
static int row_axis(const QsCalibration *calibration, int value, const QsSelection *selection)
{
    const QsValueStats *stats = &calibration->values[value];
    const QsShape *shape = &stats->shape;
    if (selection->is_index) {
        bool is_triples = selection->sizer && shape->rank == 2 && shape->dims[1] == 3 &&
                          g_str_equal(selection->sizer->op_type, "NonMaxSuppression");
        return is_triples ? 1 : QS_NONE;
    }
    if (stats->channel_count < 2 || shape->rank < 2)
        return QS_NONE;
    if (selection->sizer)
        return stats->channel_axis;
    const QsShape *sorted = &calibration->values[selection->sorter->outputs[0]].shape;
    int64_t along = qs_node_int(selection->sorter, "axis", -1);
    along += along < 0 ? sorted->rank : 0;
    int64_t kept = along >= 0 && along < sorted->rank ? sorted->dims[along] : 0;
    bool has_other_rows = false;
    for (int axis = 0; axis < shape->rank; axis++)
        has_other_rows |= axis != stats->channel_axis && shape->dims[axis] == kept;
    return stats->channel_count != kept || has_other_rows ? stats->channel_axis : QS_NONE;
}

QsParts qs_parts_find(const QsCalibration *calibration, int value, const QsSelection *selection)
{
    const QsValueStats *stats = &calibration->values[value];
    QsParts parts = {
        .value = value,
        .axis = stats->channel_count > 0 ? stats->channel_axis : QS_NONE,
        .pairs_rows = selection->sorter || selection->sizer,
        .leaves = g_array_new(false, false, sizeof(QsLeaf)),
        .joints = g_array_new(false, false, sizeof(int)),
    };
    if (parts.pairs_rows)
        parts.axis = row_axis(calibration, value, selection);
    if (!selection->is_index && calibration->model->graph->values[value].type == QS_FLOAT32) {
        walk_back(&parts, calibration);
        add_leaves(&parts, calibration->model);
        if (!parts.has_map && parts.axis != QS_NONE)
            add_fields(&parts, calibration);
    }
    if (selection->is_index && parts.pairs_rows)
        add_part(&parts, (QsOutputPart){.kind = QS_PART_PICKS, .name = g_strdup("picks")});
    else if (selection->is_index && selection->ranker)
        add_part(&parts, (QsOutputPart){.kind = QS_PART_LABELS, .name = g_strdup("labels")});
    else if (parts.pairs_rows || selection->ranker)
        add_part(&parts, (QsOutputPart){.kind = QS_PART_OF_ALL,
                                        .name = g_strdup(parts.pairs_rows ? "rows" : "values")});
    if (selection->sizer)
        add_part(&parts, (QsOutputPart){.kind = QS_PART_ROW_COUNT, .name = g_strdup("row count")});
    /* The best of many are alike by nature, so their offset is judged before the selection. */
    QsOutputPart variation = {.kind = QS_PART_OF_ALL};
    if (!parts.pairs_rows && !selection->ranker &&
        (variation.offsets = qs_offsets_find(stats, &variation.offset_count))) {
        variation.name = g_strdup("variation");
        add_part(&parts, variation);
    }
    return parts;
}

void qs_parts_clear(QsParts *parts)
{
    for (int i = 0; i < parts->count; i++) {
        g_free(parts->list[i].name);
        g_free(parts->list[i].offsets);
        g_clear_pointer(&parts->list[i].channels, g_array_unref);
    }
    g_free(parts->list);
    g_array_unref(parts->leaves);
    g_array_unref(parts->joints);
}

void qs_parts_keep(const QsParts *parts, const QsModel *model, int *last_uses)
{
    for (guint i = 0; parts->has_map && i < parts->joints->len; i++) {
        const QsLayer *layer = &model->layers[g_array_index(parts->joints, int, i)];
        for (int k = 0; k < layer->operand_count; k++)
            last_uses[layer->operands[k].value] = INT_MAX;
    }
}

static QsTensor *reference_of(const QsModel *model, const QsTrace *reference, int value)
{
    QsTensor *constant = model->graph->values[value].constant;
    return constant ? constant : qs_trace_value(reference, value)->unrounded;
}

/* The joints themselves run on the marks, so any rearrangement is followed. */
QsTensor *qs_parts_map(const QsParts *parts, const QsModel *model, const QsTrace *reference,
                       const QsExecution *execution, GError **error)
{
    g_autoptr(GHashTable) marks =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qs_tensor_unref);
    for (guint i = 0; i < parts->leaves->len; i++) {
        const QsLeaf *leaf = &g_array_index(parts->leaves, QsLeaf, i);
        const QsShape *shape = &reference_of(model, reference, leaf->value)->shape;
        QsTensor *mark = qs_tensor_new(QS_FLOAT32, shape, error);
        if (!mark)
            return NULL;
        for (int64_t k = 0; k < mark->count; k++)
            ((float *)mark->data)[k] = (float)(leaf->part + 1);
        g_hash_table_insert(marks, GINT_TO_POINTER(leaf->value), mark);
    }
    for (guint i = 0; i < parts->joints->len; i++) {
        QsLayerRun run = {
            .model = model, .layer = g_array_index(parts->joints, int, i), .execution = execution};
        const QsLayer *layer = &model->layers[run.layer];
        g_autofree QsTensor **operands = g_new(QsTensor *, layer->operand_count);
        for (int k = 0; k < layer->operand_count; k++) {
            int value = layer->operands[k].value;
            operands[k] = layer->operands[k].use == QS_USE_DATA
                              ? g_hash_table_lookup(marks, GINT_TO_POINTER(value))
                              : reference_of(model, reference, value);
        }
        QsTensor *joined;
        if (!qs_layer_run_nodes(&run, operands, NULL, false, &joined, error))
            return NULL;
        g_hash_table_insert(marks, GINT_TO_POINTER(layer->outputs[0]), joined);
    }
    return qs_tensor_row_major(g_hash_table_lookup(marks, GINT_TO_POINTER(parts->value)), error);
}
