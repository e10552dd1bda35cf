#include "core/data/array.h"

#include "core/data/audio.h"
#include "core/protobuf/tensor_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(zip_t, zip_discard)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(zip_file_t, zip_fclose)

static void free_array(void *pointer)
{
    QsArray *array = pointer;
    g_free(array->name);
    g_free(array->path);
    g_bytes_unref(array->bytes);
    g_free(array->waveform);
    g_free(array);
}

GPtrArray *qs_arrays_new(void)
{
    return g_ptr_array_new_with_free_func(free_array);
}

QsArray *qs_arrays_add(GPtrArray *arrays, const char *path, QsArray fields)
{
    fields.path = g_strdup(path);
    QsArray *array = g_memdup2(&fields, sizeof fields);
    g_ptr_array_add(arrays, array);
    return array;
}

void qs_arrays_hold(GPtrArray *arrays, const char *name, const QsTensor *tensor)
{
    GBytes *bytes =
        g_bytes_new_with_free_func(tensor->data, qs_tensor_bytes(tensor),
                                   (GDestroyNotify)qs_tensor_unref, qs_tensor_ref(tensor));
    qs_arrays_add(arrays, NULL,
                  (QsArray){.name = g_strdup(name),
                            .container = QS_ARRAY_MEMORY,
                            .header = {.type = tensor->type, .shape = tensor->shape},
                            .bytes = bytes});
}

QsArray *qs_arrays_find(const GPtrArray *arrays, const char *name)
{
    for (guint index = 0; index < arrays->len; index++)
        if (strcmp(((QsArray *)arrays->pdata[index])->name, name) == 0)
            return arrays->pdata[index];
    return NULL;
}

static bool read_file(const char *path, int64_t offset, void *bytes, size_t size, GError **error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return qs_fail(error, QS_ERROR_IO, "%s", g_strerror(errno));
    bool whole = fseeko(file, offset, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size;
    if (!whole)
        qs_error_set(error, QS_ERROR_IO, "%s", feof(file) ? "it is cut short" : g_strerror(errno));
    (void)fclose(file);
    return whole;
}

static zip_t *open_archive(const char *path, GError **error)
{
    zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);
    if (!archive)
        qs_error_set(error, QS_ERROR_INVALID, "the archive is damaged or cut short");
    return archive;
}

static bool skip_in_member(zip_file_t *file, int64_t size)
{
    if (size > QS_NPY_MAX_HEADER)
        return zip_fseek(file, size, SEEK_SET) == 0;
    char passed[QS_NPY_MAX_HEADER];
    for (zip_int64_t got = 0; size > 0; size -= got)
        if ((got = zip_fread(file, passed, MIN((size_t)size, sizeof passed))) <= 0)
            return false;
    return true;
}

static bool read_member(zip_t *archive, const QsArray *array, int64_t offset, void *bytes,
                        size_t size, GError **error)
{
    g_autoptr(zip_file_t) file = zip_fopen_index(archive, array->member, 0);
    char next = 0; /* libzip verifies the checksum only on reading past the end */
    if (file && skip_in_member(file, offset) && zip_fread(file, bytes, size) == (zip_int64_t)size &&
        zip_fread(file, &next, 1) >= 0)
        return true;
    return qs_fail(error, QS_ERROR_INVALID, "the archive is damaged or encrypted");
}

GPtrArray *qs_arrays_of_npy(const char *path, GError **error)
{
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    QsArray *array =
        qs_arrays_add(arrays, path, (QsArray){g_strdup(""), .container = QS_ARRAY_PLAIN});
    struct stat status;
    int64_t file_size = stat(path, &status) == 0 ? status.st_size : 0;
    char start[QS_NPY_MAX_HEADER];
    size_t size = MIN((size_t)file_size, sizeof start);
    if (!read_file(path, 0, start, size, error) ||
        !qs_npy_parse_header(start, size, file_size, &array->header, error))
        return NULL;
    return g_steal_pointer(&arrays);
}

GPtrArray *qs_arrays_of_npz(const char *path, GError **error)
{
    g_autoptr(zip_t) archive = open_archive(path, error);
    if (!archive)
        return NULL;
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    int64_t allowance = QS_MAX_ARCHIVE_BYTES;
    zip_stat_t status;
    for (int64_t member = 0; zip_stat_index(archive, member, 0, &status) == 0; member++) {
        if (!g_str_has_suffix(status.name, ".npy"))
            continue;
        QsArray *array =
            qs_arrays_add(arrays, path,
                          (QsArray){g_strndup(status.name, strlen(status.name) - strlen(".npy")),
                                    .container = QS_ARRAY_NPZ, .member = member,
                                    .compressed = status.comp_method != ZIP_CM_STORE});
        int64_t member_size = (int64_t)MIN(status.size, (uint64_t)INT64_MAX);
        if (array->compressed && (allowance -= member_size) < 0) {
            qs_error_set(error, QS_ERROR_LIMIT,
                         "it expands to more than the limit of %d GiB; save it with numpy.savez, "
                         "which does not compress",
                         (int)(QS_MAX_ARCHIVE_BYTES >> 30));
            return NULL;
        }
        char start[QS_NPY_MAX_HEADER];
        size_t size = MIN(status.size, sizeof start);
        if (!read_member(archive, array, 0, start, size, error) ||
            !qs_npy_parse_header(start, size, member_size, &array->header, error)) {
            g_prefix_error(error, "array '%s': ", array->name);
            return NULL;
        }
    }
    return g_steal_pointer(&arrays);
}

static bool add_proto(GPtrArray *arrays, const char *path, GError **error)
{
    QsArray *array = qs_arrays_add(arrays, path, (QsArray){.container = QS_ARRAY_PROTO});
    g_autoptr(QsTensor) tensor = qs_onnx_read_tensor(path, &array->name, error);
    if (!array->name)
        array->name = g_strdup("");
    if (tensor)
        array->header = (QsNpyHeader){.type = tensor->type, .shape = tensor->shape};
    return tensor != NULL;
}

GPtrArray *qs_arrays_of_protos(const char *path, GError **error)
{
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        return add_proto(arrays, path, error) ? g_steal_pointer(&arrays) : NULL;
    for (int index = 0;; index++) {
        g_autofree char *file = g_strdup_printf("%s/input_%d.pb", path, index);
        if (!g_file_test(file, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&arrays);
        if (!add_proto(arrays, file, error))
            return NULL;
    }
}

static QsShape row_shape(const QsShape *stack)
{
    QsShape shape = {stack->rank - 1};
    memcpy(shape.dims, stack->dims + 1, shape.rank * sizeof shape.dims[0]);
    return shape;
}

static void normalize_bytes(QsTensor *tensor, bool swapped)
{
    uint8_t *bytes = tensor->data;
    size_t size = qs_type_size(tensor->type), total = qs_tensor_bytes(tensor);
    for (size_t at = 0; tensor->type == QS_BOOL && at < total; at++)
        bytes[at] = bytes[at] != 0;
    for (size_t at = 0; swapped && at < total; at += size)
        for (size_t low = at, high = at + size - 1; low < high; low++, high--) {
            uint8_t byte = bytes[low];
            bytes[low] = bytes[high];
            bytes[high] = byte;
        }
}

/* Reads the index-th run of elements of this shape. */
static QsTensor *read_elements(const QsArray *array, const QsShape *shape, int64_t index,
                               GError **error)
{
    const QsNpyHeader *header = &array->header;
    int order[QS_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        order[axis] = header->column_major ? shape->rank - 1 - axis : axis;
    g_autoptr(QsTensor) tensor = qs_tensor_new_in_order(header->type, shape, order, error);
    if (!tensor)
        return NULL;
    size_t size = qs_tensor_bytes(tensor);
    int64_t offset = header->offset + index * (int64_t)size;
    if (array->container == QS_ARRAY_NPZ) {
        g_autoptr(zip_t) archive = open_archive(array->path, error);
        if (!archive || !read_member(archive, array, offset, tensor->data, size, error))
            return NULL;
    } else if (array->container == QS_ARRAY_MEMORY) {
        memcpy(tensor->data, (const char *)g_bytes_get_data(array->bytes, NULL) + offset, size);
    } else if (!read_file(array->path, offset, tensor->data, size, error)) {
        return NULL;
    }
    normalize_bytes(tensor, header->swapped);
    return qs_tensor_row_major(tensor, error);
}

static QsTensor *read_whole(const QsArray *array, GError **error)
{
    if (array->container == QS_ARRAY_AUDIO)
        return qs_audio_read(array, error);
    if (array->container != QS_ARRAY_PROTO)
        return read_elements(array, &array->header.shape, 0, error);
    g_autofree char *name = NULL;
    g_autoptr(QsTensor) tensor = qs_onnx_read_tensor(array->path, &name, error);
    if (tensor && !qs_shape_equal(&tensor->shape, &array->header.shape)) {
        qs_error_set(error, QS_ERROR_IO, "it changed while in use");
        return NULL;
    }
    return g_steal_pointer(&tensor);
}

QsStackCache *qs_stack_caches_new(int count)
{
    QsStackCache *caches = g_new0(QsStackCache, count);
    for (int index = 0; index < count; index++)
        pthread_mutex_init(&caches[index].mutex, NULL);
    return caches;
}

void qs_stack_caches_free(QsStackCache *caches, int count)
{
    for (int index = 0; index < count; index++) {
        pthread_mutex_destroy(&caches[index].mutex);
        qs_tensor_unref(caches[index].whole);
    }
    g_free(caches);
}

static QsTensor *read_cached(const QsArray *array, GError **error)
{
    QsStackCache *cache = array->cache;
    pthread_mutex_lock(&cache->mutex);
    if (cache->array != array || !cache->whole) {
        qs_tensor_unref(cache->whole);
        cache->whole = read_whole(array, error);
        cache->array = array;
    }
    QsTensor *whole = cache->whole ? qs_tensor_ref(cache->whole) : NULL;
    pthread_mutex_unlock(&cache->mutex);
    return whole;
}

QsTensor *qs_array_read(const QsArray *array, int64_t row, GError **error)
{
    if (row == QS_ALL_ROWS)
        return read_whole(array, error);
    QsShape shape = row_shape(&array->header.shape);
    if (array->container != QS_ARRAY_PROTO && array->container != QS_ARRAY_AUDIO &&
        !array->header.column_major && !array->compressed)
        return read_elements(array, &shape, row, error);
    g_autoptr(QsTensor) whole = read_cached(array, error);
    if (!whole)
        return NULL;
    return qs_tensor_from_data(whole->type, &shape,
                               qs_tensor_address(whole, row * qs_shape_count(&shape)), error);
}
