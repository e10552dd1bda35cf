/* The image preprocessing that the files published with a model state. */
#pragma once

#include "core/data/recipe.h"

/* Reads Transformers' preprocessor_config.json, or else timm's config.json, from the model's
 * folder, or from the one above a folder named onnx. Leaves *stated alone if neither is about
 * images. Errors name the file. */
bool qs_read_recipe_files(const char *model_path, QsStatedRecipe *stated, GError **error);
