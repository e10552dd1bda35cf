/* Weights that a file also declares as inputs. */
#pragma once

#include "core/model/model.h"

/* Whether a caller could feed other weights, which a runtime therefore cannot fold or pack. */
bool qs_model_lists_weights(const QsModel *model);
