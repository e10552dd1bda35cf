/* What an interrupted report still shows. */
#pragma once

#include "app/console.h"
#include "app/setup.h"

#include <stdio.h>

/* Evaluates the setup's config. If that is interrupted, it frees the bar, prints the figures so far
 * to the stream and fails. They are always text, so that no program takes them for a report. */
QsResult *qs_evaluate_or_show_partial(const QsSetup *setup, QsAnalysis analysis, FILE *stream,
                                      QsBar **bar, GError **error);
