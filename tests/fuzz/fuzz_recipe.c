/* Any text in the files beside a model is an error, or a recipe whose numbers can be used. */
#include "storage/recipe_files.h"
#include "tests/fuzz/scratch_file.h"
#include "tests/fuzz/target.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_free(scratch_file("preprocessor_config.json", bytes, size));
    g_autofree char *neighbour = scratch_file("config.json", bytes, size);
    g_autoptr(GError) error = NULL;
    QsStatedRecipe stated = {.preprocess = qs_preprocess_default()};
    bool is_read = qs_read_recipe_files(neighbour, &stated, &error);
    g_assert(is_read != (error != NULL));
    for (int channel = 0; is_read && channel < 3; channel++) {
        float mean = stated.preprocess.mean[channel], std = stated.preprocess.std[channel];
        g_assert(isfinite(mean) && isfinite(std) && std != 0);
    }
    return 0;
}
