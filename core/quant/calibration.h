/* What one fp32 pass over the samples saw. Immutable once made, and reference-counted. Nothing in
 * it depends on the order in which samples were run, or on the number of threads. */
#pragma once

#include "core/data/dataset.h"
#include "core/quant/distribution.h"

typedef struct {
    bool seen;        /* some sample reached it */
    int first_sample; /* the first that did, or QS_NONE */
    QsShape shape;    /* on that sample */

    /* The rest is for non-constant floats that are a row's output or a layer's DATA. */
    QsDistribution distribution;
    int min_sample, max_sample; /* the first samples to reach each extreme, or QS_NONE */
    int64_t non_finite;         /* NaNs and infinities, which the distribution leaves out */
    int non_finite_sample;      /* the first with any, or QS_NONE */

    /* Along the axis that a multiplying reader sums over, else along the producer's channels. */
    int channel_axis;  /* counted from 0 */
    int channel_count; /* 0 where there is no such axis, or its length varies */
    float *channel_min, *channel_max;
} QsValueStats;

/* Whether there are enough samples, judged from per-sample extremes. Near-copies count as one. */
typedef struct {
    double range_growth; /* from half the samples to all, as a share of the range; median tensor */
    double worst_range_growth;
    int worst_value;         /* the tensor with that growth, or QS_NONE */
    double held_out_clipped; /* share of (tensor, sample) pairs outside all other samples' range */
    bool ready;
} QsReadiness;

typedef struct {
    const QsModel *model; /* borrowed */
    int sample_count;
    char **sample_names, **sample_digests;
    char *description;    /* the dataset's */
    bool has_images;      /* likewise */
    QsValueStats *values; /* per value of the graph */
    double *macs;         /* per layer: the mean over the samples */
    QsReadiness readiness;
} QsCalibration;

/* An empty one for its maker to fill: values and macs are allocated, zeroed and with QS_NONE for
 * each sample index. It owns whatever is put in it, which must come from g_malloc; sample_names and
 * sample_digests are NULL-terminated. */
QsCalibration *qs_calibration_new(const QsModel *model);
/* The last step of filling one. Derives readiness and each value's min_sample and max_sample from
 * the per-sample extremes, so those need not be stored. */
void qs_calibration_finish(QsCalibration *calibration, const QsDataset *dataset);

QsCalibration *qs_calibration_ref(const QsCalibration *calibration);
void qs_calibration_unref(QsCalibration *calibration);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsCalibration, qs_calibration_unref)
