/* Turns a change to a set of layers into --set arguments. */
#pragma once

#include "core/quant/config.h"

/* Adds arguments that apply the assignments to the layers marked in changed. An exact spelling
 * changes no other layer. A generous one is shorter, and may take in others of the same operator or
 * name scope, but takes no further multiplication out of int8. */
void qs_fix_text_add(GStrvBuilder *fix, const QsConfig *config, const bool *changed,
                     const char *assignments, bool generous);

/* Whether both factors of the layer's products would have at most 8 bits. */
bool qs_settings_in_bytes(const QsSettings *settings);
