/* No task: the outputs' SQNR, which the judge always measures, is the whole verdict. */
#include "core/metrics/tasks/metric.h"

const QsMetric qs_metric_sqnr = {.name = "sqnr", .measure = "SQNR"};
