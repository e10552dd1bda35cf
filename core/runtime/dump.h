/* Reads tensors that a device saved, one file each, under their names in the exported model. */
#pragma once

#include "core/run/activation.h"

/* The folder's .npy and .raw files, for qs_dump_read. */
GHashTable *qs_dump_list(const char *folder, GError **error);

/* Sets *tensor to the floats saved for a layer's output, unless there is no file for it. simulated
 * gives the shape, and the grid of saved codes. */
bool qs_dump_read(GHashTable *files, const char *name, const QsActivation *simulated,
                  QsTensor **tensor, GError **error);
