#include "core/quant/target.h"

#include "core/quant/number_text.h"
#include "core/quant/quantizer.h"
#include "core/quant/target_table.h"

#include <string.h>

int qs_target_count(void)
{
    return qs_targets_length;
}

const QsTarget *qs_target_at(int index)
{
    return &qs_targets[index];
}

const QsTarget *qs_target_find(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < qs_targets_length; i++) {
        if (g_ascii_strcasecmp(qs_targets[i].name, name ? name : "generic") == 0)
            return &qs_targets[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "", qs_targets[i].name);
    }
    qs_error_set(error, QS_ERROR_INVALID, "there is no target '%s'; the targets are %s", name,
                 names->str);
    return NULL;
}

QsSettings qs_target_defaults(const QsTarget *target)
{
    QsSettings settings = qs_settings_default();
    if (!qs_settings_apply(&settings, target->rules->defaults, NULL))
        g_error("target %s has bad defaults", target->name);
    return settings;
}

static bool check_limit(const QsTarget *target, const QsTargetLimit *limit,
                        const QsSettings *settings, GError **error)
{
    if (limit->spares_weight_only && settings->mode == QS_MODE_WEIGHT_ONLY)
        return true;
    g_autofree char *value = qs_settings_get(settings, limit->key);
    g_auto(GStrv) allowed = g_strsplit(limit->allowed, ", ", -1);
    return g_strv_contains((const char *const *)allowed, value) ||
           qs_fail(error, QS_ERROR_INVALID, "%s cannot be %s on target %s (%s); allowed: %s",
                   limit->key, value, target->name, limit->reason, limit->allowed);
}

static bool check_pinned(const QsTarget *target, const QsSettings *settings, GError **error)
{
    int zero_point = settings->zero_point;
    if (settings->scale == 0)
        return zero_point == QS_DERIVED_ZERO_POINT ||
               qs_fail(error, QS_ERROR_INVALID,
                       "zero_point=%d needs a scale as well; allowed without one: auto",
                       zero_point);
    if (settings->mode != QS_MODE_STATIC)
        return qs_fail(error, QS_ERROR_INVALID,
                       "a pinned scale needs mode=static; allowed in the other modes: scale=auto");
    if (settings->dequantize_output == QS_YES)
        return qs_fail(error, QS_ERROR_INVALID,
                       "a pinned scale rounds the output, which dequantize_output=true forbids; "
                       "allowed with it: scale=auto");
    float power = qs_scale_to_pow2(settings->scale);
    if (settings->power_of_two && power != settings->scale)
        return qs_fail(
            error, QS_ERROR_INVALID,
            "scale cannot be %s with power_of_two=true; allowed: auto, or a power of two "
            "such as %s",
            qs_float_text(settings->scale).text, qs_float_text(power).text);
    if (zero_point == QS_DERIVED_ZERO_POINT)
        return true;

    QsGridRule rule = qs_target_activation_rule(target, settings);
    QsGrid grid = qs_grid_from_range(-1, 1, &rule);
    if (rule.centred && zero_point != grid.zero_point)
        return qs_fail(error, QS_ERROR_INVALID,
                       "zero_point cannot be %d on target %s (these activations have none); "
                       "allowed: auto or %d",
                       zero_point, target->name, grid.zero_point);
    if (zero_point < grid.lowest || zero_point > grid.highest)
        return qs_fail(
            error, QS_ERROR_INVALID,
            "zero_point cannot be %d with %s %d-bit activations; allowed: auto, or %d to %d",
            zero_point, rule.is_signed ? "signed" : "unsigned", rule.bits, grid.lowest,
            grid.highest);
    if (rule.symmetric && zero_point != grid.zero_point && zero_point != grid.lowest)
        return qs_fail(
            error, QS_ERROR_INVALID,
            "zero_point cannot be %d with activation_symmetric=true; allowed: auto, %d or %d",
            zero_point, grid.lowest, grid.zero_point);
    return true;
}

static bool check_mode(const QsSettings *settings, GError **error)
{
    bool is_static = settings->mode == QS_MODE_STATIC;
    bool rounds = settings->mode != QS_MODE_WEIGHT_ONLY;
    const struct {
        bool contradicts;
        const char *key, *modes, *unset;
    } needs[] = {
        {settings->multiplier_bits && !is_static, "multiplier_bits", "static", "off"},
        {settings->quantize_state && !is_static, "quantize_state", "static", "false"},
        {settings->eltwise_bits && !rounds, "eltwise_bits", "static or dynamic", "off"},
        {settings->accumulator_bits && !rounds, "accumulator_bits", "static or dynamic", "off"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(needs); i++)
        if (needs[i].contradicts)
            return qs_fail(error, QS_ERROR_INVALID, "%s needs mode=%s; allowed otherwise: %s",
                           needs[i].key, needs[i].modes, needs[i].unset);
    return true;
}

bool qs_target_check(const QsTarget *target, const QsSettings *settings, GError **error)
{
    /* A float layer keeps its other settings for when it is quantized again. */
    bool is_integer = qs_settings_is_integer(settings);
    for (const QsTargetLimit *limit = target->rules->limits; limit && limit->key; limit++)
        if ((is_integer || strcmp(limit->key, "precision") == 0) &&
            !check_limit(target, limit, settings, error))
            return false;
    if (qs_precision_is_fp8(settings->precision) && settings->mode == QS_MODE_DYNAMIC)
        return qs_fail(error, QS_ERROR_INVALID,
                       "mode cannot be dynamic with precision=%s; allowed: static or weight_only",
                       qs_precision_name(settings->precision));
    if (!is_integer)
        return true;
    if (settings->outlier_bits > 0 && settings->accumulator_bits != 16)
        return qs_fail(error, QS_ERROR_INVALID,
                       "outlier_bits=%d needs accumulator_bits=16; allowed without it: off",
                       settings->outlier_bits);
    return check_mode(settings, error) && check_pinned(target, settings, error);
}

static QsGridRule common_rule(const QsSettings *settings, QsKind kind, int bits)
{
    return (QsGridRule){
        .kind = kind,
        .percentile = settings->percentile,
        .bits = bits,
        .power_of_two = settings->power_of_two,
    };
}

static bool reaches(int bits, int threshold)
{
    return threshold > 0 && bits >= threshold;
}

QsGridRule qs_target_activation_rule(const QsTarget *target, const QsSettings *settings)
{
    QsGridRule rule =
        common_rule(settings, settings->activation_kind, qs_settings_activation_bits(settings));
    rule.headroom = settings->headroom;
    rule.centred = reaches(rule.bits, target->rules->centred_from_bits);
    rule.symmetric = rule.centred || settings->activation_symmetric;
    rule.is_signed = rule.centred || settings->activation_type == QS_SIGNED;
    rule.narrow = rule.centred && target->rules->narrow_activations;
    return rule;
}

QsGridRule qs_target_weight_rule(const QsTarget *target, const QsSettings *settings)
{
    const QsTargetRules *rules = target->rules;
    QsGridRule rule =
        common_rule(settings, settings->weight_kind, qs_settings_weight_bits(settings));
    /* Where some widths are always symmetric, so are weights that are quantized alone. */
    bool forced = reaches(rule.bits, rules->centred_weights_from_bits) ||
                  (rules->centred_weights_from_bits > 0 && settings->mode == QS_MODE_WEIGHT_ONLY);
    rule.symmetric = settings->weight_symmetric || forced;
    rule.centred = rule.narrow = rule.symmetric && !rules->sparse_weights;
    /* A wider scale cannot pull asymmetric codes towards 0, but unsigned ones never saturate. */
    bool could_saturate =
        target->avoids_saturation && rule.bits == 8 && settings->mode != QS_MODE_WEIGHT_ONLY;
    rule.is_signed = rule.symmetric || !(rules->unsigned_weights || could_saturate);
    return rule;
}

bool qs_target_fixed_grid(const QsTarget *target, const char *op_type, const QsGridRule *rule,
                          QsGrid *grid)
{
    for (const QsFixedGrid *fixed = target->rules->fixed_grids; fixed && fixed->op_type; fixed++) {
        if (fixed->bits != rule->bits || strcmp(fixed->op_type, op_type) != 0)
            continue;
        *grid = qs_grid_from_range(0, 1, rule);
        grid->scale = rule->power_of_two ? qs_scale_to_pow2(fixed->scale) : fixed->scale;
        grid->zero_point = fixed->zero_point - (rule->is_signed ? 1 << (rule->bits - 1) : 0);
        return true;
    }
    return false;
}

bool qs_target_keeps_grid(const QsTarget *target, const char *op_type)
{
    return target->rules->grid_keepers && g_strv_contains(target->rules->grid_keepers, op_type);
}

bool qs_target_joins_on_grid(const QsTarget *target, const char *op_type)
{
    return target->rules->grid_joiners && g_strv_contains(target->rules->grid_joiners, op_type);
}
