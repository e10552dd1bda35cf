#include "core/tune/space.h"

#include "core/analysis/causes/cause.h"

static bool is_allowed(const QsSearchSpace *space, const QsSettings *settings)
{
    bool is_wide = qs_settings_is_integer(settings) && qs_settings_activation_bits(settings) > 8;
    return space->precisions >> (is_wide ? QS_PRECISION_INT16 : settings->precision) & 1;
}

bool qs_space_edit(const QsSearchSpace *space, int layer, QsSettings *now, const char *assignments)
{
    const QsSettings *own = &space->start->layers[layer];
    QsSettings plain = qs_config_unedited(space->start, layer), edited = *now;
    if (own->precision == space->start->defaults.precision)
        plain.precision = own->precision;
    if (own->locked || own->scale > 0 || own->precision != plain.precision ||
        space->start->model->layers[layer].role == QS_ROLE_NONE)
        return false;
    g_autofree char *kept = qs_settings_difference(&plain, own);
    if (!qs_settings_apply(&edited, assignments, NULL) ||
        (*kept && !qs_settings_apply(&edited, kept, NULL)) || qs_settings_equal(&edited, now) ||
        !qs_target_check(space->start->target, &edited, NULL))
        return false;
    bool same_width =
        edited.precision == now->precision && edited.activation_bits == now->activation_bits;
    if (!same_width && !is_allowed(space, &edited))
        return false;
    *now = edited;
    return true;
}

bool qs_space_set(const QsSearchSpace *space, QsConfig *config, int layer, const char *assignments)
{
    return qs_space_edit(space, layer, &config->layers[layer], assignments);
}

static bool is_cheap(const QsConfig *config, int index)
{
    const QsLayer *layer = &config->model->layers[index];
    return (layer->role == QS_ROLE_STANDARD || layer->role == QS_ROLE_SCALAR) &&
           qs_settings_is_integer(&config->layers[index]);
}

bool qs_space_set_all(const QsSearchSpace *space, QsConfig *config, bool heavy,
                      const char *assignments)
{
    bool any = false;
    for (int i = 0; i < config->model->layer_count; i++)
        if (heavy ? qs_layer_is_heavy(&config->model->layers[i]) : is_cheap(config, i))
            any |= qs_space_set(space, config, i, assignments);
    return any;
}

QsConfig *qs_cheapest_config(const QsSearchSpace *space)
{
    QsConfig *config = qs_config_copy(space->start);
    for (int i = 0; i < config->model->layer_count; i++) {
        QsSettings *settings = &config->layers[i];
        if (config->model->layers[i].role == QS_ROLE_SCALAR && !qs_settings_is_integer(settings))
            continue;
        for (QsPrecision wanted = QS_PRECISION_INT8; wanted <= QS_PRECISION_FP32; wanted++) {
            g_autofree char *edit = g_strconcat("precision=", qs_precision_name(wanted), NULL);
            if (space->precisions >> wanted & 1 &&
                (settings->precision == wanted || qs_space_set(space, config, i, edit)))
                break;
        }
    }
    return config;
}

static void ask_for_kind(const QsSearchSpace *space, QsConfig *config, int producer, QsKind kind)
{
    if (producer == QS_NONE)
        return;
    /* A producer that has the default kind takes its reader's without being told. */
    QsKind own = config->layers[producer].activation_kind;
    bool is_heard = own == kind || own == config->defaults.activation_kind;
    g_autofree char *edit =
        g_strconcat("output_kind=", is_heard ? "auto" : qs_kind_name(kind), NULL);
    qs_space_set(space, config, producer, edit);
}

void qs_align_kinds(const QsSearchSpace *space, const QsConfig *lifted, QsConfig *config)
{
    const QsModel *model = config->model;
    /* Backwards, and heavy readers last, so that the first heavy reader has the last word. */
    for (int heavy = 0; heavy <= 1; heavy++) {
        for (int reader = model->layer_count - 1; reader >= 0; reader--) {
            const QsLayer *layer = &model->layers[reader];
            if (!qs_settings_is_integer(&lifted->layers[reader]) ||
                (heavy ? !qs_layer_is_heavy(layer) : !is_cheap(config, reader)))
                continue;
            for (int i = 0; i < layer->operand_count; i++)
                if (layer->operands[i].use == QS_USE_DATA)
                    ask_for_kind(space, config, qs_value_origin(model, layer->operands[i].value),
                                 config->layers[reader].activation_kind);
        }
    }
}
