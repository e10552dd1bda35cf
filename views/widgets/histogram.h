/* A tensor's values, with the range that rounding keeps of them. */
#pragma once

#include "core/quant/quantizer.h"
#include "views/term/canvas.h"

typedef struct {
    const QsDistribution *values;
    QsQuantizer quantizer; /* marked [ ], if it has a format */
    QsQuantizer candidate; /* marked ( ), likewise */
    bool grid_is_stale;

    /* Dots show where the values lie once rounded: as in rounded if it is given, else by grid. */
    bool shows_rounded;
    const QsDistribution *rounded;

    bool linear; /* counts; else their logarithm */
    int zoom;    /* each step halves the range in view, toward 0 */
} QsHistogramPlot;

/* The last two rows are the axis and its labels. */
void qs_histogram_draw(const QsHistogramPlot *histogram, QsCanvas *canvas, QsRect area);
