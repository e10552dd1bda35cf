/* Turns decoded images into what a model's input takes. */
#pragma once

#include "core/data/preprocess.h"
#include "core/model/model.h"

typedef struct {
    const QsPort *port;
    QsPreprocess preprocess; /* whose color is not AUTO */
    const char *layout;      /* a letter for each axis, such as "NCHW" */
    int channels;
    int64_t height, width; /* negative where each image decides */
} QsImageInput;

/* Infers the layout from the port's shape. Borrows port. */
bool qs_image_input_init(QsImageInput *input, const QsPort *port, const QsPreprocess *preprocess,
                         GError **error);

/* One line for the user. The caller frees it. */
char *qs_image_input_describe(const QsImageInput *input);

/* A batch of one, with the channels innermost in memory. */
QsTensor *qs_image_input_convert(const QsImageInput *input, const QsTensor *image, GError **error);

/* Where a whole image lies, in shares of the input's sides. A cropped one overhangs. */
typedef struct {
    double left, top, width, height;
} QsImageFit;

/* An input without a port is filled. */
QsImageFit qs_image_input_fit(const QsImageInput *input, int64_t height, int64_t width);
