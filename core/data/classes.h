/* The true classes of a source's items. */
#pragma once

#include "core/data/source.h"

typedef struct QsClasses QsClasses;

/* From a table of names and classes, or for a single stack from a column or array of classes. */
QsClasses *qs_classes_of_file(const char *path, const QsDatasetSource *source, const QsModel *model,
                              GError **error);
/* Those that the set itself gives: in its list, beside its arrays, or as subfolders; or NULL. */
QsClasses *qs_classes_of_source(const QsDatasetSource *source, const QsModel *model,
                                GPtrArray *notes);

void qs_classes_free(QsClasses *classes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsClasses, qs_classes_free)

/* Appends an int for each row of the item. An item without a class is an error that names it. */
bool qs_classes_append(const QsClasses *classes, QsItem item, GArray *labels, GError **error);
