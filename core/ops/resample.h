/* Resampling of one axis of a tensor, which Resize does to each in turn. */
#pragma once

#include "core/base/tensor.h"

typedef enum { QS_RESAMPLE_NEAREST, QS_RESAMPLE_LINEAR, QS_RESAMPLE_CUBIC } QsResampleMode;

/* ONNX's coordinate_transformation_mode. */
typedef enum {
    QS_MAP_HALF_PIXEL,
    QS_MAP_HALF_PIXEL_SYMMETRIC,
    QS_MAP_PYTORCH_HALF_PIXEL,
    QS_MAP_ALIGN_CORNERS,
    QS_MAP_ASYMMETRIC,
    QS_MAP_TF_HALF_PIXEL,
    QS_MAP_CROP,
} QsResampleMap;

/* ONNX's nearest_mode. */
typedef enum {
    QS_NEAREST_PREFER_FLOOR,
    QS_NEAREST_PREFER_CEIL,
    QS_NEAREST_FLOOR,
    QS_NEAREST_CEIL,
} QsResampleRounding;

typedef struct {
    QsResampleMode mode;
    QsResampleMap map;
    QsResampleRounding rounding;
    bool antialias, exclude_outside;
    float cubic_coefficient;

    int64_t input, output; /* lengths */
    float scale;
    float crop_start, crop_end; /* QS_MAP_CROP: as shares of the input */
} QsResampling;

/* Each output's taps, as two tensors of outputs x taps: the int64 positions in the input, and their
 * float weights. The caller owns both, also after a failure. */
bool qs_resample_taps(const QsResampling *how, QsTensor **sources, QsTensor **weights,
                      GError **error);

/* Keeps the memory order. The input is not empty, and holds floats unless the mode is nearest. */
QsTensor *qs_resample_axis(const QsTensor *input, int axis, const QsResampling *how,
                           GError **error);

/* Overwrites the floats whose place on the axis was cropped from outside the input. */
void qs_resample_extrapolate(QsTensor *output, int axis, const QsResampling *how, float value);

/* The weight of Keys' cubic filter at a distance. */
float qs_cubic_weight(float distance, float coefficient);
