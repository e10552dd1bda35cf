/* An embedding whose table has one grid: only the rows that are looked up are decoded. */
#pragma once

#include "core/run/layer_run.h"

bool qs_layer_looks_up_codes(const QsLayerRun *run);

/* operands are as qs_layer_operand gives them, but empty for the table. */
bool qs_layer_look_up(QsLayerRun *run, const QsActivation *operands, GError **error);
