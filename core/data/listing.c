#include "core/data/listing.h"

#include "core/data/lines.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
        if (!g_file_test(path, G_FILE_TEST_IS_DIR) || qs_is_test_data_set(path)) {
            QsListed *file = qs_listed_new(path, name);
            g_ptr_array_add(file->format == QS_FORMAT_STRAY ? listing->strays : listing->files,
                            file);
        } else if (!add_folder(listing, path, name, &self, error)) {
            return false;
        }
    }
    return true;
}

/* Beside arrays or images, such files are more often weights or what the samples were made from. */
static bool is_secondary(const QsListed *file)
{
    return file->format == QS_FORMAT_RAW || file->format == QS_FORMAT_SAFETENSORS ||
           file->format == QS_FORMAT_AUDIO;
}

/* Where they are over twice as many, the arrays or images may as well be the strays. */
static bool pass_over_secondary(QsListing *listing, const char *path, GError **error)
{
    const QsListed *first[2] = {0};
    guint counts[2] = {0};
    for (guint index = listing->files->len; index-- > 0;) {
        const QsListed *file = listing->files->pdata[index];
        if (file->format != QS_FORMAT_BROKEN) {
            first[is_secondary(file)] = file;
            counts[is_secondary(file)]++;
        }
    }
    if (counts[0] > 0 && counts[1] > 2 * counts[0])
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s holds %u files like %s and %u like %s, and only one kind can be the "
                       "samples; move the other away, or give a list of paths",
                       path, counts[1], first[1]->name, counts[0], first[0]->name);
    for (guint index = listing->files->len; counts[0] > 0 && index-- > 0;)
        if (is_secondary(listing->files->pdata[index]))
            g_ptr_array_add(listing->strays, g_ptr_array_steal_index_fast(listing->files, index));
    return true;
}

/* The input after which the file's top folder is named, with _ for any punctuation; or -1. */
static int input_of_folder(const QsListed *file, const QsModel *model)
{
    for (int input = 0; input < model->input_count; input++) {
        const char *name = model->inputs[input].name, *at = file->name;
        while (*name && (*at == *name || (*at == '_' && g_ascii_ispunct(*name))))
            name++, at++;
        if (!*name && *at == '/')
            return input;
    }
    return -1;
}

/* Where every input has a subfolder, files that differ only in that and their extension make one
 * sample. */
static void join_input_folders(QsListing *listing, const QsModel *model)
{
    g_autofree bool *has_folder = g_new0(bool, model->input_count);
    int folders = 0;
    for (guint index = 0; index < listing->files->len; index++) {
        int input = input_of_folder(listing->files->pdata[index], model);
        if (input >= 0 && !has_folder[input]) {
            has_folder[input] = true;
            folders++;
        }
    }
    if (folders < 2 || folders < model->input_count)
        return;
    g_autoptr(GHashTable) samples = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) files = listing->files;
    listing->files = g_ptr_array_new_with_free_func(qs_listed_free);
    g_ptr_array_set_free_func(files, NULL);
    for (guint index = 0; index < files->len; index++) {
        QsListed *file = files->pdata[index];
        int input = input_of_folder(file, model);
        if (input < 0) {
            g_ptr_array_add(listing->strays, file);
            continue;
        }
        g_autofree char *whole = file->name;
        file->name = g_strdup(model->inputs[input].name);
        const char *name = whole + strlen(file->name) + 1, *dot = strrchr(name, '.');
        char *stem =
            g_strndup(name, dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name));
        GPtrArray *parts = g_hash_table_lookup(samples, stem);
        parts = parts ? parts : g_ptr_array_new_with_free_func(qs_listed_free);
        g_ptr_array_add(parts, file);
        if (g_hash_table_insert(samples, stem, parts))
            g_ptr_array_add(listing->files, qs_listed_of_parts(parts, name));
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(QsListed *const *)a)->name, (*(QsListed *const *)b)->name);
}

QsListing *qs_listing_new(const char *path, const QsModel *model, GError **error)
{
    if (access(path, R_OK) != 0) {
        qs_error_set(error, QS_ERROR_IO, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    g_autoptr(QsListing) listing = g_new0(QsListing, 1);
    listing->files = g_ptr_array_new_with_free_func(qs_listed_free);
    listing->strays = g_ptr_array_new_with_free_func(qs_listed_free);
    if (g_file_test(path, G_FILE_TEST_IS_DIR) && !qs_is_test_data_set(path)) {
        listing->form = QS_SET_FOLDER;
        if (!add_folder(listing, path, "", NULL, error))
            return NULL;
        g_ptr_array_sort(listing->files, compare_names);
        if (model)
            join_input_folders(listing, model);
        if (!pass_over_secondary(listing, path, error))
            return NULL;
        g_ptr_array_sort(listing->files, compare_names);
        g_ptr_array_sort(listing->strays, compare_names);
        return g_steal_pointer(&listing);
    }
    g_autofree char *name = g_path_get_basename(path);
    QsListed *file = qs_listed_new(path, name);
    if (file->format != QS_FORMAT_STRAY || file->is_pickle) {
        g_ptr_array_add(listing->files, file);
        return g_steal_pointer(&listing);
    }
    qs_listed_free(file);
    g_autofree char *text = qs_text_read(path, error);
    if (!text)
        g_prefix_error(error,
                       "%s is no " QS_SAMPLE_FORMATS ", and no table or list of paths: ", path);
    return text && qs_listing_add_text(listing, path, text, error) ? g_steal_pointer(&listing)
                                                                   : NULL;
}

void qs_listing_free(QsListing *listing)
{
    if (!listing)
        return;
    g_ptr_array_unref(listing->files);
    g_ptr_array_unref(listing->strays);
    g_free(listing);
}
