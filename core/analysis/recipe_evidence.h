/* What the float model says of the usual image recipes. */
#pragma once

#include "core/data/dataset.h"
#include "core/data/recipe.h"

/* The recipes that suit the model's input and agree with what is known, which has an origin if its
 * scale, mean and std are known and a color other than AUTO if that is. */
QsCandidates qs_recipe_candidates(const QsModel *model, int channels, const QsPreprocess *known);

/* Runs the model on a few of the samples under each candidate, and sorts the candidates. */
bool qs_weigh_candidates(QsCandidates *candidates, const QsModel *model, const char *samples,
                         const QsDatasetOptions *options, GError **error);

/* Whether the evidence leaves only the first. */
bool qs_candidates_are_decided(const QsCandidates *candidates);
