#include "core/data/preprocess.h"

#include <math.h>
#include <string.h>

static const char *const colors[] = {"auto", "rgb", "bgr", "gray", NULL};
static const char *const resizes[] = {"stretch", "crop", "letterbox", NULL};
static const char *const recipe_names[] = {"unit", "imagenet", "raw", NULL};
static const QsPreprocess recipes[] = {
    {.pixel_scale = 1.0 / 255, .std = {1, 1, 1}},
    {QS_COLOR_RGB, QS_RESIZE_CROP, 1.0 / 255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
    {.pixel_scale = 1, .std = {1, 1, 1}},
};

QsPreprocess qs_preprocess_default(void)
{
    return recipes[0];
}

bool qs_preprocess_equal(const QsPreprocess *a, const QsPreprocess *b)
{
    bool same = a->color == b->color && a->resize == b->resize && a->pixel_scale == b->pixel_scale;
    for (int i = 0; i < 3; i++)
        same &= a->mean[i] == b->mean[i] && a->std[i] == b->std[i];
    return same;
}

bool qs_preprocess_is_unit(const QsPreprocess *preprocess)
{
    for (int channel = 0; channel < 3; channel++)
        if (preprocess->mean[channel] != 0 || preprocess->std[channel] != 1)
            return false;
    return (float)preprocess->pixel_scale == (float)recipes[0].pixel_scale;
}

/* The position of text among choices, or -1. */
static int choose(const char *const *choices, const char *key, const char *text, GError **error)
{
    for (int index = 0; choices[index]; index++)
        if (g_ascii_strcasecmp(choices[index], text) == 0)
            return index;
    g_autofree char *listed = g_strjoinv(", ", (char **)choices);
    qs_error_set(error, QS_ERROR_INVALID, "%s is '%s', but must be one of %s", key, text, listed);
    return -1;
}

/* A decimal number, or a fraction such as 1/255. */
static bool parse_number(const char *text, double *number)
{
    char *end = NULL;
    *number = g_ascii_strtod(text, &end);
    if (end != text && *end == '/')
        *number /= g_ascii_strtod(end + 1, &end);
    return end != text && *end == '\0' && isfinite((float)*number);
}

static bool set_channels(double *channels, const char *key, const char *text, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ",", 0);
    guint count = g_strv_length(parts);
    double numbers[3];
    for (int channel = 0; channel < 3; channel++) {
        if ((count != 1 && count != 3) ||
            !parse_number(g_strstrip(parts[channel % count]), &numbers[channel]))
            return qs_fail(error, QS_ERROR_INVALID,
                           "%s is '%s', but must be one number, or three as in 0.5,0.4,0.3", key,
                           text);
        if (strcmp(key, "std") == 0 && (float)numbers[channel] <= 0)
            return qs_fail(error, QS_ERROR_INVALID, "std is '%s', but must be above 0", text);
    }
    memcpy(channels, numbers, sizeof numbers);
    return true;
}

static bool set_pixel_scale(QsPreprocess *preprocess, const char *text, GError **error)
{
    double scale = 0;
    if (!parse_number(text, &scale) || scale <= 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "pixel-scale is '%s', but must be a number above 0, such as 1 or 1/255",
                       text);
    preprocess->pixel_scale = scale;
    return true;
}

bool qs_preprocess_set(QsPreprocess *preprocess, const char *key, const char *text, GError **error)
{
    if (strcmp(key, "mean") == 0)
        return set_channels(preprocess->mean, key, text, error);
    if (strcmp(key, "std") == 0)
        return set_channels(preprocess->std, key, text, error);
    if (strcmp(key, "pixel-scale") == 0)
        return set_pixel_scale(preprocess, text, error);
    int choice = -1;
    if (strcmp(key, "preprocess") == 0) {
        if ((choice = choose(recipe_names, key, text, error)) >= 0)
            *preprocess = recipes[choice];
    } else if (strcmp(key, "color") == 0) {
        if ((choice = choose(colors, key, text, error)) >= 0)
            preprocess->color = (QsColor)choice;
    } else if (strcmp(key, "resize") == 0) {
        if ((choice = choose(resizes, key, text, error)) >= 0)
            preprocess->resize = (QsResize)choice;
    } else {
        qs_error_set(error, QS_ERROR_INVALID,
                     "'%s' is no preprocessing key; use preprocess, color, resize, pixel-scale, "
                     "mean or std",
                     key);
    }
    return choice >= 0;
}

static char *numbers_text(const double *numbers, int count)
{
    GString *text = g_string_new("");
    for (int index = 0; index < count; index++) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(digits, sizeof digits, "%.15g", numbers[index]);
        if (g_ascii_strtod(digits, NULL) != numbers[index])
            g_ascii_dtostr(digits, sizeof digits, numbers[index]);
        g_string_append_printf(text, "%s%s", index ? "," : "", digits);
    }
    return g_string_free(text, FALSE);
}

char *qs_preprocess_get(const QsPreprocess *preprocess, const char *key)
{
    if (strcmp(key, "color") == 0)
        return g_strdup(colors[preprocess->color]);
    if (strcmp(key, "resize") == 0)
        return g_strdup(resizes[preprocess->resize]);
    if (strcmp(key, "pixel-scale") == 0)
        return numbers_text(&preprocess->pixel_scale, 1);
    if (strcmp(key, "mean") == 0)
        return numbers_text(preprocess->mean, 3);
    return strcmp(key, "std") == 0 ? numbers_text(preprocess->std, 3) : NULL;
}

static char **options_over(int recipe, const QsPreprocess *preprocess)
{
    static const char *const options[] = {"--color", "--resize", "--pixel-scale", "--mean",
                                          "--std"};
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "--preprocess", recipe_names[recipe], NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        g_autofree char *value = qs_preprocess_get(preprocess, options[i] + 2);
        g_autofree char *usual = qs_preprocess_get(&recipes[recipe], options[i] + 2);
        g_auto(GStrv) parts = g_strsplit(value, ",", 0);
        bool is_uniform =
            parts[1] && g_str_equal(parts[0], parts[1]) && g_str_equal(parts[0], parts[2]);
        if (!g_str_equal(value, usual))
            g_strv_builder_add_many(words, options[i], is_uniform ? parts[0] : value, NULL);
    }
    return g_strv_builder_end(words);
}

char **qs_preprocess_options(const QsPreprocess *preprocess)
{
    char **fewest = options_over(0, preprocess);
    for (int recipe = 1; recipe_names[recipe]; recipe++) {
        char **words = options_over(recipe, preprocess);
        bool is_shorter = g_strv_length(words) < g_strv_length(fewest);
        g_strfreev(is_shorter ? fewest : words);
        fewest = is_shorter ? words : fewest;
    }
    return fewest;
}
