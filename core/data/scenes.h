/* Tells copies and near-copies, such as the frames of one scene, from distinct samples. */
#pragma once

#include "core/base/tensor.h"

/* A digest of one sample's inputs that roughly keeps the distances between samples. */
typedef struct QsSketch QsSketch;

/* The caller frees it with g_free. */
QsSketch *qs_sketch_new(QsTensor *const *inputs, int count, GError **error);

/* The scene of each sample, numbered from 0 in order of first appearance. Samples that a chain of
 * near-copies joins share one. The caller frees them. */
int *qs_find_scenes(const QsSketch *const *sketches, int count);
