/* Turns both runs' outputs on a sample into what people can look at. */
#pragma once

#include "core/metrics/sample_view.h"
#include "core/metrics/task.h"

/* Whether the task's samples have a picture, or answers that can be shown. */
bool qs_task_can_show(const QsTask *task);

/* Fills the view from the first item of the batch. recipe made the inputs of images, or is NULL. */
bool qs_task_show(const QsTask *task, const QsOutputPair *pair, const QsPreprocess *recipe,
                  QsSampleView *view, GError **error);
