/* The pictures of the HTML report, as inline SVG. */
#pragma once

#include "core/tune/tuning.h"
#include "views/report/document.h"

/* Own error, total error and impact along the model. */
void qs_chart_depth(QsDocument *document, const QsResult *result);
/* The headline's error against the steps of a model with state. */
void qs_chart_drift(QsDocument *document, const QsResult *result);
/* The activations of the worst layers, or of all that add error, with their clip ranges. */
void qs_chart_histograms(QsDocument *document, const QsResult *result, bool all);
void qs_chart_curve(QsDocument *document, const QsTuning *tuning);
