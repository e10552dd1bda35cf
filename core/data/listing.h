/* Finds the files of a sample set, and tells their formats. */
#pragma once

#include "core/base/key.h"
#include "core/model/model.h"

/* For messages. */
#define QS_SAMPLE_FORMATS ".npy, .npz, .pb, .safetensors, raw, image or audio file"

typedef enum {
    QS_FORMAT_STRAY,  /* no sample at all, such as a README */
    QS_FORMAT_BROKEN, /* meant as a sample, but unreadable */
    QS_FORMAT_NPY,
    QS_FORMAT_NPZ,
    QS_FORMAT_PROTO, /* a .pb file, or a test_data_set folder */
    QS_FORMAT_IMAGE,
    QS_FORMAT_SAFETENSORS,
    QS_FORMAT_RAW,
    QS_FORMAT_AUDIO,
    QS_FORMAT_TABLE,
    QS_FORMAT_ENTRY, /* of a JSON file, and already read */
    QS_FORMAT_PARTS, /* a file for each input */
} QsFileFormat;

typedef struct {
    char *name; /* within the set, as valid UTF-8 */
    char *path; /* of the first part, for PARTS */
    QsFileFormat format;
    const char *fault; /* why it is BROKEN; static */
    bool is_pickle;
    int label;         /* as a list gives it, or QS_NO_LABEL */
    char entry[16];    /* "[3]" for an ENTRY, else empty */
    GPtrArray *arrays; /* of an ENTRY */
    GPtrArray *parts;  /* of QsListed, each named after its input, or "" to go by order */
    char *text;        /* of a TABLE */
} QsListed;

QsListed *qs_listed_new(const char *path, const char *name);
/* Takes over the parts. */
QsListed *qs_listed_of_parts(GPtrArray *parts, const char *name);
void qs_listed_free(void *listed);
/* A key of the sizes and times of its files. */
QsKey qs_listed_stamp(const QsListed *listed);

/* Extensions is NULL-terminated. Case makes no difference. */
bool qs_has_extension(const char *path, const char *const *extensions);
bool qs_is_test_data_set(const char *path);

typedef struct {
    enum { QS_SET_FILE, QS_SET_FOLDER, QS_SET_LIST } form;
    GPtrArray *files;  /* of QsListed: a folder's sorted by name, a list's in its own order */
    GPtrArray *strays; /* likewise */
} QsListing;

/* Without a model, subfolders are not matched to inputs. */
QsListing *qs_listing_new(const char *path, const QsModel *model, GError **error);
/* Adds what the text of the file at path names or holds. */
bool qs_listing_add_text(QsListing *listing, const char *path, const char *text, GError **error);
void qs_listing_free(QsListing *listing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsListing, qs_listing_free)
