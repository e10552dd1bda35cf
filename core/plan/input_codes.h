/* How large the uint8 codes get that an x86 kernel reads in each input channel of a layer. */
#pragma once

#include "core/plan/constants.h"

/* Each level stands for half as many values as the one before, down to about one in a million. */
enum { QS_CODE_LEVELS = 20 };

typedef struct {
    float levels[QS_CODE_LEVELS]; /* ascending; the last is the largest code */
    double power;                 /* mean square, in steps from the zero point; 0 if unknown */
} QsInputCodes;

/* The share of a channel's values that a level stands for. */
static inline double qs_code_level_share(int level)
{
    return 1.0 / (2 << level);
}

/* One for each input channel. Where calibration cannot tell, as for a dynamic range, every level is
 * the grid's largest code. The caller frees the result. */
QsInputCodes *qs_input_codes(const QsConstants *constants);

/* A digest of what they depend on beside the layer's factors. */
QsKey qs_input_codes_key(QsKey key, const QsConstants *constants);
