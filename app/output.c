#include "app/output.h"

#include "core/base/file.h"
#include "core/data/listing.h"
#include "core/onnx/read/import.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { NARROWEST_PAGE = 40, PLAIN_PAGE = 120, WIDEST_PAGE = 160 };

static bool is_standard_output(const char *path)
{
    return !path || g_str_equal(path, "-");
}

bool qs_output_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && g_ascii_strcasecmp(path + length - wanted, extension) == 0;
}

bool qs_output_is_stream(const char *path)
{
    return is_standard_output(path) ||
           (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR));
}

bool qs_output_check(const char *path, GError **error)
{
    if (is_standard_output(path))
        return true;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return qs_fail(error, QS_ERROR_IO, "cannot write %s: it is a folder; name a file", path);
    g_autofree char *folder = g_path_get_dirname(path);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return qs_fail(error, QS_ERROR_IO, "cannot write %s: there is no folder %s", path, folder);
    if (access(g_file_test(path, G_FILE_TEST_EXISTS) ? path : folder, W_OK) != 0)
        return qs_fail(error, QS_ERROR_IO, "cannot write %s: %s", path, g_strerror(errno));
    return true;
}

static bool is_same_place(const char *a, const char *b)
{
    g_autofree char *folder_a = g_path_get_dirname(a), *name_a = g_path_get_basename(a);
    g_autofree char *folder_b = g_path_get_dirname(b), *name_b = g_path_get_basename(b);
    return qs_file_same(a, b) || (g_str_equal(name_a, name_b) && qs_file_same(folder_a, folder_b));
}

bool qs_output_spares(const char *path, const char *input, const char *what, GError **error)
{
    if (qs_output_is_stream(path) || !input || !is_same_place(path, input))
        return true;
    return qs_fail(error, QS_ERROR_INVALID,
                   "will not overwrite %s, which is %s; choose another file", path, what);
}

static bool looks_like_sample(const char *path)
{
    g_autoptr(QsListing) listing =
        qs_output_is_stream(path) ? NULL : qs_listing_new(path, NULL, NULL);
    return listing && listing->form == QS_SET_FILE && listing->files->len > 0;
}

bool qs_output_spares_samples(const char *path, const char *set, GError **error)
{
    /* Listing a large set is slow, and seldom needed. */
    g_autoptr(QsListing) listing =
        set && looks_like_sample(path) ? qs_listing_new(set, NULL, NULL) : NULL;
    for (guint index = 0; listing && index < listing->files->len; index++) {
        const QsListed *file = listing->files->pdata[index];
        for (guint part = 0; part < (file->parts ? file->parts->len : 1); part++)
            if (!qs_output_spares(
                    path, (file->parts ? (const QsListed *)file->parts->pdata[part] : file)->path,
                    "a sample", error))
                return false;
    }
    return qs_output_spares(path, set, "a set of samples", error);
}

bool qs_output_spares_model(const char *path, const QsModel *model, GError **error)
{
    for (char **data = model->data_files; *data; data++)
        if (!qs_output_spares(path, *data, "external data of an input model", error))
            return false;
    return qs_output_spares(path, model->path, "an input model", error);
}

bool qs_output_spares_model_file(const char *path, const char *model_path, GError **error)
{
    if (!model_path || qs_output_is_stream(path) || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    /* A model that does not load is for whoever needs it to refuse. */
    g_autoptr(QsModel) model = qs_model_load(model_path, NULL);
    return model ? qs_output_spares_model(path, model, error)
                 : qs_output_spares(path, model_path, "an input model", error);
}

int qs_output_width(const char *path)
{
    struct winsize window = {0};
    if (is_standard_output(path) && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
        return CLAMP(window.ws_col, NARROWEST_PAGE, WIDEST_PAGE);
    return PLAIN_PAGE;
}

QsExit qs_output_take_text(const char *path, char *text, GError **error)
{
    bool written = qs_file_write(path ? path : "-", text, strlen(text), error);
    g_free(text);
    return written ? QS_EXIT_DONE : QS_EXIT_FAILED;
}
