/* What TopK, NonMaxSuppression, ArgMax and their like have done to a value. */
#pragma once

#include "core/model/model.h"

typedef struct {
    bool inexact;         /* quantization can change it */
    bool is_index;        /* it holds positions or labels, which are equal or not, but never near */
    const QsNode *ranker; /* that ordered or picked it by rank */
    const QsNode *sorter; /* the same, if that may put rows in another order */
    const QsNode *sizer;  /* that gave it a shape that depends on the data */
} QsSelection;

/* Per value. The caller frees it. */
QsSelection *qs_model_selections(const QsModel *model);
