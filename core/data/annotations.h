/* Labels other than classes: boxes, masks and transcripts. Every sample must have its own. Errors
 * need not name the path that was given. */
#pragma once

#include "core/data/dataset.h"

/* Its edges are shares of the model input's width and height. */
typedef struct {
    float left, top, right, bottom;
    float score;
    int class;
    bool is_crowd;
} QsBox;

/* Only the member of its kind is set. */
typedef struct {
    GArray *boxes; /* of QsBox */
    char *text;
    char *mask_path;
    const struct QsDatasetSource *source; /* borrowed; it tells how a mask is fitted to the input */
} QsAnnotation;

typedef struct {
    GHashTable *by_digest; /* of the sample */
    QsKey key;             /* of all that they say */
} QsAnnotations;

typedef enum {
    QS_COCO_BY_COUNT,    /* by id if the model has a class for each id up to the last */
    QS_COCO_BY_POSITION, /* class 0 is the category with the least id */
    QS_COCO_BY_ID,
} QsCocoNumbering;

/* classes is how many the model has, or 0 if that is unknown. Each borrows the dataset. */
QsAnnotations *qs_annotations_of_coco(const char *path, const QsDataset *dataset, int classes,
                                      QsCocoNumbering numbering, GError **error);
QsAnnotations *qs_annotations_of_yolo(const char *folder, const QsDataset *dataset, int classes,
                                      GError **error);
QsAnnotations *qs_annotations_of_masks(const char *folder, const QsDataset *dataset,
                                       GError **error);
QsAnnotations *qs_annotations_of_transcripts(const char *path, const QsDataset *dataset,
                                             GError **error);
void qs_annotations_free(QsAnnotations *annotations);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsAnnotations, qs_annotations_free)

/* NULL if annotations is, or the sample is of another set. */
const QsAnnotation *qs_annotations_find(const QsAnnotations *annotations, const QsSample *sample);

/* INT32 classes of at most most, at the nearest pixels. QS_NONE marks padding, and 255 where that
 * is past most. */
QsTensor *qs_annotation_mask(const QsAnnotation *annotation, int64_t height, int64_t width,
                             int most, GError **error);

/* The text of each class: a line each, or a JSON object of texts and their numbers. It is empty
 * for a special token. */
char **qs_vocabulary_read(const char *path, GError **error);

/* For the readers. */
QsAnnotations *qs_annotations_new(const QsDataset *dataset, GError **error);
/* Takes what the annotation holds. */
void qs_annotations_put(QsAnnotations *annotations, const QsSample *sample,
                        QsAnnotation annotation);
/* A sample's name or a label's, with slashes and without its extension. The caller frees it. */
char *qs_annotation_stem(const char *name);
/* What a table of stems holds for the sample's, or else for an end of that. */
void *qs_annotation_look_up(GHashTable *by_stem, const QsSample *sample);
/* Enters the value under the name's stem and each of its ends. An end that several share is void.
 */
void qs_annotation_enter(GHashTable *by_stem, const char *name, void *value);
/* Moves a box from shares of an image of this size to shares of the input, and cuts it to that.
 * Returns whether anything is left. */
bool qs_box_fit(QsBox *box, const struct QsDatasetSource *source, int64_t height, int64_t width);
