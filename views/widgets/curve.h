/* Accuracy against cost. */
#pragma once

#include "core/tune/tuning.h"
#include "views/term/canvas.h"

/* goal_db, unless it is NaN, is drawn as a line. */
void qs_curve_draw(const QsTuning *tuning, int selected, double goal_db, QsCanvas *canvas,
                   QsRect area);
