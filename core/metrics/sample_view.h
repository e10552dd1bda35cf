/* One sample as people would look at it: what fp32 and the quantized run each answered. */
#pragma once

#include "core/base/tensor.h"

enum { QS_RUN_FP32, QS_RUN_QUANTIZED, QS_RUN_COUNT };

/* "fp32" or "quantized". */
const char *qs_run_name(int run);

/* Its edges are shares of the picture's width and height. */
typedef struct {
    float left, top, right, bottom;
    float score;
    int class;
    bool differs; /* the other run has no match for it */
} QsShownBox;

typedef struct {
    char *text;
    bool differs; /* the other run lacks it */
} QsTextSpan;

typedef struct {
    QsTensor *picture; /* UINT8, height x width x RGB, with any mask painted on it; or NULL */
    GBytes *jpeg;      /* of the same */
    GArray *boxes;     /* of QsShownBox, best first */
    GArray *text;      /* of QsTextSpan */
} QsAnswerView;

typedef struct {
    char *name;
    double sqnr_db;
    char *change;    /* what differs, in words; may be empty */
    bool only_input; /* both pictures are the model's input, with no answer drawn on them */
    QsAnswerView runs[QS_RUN_COUNT];
} QsSampleView;

/* With empty arrays. */
QsSampleView *qs_sample_view_new(const char *name, double sqnr_db);
void qs_sample_view_free(QsSampleView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsSampleView, qs_sample_view_free)

/* Adds each run's text, cut where the two begin and cease to differ. */
void qs_sample_view_compare_texts(QsSampleView *view, const char *const texts[QS_RUN_COUNT],
                                  bool by_words);
