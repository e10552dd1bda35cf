#include "core/data/annotations.h"

#include "core/base/file.h"
#include "core/data/source.h"

#include <math.h>
#include <string.h>

static void free_annotation(void *memory)
{
    QsAnnotation *annotation = memory;
    g_clear_pointer(&annotation->boxes, g_array_unref);
    g_free(annotation->text);
    g_free(annotation->mask_path);
    g_free(annotation);
}

QsAnnotations *qs_annotations_new(const QsDataset *dataset, GError **error)
{
    if (qs_fit_batch(dataset->source->ports) > 1) {
        qs_error_set(error, QS_ERROR_UNSUPPORTED,
                     "boxes, masks and transcripts need a model that takes one sample at a time");
        return NULL;
    }
    QsAnnotations made = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_annotation)};
    return g_memdup2(&made, sizeof made);
}

void qs_annotations_free(QsAnnotations *annotations)
{
    if (!annotations)
        return;
    g_hash_table_unref(annotations->by_digest);
    g_free(annotations);
}

void qs_annotations_put(QsAnnotations *annotations, const QsSample *sample, QsAnnotation annotation)
{
    QsKey key = qs_key_mix(annotations->key,
                           annotation.mask_path ? qs_file_stamp(annotation.mask_path) : 0);
    const char *text = annotation.text ? annotation.text : annotation.mask_path;
    if (text)
        key = qs_key_bytes(key, text, strlen(text));
    for (guint i = 0; annotation.boxes && i < annotation.boxes->len; i++)
        key = qs_key_bytes(key, &g_array_index(annotation.boxes, QsBox, i),
                           offsetof(QsBox, is_crowd) + sizeof(bool));
    annotations->key = key;
    g_hash_table_insert(annotations->by_digest, g_strdup(sample->digest),
                        g_memdup2(&annotation, sizeof annotation));
}

const QsAnnotation *qs_annotations_find(const QsAnnotations *annotations, const QsSample *sample)
{
    return annotations ? g_hash_table_lookup(annotations->by_digest, sample->digest) : NULL;
}

char *qs_annotation_stem(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    char *stem = g_strdelimit(g_utf8_normalize(valid, -1, G_NORMALIZE_NFC), "\\", '/');
    char *dot = strrchr(stem, '.');
    if (dot && !strpbrk(dot, "/["))
        *dot = '\0';
    return stem;
}

static const char *shorter_end(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

void *qs_annotation_look_up(GHashTable *by_stem, const QsSample *sample)
{
    g_autofree char *stem = qs_annotation_stem(sample->name);
    void *value = NULL;
    for (const char *end = stem; end && !value; end = shorter_end(end))
        value = g_hash_table_lookup(by_stem, end);
    return value;
}

void qs_annotation_enter(GHashTable *by_stem, const char *name, void *value)
{
    g_autofree char *stem = qs_annotation_stem(name);
    for (const char *end = stem; end; end = shorter_end(end))
        g_hash_table_insert(by_stem, g_strdup(end),
                            g_hash_table_contains(by_stem, end) ? NULL : value);
}

bool qs_box_fit(QsBox *box, const QsDatasetSource *source, int64_t height, int64_t width)
{
    QsImageFit fit = qs_image_input_fit(&source->image, height, width);
    box->left = (float)fmax(fit.left + box->left * fit.width, 0);
    box->right = (float)fmin(fit.left + box->right * fit.width, 1);
    box->top = (float)fmax(fit.top + box->top * fit.height, 0);
    box->bottom = (float)fmin(fit.top + box->bottom * fit.height, 1);
    return box->left < box->right && box->top < box->bottom;
}
