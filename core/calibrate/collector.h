/* Gathers a calibration. Each of the workers calls from its own thread, one sample at a time. */
#pragma once

#include "core/data/dataset.h"
#include "core/quant/calibration.h"

typedef struct QsCollector QsCollector;

/* earlier, which may be NULL, covers some of the dataset's samples, known by digest. The result is
 * as if all had been run. Borrows its arguments. */
QsCollector *qs_collector_new(const QsModel *model, const QsDataset *dataset,
                              const QsCalibration *earlier, int workers);
bool qs_collector_needs(const QsCollector *collector, int sample);
/* Called for every value computed, of any type and memory order; inside a loop, once per trip. */
void qs_collector_add(QsCollector *collector, int worker, int sample, int value,
                      const QsTensor *tensor);
void qs_collector_add_macs(QsCollector *collector, int worker, int layer, int64_t macs);
QsCalibration *qs_collector_finish(QsCollector *collector);
void qs_collector_free(QsCollector *collector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsCollector, qs_collector_free)
