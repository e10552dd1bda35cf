/* A run's picture and boxes in half blocks, which make two square pixels of each cell. */
#pragma once

#include "core/metrics/sample_view.h"
#include "views/term/canvas.h"

/* As large as fits the top left of the area. Returns the rows that it took. */
int qs_picture_draw(const QsAnswerView *answer, QsCanvas *canvas, QsRect area);
