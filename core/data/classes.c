#include "core/data/classes.h"

#include "core/data/labels.h"
#include "core/data/lines.h"

#include <stdlib.h>
#include <string.h>

struct QsClasses {
    char *path;          /* of the label file */
    int64_t class_count; /* as many as the model has scores; 0 if that is unknown */
    GHashTable *by_name; /* of a file, or of a row such as "stack.npy[3]" */
};

/* The length of the one axis that an output has besides the batch, if it is the only output. */
static int64_t count_classes(const QsModel *model)
{
    if (model->output_count != 1 || !model->outputs->has_rank)
        return 0;
    const QsShape *shape = &model->outputs->shape;
    int64_t count = 0;
    for (int axis = shape->rank > 1; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0 || (shape->dims[axis] > 1 && count))
            return 0;
        if (shape->dims[axis] > 1)
            count = shape->dims[axis];
    }
    return count;
}

static QsClasses *new_classes(const char *path, const QsModel *model)
{
    QsClasses classes = {.path = g_strdup(path),
                         .class_count = count_classes(model),
                         .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return g_memdup2(&classes, sizeof classes);
}

void qs_classes_free(QsClasses *classes)
{
    if (!classes)
        return;
    g_hash_table_unref(classes->by_name);
    g_free(classes->path);
    g_free(classes);
}

static char *row_name(const char *name, int64_t row)
{
    return g_strdup_printf("%s[%" G_GINT64_FORMAT "]", name, (gint64)row);
}

static GArray *read_label_array(const char *path, GError **error)
{
    g_autoptr(GPtrArray) arrays = qs_arrays_of_npy(path, error);
    g_autoptr(QsTensor) stored =
        arrays ? qs_array_read(arrays->pdata[0], QS_ALL_ROWS, error) : NULL;
    const QsPort port = {.name = "labels", .type = QS_INT32};
    g_autoptr(QsTensor) labels = stored ? qs_fit_type(&port, stored, error) : NULL;
    if (!labels)
        return NULL;
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(int)), labels->data, labels->count);
}

/* The classes of a file with one on each line after any titles; else NULL. */
static GArray *read_label_column(char *const *lines)
{
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(int));
    for (; *lines; lines++) {
        int label = strchr(*lines, ',') ? QS_NO_LABEL : qs_label_parse(*lines);
        if (label != QS_NO_LABEL)
            g_array_append_val(labels, label);
        else if (**lines && labels->len)
            return NULL;
    }
    return labels->len ? g_steal_pointer(&labels) : NULL;
}

static bool assign_in_order(QsClasses *classes, const QsDatasetSource *source, const GArray *labels,
                            GError **error)
{
    const QsSampleFile *file = source->files->pdata[0];
    if (source->listing->files->len > 1)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it has classes but no file names; write each line as file,label");
    if (labels->len != file->fit.rows)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it has %u labels, but %s has %" G_GINT64_FORMAT " samples", labels->len,
                       file->listed->name, (gint64)file->fit.rows);
    for (guint row = 0; row < labels->len; row++)
        g_hash_table_insert(classes->by_name, row_name(file->listed->name, row),
                            GINT_TO_POINTER(g_array_index(labels, int, row)));
    return true;
}

static bool assign_by_name(QsClasses *classes, const QsDatasetSource *source, char *const *lines,
                           GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (guint index = 0; index < source->files->len; index++) {
        const QsSampleFile *file = source->files->pdata[index];
        g_autofree char *whole = g_canonicalize_filename(file->listed->path, NULL);
        char *path = g_strconcat(whole, file->listed->entry, NULL);
        g_ptr_array_add(names, g_strdup(file->listed->name));
        g_ptr_array_add(paths, path);
        for (int64_t row = 0; file->arrays && row < MIN(file->fit.rows, QS_MAX_SAMPLES); row++) {
            g_ptr_array_add(names, row_name(file->listed->name, row));
            g_ptr_array_add(paths, row_name(path, row));
        }
    }
    g_autofree int *labels = qs_labels_match(lines, (char **)paths->pdata, (int)paths->len, error);
    for (guint index = 0; labels && index < names->len; index++)
        if (labels[index] != QS_NO_LABEL)
            g_hash_table_insert(classes->by_name, g_steal_pointer(&names->pdata[index]),
                                GINT_TO_POINTER(labels[index]));
    return labels != NULL;
}

static bool read_file(QsClasses *classes, const QsDatasetSource *source, GError **error)
{
    const char *extension = strrchr(classes->path, '.');
    if (extension && g_ascii_strcasecmp(extension, ".npy") == 0) {
        g_autoptr(GArray) labels = read_label_array(classes->path, error);
        return labels && assign_in_order(classes, source, labels, error);
    }
    g_auto(GStrv) lines = qs_lines_read(classes->path, error);
    if (!lines)
        return false;
    g_autoptr(GArray) labels = read_label_column(lines);
    return labels ? assign_in_order(classes, source, labels, error)
                  : assign_by_name(classes, source, lines, error);
}

QsClasses *qs_classes_of_file(const char *path, const QsDatasetSource *source, const QsModel *model,
                              GError **error)
{
    g_autoptr(QsClasses) classes = new_classes(path, model);
    if (read_file(classes, source, error))
        return g_steal_pointer(&classes);
    g_prefix_error(error, "labels %s: ", path);
    return NULL;
}

static char *top_folder(const QsListed *file)
{
    const char *slash = strchr(file->name, '/');
    return slash ? g_strndup(file->name, slash - file->name) : NULL;
}

static int compare_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* In sorted order; NULL if some sample is in none. */
static GPtrArray *list_folders(const GPtrArray *files)
{
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    for (guint index = 0; index < files->len; index++) {
        g_autofree char *folder = top_folder(files->pdata[index]);
        if (!folder)
            return NULL;
        if (!folders->len || strcmp(folder, folders->pdata[folders->len - 1]) != 0)
            g_ptr_array_add(folders, g_steal_pointer(&folder));
    }
    g_ptr_array_sort(folders, compare_text);
    return g_steal_pointer(&folders);
}

static QsClasses *classes_of_folders(const QsListing *listing, const QsModel *model,
                                     GPtrArray *notes)
{
    g_autoptr(GPtrArray) folders =
        listing->form == QS_SET_FOLDER ? list_folders(listing->files) : NULL;
    if (!folders || folders->len < 2)
        return NULL;
    g_autoptr(QsClasses) classes = new_classes(NULL, model);
    bool numbered = true;
    for (guint index = 0; index < folders->len; index++) {
        int label = qs_label_parse(folders->pdata[index]);
        numbered &= label != QS_NO_LABEL && (!classes->class_count || label < classes->class_count);
    }
    if (!numbered && folders->len != classes->class_count) {
        if (classes->class_count)
            g_ptr_array_add(notes,
                            g_strdup_printf("the %u subfolders are not taken as classes, since "
                                            "the model has %" G_GINT64_FORMAT,
                                            folders->len, (gint64)classes->class_count));
        return NULL;
    }
    for (guint index = 0; index < listing->files->len; index++) {
        const QsListed *file = listing->files->pdata[index];
        g_autofree char *folder = top_folder(file);
        void **place = bsearch(&folder, folders->pdata, folders->len, sizeof folder, compare_text);
        int label = numbered ? qs_label_parse(folder) : (int)(place - folders->pdata);
        g_hash_table_insert(classes->by_name, g_strdup(file->name), GINT_TO_POINTER(label));
    }
    g_ptr_array_add(notes, numbered ? g_strdup("classes are the numbers of the subfolders")
                                    : g_strdup_printf("classes are the subfolders in sorted order, "
                                                      "from %s as 0",
                                                      (char *)folders->pdata[0]));
    return g_steal_pointer(&classes);
}

/* An array such as y that feeds no input; NULL unless there is just one. */
static const QsArray *find_label_array(const QsDatasetSource *source, const QsSampleFile *file)
{
    const QsArray *found = NULL;
    for (guint index = 0; file->arrays && index < file->arrays->len; index++) {
        const QsArray *array = file->arrays->pdata[index];
        bool is_labels = qs_is_label_name(array->name);
        for (int input = 0; input < source->port_count; input++)
            is_labels &= file->fit.arrays[input] != array;
        if (is_labels && found)
            return NULL;
        found = is_labels ? array : found;
    }
    return found;
}

static bool assign_array(QsClasses *classes, const QsSampleFile *file, const QsArray *array)
{
    if (!array || qs_shape_count(&array->header.shape) != file->fit.rows)
        return false;
    g_autoptr(QsTensor) stored = qs_array_read(array, QS_ALL_ROWS, NULL);
    g_autoptr(QsTensor) labels =
        stored ? qs_fit_type(&(QsPort){.name = "labels", .type = QS_INT32}, stored, NULL) : NULL;
    for (int64_t row = 0; labels && row < labels->count; row++) {
        int label = ((int *)labels->data)[row];
        if (label < 0 || label >= classes->class_count)
            return false;
        g_hash_table_insert(classes->by_name, row_name(file->listed->name, row),
                            GINT_TO_POINTER(label));
    }
    return labels != NULL;
}

/* Such an array may as well hold a regression's targets, so one that does not fit is no error. */
static QsClasses *classes_of_arrays(const QsDatasetSource *source, const QsModel *model,
                                    GPtrArray *notes)
{
    const QsArray *first = find_label_array(source, source->files->pdata[0]);
    if (!first)
        return NULL;
    g_autoptr(QsClasses) classes = new_classes(NULL, model);
    for (guint index = 0; index < source->files->len; index++) {
        const QsSampleFile *file = source->files->pdata[index];
        if (assign_array(classes, file, find_label_array(source, file)))
            continue;
        g_ptr_array_add(notes,
                        g_strdup_printf("'%s' is not taken as labels, since in %s it does not hold "
                                        "one of the model's classes for each sample",
                                        first->name, file->listed->name));
        return NULL;
    }
    g_ptr_array_add(notes, g_strdup_printf("classes are the values of '%s'", first->name));
    return g_steal_pointer(&classes);
}

QsClasses *qs_classes_of_source(const QsDatasetSource *source, const QsModel *model,
                                GPtrArray *notes)
{
    g_autoptr(QsClasses) listed = new_classes("in the list", model);
    for (guint index = 0; index < source->listing->files->len; index++) {
        const QsListed *file = source->listing->files->pdata[index];
        if (file->label != QS_NO_LABEL)
            g_hash_table_insert(listed->by_name, g_strdup(file->name),
                                GINT_TO_POINTER(file->label));
    }
    if (g_hash_table_size(listed->by_name))
        return g_steal_pointer(&listed);
    QsClasses *classes = classes_of_folders(source->listing, model, notes);
    return classes ? classes : classes_of_arrays(source, model, notes);
}

static bool append_row(const QsClasses *classes, const QsSampleFile *file, int64_t row,
                       GArray *labels, GError **error)
{
    g_autofree char *name = row_name(file->listed->name, row);
    const char *shown = file->fit.rows > 1 ? name : file->listed->name;
    void *found = NULL;
    if (!g_hash_table_lookup_extended(classes->by_name, name, NULL, &found) &&
        !g_hash_table_lookup_extended(classes->by_name, file->listed->name, NULL, &found))
        return qs_fail(error, QS_ERROR_INVALID,
                       "labels %s: sample %s has no label; add a line such as %s,0 or leave it out "
                       "with --skip",
                       classes->path, shown, shown);
    int label = GPOINTER_TO_INT(found);
    if (label < 0 || (classes->class_count && label >= classes->class_count))
        return qs_fail(error, QS_ERROR_INVALID,
                       "labels %s: sample %s has label %d, which is none of the model's classes; "
                       "they count from 0",
                       classes->path, shown, label);
    g_array_append_val(labels, label);
    return true;
}

bool qs_classes_append(const QsClasses *classes, QsItem item, GArray *labels, GError **error)
{
    if (item.file->fit.stacked)
        return append_row(classes, item.file, item.row, labels, error);
    for (int64_t row = 0; row < MIN(item.file->fit.rows, QS_MAX_SAMPLES); row++)
        if (!append_row(classes, item.file, row, labels, error))
            return false;
    return true;
}
