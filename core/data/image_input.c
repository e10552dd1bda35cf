#include "core/data/image_input.h"

#include "core/data/image.h"
#include "core/data/resample.h"
#include "core/data/shape_match.h"

#include <math.h>
#include <string.h>

/* The gray with which the YOLO family pads. */
#define LETTERBOX_PIXEL 114.0F

static int64_t axis_length(const QsPort *port, const char *layout, char axis)
{
    const char *at = strchr(layout, axis);
    return !at ? 1 : port->has_rank ? port->shape.dims[at - layout] : -1;
}

static const char *infer_layout(const QsPort *port)
{
    static const char *const layouts[] = {"NCHW", "NHWC", "CHW", "HWC", "NHW", "HW"};
    if (!port->has_rank)
        return layouts[0];
    for (size_t index = 0; index < G_N_ELEMENTS(layouts); index++) {
        const char *layout = layouts[index];
        if ((int)strlen(layout) != port->shape.rank)
            continue;
        int64_t channels = axis_length(port, layout, 'C');
        /* Without a channel axis, only two fixed sides tell an image from a sequence or table. */
        if (strchr(layout, 'C')
                ? channels == 1 || channels == 3
                : axis_length(port, layout, 'H') > 1 && axis_length(port, layout, 'W') > 1)
            return layout;
    }
    return port->shape.rank == 4 && port->shape.dims[1] < 0 && port->shape.dims[3] != 4 ? layouts[0]
                                                                                        : NULL;
}

static bool is_uniform(const double *channels)
{
    return channels[0] == channels[1] && channels[0] == channels[2];
}

bool qs_image_input_init(QsImageInput *input, const QsPort *port, const QsPreprocess *preprocess,
                         GError **error)
{
    g_autofree char *shape = qs_shape_text(&port->shape);
    const char *layout = infer_layout(port);
    if (!layout)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it is an image, but input '%s' is %s, with no height, width and 1 or 3 "
                       "channels; save the samples as .npy",
                       port->name, shape);
    int64_t channels = axis_length(port, layout, 'C');
    *input = (QsImageInput){.port = port,
                            .preprocess = *preprocess,
                            .layout = layout,
                            .height = axis_length(port, layout, 'H'),
                            .width = axis_length(port, layout, 'W')};
    if (preprocess->color == QS_COLOR_AUTO)
        input->preprocess.color = channels == 1 ? QS_COLOR_GRAY : QS_COLOR_RGB;
    bool gray = input->preprocess.color == QS_COLOR_GRAY;
    input->channels = channels > 0 ? (int)channels : gray ? 1 : 3;
    if (input->channels == 1 &&
        !(gray && is_uniform(preprocess->mean) && is_uniform(preprocess->std)))
        return qs_fail(error, QS_ERROR_INVALID,
                       "input '%s' is %s, with one channel, so it takes --color gray and one "
                       "number each for --mean and --std",
                       port->name, shape);
    /* Integers cannot hold values from 0 to 1. */
    if (!qs_type_is_float(port->type) && qs_preprocess_is_unit(preprocess))
        input->preprocess.pixel_scale = 1;
    return true;
}

static void append_numbers(GString *text, const char *before, const double *numbers, int count)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    for (int index = 0; index < count; index++)
        g_string_append_printf(text, "%s%s", index ? "," : before,
                               g_ascii_formatd(digits, sizeof digits, "%g", numbers[index]));
}

char *qs_image_input_describe(const QsImageInput *input)
{
    const QsPreprocess *preprocess = &input->preprocess;
    g_autofree char *shape = qs_shape_text(&input->port->shape);
    g_autofree char *color = qs_preprocess_get(preprocess, "color");
    g_autofree char *resize = qs_preprocess_get(preprocess, "resize");
    GString *text = g_string_new("");
    g_string_printf(text, "images as %s %s, %s, %s, ", input->layout,
                    input->port->has_rank ? shape : "of any size", color,
                    input->height < 0 && input->width < 0 ? "not resized" : resize);
    bool shifted = !is_uniform(preprocess->mean) || preprocess->mean[0] != 0;
    bool divided = !is_uniform(preprocess->std) || preprocess->std[0] != 1;
    g_string_append(text, shifted && divided ? "(pixel" : "pixel");
    if (preprocess->pixel_scale < 1)
        append_numbers(text, " / ", &(double){1 / preprocess->pixel_scale}, 1);
    else
        append_numbers(text, " * ", &preprocess->pixel_scale, 1);
    if (shifted)
        append_numbers(text, " - ", preprocess->mean, is_uniform(preprocess->mean) ? 1 : 3);
    if (divided)
        append_numbers(text, shifted ? ") / " : " / ", preprocess->std,
                       is_uniform(preprocess->std) ? 1 : 3);
    return g_string_free(text, FALSE);
}

/* ITU-R BT.601 luma, as Pillow and OpenCV compute it. */
static QsTensor *to_gray(const QsTensor *image, GError **error)
{
    if (image->shape.dims[2] == 1)
        return qs_tensor_ref(image);
    QsTensor *gray =
        qs_image_new(image->type, image->shape.dims[0], image->shape.dims[1], 1, error);
    const uint8_t *bytes = image->data;
    const uint16_t *words = image->data;
    for (int64_t at = 0; gray && at < gray->count; at++) {
        static const uint32_t weights[] = {19595, 38470, 7471};
        uint32_t sum = 0x8000;
        for (int channel = 0; channel < 3; channel++)
            sum += weights[channel] *
                   (image->type == QS_UINT8 ? bytes[3 * at + channel] : words[3 * at + channel]);
        if (image->type == QS_UINT8)
            ((uint8_t *)gray->data)[at] = sum >> 16;
        else
            ((uint16_t *)gray->data)[at] = sum >> 16;
    }
    return gray;
}

static int64_t scaled_side(int64_t side, double zoom)
{
    return MAX(1, llround((double)side * zoom));
}

/* Pillow holds the ends of a crop as floats. */
static QsSpan centred(QsSpan span, int64_t side)
{
    double margin = fmax(0, ((double)side - span.length) / 2);
    float start = (float)margin, end = (float)((double)side - margin);
    return (QsSpan){.start = start, .length = end - start, .count = span.count};
}

/* Where the image lands in the input. */
typedef struct {
    int64_t height, width; /* of the input */
    int64_t top, left;     /* the padding before the image */
    QsSpan rows, columns;
} ImagePlacement;

static ImagePlacement place(const QsImageInput *input, int64_t height, int64_t width)
{
    ImagePlacement to = {.height = input->height, .width = input->width};
    if (to.height < 0)
        to.height = to.width < 0 ? height : scaled_side(height, (double)to.width / (double)width);
    if (to.width < 0)
        to.width =
            input->height < 0 ? width : scaled_side(width, (double)to.height / (double)height);
    to.rows = (QsSpan){.start = 0, .length = (double)height, .count = to.height};
    to.columns = (QsSpan){.start = 0, .length = (double)width, .count = to.width};
    double zoom_y = (double)to.height / (double)height, zoom_x = (double)to.width / (double)width;
    if (input->preprocess.resize == QS_RESIZE_CROP) {
        to.rows.length = (double)to.height / MAX(zoom_y, zoom_x);
        to.columns.length = (double)to.width / MAX(zoom_y, zoom_x);
        to.rows = centred(to.rows, height);
        to.columns = centred(to.columns, width);
    } else if (input->preprocess.resize == QS_RESIZE_LETTERBOX) {
        to.rows.count = scaled_side(height, MIN(zoom_y, zoom_x));
        to.columns.count = scaled_side(width, MIN(zoom_y, zoom_x));
        to.top = (to.height - to.rows.count) / 2;
        to.left = (to.width - to.columns.count) / 2;
    }
    return to;
}

/* Fills a height x width x channels tensor. */
static void normalize(const QsImageInput *input, const ImagePlacement *to, const QsTensor *pixels,
                      float unit, QsTensor *canvas)
{
    const QsPreprocess *preprocess = &input->preprocess;
    int64_t channels = input->channels, stored_channels = pixels->shape.dims[2];
    bool padded = to->rows.count < to->height || to->columns.count < to->width;
    for (int channel = 0; channel < channels; channel++) {
        float scale = (float)preprocess->pixel_scale, mean = (float)preprocess->mean[channel];
        float std = (float)preprocess->std[channel], *plane = (float *)canvas->data + channel;
        for (int64_t at = 0; padded && at < canvas->count; at += channels)
            plane[at] = (LETTERBOX_PIXEL * scale - mean) / std;
        int source = preprocess->color == QS_COLOR_BGR ? 2 - channel : channel;
        const float *from = (const float *)pixels->data + source % stored_channels;
        scale *= unit;
        for (int64_t y = 0; y < to->rows.count; y++) {
            float *row = plane + ((to->top + y) * to->width + to->left) * channels;
            for (int64_t x = 0; x < to->columns.count; x++, from += stored_channels)
                row[x * channels] = (*from * scale - mean) / std;
        }
    }
    for (int64_t at = 0; !qs_type_is_float(input->port->type) && at < canvas->count; at++)
        ((float *)canvas->data)[at] = rintf(((float *)canvas->data)[at]);
}

static QsTensor *view_in_layout(const QsTensor *canvas, const char *layout)
{
    static const char canvas_axes[] = "HWC";
    QsShape shape = {(int)strlen(layout)};
    int64_t strides[QS_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *at = strchr(canvas_axes, layout[axis]);
        shape.dims[axis] = at ? canvas->shape.dims[at - canvas_axes] : 1;
        strides[axis] = at ? canvas->strides[at - canvas_axes] : canvas->count;
    }
    return qs_tensor_view(canvas, &shape, strides);
}

QsTensor *qs_image_input_convert(const QsImageInput *input, const QsTensor *image, GError **error)
{
    ImagePlacement to = place(input, image->shape.dims[0], image->shape.dims[1]);
    g_autoptr(QsTensor) canvas =
        qs_image_new(QS_FLOAT32, to.height, to.width, input->channels, error);
    if (!canvas)
        return NULL;
    g_autoptr(QsTensor) colored =
        input->preprocess.color == QS_COLOR_GRAY ? to_gray(image, error) : qs_tensor_ref(image);
    g_autoptr(QsTensor) pixels =
        colored ? qs_resample_image(colored, to.rows, to.columns, error) : NULL;
    if (!pixels)
        return NULL;
    normalize(input, &to, pixels, image->type == QS_UINT16 ? 255.0F / 65535 : 1, canvas);
    g_autoptr(QsTensor) laid_out = view_in_layout(canvas, input->layout);
    return qs_fit_type(input->port, laid_out, error);
}

QsImageFit qs_image_input_fit(const QsImageInput *input, int64_t height, int64_t width)
{
    if (!input->port || input->preprocess.resize == QS_RESIZE_STRETCH)
        return (QsImageFit){.width = 1, .height = 1};
    ImagePlacement to = place(input, height, width);
    double zoom_x = (double)to.columns.count / to.columns.length;
    double zoom_y = (double)to.rows.count / to.rows.length;
    return (QsImageFit){
        .left = ((double)to.left - to.columns.start * zoom_x) / (double)to.width,
        .top = ((double)to.top - to.rows.start * zoom_y) / (double)to.height,
        .width = (double)width * zoom_x / (double)to.width,
        .height = (double)height * zoom_y / (double)to.height,
    };
}
