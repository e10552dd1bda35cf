/* Tells what one file of a set is. */
#include "core/base/file.h"
#include "core/data/image.h"
#include "core/data/labels.h"
#include "core/data/listing.h"
#include "core/data/npy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool qs_has_extension(const char *path, const char *const *extensions)
{
    const char *dot = strrchr(path, '.');
    for (; dot && *extensions; extensions++)
        if (g_ascii_strcasecmp(dot + 1, *extensions) == 0)
            return true;
    return false;
}

bool qs_is_test_data_set(const char *path)
{
    g_autofree char *first = g_build_filename(path, "input_0.pb", NULL);
    return g_file_test(first, G_FILE_TEST_IS_REGULAR);
}

static QsFileFormat format_of_content(const char *path, const char *start)
{
    if (g_str_has_prefix(start, QS_NPY_MAGIC))
        return QS_FORMAT_NPY;
    if (qs_is_image(start))
        return QS_FORMAT_IMAGE;
    if (g_str_has_prefix(start, "fLaC") ||
        ((g_str_has_prefix(start, "RIFF") || g_str_has_prefix(start, "RF64")) &&
         g_str_has_prefix(start + 8, "WAVE")) ||
        qs_has_extension(path, (const char *[]){"wav", "flac", NULL}))
        return QS_FORMAT_AUDIO;
    /* Spreadsheets and checkpoints are ZIP files too. */
    if (g_str_has_prefix(start, "PK") &&
        qs_has_extension(path, (const char *[]){"npz", "npy", NULL}))
        return QS_FORMAT_NPZ;
    if (qs_has_extension(path, (const char *[]){"raw", "bin", NULL}))
        return QS_FORMAT_RAW;
    if (qs_has_extension(path, (const char *[]){"safetensors", NULL}))
        return QS_FORMAT_SAFETENSORS;
    return qs_has_extension(path, (const char *[]){"pb", NULL}) ? QS_FORMAT_PROTO : QS_FORMAT_STRAY;
}

/* torch.save wraps its pickle in a ZIP file. */
static bool is_pickled(const char *path, const char *start)
{
    return (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) ||
           qs_has_extension(path, (const char *[]){"pt", "pth", NULL});
}

static void identify(QsListed *file)
{
    static const char *const sample_extensions[] = {"npy", "npz", "jpg",  "jpeg", "png",
                                                    "bmp", "gif", "webp", "tif",  "tiff",
                                                    "pgm", "ppm", "heic", "avif", NULL};
    char start[QS_SIGNATURE_BYTES] = {0};
    /* Without O_NONBLOCK, a named pipe in the folder would stop us for ever. */
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = descriptor < 0 ? -1 : pread(descriptor, start, sizeof start - 1, 0);
    if (size < 0)
        file->fault = g_strerror(errno);
    else if (size == 0)
        file->fault = "the file is empty";
    else if ((file->is_pickle = is_pickled(file->path, start)))
        file->fault = "it is a Python pickle; save arrays with numpy.save or numpy.savez";
    else
        file->fault = "it is not a " QS_SAMPLE_FORMATS;
    if (descriptor >= 0)
        close(descriptor);
    file->format =
        qs_is_test_data_set(file->path) ? QS_FORMAT_PROTO : format_of_content(file->path, start);
    if (size < 0 && file->format > QS_FORMAT_IMAGE)
        file->format = QS_FORMAT_BROKEN;
    if (file->format == QS_FORMAT_STRAY && qs_has_extension(file->path, sample_extensions))
        file->format = QS_FORMAT_BROKEN;
}

QsListed *qs_listed_new(const char *path, const char *name)
{
    QsListed *file = g_new(QsListed, 1);
    *file = (QsListed){
        .name = g_utf8_make_valid(name, -1), .path = g_strdup(path), .label = QS_NO_LABEL};
    identify(file);
    return file;
}

QsListed *qs_listed_of_parts(GPtrArray *parts, const char *name)
{
    QsListed *file = qs_listed_new(((const QsListed *)parts->pdata[0])->path, name);
    file->format = QS_FORMAT_PARTS;
    file->parts = parts;
    return file;
}

void qs_listed_free(void *listed)
{
    QsListed *file = listed;
    g_free(file->name);
    g_free(file->path);
    g_free(file->text);
    g_clear_pointer(&file->arrays, g_ptr_array_unref);
    g_clear_pointer(&file->parts, g_ptr_array_unref);
    g_free(file);
}

QsKey qs_listed_stamp(const QsListed *listed)
{
    /* What was read whole at the start cannot change under us. */
    QsKey stamp = listed->text || listed->arrays ? 0 : qs_file_stamp(listed->path);
    for (guint index = 1; listed->parts && index < listed->parts->len; index++)
        stamp += qs_file_stamp(((const QsListed *)listed->parts->pdata[index])->path);
    return stamp;
}
