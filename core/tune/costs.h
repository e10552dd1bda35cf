/* What a config costs to run, as a share of the fp32 model. */
#pragma once

#include "core/eval/engine.h"
#include "core/tune/tuning.h"

typedef struct QsPrices QsPrices;

/* For latency it times the layers of in_bytes, a plan with all that can be in int8. */
QsPrices *qs_prices_new(const QsEngine *engine, QsCostKind kind, const QsPlan *in_bytes,
                        const QsProgress *progress, GError **error);
void qs_prices_free(QsPrices *prices);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsPrices, qs_prices_free)

/* Without the conversions around it. */
double qs_layer_price(const QsPrices *prices, int layer, const QsSettings *settings);
double qs_plan_price(const QsPrices *prices, const QsPlan *plan);
