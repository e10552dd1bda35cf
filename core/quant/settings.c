#include "core/quant/settings.h"

#include "core/base/suggest.h"
#include "core/quant/number_text.h"

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

typedef enum { FORM_CHOICE, FORM_FLAG, FORM_INT, FORM_FLOAT } FieldType;

typedef struct {
    QsSettingKey key;
    size_t offset;
    FieldType form;
    int first;              /* CHOICE: the value of the first name */
    const char *unset_word; /* INT and FLOAT: stands for unset, which is 0 for a FLOAT */
    int unset;
    double least, most; /* least itself is allowed for an INT only */
} Field;

#define KIND_NAME(constant, name) #name,
#define KIND_IN_WORDS(constant, name) ", " #name
#define AFTER_COMMA(text) (&(text)[2])

static const char *const precisions[] = {"int8", "int16", "fp16",     "fp32",
                                         "bf16", "fp8",   "fp8_e5m2", NULL};
static const char *const modes[] = {"static", "dynamic", "weight_only", NULL};
static const char *const kinds[] = {QS_KINDS(KIND_NAME) NULL};
static const char *const output_kinds[] = {"auto", QS_KINDS(KIND_NAME) NULL};
static const char *const signedness[] = {"unsigned", "signed", NULL};
static const char *const switches[] = {"auto", "false", "true", NULL};
static const char *const flags[] = {"false", "true", NULL};
static const char *const followers[] = {"auto", "none", "relu", "sigmoid", "tanh", NULL};
static const char *const roundings[] = {"nearest", "compensated", NULL};

#define FIELD(name, help, choices, allowed)                                                        \
    {#name, help, choices, allowed}, offsetof(QsSettings, name)
#define CHOICE(name, help, choices, allowed) FIELD(name, help, choices, allowed), FORM_CHOICE
#define FLAG(name, help) FIELD(name, help, flags, "false or true"), FORM_FLAG
#define INT(name, help, word, from, to)                                                            \
    FIELD(name, help, NULL, word ", or " #from " to " #to), FORM_INT, .unset_word = word,          \
                                                                      .least = from, .most = to
#define FLOAT(name, help, allowed, above, to)                                                      \
    FIELD(name, help, NULL, "auto, or " allowed), FORM_FLOAT, .unset_word = "auto",                \
                                                              .least = above, .most = to

static const Field fields[] = {
    {CHOICE(precision, "The type that the layer computes in", precisions,
            "int8, int16, fp16, fp32, bf16, fp8 or fp8_e5m2")},
    {CHOICE(mode, "Ranges from calibration, from each batch, or for weights alone", modes,
            "static, dynamic or weight_only")},
    {CHOICE(activation_kind, "How the ranges of its inputs and outputs are chosen", kinds,
            AFTER_COMMA(QS_KINDS(KIND_IN_WORDS)))},
    {CHOICE(weight_kind, "How the ranges of its weights are chosen", kinds,
            AFTER_COMMA(QS_KINDS(KIND_IN_WORDS)))},
    {CHOICE(output_kind, "The kind of its output alone, whatever its readers ask for", output_kinds,
            "auto" QS_KINDS(KIND_IN_WORDS)),
     .first = QS_KIND_AUTO},
    {FLOAT(percentile, "The threshold of the two percentile kinds",
           "a percentage above 50 and up to 100", 50, 100)},
    {FLOAT(headroom, "Widens its inputs' ranges, for values that calibration missed",
           "a factor above 1 and up to 16", 1, 16)},
    {FLAG(power_of_two, "Scales are powers of two")},
    {INT(activation_bits, "The width of activation codes", "auto", 2, 16)},
    {INT(weight_bits, "The width of weight codes", "auto", 2, 16)},
    {CHOICE(activation_type, "Whether activation codes have a sign", signedness,
            "unsigned or signed")},
    {FLAG(activation_symmetric, "Activations of both signs have zero at the middle code")},
    {FLAG(weight_symmetric, "Weights have zero at the middle code")},
    {FLAG(per_channel, "One weight scale per output channel")},
    {FIELD(block_size, "One weight scale per block of this many products", NULL,
           "off, 16, 32, 64, 128 or 256"),
     FORM_INT, .unset_word = "off", .least = 16, .most = 256},
    {FLAG(block_activations, "With 4-bit blocks, the input is rounded to int8 in the same blocks")},
    {INT(cache_bits, "The width of the codes of the KV cache that this input takes", "off", 2, 8)},
    {CHOICE(dequantize_output, "Whether the output is handed on unrounded", switches,
            "auto, false or true")},
    {CHOICE(followed_by, "Spend no codes on values that this activation flattens", followers,
            "auto, none, relu, sigmoid or tanh")},
    {FLOAT(scale, "Pins the output's scale", "a number from 1.2e-38 to 1e33", FLT_MIN / 2, 1e33)},
    {INT(zero_point, "Pins the output's zero point", "auto", -32768, 65535),
     .unset = QS_DERIVED_ZERO_POINT},
    {INT(multiplier_bits, "Requantize with a fixed-point multiplier of this width", "off", 2, 32)},
    {INT(eltwise_bits, "Add through a common grid of this width", "off", 2, 16)},
    {FIELD(accumulator_bits, "Sum 8-bit products in saturating 16 bits", NULL, "off, 16 or 32"),
     FORM_INT, .unset_word = "off", .least = 16, .most = 32},
    {INT(outlier_bits, "Weights wider than this are summed apart in 32 bits", "off", 1, 8)},
    {FLAG(quantize_state, "Round an LSTM's or GRU's hidden state at every step")},
    {FLAG(bias_correction, "Move the mean error of the rounded weights into the bias")},
    {FLAG(equalize, "Even out the input's channels, and undo that in the weights")},
    {FLOAT(equalize_strength, "How far equalize evens the channels out",
           "a number above 0 and up to 1", 0, 1)},
    {CHOICE(weight_rounding, "Round each weight alone, or let later ones make up for it", roundings,
            "nearest or compensated")},
    {FLAG(locked, "tune leaves the layer as it is")},
};

enum { FIELD_COUNT = G_N_ELEMENTS(fields) };

QsSettings qs_settings_default(void)
{
    return (QsSettings){
        .output_kind = QS_KIND_AUTO,
        .weight_symmetric = true,
        .per_channel = true,
        .zero_point = QS_DERIVED_ZERO_POINT,
    };
}

int qs_setting_key_count(void)
{
    return FIELD_COUNT;
}

const QsSettingKey *qs_setting_key_at(int index)
{
    return &fields[index].key;
}

static const Field *find_field(const char *key)
{
    for (int i = 0; i < FIELD_COUNT; i++)
        if (strcmp(fields[i].key.name, key) == 0)
            return &fields[i];
    return NULL;
}

/* A double holds a field of any form exactly. */
static double load(const QsSettings *settings, const Field *field)
{
    const void *place = (const char *)settings + field->offset;
    if (field->form == FORM_FLAG)
        return *(const bool *)place;
    return field->form == FORM_FLOAT ? (double)*(const float *)place : *(const int *)place;
}

static void store(QsSettings *settings, const Field *field, double value)
{
    void *place = (char *)settings + field->offset;
    if (field->form == FORM_FLAG)
        *(bool *)place = value != 0;
    else if (field->form == FORM_FLOAT)
        *(float *)place = (float)value;
    else
        *(int *)place = (int)value;
}

static bool parse_number(const Field *field, const char *text, double *value)
{
    char *end;
    *value = g_ascii_strtod(text, &end);
    if (end == text || *end || !(fabs(*value) <= FLT_MAX))
        return false;
    if (field->offset == offsetof(QsSettings, accumulator_bits)) {
        bool known = *value == 16 || *value == 32;
        *value = *value == 16 ? 16 : field->unset;
        return known;
    }
    /* Runtimes have kernels for no other sizes of block. */
    if (field->offset == offsetof(QsSettings, block_size) && frexp(*value, &(int){0}) != 0.5)
        return false;
    if (field->form == FORM_INT)
        return *value == rint(*value) && *value >= field->least && *value <= field->most;
    /* DNNLOWP writes the threshold as a share, and no percentage that low is allowed. */
    if (field->offset == offsetof(QsSettings, percentile) && *value <= 1)
        *value *= 100;
    float number = (float)*value;
    return isnormal(number) && number > field->least && number <= (float)field->most;
}

static bool parse(const Field *field, const char *text, double *value)
{
    const char *const *choices = field->key.choices;
    for (int i = 0; choices && choices[i]; i++)
        if (g_ascii_strcasecmp(text, choices[i]) == 0) {
            *value = field->first + i;
            return true;
        }
    if (choices)
        return false;
    *value = field->unset;
    return g_ascii_strcasecmp(text, field->unset_word) == 0 || parse_number(field, text, value);
}

static bool refuse_key(const char *key, GError **error)
{
    const char *names[FIELD_COUNT + 2] = {"kind"};
    for (int i = 0; i < FIELD_COUNT; i++)
        names[i + 1] = fields[i].key.name;
    g_autofree char *hint = qs_suggest(key, names, FIELD_COUNT + 1);
    g_autofree char *all = g_strjoinv(", ", (char **)names);
    return qs_fail(error, QS_ERROR_INVALID, "there is no setting '%s'%s%s", key,
                   *hint ? hint : "; the settings are ", *hint ? "" : all);
}

bool qs_settings_set(QsSettings *settings, const char *key, const char *text, GError **error)
{
    bool both_kinds = strcmp(key, "kind") == 0;
    const Field *field = find_field(both_kinds ? "activation_kind" : key);
    double value;
    if (!field)
        return refuse_key(key, error);
    if (!parse(field, text, &value))
        return qs_fail(error, QS_ERROR_INVALID, "%s cannot be '%s'; allowed: %s", key, text,
                       field->key.allowed);
    store(settings, field, value);
    if (both_kinds)
        settings->weight_kind = settings->activation_kind;
    return true;
}

bool qs_settings_apply(QsSettings *settings, const char *assignments, GError **error)
{
    QsSettings changed = *settings;
    g_auto(GStrv) parts = g_strsplit(assignments, ",", -1);
    for (char **part = parts; *part; part++) {
        char *equals = strchr(*part, '=');
        if (!equals)
            return qs_fail(error, QS_ERROR_INVALID,
                           "'%s' is not of the form key=value, such as precision=fp32", *part);
        *equals = '\0';
        if (!qs_settings_set(&changed, g_strstrip(*part), g_strstrip(equals + 1), error))
            return false;
    }
    *settings = changed;
    return true;
}

static char *field_text(const QsSettings *settings, const Field *field)
{
    double value = load(settings, field);
    if (field->key.choices)
        return g_strdup(field->key.choices[(int)value - field->first]);
    if (value == field->unset)
        return g_strdup(field->unset_word);
    return g_strdup(qs_float_text((float)value).text);
}

char *qs_settings_get(const QsSettings *settings, const char *key)
{
    const Field *field = find_field(strcmp(key, "kind") == 0 ? "activation_kind" : key);
    g_assert(field);
    return field_text(settings, field);
}

bool qs_settings_agree(const QsSettings *a, const QsSettings *b, int index)
{
    return load(a, &fields[index]) == load(b, &fields[index]);
}

char *qs_settings_difference(const QsSettings *from, const QsSettings *to)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (qs_settings_agree(from, to, i))
            continue;
        g_autofree char *value = field_text(to, &fields[i]);
        g_string_append_printf(text, "%s%s=%s", text->len ? "," : "", fields[i].key.name, value);
    }
    return g_string_free(text, false);
}

bool qs_settings_equal(const QsSettings *a, const QsSettings *b)
{
    for (int i = 0; i < FIELD_COUNT; i++)
        if (!qs_settings_agree(a, b, i))
            return false;
    return true;
}

bool qs_settings_is_integer(const QsSettings *settings)
{
    return settings->precision == QS_PRECISION_INT8 || settings->precision == QS_PRECISION_INT16;
}

static int bits_or_default(const QsSettings *settings, int bits)
{
    if (bits > 0)
        return bits;
    return settings->precision == QS_PRECISION_INT16 ? 16 : 8;
}

int qs_settings_activation_bits(const QsSettings *settings)
{
    return bits_or_default(settings, settings->activation_bits);
}

int qs_settings_weight_bits(const QsSettings *settings)
{
    return bits_or_default(settings, settings->weight_bits);
}

const char *qs_precision_name(QsPrecision precision)
{
    return precisions[precision];
}

const char *qs_kind_name(QsKind kind)
{
    return output_kinds[kind - QS_KIND_AUTO];
}
