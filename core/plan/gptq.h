/* Rounds weights so that their errors cancel on the calibration inputs. */
#pragma once

#include "core/base/simd.h"
#include "core/plan/encode.h"

#include <math.h>

/* Factors the moments on first use. */
bool qs_gptq_round(const QsEncoding *encoding, int32_t *codes, GError **error);
