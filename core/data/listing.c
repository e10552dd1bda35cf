#include "core/data/listing.h"

#include "core/data/lines.h"
#include "core/data/npy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char pickle_fault[] =
    "it is a Python pickle; save arrays with numpy.save or numpy.savez";

static bool has_extension(const char *path, const char *const *extensions)
{
    const char *dot = strrchr(path, '.');
    for (; dot && *extensions; extensions++)
        if (g_ascii_strcasecmp(dot + 1, *extensions) == 0)
            return true;
    return false;
}

static bool is_test_data_set(const char *path)
{
    g_autofree char *first = g_build_filename(path, "input_0.pb", NULL);
    return g_file_test(first, G_FILE_TEST_IS_REGULAR);
}

static QsFileFormat format_of_content(const char *path, const char *start)
{
    if (g_str_has_prefix(start, QS_NPY_MAGIC))
        return QS_FORMAT_NPY;
    if (g_str_has_prefix(start, "\xff\xd8\xff"))
        return QS_FORMAT_JPEG;
    if (g_str_has_prefix(start, "\x89PNG"))
        return QS_FORMAT_PNG;
    /* Text can start with BM too, but has no small header size after it. */
    if (g_str_has_prefix(start, "BM") && start[14] && !start[15] && !start[16] && !start[17])
        return QS_FORMAT_BMP;
    /* Spreadsheets and checkpoints are ZIP files too. */
    if (g_str_has_prefix(start, "PK") && has_extension(path, (const char *[]){"npz", "npy", NULL}))
        return QS_FORMAT_NPZ;
    return has_extension(path, (const char *[]){"pb", NULL}) ? QS_FORMAT_PROTO : QS_FORMAT_STRAY;
}

/* torch.save wraps its pickle in a ZIP file. */
static bool is_pickled(const char *path, const char *start)
{
    return (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) ||
           has_extension(path, (const char *[]){"pt", "pth", NULL});
}

static void identify(QsListed *file)
{
    static const char *const sample_extensions[] = {"npy",  "npz",  "jpg",  "jpeg", "png",
                                                    "bmp",  "gif",  "webp", "tif",  "tiff",
                                                    "heic", "avif", NULL};
    char start[32] = {0};
    /* Without O_NONBLOCK, a named pipe in the folder would stop us for ever. */
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = descriptor < 0 ? -1 : pread(descriptor, start, sizeof start - 1, 0);
    if (size < 0)
        file->fault = g_strerror(errno);
    else if (size == 0)
        file->fault = "the file is empty";
    else if (is_pickled(file->path, start))
        file->fault = pickle_fault;
    else
        file->fault = "it is not a .npy, .npz, .pb, JPEG, PNG or BMP file";
    if (descriptor >= 0)
        close(descriptor);
    file->format =
        is_test_data_set(file->path) ? QS_FORMAT_PROTO : format_of_content(file->path, start);
    if (file->format == QS_FORMAT_STRAY && has_extension(file->path, sample_extensions))
        file->format = QS_FORMAT_BROKEN;
}

static void free_listed(void *pointer)
{
    QsListed *file = pointer;
    g_free(file->name);
    g_free(file->path);
    g_free(file);
}

static QsListed *new_listed(const char *path, const char *name)
{
    QsListed *file = g_new0(QsListed, 1);
    file->name = g_utf8_make_valid(name, -1);
    file->path = g_strdup(path);
    identify(file);
    return file;
}

/* The folders that lead to the one being read, so that a link back to one is not followed. */
typedef struct Ancestor {
    struct stat status;
    const struct Ancestor *parent;
} Ancestor;

static bool add_folder(QsListing *listing, const char *folder, const char *prefix,
                       const Ancestor *parent, GError **error)
{
    Ancestor self = {.parent = parent};
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    if (!entries || stat(folder, &self.status) != 0)
        return qs_fail(error, QS_ERROR_IO, "cannot read %s: %s", folder, g_strerror(errno));
    for (; parent; parent = parent->parent)
        if (parent->status.st_dev == self.status.st_dev &&
            parent->status.st_ino == self.status.st_ino)
            return true;
    for (const char *entry; (entry = g_dir_read_name(entries));) {
        if (*entry == '.' || strcmp(entry, "__MACOSX") == 0)
            continue;
        g_autofree char *path = g_build_filename(folder, entry, NULL);
        g_autofree char *name = g_build_filename(prefix, entry, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_DIR) || is_test_data_set(path)) {
            QsListed *file = new_listed(path, name);
            g_ptr_array_add(file->format == QS_FORMAT_STRAY ? listing->strays : listing->files,
                            file);
        } else if (!add_folder(listing, path, name, &self, error)) {
            return false;
        }
    }
    return true;
}

/* Relative to the list's folder, or else to the working folder. */
static char *resolve_listed(const char *folder, const char *line)
{
    g_autofree char *path = g_strdup(line);
    g_strstrip(g_strdelimit(g_strdelimit(path, "\\", '/'), "\"", ' '));
    g_autofree char *beside = g_build_filename(folder, path, NULL);
    if (g_path_is_absolute(path) ||
        (!g_file_test(beside, G_FILE_TEST_EXISTS) && g_file_test(path, G_FILE_TEST_EXISTS)))
        return g_steal_pointer(&path);
    return g_steal_pointer(&beside);
}

/* A list in which no line names a file is misplaced, or is a text of sentences. */
static bool check_names_a_file(const GPtrArray *files, const char *path, GError **error)
{
    for (guint index = 0; index < files->len; index++) {
        const char *listed = ((const QsListed *)files->pdata[index])->path;
        if (g_file_test(listed, G_FILE_TEST_IS_REGULAR) || is_test_data_set(listed))
            return true;
    }
    if (files->len == 0)
        return true;
    g_autofree char *quoted = g_shell_quote(path);
    return qs_fail(
        error, QS_ERROR_INVALID,
        "no line of %s names a file, beside it or in the working folder; the first is "
        "'%.200s'. If these are sentences, make samples of them with: qscope-prepare "
        "MODEL %s --processor HUGGING_FACE_MODEL -o calib (it comes with the pip install)",
        path, ((const QsListed *)files->pdata[0])->name, quoted);
}

static bool add_list(QsListing *listing, const char *path, GError **error)
{
    g_auto(GStrv) lines = qs_lines_read(path, error);
    if (!lines) {
        g_prefix_error(
            error, "%s is no .npy, .npz, .pb, JPEG, PNG or BMP file, and no list of paths: ", path);
        return false;
    }
    g_autofree char *folder = g_path_get_dirname(path);
    for (char **line = lines; *line; line++) {
        if (!**line || **line == '#')
            continue;
        g_autofree char *listed = resolve_listed(folder, *line);
        g_ptr_array_add(listing->files, new_listed(listed, *line));
    }
    return check_names_a_file(listing->files, path, error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(QsListed *const *)a)->name, (*(QsListed *const *)b)->name);
}

QsListing *qs_listing_new(const char *path, GError **error)
{
    if (access(path, R_OK) != 0) {
        qs_error_set(error, QS_ERROR_IO, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    g_autoptr(QsListing) listing = g_new0(QsListing, 1);
    listing->files = g_ptr_array_new_with_free_func(free_listed);
    listing->strays = g_ptr_array_new_with_free_func(free_listed);
    if (g_file_test(path, G_FILE_TEST_IS_DIR) && !is_test_data_set(path)) {
        listing->form = QS_SET_FOLDER;
        if (!add_folder(listing, path, "", NULL, error))
            return NULL;
        g_ptr_array_sort(listing->files, compare_names);
        g_ptr_array_sort(listing->strays, compare_names);
        return g_steal_pointer(&listing);
    }
    g_autofree char *name = g_path_get_basename(path);
    QsListed *file = new_listed(path, name);
    if (file->format != QS_FORMAT_STRAY || file->fault == pickle_fault) {
        g_ptr_array_add(listing->files, file);
        return g_steal_pointer(&listing);
    }
    free_listed(file);
    listing->form = QS_SET_LIST;
    return add_list(listing, path, error) ? g_steal_pointer(&listing) : NULL;
}

void qs_listing_free(QsListing *listing)
{
    if (!listing)
        return;
    g_ptr_array_unref(listing->files);
    g_ptr_array_unref(listing->strays);
    g_free(listing);
}
