/* What several formats cannot express, and the questions that they all ask of a layer. */
#pragma once

#include "storage/formats/format.h"

/* Lists the layer's setting, with its value and the reason, if the condition holds. */
void qs_check_refuse(const QsFormatCheck *check, bool condition, const char *key,
                     const char *reason);

/* Fixed-point multipliers, 16-bit sums and a rounded recurrent state. */
void qs_check_float_arithmetic(const QsFormatCheck *check);
/* For a format that does not carry the weights: remedies, and weights from --against. */
void qs_check_plain_weights(const QsFormatCheck *check);
/* Dynamic grids, and any grid inside an If or Loop. */
void qs_check_static_in_main_graph(const QsFormatCheck *check);

/* Whether the layer rounds to integers itself, rather than passing codes on. */
bool qs_layer_has_grids(const QsLayerPlan *planned);
/* Of the quantized KV cache that this input takes; else 0. */
int qs_layer_cache_bits(const QsLayer *layer, const QsLayerPlan *planned);
/* The codes of its weights, or NULL. */
const QsWeights *qs_layer_weights(const QsLayer *layer, const QsLayerPlan *planned);
/* The static grid that the value is on for its first reader that has one, else as its producer
 * rounds it; or NULL. */
const QsGrid *qs_value_grid(const QsPlan *plan, int value);
/* The value's name in the model's file. */
const char *qs_value_file_name(const QsModel *model, int value);
