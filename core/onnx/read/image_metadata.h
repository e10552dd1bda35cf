/* The image preprocessing that a model's metadata states. */
#pragma once

#include "core/data/recipe.h"
#include "core/model/model.h"

/* Reads ONNX's Image.* keys and those of Ultralytics' exporter. Leaves alone what they do not
 * state, and fails on a value that qscope cannot follow. */
bool qs_read_image_metadata(const QsModel *model, QsStatedRecipe *stated, GError **error);
