/* From files to protobuf messages, with a reason for each file that is not one. */
#include "core/protobuf/proto.h"

#include "core/base/parallel.h"
#include "core/protobuf/tensor_file.h"
#include "core/protobuf/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESIDENT_BYTES (16 << 20) /* of a mapped file, at any time */

typedef struct {
    const uint8_t *data;
    size_t size;
    bool mapped;
    size_t copied; /* since its pages were last dropped */
} Source;

void qs_onnx_model_free(Onnx__ModelProto *model)
{
    if (model)
        onnx__model_proto__free_unpacked(model, NULL);
}

static GBytes *map_file(const char *path, GError **error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    g_autoptr(GMappedFile) mapping = NULL;
    if (file < 0 || fstat(file, &status) != 0)
        qs_error_set(error, QS_ERROR_IO, "cannot open it: %s", g_strerror(errno));
    else if (!S_ISREG(status.st_mode))
        qs_error_set(error, QS_ERROR_INVALID, "it is %s, not an ONNX file",
                     S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
    else if (!(mapping = g_mapped_file_new_from_fd(file, false, NULL)))
        qs_error_set(error, QS_ERROR_LIMIT, "there is not enough memory to read it");
    if (file >= 0)
        close(file);
    return mapping ? g_mapped_file_get_bytes(mapping) : NULL;
}

/* Keeps the file and its unpacked copy from being in memory together. */
static void note_copied(Source *source, size_t size)
{
    source->copied += size;
    if (source->mapped && source->copied >= RESIDENT_BYTES) {
        madvise((void *)source->data, source->size, MADV_DONTNEED);
        source->copied = 0;
    }
}

static void *allocate(void *source, size_t size)
{
    note_copied(source, size);
    return malloc(size);
}

static void release(G_GNUC_UNUSED void *source, void *block)
{
    free(block);
}

static const char *other_format(const Source *source)
{
    static const struct {
        size_t offset;
        const char *magic, *description;
    } formats[] = {
        {0, "version https://git-lfs", "a Git LFS pointer; fetch the model with 'git lfs pull'"},
        {0, "PK\x03\x04", "a zip archive, such as a PyTorch or Keras file; export it to ONNX"},
        {0, "\x80\x02", "a Python pickle; export the model to ONNX"},
        {0, "\x80\x04", "a Python pickle; export the model to ONNX"},
        {0, "\x80\x05", "a Python pickle; export the model to ONNX"},
        {0, "\x89HDF", "an HDF5 file; export the model to ONNX"},
        {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
        {0, "\x93NUMPY", "a NumPy array; the model comes first, then the samples"},
        {0, "GGUF", "a GGUF file; export the model to ONNX"},
        {0, "<", "HTML or XML; if it was downloaded, fetch the raw file instead of its page"},
        {0, "{", "JSON text"},
        {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
        {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
        {8, "{\"", "a safetensors file, which has no graph; export the model to ONNX"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        size_t length = strlen(formats[i].magic);
        if (source->size >= formats[i].offset + length &&
            memcmp(source->data + formats[i].offset, formats[i].magic, length) == 0)
            return formats[i].description;
    }
    return NULL;
}

static void explain(const Source *source, QsWireState state, const char *kind, GError **error)
{
    const char *format = other_format(source);
    bool starts_well = source->size > 0 && source->data[0] == 0x08; /* field 1, an integer */
    if (source->size == 0)
        qs_error_set(error, QS_ERROR_INVALID, "the file is empty, not an ONNX %s", kind);
    else if (state == QS_WIRE_TOO_DEEP)
        qs_error_set(error, QS_ERROR_LIMIT, "its subgraphs are nested deeper than the limit of %d",
                     QS_MAX_NESTING);
    else if (state == QS_WIRE_TOO_MANY_NODES)
        qs_error_set(error, QS_ERROR_LIMIT, "it has more nodes than the limit of %d", QS_MAX_NODES);
    else if (state == QS_WIRE_TOO_MANY_PARTS)
        qs_error_set(error, QS_ERROR_LIMIT, "it has more protobuf fields than the limit of %d",
                     QS_MAX_FILE_FIELDS);
    else if (format)
        qs_error_set(error, QS_ERROR_INVALID, "not an ONNX %s: it is %s", kind, format);
    else if (starts_well && state == QS_WIRE_CUT_SHORT)
        qs_error_set(error, QS_ERROR_INVALID,
                     "the ONNX %s is truncated after %zu bytes; copy or download it again", kind,
                     source->size);
    else
        qs_error_set(error, QS_ERROR_INVALID, "not an ONNX %s%s", kind,
                     starts_well ? ", or a damaged or truncated one" : "");
}

static void *unpack(const ProtobufCMessageDescriptor *type, const char *kind, Source *source,
                    GError **error)
{
    if (source->size > INT_MAX) {
        qs_error_set(error, QS_ERROR_LIMIT,
                     "an ONNX file cannot exceed 2 GB; larger weights go in external data");
        return NULL;
    }
    QsWireState state = qs_wire_check(type, source->data, source->size);
    ProtobufCAllocator allocator = {allocate, release, source};
    errno = 0;
    void *message = state == QS_WIRE_SOUND && source->size > 0
                        ? protobuf_c_message_unpack(type, &allocator, source->size, source->data)
                        : NULL;
    if (!message && errno == ENOMEM)
        qs_error_set(error, QS_ERROR_LIMIT, "there is not enough memory to read it");
    else if (!message)
        explain(source, state, kind, error);
    return message;
}

static Source source_of(GBytes *bytes, bool mapped)
{
    return (Source){
        .data = g_bytes_get_data(bytes, NULL), .size = g_bytes_get_size(bytes), .mapped = mapped};
}

typedef struct {
    Source source;
    QsSha256 *digest;
    Onnx__ModelProto *model;
} Intake;

/* Unpacking and hashing take about as long, and are done side by side. */
static bool take_in(void *user, G_GNUC_UNUSED int worker, int chore, G_GNUC_UNUSED void **record,
                    GError **error)
{
    Intake *intake = user;
    Source source = intake->source;
    if (chore == 0)
        return (intake->model = unpack(&onnx__model_proto__descriptor, "model", &source, error));
    for (size_t at = 0; at < source.size; at += RESIDENT_BYTES) {
        Source part = {.data = source.data + at,
                       .size = MIN(source.size - at, RESIDENT_BYTES),
                       .mapped = source.mapped};
        qs_sha256_add(intake->digest, part.data, part.size);
        note_copied(&part, part.size);
    }
    return true;
}

Onnx__ModelProto *qs_onnx_parse_model(const char *path, GBytes *bytes, QsOrigin origin,
                                      GError **error)
{
    g_autoptr(GBytes) contents = bytes ? g_bytes_ref(bytes) : map_file(path, error);
    if (!contents)
        return NULL;
    Source source = source_of(contents, !bytes);
    Intake intake = {.source = source, .digest = origin.digest};
    int chores = origin.digest ? 2 : 1;
    qs_job_run(
        &(QsJob){.count = chores, .workers = qs_usable_cores(), .work = take_in, .user = &intake},
        error);
    g_autoptr(Onnx__ModelProto) model = intake.model;
    if (!model)
        return NULL;
    if (!model->graph) {
        explain(&source, QS_WIRE_DAMAGED, "model", error);
        return NULL;
    }
    if (!qs_onnx_read_external_data(model, bytes ? NULL : path, origin, error))
        return NULL;
    return g_steal_pointer(&model);
}

Onnx__ModelProto *qs_onnx_read_model(const char *path, GError **error)
{
    Onnx__ModelProto *model = qs_onnx_parse_model(path, NULL, (QsOrigin){0}, error);
    if (!model)
        g_prefix_error(error, "%s: ", path);
    return model;
}

QsTensor *qs_onnx_read_tensor(const char *path, char **name, GError **error)
{
    g_autoptr(GBytes) contents = map_file(path, error);
    Source source = contents ? source_of(contents, true) : (Source){0};
    Onnx__TensorProto *proto =
        contents ? unpack(&onnx__tensor_proto__descriptor, "tensor", &source, error) : NULL;
    QsTensor *tensor = proto ? qs_onnx_decode_tensor(proto, error) : NULL;
    if (!tensor)
        g_prefix_error(error, "%s: ", path);
    else if (name)
        *name = g_utf8_make_valid(qs_onnx_text(proto->name), -1);
    if (proto)
        onnx__tensor_proto__free_unpacked(proto, NULL);
    return tensor;
}

Onnx__AttributeProto *qs_proto_attribute(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (g_strcmp0(node->attribute[i]->name, name) == 0)
            return node->attribute[i];
    return NULL;
}
