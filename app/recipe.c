#include "app/recipe.h"

#include "app/console.h"
#include "app/interface.h"
#include "core/analysis/recipe_evidence.h"
#include "core/onnx/read/image_metadata.h"
#include "storage/recipe_files.h"
#include "views/text.h"

#include <math.h>

/* --preprocess comes first, so the others override it. */
static bool apply_options(const QsArguments *arguments, QsPreprocess *preprocess, GError **error)
{
    bool has_any = false, has_numbers = false;
    for (QsOptionId id = QS_OPTION_PREPROCESS; id <= QS_OPTION_STD; id++) {
        const char *text = qs_arguments_text(arguments, id);
        if (text && !qs_preprocess_set(preprocess, qs_option_at(id)->name, text, error))
            return false;
        has_any |= text != NULL;
        has_numbers |= text && id != QS_OPTION_COLOR && id != QS_OPTION_RESIZE;
    }
    if (has_any && preprocess->origin) {
        g_autofree char *both = g_strconcat(preprocess->origin, " and the options", NULL);
        preprocess->origin = g_intern_string(both);
    } else if (has_numbers) {
        preprocess->origin = "the options";
    }
    return true;
}

static bool read_stated(const QsModel *model, QsStatedRecipe *stated, GError **error)
{
    if (qs_read_image_metadata(model, stated, error) &&
        qs_read_recipe_files(model->path, stated, error))
        return true;
    if (error) {
        g_autoptr(GError) cause = g_steal_pointer(error);
        qs_error_set(error, cause->code, "%s; to pass it over, give the recipe with --preprocess",
                     cause->message);
    }
    return false;
}

/* Exporters often leave the sides dynamic although the model was trained on one size. */
static void take_size(const QsPort *input, int channels, const QsStatedRecipe *stated,
                      char ***shapes)
{
    bool is_open = input->shape.rank == 4 && input->shape.dims[2] < 0 && input->shape.dims[3] < 0;
    if (!is_open || !stated->height || !stated->width || (*shapes && **shapes))
        return;
    g_strfreev(*shapes);
    *shapes = g_new0(char *, 2);
    **shapes =
        g_strdup_printf("%s=?x%dx%dx%d", input->name, channels, stated->height, stated->width);
}

static bool refuse(const QsModel *model, const QsCandidates *candidates, GError **error)
{
    for (int i = 0; i < candidates->count; i++) {
        const QsCandidate *candidate = &candidates->list[i];
        g_autoptr(GString) evidence = g_string_new("");
        if (!isnan(candidate->mismatch))
            g_string_append_printf(evidence, "batch-norm mismatch %5.2f  ", candidate->mismatch);
        if (!isnan(candidate->confidence))
            g_string_append_printf(evidence, "confidence %3.0f%%, classes %2d  ",
                                   100 * candidate->confidence, candidate->classes);
        g_auto(GStrv) words = qs_preprocess_options(&candidate->preprocess);
        g_autofree char *options = qs_text_command(words);
        qs_console_say("  %s%s", evidence->str, options);
    }
    return qs_fail(error, QS_ERROR_INVALID,
                   "%s does not say how its images are prepared, and %s. A wrong recipe ruins the "
                   "quantized model: add the options above that match its training code, or your "
                   "own --mean and --std",
                   model->name,
                   candidates->samples ? "the evidence is not decisive" : "it holds no evidence");
}

static bool choose(const QsRecipeQuestion *question, QsCandidates *candidates, const char *samples,
                   const QsDatasetOptions *options, QsPreprocess *preprocess, GError **error)
{
    if (!qs_weigh_candidates(candidates, question->model, samples, options, error))
        return false;
    bool is_decided = qs_candidates_are_decided(candidates);
    int chosen = is_decided ? 0 : QS_NONE;
    if (!is_decided && question->interactive &&
        !qs_interface_choose(question->model->name, candidates,
                             question->arguments->flags[QS_OPTION_MOUSE], &chosen, error))
        return false;
    if (chosen == QS_NONE)
        return refuse(question->model, candidates, error);
    g_autofree char *evidence =
        g_strdup_printf("the model's batch-norm statistics (mismatch %.2f, next best %.2f)",
                        candidates->list[0].mismatch, candidates->list[1].mismatch);
    *preprocess = candidates->list[chosen].preprocess;
    preprocess->origin = is_decided ? g_intern_string(evidence) : "your choice";
    return true;
}

bool qs_settle_recipe(const QsRecipeQuestion *question, QsPreprocess *preprocess, char ***shapes,
                      GError **error)
{
    const QsModel *model = question->model;
    if (!apply_options(question->arguments, preprocess, error))
        return false;
    if (preprocess->origin)
        return true;
    QsDatasetOptions options = {
        .preprocess = *preprocess,
        .shapes = *shapes,
        .skipped = question->skipped,
        .threads = question->threads,
    };
    const char *samples = NULL;
    int channels = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(question->sets) && question->sets[i] && !channels; i++) {
        samples = question->sets[i];
        options.skip_by_path = i > 0;
        if (!qs_dataset_image_channels(samples, model, &options, &channels, error))
            return false;
    }
    if (channels == 0)
        return true;

    QsStatedRecipe stated = {.preprocess = qs_preprocess_default()};
    if (!read_stated(model, &stated, error) ||
        !apply_options(question->arguments, &stated.preprocess, error))
        return false;
    take_size(model->inputs, channels, &stated, shapes);
    options.shapes = *shapes;
    QsCandidates candidates = qs_recipe_candidates(model, channels, &stated.preprocess);
    for (int i = 0; qs_arguments_has(question->arguments, QS_OPTION_RESIZE) && i < candidates.count;
         i++)
        candidates.list[i].preprocess.resize = stated.preprocess.resize;
    if (candidates.count > 1)
        return choose(question, &candidates, samples, &options, preprocess, error);
    *preprocess = candidates.list[0].preprocess;
    if (!preprocess->origin)
        preprocess->origin = qs_type_is_float(model->inputs->type) ? "the model's own scaling"
                                                                   : "the input's integer type";
    return true;
}
