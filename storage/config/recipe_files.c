#include "storage/recipe_files.h"

#include "core/data/lines.h"
#include "storage/config/parse.h"

#include <string.h>

enum {
    LONGEST_SIDE = 1000000,
    CONVNEXT_STRETCHES_FROM = 384, /* its processor ignores crop_pct at this size and above */
};

/* Python's None counts as absent. */
static const cJSON *field(const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(item) ? NULL : item;
}

static bool is_on(const cJSON *object, const char *key, bool fallback)
{
    return field(object, key) ? cJSON_IsTrue(field(object, key)) : fallback;
}

static bool check_switches(const cJSON *object, GError **error)
{
    for (const cJSON *item = object->child; item; item = item->next)
        if (g_str_has_prefix(item->string, "do_") && !cJSON_IsBool(item) && !cJSON_IsNull(item))
            return qs_fail(error, QS_ERROR_INVALID, "%s must be true or false", item->string);
    return true;
}

/* 0 for anything else. Like the other numbers, it may be written as text. */
static int side_of(const cJSON *item)
{
    g_autofree char *text = qs_json_option_text(item);
    guint64 side = 0;
    g_ascii_string_to_unsigned(text, 10, 1, LONGEST_SIDE, &side, NULL);
    return (int)side;
}

static bool take(QsPreprocess *preprocess, const char *option, const cJSON *object, const char *key,
                 GError **error)
{
    if (!field(object, key))
        return qs_fail(error, QS_ERROR_INVALID, "it has no %s", key);
    g_autofree char *text = qs_json_option_text(field(object, key));
    return qs_preprocess_set(preprocess, option, text, error);
}

static void read_processor_size(const cJSON *root, QsStatedRecipe *stated)
{
    bool crops = is_on(root, "do_center_crop", false);
    const cJSON *size = field(root, crops ? "crop_size" : "size");
    int side = side_of(size);
    if (field(root, "crop_pct") && !crops) {
        side = MAX(side, side_of(field(size, "shortest_edge")));
        crops = side < CONVNEXT_STRETCHES_FROM;
    }
    bool pads = is_on(root, "do_pad", false) && field(size, "longest_edge");
    stated->preprocess.resize = crops  ? QS_RESIZE_CROP
                                : pads ? QS_RESIZE_LETTERBOX
                                       : QS_RESIZE_STRETCH;
    /* With max_size, a lone number is the shorter side of an image that keeps its proportions. */
    if (field(root, "max_size") || !(crops || is_on(root, "do_resize", true)))
        return;
    stated->height = side ? side : side_of(field(size, "height"));
    stated->width = side ? side : side_of(field(size, "width"));
}

static void swap_ends(double *channels)
{
    double first = channels[0];
    channels[0] = channels[2];
    channels[2] = first;
}

/* The processors for sound save a file of the same name. */
static bool is_image_processor(const cJSON *root)
{
    return field(root, "image_mean") || field(root, "do_rescale") || field(root, "do_resize");
}

static bool read_processor(const cJSON *root, QsStatedRecipe *stated, GError **error)
{
    QsPreprocess *preprocess = &stated->preprocess;
    if (!check_switches(root, error))
        return false;
    bool rescales = is_on(root, "do_rescale", true);
    if (!rescales)
        preprocess->pixel_scale = 1;
    else if (field(root, "rescale_factor") &&
             !take(preprocess, "pixel-scale", root, "rescale_factor", error))
        return false;
    bool normalizes = is_on(root, "do_normalize", field(root, "image_mean") != NULL);
    bool divides_again = is_on(root, "include_top", false); /* EfficientNet's */
    QsPreprocess numbers = *preprocess;
    if ((normalizes || divides_again) && !(take(&numbers, "mean", root, "image_mean", error) &&
                                           take(&numbers, "std", root, "image_std", error)))
        return false;
    bool subtracts_one =
        rescales && (is_on(root, "rescale_offset", false) || is_on(root, "offset", false));
    for (int channel = 0; channel < 3; channel++) {
        double std = numbers.std[channel];
        preprocess->mean[channel] = (normalizes ? numbers.mean[channel] : 0) + subtracts_one;
        preprocess->std[channel] = (normalizes ? std : 1) * (divides_again ? std : 1);
    }
    /* The channels are flipped last. Older files have the shorter key. */
    if (is_on(root, "do_flip_channel_order", is_on(root, "do_flip_channels", false))) {
        preprocess->color = QS_COLOR_BGR;
        swap_ends(preprocess->mean);
        swap_ends(preprocess->std);
    }
    read_processor_size(root, stated);
    return true;
}

/* Older files have the settings at the top. */
static const cJSON *timm_settings(const cJSON *root)
{
    return field(root, "pretrained_cfg") ? field(root, "pretrained_cfg") : root;
}

static bool is_timm(const cJSON *root)
{
    return field(root, "architecture") && field(timm_settings(root), "mean");
}

static bool read_timm(const cJSON *root, QsStatedRecipe *stated, GError **error)
{
    const cJSON *settings = timm_settings(root), *size = field(settings, "input_size");
    const char *mode = cJSON_GetStringValue(field(settings, "crop_mode"));
    stated->preprocess.resize = g_strcmp0(mode, "squash") == 0   ? QS_RESIZE_STRETCH
                                : g_strcmp0(mode, "border") == 0 ? QS_RESIZE_LETTERBOX
                                                                 : QS_RESIZE_CROP;
    stated->height = side_of(cJSON_GetArrayItem(size, 1));
    stated->width = side_of(cJSON_GetArrayItem(size, 2));
    return take(&stated->preprocess, "mean", settings, "mean", error) &&
           take(&stated->preprocess, "std", settings, "std", error);
}

typedef struct {
    const char *name;
    /* Any program may own a file of this name, so one that is broken is an error only if it holds
     * this text. */
    const char *telltale;
    bool (*applies)(const cJSON *root);
    bool (*read)(const cJSON *root, QsStatedRecipe *stated, GError **error);
} RecipeFile;

static const RecipeFile files[] = {
    {.name = "preprocessor_config.json", .applies = is_image_processor, .read = read_processor},
    {.name = "config.json", .telltale = "pretrained_cfg", .applies = is_timm, .read = read_timm},
};

static bool mentions(char **lines, const char *text)
{
    while (lines && *lines && !strstr(*lines, text))
        lines++;
    return lines && *lines;
}

static bool read_file(const RecipeFile *file, const char *path, QsStatedRecipe *stated,
                      GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) lines = qs_lines_read(path, &cause);
    g_autoptr(cJSON) root = lines ? qs_json_parse(lines, &cause) : NULL;
    if (!root && (!file->telltale || mentions(lines, file->telltale))) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    if (!cJSON_IsObject(root) || !file->applies(root))
        return true;
    *stated = (QsStatedRecipe){.preprocess = qs_preprocess_default()};
    stated->preprocess.color = QS_COLOR_RGB;
    g_autofree char *shown = g_filename_display_name(path);
    stated->preprocess.origin = g_intern_string(shown);
    return file->read(root, stated, error);
}

static bool read_folder(const char *folder, QsStatedRecipe *stated, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files) && !stated->preprocess.origin; i++) {
        g_autofree char *path = g_build_filename(folder, files[i].name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
            !read_file(&files[i], path, stated, error)) {
            g_prefix_error(error, "%s: ", path);
            return false;
        }
    }
    return true;
}

bool qs_read_recipe_files(const char *model_path, QsStatedRecipe *stated, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(model_path);
    g_autofree char *whole = g_canonicalize_filename(folder, NULL);
    g_autofree char *above = g_path_get_dirname(whole);
    return read_folder(folder, stated, error) &&
           (!g_str_has_suffix(whole, "/onnx") || read_folder(above, stated, error));
}
