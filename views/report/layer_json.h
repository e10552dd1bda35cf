/* The layers of the JSON report. */
#pragma once

#include "core/analysis/detail.h"
#include "views/report/json.h"

/* Adds "layers". */
void qs_json_layers(cJSON *root, const QsResult *result, bool histograms);
/* Adds "detail". */
void qs_json_detail(cJSON *root, const QsDetail *detail);
