/* What the remedies need to know of the fp32 run beyond the calibration. It depends on no config,
 * and is gathered only for the configs that use it. */
#pragma once

#include "core/plan/matrix.h"
#include "core/quant/calibration.h"

enum { QS_PROFILE_BINS = 128 };

/* A value, channel by channel along its calibrated axis. */
typedef struct {
    double count; /* of each channel's values */
    double *sums, *squares;
    /* Per channel, QS_PROFILE_BINS counts of its non-zero values between its own extremes. */
    double *bins;
} QsProfile;

/* Sums of products of the columns of a layer's matrix, over the calibration inputs. Memory stays
 * linear in the columns because they are cut into blocks, with no sums between blocks. */
typedef struct {
    int64_t columns, groups;
    int64_t block;       /* columns in every block but perhaps the last */
    int64_t block_count; /* per group */
    double rows;         /* how many inputs were summed */
    /* Per group and block, a square of block * block. Once factored, row j holds how much of the
     * error of the column rounded j-th is added to each column rounded after it. */
    float *squares;
    QsTensor *storage; /* of the squares; it may be spilled */
    int32_t *order;    /* once factored; per group, the columns in the order of rounding */
} QsMoments;

typedef struct {
    QsProfile *profiles; /* per value; NULL until gathered. count is 0 where there is none */
    QsMoments **moments; /* per layer; NULL where not gathered */
    int value_count, layer_count;
} QsFit;

QsFit *qs_fit_new(const QsModel *model);
void qs_fit_free(QsFit *fit);

void qs_profiles_free(QsProfile *profiles, int count);

QsMoments *qs_moments_new(const QsWeightMatrix *matrix, GError **error);
void qs_moments_free(QsMoments *moments);
