/* Where results go. A NULL path, like "-", is standard output. */
#pragma once

#include "app/command.h"
#include "core/model/model.h"

/* In any letter case; the extension has its dot. */
bool qs_output_has_extension(const char *path, const char *extension);
/* Standard output, a pipe or a device, as opposed to a file that is replaced. */
bool qs_output_is_stream(const char *path);

/* Whether the path can be written, to find out before long work. */
bool qs_output_check(const char *path, GError **error);
/* Fails if the path leads to this input, which may be NULL and need not exist yet. what is as in
 * "the database". */
bool qs_output_spares(const char *path, const char *input, const char *what, GError **error);
/* The same for a set of samples, which may be NULL, and for each file in it. */
bool qs_output_spares_samples(const char *path, const char *set, GError **error);
/* The same for a model's file and its external data. */
bool qs_output_spares_model(const char *path, const QsModel *model, GError **error);
/* The same for a model that is not loaded. */
bool qs_output_spares_model_file(const char *path, const char *model_path, GError **error);

/* The columns that text may take there. */
int qs_output_width(const char *path);

/* Writes the text atomically and frees it. */
QsExit qs_output_take_text(const char *path, char *text, GError **error);
