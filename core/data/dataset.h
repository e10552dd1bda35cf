/* A sorted set of samples that fit a model's inputs. Immutable; any thread may load from it. */
#pragma once

#include "core/data/preprocess.h"
#include "core/model/model.h"

typedef struct {
    QsPreprocess preprocess;
    char **shapes;      /* "NAME=1x3x224x224"; NULL-terminated, or NULL */
    char **skipped;     /* names or paths to leave out; likewise */
    bool skip_by_path;  /* errors offer a sample's path to --skip, since its name may be taken */
    bool keep_batches;  /* never split an array that the model can take whole, as `run` needs */
    bool are_steps;     /* so each file's dynamic batch is split into rows */
    int sample_limit;   /* use this many, spread evenly; 0 for all */
    const char *labels; /* path of a label file; NULL leaves it to class subfolders */
    int threads;        /* for reading the files' digests */
    int sample_rate;    /* in Hz, to which audio is resampled; 0 keeps the files' own */
} QsDatasetOptions;

typedef struct {
    int first, count;
} QsTokenSpan;

typedef struct {
    char *name; /* as --skip takes it: the path within the set, or "stack.npy[3]" */
    /* Hex digest of its content and of all that turns it into tensors, but not of its name. */
    char digest[65];
    /* The true class of each item in its batch; NULL without labels. */
    int *labels, label_count;
    int scene;          /* shared by copies and near-copies; from 0, in order of first appearance */
    int step;           /* among the dataset's steps, if it has any */
    int text_length;    /* where the samples are texts: in tokens, without trailing padding */
    QsTokenSpan tokens; /* those of the text that it feeds; with a count of 0, all */
    struct QsSketch *sketch;
    struct QsSampleItems *items;
} QsSample;

typedef struct {
    char *path;
    QsSample *samples;
    int count;
    int scene_count;   /* how many samples are distinct */
    bool is_seen;      /* an evaluation set that holds nothing but samples of the calibration set */
    char digest[65];   /* over the samples' names, digests and labels, in order */
    bool has_images;   /* so the preprocessing matters */
    int sample_rate;   /* of its audio as it is fed, in Hz; 0 without audio */
    bool has_labels;   /* every sample has them */
    char *description; /* one line on how files become tensors, with the layout inferred */
    char **notes;      /* such as stray files passed over; NULL-terminated */
    char **skipped;    /* those of the options' names that matched something; likewise */
    struct QsDatasetSource *source;
    struct QsTexts *texts; /* NULL unless qs_texts_open made it */
    struct QsSteps *steps; /* borrowed; NULL unless qs_steps_open found sequences */
    bool borrowed;         /* a subset, which owns only its list of samples */
} QsDataset;

/* path is a folder, a stacked array, a list of paths or one sample. Borrows model for good. */
QsDataset *qs_dataset_open(const char *path, const QsModel *model, const QsDatasetOptions *options,
                           GError **error);
/* Gives the channels that the set's images get, or 0 if it holds none, and reads no sample. */
bool qs_dataset_image_channels(const char *path, const QsModel *model,
                               const QsDatasetOptions *options, int *channels, GError **error);
/* The samples at these indices, in this order, under a digest of its own. Borrows dataset. */
QsDataset *qs_dataset_subset(const QsDataset *dataset, const int *indices, int count);
/* Before an evaluation set is used: leaves out the copies and near-copies of calibration samples,
 * with a note. If that would leave none, it keeps all and sets is_seen. */
void qs_dataset_hold_out(QsDataset *evaluation, const QsDataset *calibration);
/* Renews the scenes' numbers and the set's digest, after the samples were changed. */
void qs_dataset_refresh(QsDataset *dataset);
void qs_dataset_note(QsDataset *dataset, const char *format, ...) G_GNUC_PRINTF(2, 3);
void qs_dataset_free(QsDataset *dataset);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsDataset, qs_dataset_free)

/* Fills one tensor per input of the model, in any memory order, floats as FLOAT32. The caller owns
 * them. Errors name the sample and offer --skip. */
bool qs_dataset_load(const QsDataset *dataset, int index, QsTensor **inputs, GError **error);
