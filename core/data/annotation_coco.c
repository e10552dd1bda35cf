/* COCO's boxes. */
#include "core/data/annotations.h"
#include "core/data/lines.h"

#include <cJSON.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

static cJSON *read_json(const char *path, GError **error)
{
    g_autofree char *text = qs_text_read(path, error);
    cJSON *root = text ? cJSON_Parse(text) : NULL;
    if (text && !root)
        qs_error_set(error, QS_ERROR_INVALID, "it is not valid JSON");
    return root;
}

static double number_in(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

/* Ids may be numbers or strings. The caller frees it. */
static char *id_in(const cJSON *object, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
    return text ? g_strdup(text) : g_strdup_printf("%.17g", number_in(object, key));
}

typedef struct {
    const QsDataset *dataset;
    cJSON *categories;
    bool by_id;
    GHashTable *images; /* by stem */
    GHashTable *boxes;  /* by an image's id: a list of its annotations */
} Coco;

static int class_of(const Coco *coco, double id)
{
    int position = 0;
    bool is_listed = false;
    for (const cJSON *category = coco->categories->child; category; category = category->next) {
        position += number_in(category, "id") < id;
        is_listed |= number_in(category, "id") == id;
    }
    return !is_listed || id < 0 || id > G_MAXINT ? QS_NONE : coco->by_id ? (int)id : position;
}

static GArray *boxes_of(const Coco *coco, const QsSample *sample, GError **error)
{
    const cJSON *image = qs_annotation_look_up(coco->images, sample);
    double width = number_in(image, "width"), height = number_in(image, "height");
    if (!(width >= 1 && height >= 1 && width < G_MAXINT && height < G_MAXINT)) {
        qs_error_set(error, QS_ERROR_INVALID,
                     image ? "the image of sample %s has no width and height"
                           : "no image, or more than one, is named like sample %s; leave that out "
                             "with --skip",
                     sample->name);
        return NULL;
    }
    g_autofree char *id = id_in(image, "id");
    g_autoptr(GArray) boxes = g_array_new(false, false, sizeof(QsBox));
    const GPtrArray *entries = g_hash_table_lookup(coco->boxes, id);
    for (guint i = 0; entries && i < entries->len; i++) {
        const cJSON *entry = entries->pdata[i], *edges = cJSON_GetObjectItem(entry, "bbox");
        double at[4];
        for (int k = 0; k < 4; k++)
            at[k] = cJSON_GetNumberValue(cJSON_GetArrayItem(edges, k)) / (k % 2 ? height : width);
        QsBox box = {.left = (float)at[0],
                     .top = (float)at[1],
                     .right = (float)(at[0] + at[2]),
                     .bottom = (float)(at[1] + at[3]),
                     .class = class_of(coco, number_in(entry, "category_id")),
                     .is_crowd = number_in(entry, "iscrowd") == 1 ||
                                 cJSON_IsTrue(cJSON_GetObjectItem(entry, "iscrowd"))};
        if (!(at[0] + at[1] + at[2] + at[3] < G_MAXINT) || box.class == QS_NONE) {
            qs_error_set(
                error, QS_ERROR_INVALID,
                "an annotation of %s lacks a bbox of four numbers, or a listed category_id",
                sample->name);
            return NULL;
        }
        if (qs_box_fit(&box, coco->dataset->source, (int64_t)height, (int64_t)width))
            g_array_append_val(boxes, box);
    }
    return g_steal_pointer(&boxes);
}

/* Roboflow heads the classes with a category 0 that no box has, and that its models lack. */
static void drop_heading(cJSON *categories, const cJSON *entries, int classes)
{
    bool is_heading =
        cJSON_GetArraySize(categories) == classes + 1 && number_in(categories->child, "id") == 0;
    for (const cJSON *entry = entries->child; entry; entry = entry->next)
        is_heading &= number_in(entry, "category_id") != 0;
    if (is_heading && classes > 0)
        cJSON_DeleteItemFromArray(categories, 0);
}

static bool number_classes(Coco *coco, int classes, QsCocoNumbering numbering, GError **error)
{
    int count = cJSON_GetArraySize(coco->categories);
    double last = 0;
    for (const cJSON *category = coco->categories->child; category; category = category->next)
        last = MAX(number_in(category, "id"), last);
    /* A model that counts by id has a class for each from 0, and perhaps one for no object. */
    bool fits_ids = classes != count && classes > last && classes <= last + 2;
    coco->by_id = numbering == QS_COCO_BY_COUNT ? fits_ids : numbering == QS_COCO_BY_ID;
    return numbering != QS_COCO_BY_COUNT || coco->by_id || classes == 0 || classes == count ||
           qs_fail(error, QS_ERROR_INVALID,
                   "it has %d categories with ids up to %g, but the model has %d classes; say how "
                   "they pair with --task detect:classes=positions or ids",
                   count, last, classes);
}

QsAnnotations *qs_annotations_of_coco(const char *path, const QsDataset *dataset, int classes,
                                      QsCocoNumbering numbering, GError **error)
{
    g_autoptr(cJSON) root = read_json(path, error);
    if (!root)
        return NULL;
    g_autoptr(GHashTable) images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) boxes =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    Coco coco = {.dataset = dataset,
                 .categories = cJSON_GetObjectItem(root, "categories"),
                 .images = images,
                 .boxes = boxes};
    const cJSON *listed = cJSON_GetObjectItem(root, "images");
    const cJSON *entries = cJSON_GetObjectItem(root, "annotations");
    if (!cJSON_IsArray(listed) || !cJSON_IsArray(entries) || !cJSON_IsArray(coco.categories)) {
        qs_error_set(
            error, QS_ERROR_INVALID,
            "COCO's format has lists of images, annotations and categories, and it lacks one");
        return NULL;
    }
    for (cJSON *image = listed->child; image; image = image->next) {
        const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(image, "file_name"));
        qs_annotation_enter(images, name ? name : "", image);
    }
    for (cJSON *entry = entries->child; entry; entry = entry->next) {
        g_autofree char *id = id_in(entry, "image_id");
        if (!g_hash_table_contains(boxes, id))
            g_hash_table_insert(boxes, g_strdup(id), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(boxes, id), entry);
    }
    drop_heading(coco.categories, entries, classes);
    g_autoptr(QsAnnotations) annotations = number_classes(&coco, classes, numbering, error)
                                               ? qs_annotations_new(dataset, error)
                                               : NULL;
    for (int i = 0; annotations && i < dataset->count; i++) {
        QsAnnotation annotation = {.boxes = boxes_of(&coco, &dataset->samples[i], error)};
        if (!annotation.boxes)
            return NULL;
        qs_annotations_put(annotations, &dataset->samples[i], annotation);
    }
    return g_steal_pointer(&annotations);
}
