/* What a layer's settings ask for, and whether they still leave it to the --against model. */
#include "core/plan/draft.h"

bool qs_draft_reached(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    return layer->output_count > 0 && draft->planner->calibration->values[layer->outputs[0]].seen;
}

/* A scale that the user has pinned needs no calibration. */
static QsUnscalable unless_pinned(const QsDraft *draft, int value)
{
    int producer = draft->model->links[value].producer;
    return producer != QS_NONE && draft->config->layers[producer].scale > 0
               ? QS_SCALABLE
               : draft->planner->unscalable[value];
}

QsUnscalable qs_draft_unscalable(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    if (!qs_precision_is_scaled(settings->precision) || settings->mode == QS_MODE_WEIGHT_ONLY ||
        settings->scale > 0)
        return QS_SCALABLE;
    QsUnscalable worst = QS_SCALABLE;
    for (int i = 0; i < layer->operand_count; i++)
        if (layer->operands[i].use == QS_USE_DATA)
            worst = MAX(worst, unless_pinned(draft, layer->operands[i].value));
    for (int i = 0; i < layer->output_count; i++)
        worst = MAX(worst, draft->planner->unscalable[layer->outputs[i]]);
    /* A dynamic range does not come from calibration, nor does that of the --against model. */
    if (worst == QS_SCALABLE ||
        (worst == QS_UNSCALABLE_CONSTANT && settings->mode == QS_MODE_DYNAMIC) ||
        qs_draft_imported_activations(draft, index))
        return QS_SCALABLE;
    return worst;
}

bool qs_draft_skips_dynamic(const QsDraft *draft, int index)
{
    QsRole role = draft->model->layers[index].role;
    return draft->config->layers[index].mode == QS_MODE_DYNAMIC &&
           draft->config->target->kernels != QS_KERNELS_FOR_ALL &&
           (role == QS_ROLE_STANDARD || role == QS_ROLE_SCALAR) &&
           !qs_draft_imported_activations(draft, index);
}

QsTreatment qs_draft_treatment(const QsDraft *draft, int index)
{
    const QsLayer *layer = &draft->model->layers[index];
    const QsSettings *settings = &draft->config->layers[index];
    if (layer->role == QS_ROLE_NONE || layer->role == QS_ROLE_MOVER ||
        settings->precision == QS_PRECISION_FP32 || !qs_draft_reached(draft, index) ||
        qs_draft_unscalable(draft, index) != QS_SCALABLE)
        return QS_TREAT_FLOAT;
    if (qs_precision_is_half(settings->precision))
        return QS_TREAT_HALF;
    if (settings->mode == QS_MODE_WEIGHT_ONLY &&
        qs_layer_find_operand(layer, QS_USE_WEIGHTS) == QS_NONE)
        return QS_TREAT_FLOAT;
    if (qs_precision_is_fp8(settings->precision))
        return QS_TREAT_FP8;
    if (qs_draft_skips_dynamic(draft, index))
        return QS_TREAT_FLOAT;
    if (settings->mode == QS_MODE_WEIGHT_ONLY)
        return QS_TREAT_WEIGHT_ONLY;
    return settings->mode == QS_MODE_DYNAMIC ? QS_TREAT_DYNAMIC : QS_TREAT_STATIC;
}

static bool same_scheme(const QsSettings *a, const QsSettings *b)
{
    return a->precision == b->precision && a->mode == b->mode && a->percentile == b->percentile &&
           a->power_of_two == b->power_of_two && a->equalize == b->equalize;
}

static bool same_activations(const QsSettings *a, const QsSettings *b)
{
    return same_scheme(a, b) && a->activation_kind == b->activation_kind &&
           a->headroom == b->headroom && a->output_kind == b->output_kind &&
           a->activation_bits == b->activation_bits && a->activation_type == b->activation_type &&
           a->activation_symmetric == b->activation_symmetric &&
           a->dequantize_output == b->dequantize_output && a->followed_by == b->followed_by &&
           a->scale == b->scale && a->zero_point == b->zero_point;
}

static bool same_weights(const QsSettings *a, const QsSettings *b)
{
    return same_scheme(a, b) && a->weight_kind == b->weight_kind &&
           a->weight_bits == b->weight_bits && a->weight_symmetric == b->weight_symmetric &&
           a->per_channel == b->per_channel && a->weight_rounding == b->weight_rounding &&
           a->bias_correction == b->bias_correction && a->block_size == b->block_size &&
           a->block_activations == b->block_activations;
}

static bool is_unedited(const QsDraft *draft, int index)
{
    const QsSettings *imported = &draft->imported->layers[index].settings;
    const QsSettings *settings = &draft->config->layers[index];
    return same_activations(imported, settings) && same_weights(imported, settings);
}

static const QsImportedLayer *imported_if(const QsDraft *draft, int index,
                                          bool (*unchanged)(const QsSettings *, const QsSettings *))
{
    const QsImportedLayer *imported = draft->imported ? &draft->imported->layers[index] : NULL;
    const QsSettings *settings = &draft->config->layers[index];
    if (!imported || !imported->outputs || !unchanged(&imported->settings, settings))
        return NULL;
    /* Factors tie the weights to the activations and to other layers: all stay or go together. */
    bool has_factors = imported->tie != index;
    for (int i = 0; imported->prescales && i < draft->model->layers[index].operand_count; i++)
        has_factors |= imported->prescales[i] != NULL;
    if (has_factors && !is_unedited(draft, index))
        return NULL;
    for (int other = imported->tie; other != index; other = draft->imported->layers[other].tie)
        if (!is_unedited(draft, other))
            return NULL;
    return imported;
}

const QsImportedLayer *qs_draft_imported_activations(const QsDraft *draft, int index)
{
    return imported_if(draft, index, same_activations);
}

const QsImportedLayer *qs_draft_imported_weights(const QsDraft *draft, int index)
{
    return imported_if(draft, index, same_weights);
}
