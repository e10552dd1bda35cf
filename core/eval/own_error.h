/* A layer's own error: the layer, quantized, on the fp32 run's inputs. */
#pragma once

#include "core/run/trace.h"

/* Whether the layer rounds anything itself. */
bool qs_plan_adds_error(const QsPlan *plan, int layer);

/* The layer's plan, but doing to its inputs what their producers did. It borrows from plan, apart
 * from its two arrays, which are freed by qs_own_plan_clear. */
QsLayerPlan qs_own_plan(const QsPlan *plan, int index);
void qs_own_plan_clear(QsLayerPlan *own);

/* Runs the plan on the operands of a run of the fp32 model, and adds its error to *loss. The first
 * output, in the model's own units, goes to *output unless that is NULL. */
bool qs_own_run(const QsLayerRun *reference, const QsLayerPlan *own, QsLoss *loss,
                QsTensor **output, GError **error);
