#include "core/onnx/read/image_metadata.h"

#include "core/protobuf/proto.h"

#include <string.h>

/* "" where there is none. ONNX's keys and values are alike in any case. */
static const char *look_up(const Onnx__ModelProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_metadata_props; i++)
        if (g_ascii_strcasecmp(qs_onnx_text(proto->metadata_props[i]->key), key) == 0)
            return qs_onnx_text(proto->metadata_props[i]->value);
    return "";
}

static bool has_value(const Onnx__ModelProto *proto, const char *key, const char *value)
{
    return g_ascii_strcasecmp(look_up(proto, key), value) == 0;
}

static bool refuse(const Onnx__ModelProto *proto, const char *key, GError **error)
{
    return qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "the model's metadata has %s '%s', which qscope cannot follow", key,
                   look_up(proto, key));
}

static bool read_format(const Onnx__ModelProto *proto, QsPreprocess *preprocess, GError **error)
{
    static const char key[] = "Image.BitmapPixelFormat";
    static const char *const formats[] = {
        [QS_COLOR_RGB] = "Rgb8", [QS_COLOR_BGR] = "Bgr8", [QS_COLOR_GRAY] = "Gray8"};
    for (QsColor color = QS_COLOR_RGB; color <= QS_COLOR_GRAY; color++) {
        if (has_value(proto, key, formats[color])) {
            preprocess->color = color;
            return true;
        }
    }
    return has_value(proto, key, "") || refuse(proto, key, error);
}

static bool read_range(const Onnx__ModelProto *proto, QsPreprocess *preprocess, GError **error)
{
    static const char key[] = "Image.NominalPixelRange";
    static const struct {
        const char *name;
        double scale, mean, std;
    } ranges[] = {
        {.name = "NominalRange_0_255", .scale = 1, .std = 1},
        {.name = "Normalized_0_1", .scale = 1.0 / 255, .std = 1},
        {.name = "Normalized_1_1", .scale = 1.0 / 255, .mean = 0.5, .std = 0.5},
        {.name = "NominalRange_16_235", .scale = 219.0 / 255, .mean = -16, .std = 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        if (!has_value(proto, key, ranges[i].name))
            continue;
        preprocess->pixel_scale = ranges[i].scale;
        for (int channel = 0; channel < 3; channel++) {
            preprocess->mean[channel] = ranges[i].mean;
            preprocess->std[channel] = ranges[i].std;
        }
        preprocess->origin = "the model's Image.* metadata";
        return true;
    }
    return has_value(proto, key, "") || refuse(proto, key, error);
}

/* Its models all take RGB from 0 to 1, and differ in how they fit the image. */
static void read_ultralytics(const Onnx__ModelProto *proto, QsStatedRecipe *stated)
{
    if (!has_value(proto, "author", "Ultralytics") || has_value(proto, "names", ""))
        return;
    g_autofree char *description = g_ascii_strdown(look_up(proto, "description"), -1);
    bool is_detr = has_value(proto, "head", "RTDETRDecoder") || strstr(description, "rtdetr") ||
                   strstr(description, "rt-detr");
    stated->preprocess.color = has_value(proto, "channels", "1") ? QS_COLOR_GRAY : QS_COLOR_RGB;
    stated->preprocess.resize = has_value(proto, "task", "classify") ? QS_RESIZE_CROP
                                : is_detr                            ? QS_RESIZE_STRETCH
                                                                     : QS_RESIZE_LETTERBOX;
    stated->preprocess.origin = "the model's Ultralytics metadata";
    /* "[640, 480]" */
    g_auto(GStrv) size = g_regex_split_simple("^\\[(\\d{1,6}), *(\\d{1,6})]$",
                                              look_up(proto, "imgsz"), G_REGEX_RAW, 0);
    if (g_strv_length(size) >= 3) {
        stated->height = (int)g_ascii_strtoll(size[1], NULL, 10);
        stated->width = (int)g_ascii_strtoll(size[2], NULL, 10);
    }
}

bool qs_read_image_metadata(const QsModel *model, QsStatedRecipe *stated, GError **error)
{
    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(model->shell, &size);
    g_autoptr(Onnx__ModelProto) proto = onnx__model_proto__unpack(NULL, size, bytes);
    if (!proto)
        return qs_fail(error, QS_ERROR_LIMIT, "there is no memory to read the model's metadata");
    if (has_value(proto, "Image.ColorSpaceGamma", "Linear"))
        return refuse(proto, "Image.ColorSpaceGamma", error);
    read_ultralytics(proto, stated);
    return read_format(proto, &stated->preprocess, error) &&
           read_range(proto, &stated->preprocess, error);
}
