/* What lies behind a dataset: files, cut into items, of which one or a batch make a sample. */
#pragma once

#include "core/data/dataset.h"
#include "core/data/image_input.h"
#include "core/data/listing.h"
#include "core/data/table.h"

typedef struct {
    const QsListed *listed;
    GPtrArray *arrays; /* NULL for an image */
    QsShapeMatch fit;
    QsKey stamp; /* its size and time when it was opened */
} QsSampleFile;

/* A whole file, or one row of a stack. */
typedef struct {
    const QsSampleFile *file;
    int64_t row;
} QsItem;

typedef struct QsDatasetSource {
    QsPort *ports;
    int port_count;
    QsListing *listing;
    GPtrArray *files;   /* of QsSampleFile, without the skipped ones */
    QsImageInput image; /* its port is NULL unless there are images */
    bool can_skip;      /* there is more than one item, so that --skip is worth offering */
    bool skip_by_path;
    QsTitles titles;      /* where the set is a table */
    char **skipped;       /* the names that matched */
    QsStackCache *stacks; /* per input */
} QsDatasetSource;

/* Opens every file that is not skipped, and appends its items and any notes. */
QsDatasetSource *qs_source_open(const char *path, const QsModel *model,
                                const QsDatasetOptions *options, GArray *items, GPtrArray *notes,
                                GError **error);
void qs_source_free(QsDatasetSource *source);
/* Fills in a file from its listed. */
bool qs_source_open_file(QsDatasetSource *source, QsSampleFile *file,
                         const QsDatasetOptions *options, GPtrArray *notes, GError **error);

char *qs_item_name(QsItem item);
/* How many items make a sample. */
int64_t qs_item_batch(const QsDatasetSource *source, QsItem item);
/* Fills one tensor per input, or none. */
bool qs_item_load(const QsDatasetSource *source, QsItem item, QsTensor **inputs, GError **error);
/* Mixes into digest all that decides the item's tensors. */
bool qs_item_digest(const QsDatasetSource *source, QsItem item, uint64_t digest[2], GError **error);

/* Makes an error name the sample and offer --skip. Yields false. */
bool qs_item_blame(const QsDatasetSource *source, QsItem item, GError **error);
