/* Weights that lie in files beside the model. */
#include "core/protobuf/proto.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *model_path;
    QsOrigin origin;
} ExternalRead;

static const char *entry(const Onnx__TensorProto *tensor, const char *key, const char *fallback)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (g_strcmp0(tensor->external_data[i]->key, key) == 0)
            return qs_onnx_text(tensor->external_data[i]->value);
    return fallback;
}

static bool lies_in(const char *file, const char *folder)
{
    return folder && g_str_has_prefix(file, folder) &&
           (file[strlen(folder)] == '/' || g_str_equal(folder, "/"));
}

/* A Hugging Face snapshot is links into its repository's blobs, or into those of the whole cache.
 */
static bool lies_in_blobs(const char *file, const char *folder)
{
    const char *snapshots = folder ? g_strrstr(folder, "/snapshots/") : NULL;
    if (!snapshots)
        return false;
    g_autofree char *repository = g_strndup(folder, snapshots - folder);
    g_autofree char *cache = g_path_get_dirname(repository);
    g_autofree char *own = g_build_filename(repository, "blobs", NULL);
    g_autofree char *shared = g_build_filename(cache, "blobs", NULL);
    return lies_in(file, own) || lies_in(file, shared);
}

/* If the model is a link, the folder of its target is the model's too. */
static char *resolve(const char *model_path, const char *location, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(model_path);
    g_autofree char *wanted = g_build_filename(folder, location, NULL);
    g_auto(GStrv) steps = g_strsplit(location, "/", -1);
    bool escapes = g_path_is_absolute(location) || g_strv_contains((const char **)steps, "..");
    g_autofree char *file = escapes ? NULL : realpath(wanted, NULL);
    if (!escapes && !file) {
        qs_error_set(error, QS_ERROR_IO, "%s; it must be copied along with the model",
                     g_strerror(errno));
        return NULL;
    }
    g_autofree char *real_folder = realpath(folder, NULL);
    g_autofree char *real_model = realpath(model_path, NULL);
    g_autofree char *target_folder = real_model ? g_path_get_dirname(real_model) : NULL;
    if (file && (lies_in(file, real_folder) || lies_in(file, target_folder) ||
                 lies_in_blobs(file, real_folder)))
        return g_steal_pointer(&file);
    qs_error_set(error, QS_ERROR_INVALID, "it lies outside the model's folder");
    return NULL;
}

static bool read_range(int file, uint64_t offset, ProtobufCBinaryData *raw, GError **error)
{
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return qs_fail(error, QS_ERROR_IO, "%s", g_strerror(errno));
    if (!S_ISREG(status.st_mode))
        return qs_fail(error, QS_ERROR_INVALID, "it is not a regular file");
    if (offset + raw->len > (uint64_t)status.st_size)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it is truncated, with %" PRId64 " bytes where %" PRIu64
                       " are needed; copy or download it again",
                       (int64_t)status.st_size, offset + raw->len);
    if (!(raw->data = malloc(MAX(raw->len, 1))))
        return qs_fail(error, QS_ERROR_LIMIT, "there is not enough memory to read it");
    for (size_t done = 0; done < raw->len;) {
        ssize_t count = pread(file, raw->data + done, raw->len - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR))
            return qs_fail(error, QS_ERROR_IO, "%s", g_strerror(count ? errno : EIO));
        done += (size_t)MAX(count, 0);
    }
    return true;
}

static bool read_number(const Onnx__TensorProto *tensor, const char *key, guint64 *number,
                        GError **error)
{
    const char *text = entry(tensor, key, NULL);
    return !text || g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, number, NULL) ||
           qs_fail(error, QS_ERROR_INVALID, "the %s '%s' is not a count of bytes", key, text);
}

static bool fill(const ExternalRead *reading, Onnx__TensorProto *tensor, const char *location,
                 GError **error)
{
    QsShape shape;
    size_t size;
    if (!reading->model_path)
        return qs_fail(error, QS_ERROR_UNSUPPORTED, "a model in memory can have none");
    if (!qs_onnx_tensor_size(tensor, &shape, &size, error))
        return false;
    guint64 offset = 0, length = size;
    if (!read_number(tensor, "offset", &offset, error) ||
        !read_number(tensor, "length", &length, error))
        return false;
    if (length != size && length != 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "its length is %" PRIu64 " bytes, but the tensor takes %zu",
                       (uint64_t)length, size);
    g_autofree char *path = resolve(reading->model_path, location, error);
    if (!path)
        return false;
    free(tensor->raw_data.data);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){size, NULL};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool done = read_range(file, offset, &tensor->raw_data, error);
    if (file >= 0)
        close(file);
    if (reading->origin.data_files)
        g_hash_table_add(reading->origin.data_files, g_steal_pointer(&path));
    return done;
}

static bool read_tensor(const ExternalRead *reading, Onnx__TensorProto *tensor, GError **error)
{
    if (tensor->data_location != QS_ONNX_EXTERNAL)
        return true;
    const char *location = entry(tensor, "location", "");
    if (!fill(reading, tensor, location, error)) {
        g_prefix_error(error, "external data '%s' of tensor '%s': ", location,
                       qs_onnx_text(tensor->name));
        return false;
    }
    if (reading->origin.digest)
        qs_sha256_add(reading->origin.digest, tensor->raw_data.data, tensor->raw_data.len);
    while (tensor->n_external_data > 0)
        onnx__string_string_entry_proto__free_unpacked(
            tensor->external_data[--tensor->n_external_data], NULL);
    tensor->has_data_location = false;
    tensor->data_location = 0;
    return true;
}

/* Finds the tensors wherever the schema has them: in graphs, attributes and functions. */
static bool read_within(const ExternalRead *reading, ProtobufCMessage *message, GError **error)
{
    if (message->descriptor == &onnx__tensor_proto__descriptor)
        return read_tensor(reading, (Onnx__TensorProto *)message, error);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        void *member = G_STRUCT_MEMBER_P(message, field->offset);
        ProtobufCMessage **children = repeated ? *(ProtobufCMessage ***)member : member;
        size_t count = repeated ? G_STRUCT_MEMBER(size_t, message, field->quantifier_offset) : 1;
        for (size_t k = 0; k < count; k++)
            if (children[k] && !read_within(reading, children[k], error))
                return false;
    }
    return true;
}

bool qs_onnx_read_external_data(Onnx__ModelProto *model, const char *path, QsOrigin origin,
                                GError **error)
{
    return read_within(&(ExternalRead){path, origin}, &model->base, error);
}
