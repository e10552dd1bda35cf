#include "core/protobuf/save.h"

#include "core/base/file.h"
#include "core/protobuf/proto.h"

#define SMALLEST_EXTERNAL 1024 /* bytes; shape inference must still see axes and the like */
#define ALIGNMENT 4096         /* so that a runtime can map the weights */

/* An initializer while its bytes are in the data file. */
typedef struct {
    Onnx__TensorProto *tensor, original;
    size_t offset;
    char numbers[2][24];
    Onnx__StringStringEntryProto entries[3], *entry_list[3];
} Moved;

/* The graph and all those inside it. */
static GPtrArray *all_graphs(Onnx__GraphProto *graph)
{
    GPtrArray *graphs = g_ptr_array_new();
    g_ptr_array_add(graphs, graph);
    for (guint i = 0; i < graphs->len; i++) {
        const Onnx__GraphProto *outer = graphs->pdata[i];
        for (size_t j = 0; j < outer->n_node; j++)
            for (size_t k = 0; k < outer->node[j]->n_attribute; k++)
                if (outer->node[j]->attribute[k]->g)
                    g_ptr_array_add(graphs, outer->node[j]->attribute[k]->g);
    }
    return graphs;
}

static uint8_t *allocate(size_t size, const char *path, GError **error)
{
    uint8_t *bytes = g_try_malloc0(size + 1);
    if (!bytes)
        qs_error_set(error, QS_ERROR_LIMIT, "not enough memory to write %zu bytes to '%s'", size,
                     path);
    return bytes;
}

static bool write_message(const Onnx__ModelProto *model, const char *path, GError **error)
{
    size_t size = onnx__model_proto__get_packed_size(model);
    if (size > QS_ONNX_FILE_LIMIT)
        return qs_fail(error, QS_ERROR_LIMIT,
                       "cannot write '%s': the model passes 2 GB even without its weights", path);
    g_autofree uint8_t *bytes = allocate(size, path, error);
    return bytes && qs_file_write(path, bytes, onnx__model_proto__pack(model, bytes), error);
}

/* Lays the large initializers out in a file of *size bytes. */
static GArray *plan_moves(Onnx__ModelProto *model, size_t *size)
{
    GArray *moves = g_array_new(false, false, sizeof(Moved));
    g_autoptr(GPtrArray) graphs = all_graphs(model->graph);
    for (guint i = 0; i < graphs->len; i++) {
        const Onnx__GraphProto *graph = graphs->pdata[i];
        for (size_t j = 0; j < graph->n_initializer; j++) {
            Onnx__TensorProto *tensor = graph->initializer[j];
            if (tensor->raw_data.len < SMALLEST_EXTERNAL)
                continue;
            Moved moved = {.tensor = tensor,
                           .original = *tensor,
                           .offset = (*size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT};
            *size = moved.offset + tensor->raw_data.len;
            g_array_append_val(moves, moved);
        }
    }
    return moves;
}

static bool write_data(const GArray *moves, size_t size, const char *path, GError **error)
{
    g_autofree uint8_t *bytes = allocate(size, path, error);
    for (guint i = 0; bytes && i < moves->len; i++) {
        const Moved *moved = &g_array_index(moves, Moved, i);
        memcpy(bytes + moved->offset, moved->original.raw_data.data, moved->original.raw_data.len);
    }
    return bytes && qs_file_write(path, bytes, size, error);
}

static void point_outside(Moved *moved, char *location)
{
    Onnx__TensorProto *tensor = moved->tensor;
    g_snprintf(moved->numbers[0], sizeof moved->numbers[0], "%zu", moved->offset);
    g_snprintf(moved->numbers[1], sizeof moved->numbers[1], "%zu", tensor->raw_data.len);
    char *keys[] = {"location", "offset", "length"};
    char *values[] = {location, moved->numbers[0], moved->numbers[1]};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        onnx__string_string_entry_proto__init(&moved->entries[i]);
        moved->entries[i].key = keys[i];
        moved->entries[i].value = values[i];
        moved->entry_list[i] = &moved->entries[i];
    }
    tensor->has_raw_data = false;
    tensor->n_external_data = G_N_ELEMENTS(keys);
    tensor->external_data = moved->entry_list;
    tensor->has_data_location = true;
    tensor->data_location = QS_ONNX_EXTERNAL;
}

bool qs_onnx_save(Onnx__ModelProto *model, const char *path, size_t limit, GError **error)
{
    if (onnx__model_proto__get_packed_size(model) <= limit)
        return write_message(model, path, error);
    if (g_str_equal(path, "-"))
        return qs_fail(error, QS_ERROR_LIMIT,
                       "a model past 2 GB needs a data file beside it; name a file with -o");

    size_t size = 0;
    g_autoptr(GArray) moves = plan_moves(model, &size);
    g_autofree char *data_path = g_strconcat(path, ".data", NULL);
    g_autofree char *location = g_path_get_basename(data_path);
    if (!write_data(moves, size, data_path, error))
        return false;
    for (guint i = 0; i < moves->len; i++)
        point_outside(&g_array_index(moves, Moved, i), location);
    bool written = write_message(model, path, error);
    for (guint i = 0; i < moves->len; i++)
        *g_array_index(moves, Moved, i).tensor = g_array_index(moves, Moved, i).original;
    return written;
}
