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

const char *qs_lift_for_cheap(const QsSearchSpace *space, const QsConfig *config, int layer)
{
    static const char *const lifts[] = {"precision=fp32", "precision=fp16",
                                        ("precision=int16," QS_WIDE_RANGES)};
    QsSettings settings = config->layers[layer];
    for (size_t i = 0; is_cheap(config, layer) && i < G_N_ELEMENTS(lifts); i++)
        if (qs_space_edit(space, layer, &settings, lifts[i]))
            return lifts[i];
    return NULL;
}

QsConfig *qs_with_cheap_lifted(const QsSearchSpace *space, const QsConfig *config)
{
    QsConfig *lifted = qs_config_copy(config);
    for (int i = 0; i < config->model->layer_count; i++) {
        const char *lift = qs_lift_for_cheap(space, config, i);
        if (lift)
            qs_space_set(space, lifted, i, lift);
    }
    return lifted;
}
