/* Settles how images are prepared, without guessing. */
#pragma once

#include "app/arguments.h"
#include "core/data/dataset.h"

typedef struct {
    const QsArguments *arguments;
    const QsModel *model;
    const char *sets[2]; /* paths of the calibration set, and of the evaluation set or NULL */
    char **skipped;      /* or NULL */
    int threads;
    bool interactive; /* so the user can be asked */
} QsRecipeQuestion;

/* Applies the image options to *preprocess. If neither they nor it state a recipe and a set holds
 * images, takes it from the model's metadata, the files beside it, decisive evidence or the user;
 * failing all those, prints the candidates and fails. *shapes, which is NULL-terminated or NULL,
 * is replaced if it is empty and a size is stated for a dynamic input. */
bool qs_settle_recipe(const QsRecipeQuestion *question, QsPreprocess *preprocess, char ***shapes,
                      GError **error);
