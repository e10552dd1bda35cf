#pragma once

#include "core/metrics/sample_view.h"
#include "views/report/document.h"

/* The worst samples with both runs' answers, for the HTML report. views holds QsSampleView. */
void qs_gallery(QsDocument *document, const GPtrArray *views);
