/* A closer look at one layer, measured on a few samples. */
#pragma once

#include "core/metrics/result.h"

/* A change that the user might make, really tried. */
typedef struct {
    char *label;       /* such as "l2 2^n" */
    char *assignments; /* for qs_settings_apply */
    bool is_current;
    QsRounding input, output; /* what they would become */
    QsLoss own;
    double sqnr_db; /* the model's headline figure, on the detail's samples */
} QsWhatIf;

typedef struct {
    QsPlan *plan;
    int layer;
    int samples;
    QsLoss own;
    double split[QS_SOURCE_COUNT]; /* all 0 for a layer that adds no error */
    QsLoss *channels;              /* own error along the first output's calibrated channel axis */
    int channel_count;
    QsWhatIf *what_ifs;
    int what_if_count;
} QsDetail;

void qs_detail_free(QsDetail *detail);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsDetail, qs_detail_free)
