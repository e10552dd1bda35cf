/* A GroupQueryAttention that works on the codes of a quantized KV cache. */
#include "core/onnx/write/fused_group.h"
#include "core/onnx/write/rounding.h"

/* Positions of its tensors. The values' follow the keys' each time. */
enum { PAST_KEY = 3, KEY_SCALE = 12, PRESENT_KEY = 1 };

/* The name of the port that holds the value as 8-bit codes, if no layer outside the group reads it.
 */
static const char *coded_port(const QsFusedGroup *group, const QsPort *ports, int count, int value)
{
    const QsGrid *grid = value == QS_NONE ? NULL : qs_plan_cache_grid(group->writer->plan, value);
    if (!grid || grid->bits != 8)
        return NULL;
    const QsLinks *links = &group->writer->model->links[value];
    for (int i = 0; i < links->reader_count; i++)
        if (!qs_fused_has_layer(group, links->readers[i]))
            return NULL;
    for (const QsPort *port = ports; port < ports + count; port++)
        if (port->value == value)
            return port->name;
    return NULL;
}

static const char *coded_past(const QsFusedGroup *group, int part)
{
    const QsModel *model = group->writer->model;
    return coded_port(group, model->inputs, model->input_count,
                      group->node->inputs[PAST_KEY + part]);
}

static const char *coded_present(const QsFusedGroup *group, int part)
{
    const QsModel *model = group->writer->model;
    return coded_port(group, model->outputs, model->output_count,
                      group->node->outputs[PRESENT_KEY + part]);
}

/* The kernel takes both caches as codes, or neither. */
bool qs_fused_can_hold_codes(const QsFusedGroup *group)
{
    const QsNode *node = group->node;
    return g_str_equal(node->op_type, "GroupQueryAttention") &&
           qs_node_int(node, "kv_cache_bit_width", -1) < 0 &&
           node->output_count > PRESENT_KEY + 1 && coded_past(group, 0) && coded_past(group, 1) &&
           coded_present(group, 0) && coded_present(group, 1);
}

void qs_fused_join_coded_ports(const QsFusedGroup *group, GPtrArray *inputs, GPtrArray *outputs)
{
    QsWriter *writer = group->writer;
    while (inputs->len < KEY_SCALE + 2)
        g_ptr_array_add(inputs, "");
    for (int part = 0; part < 2; part++) {
        int present = group->node->outputs[PRESENT_KEY + part];
        inputs->pdata[PAST_KEY + part] = (char *)coded_past(group, part);
        writer->values[present].unrounded = coded_present(group, part);
        outputs->pdata[PRESENT_KEY + part] = (char *)writer->values[present].unrounded;
        inputs->pdata[KEY_SCALE + part] =
            (char *)qs_write_scales(writer->builder, coded_past(group, part),
                                    qs_plan_cache_grid(writer->plan, present), &(QsShape){1, {1}});
    }
}
