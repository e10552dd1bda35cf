#include "core/quant/loss.h"

#include "core/base/channels.h"

#include <math.h>

double qs_loss_sqnr_db(QsLoss loss)
{
    if (loss.noise <= 0)
        return QS_SQNR_CAP_DB;
    if (loss.signal <= 0)
        return -QS_SQNR_CAP_DB;
    double db = 10 * log10(loss.signal / loss.noise);
    return CLAMP(db, -QS_SQNR_CAP_DB, QS_SQNR_CAP_DB);
}

double qs_loss_l2(QsLoss loss)
{
    if (loss.noise <= 0)
        return 0;
    double largest = pow(10, QS_SQNR_CAP_DB / 20);
    return loss.signal > 0 ? fmin(sqrt(loss.noise / loss.signal), largest) : largest;
}

void qs_loss_count(QsLoss *sum, double actual, double expected)
{
    if (!isfinite(expected))
        return;
    sum->signal += expected * expected;
    sum->noise += isfinite(actual) ? (actual - expected) * (actual - expected) : QS_TOTAL_LOSS;
}

void qs_loss_by_channel(const QsTensor *actual, const QsTensor *expected, int axis, QsLoss *sums)
{
    QsChannels channels = qs_channels_of(expected, axis);
    const float *got = actual->data, *wanted = expected->data;
    for (int64_t outer = 0; outer < channels.outer; outer++)
        for (int64_t channel = 0; channel < channels.count; channel++)
            for (int64_t inner = 0; inner < channels.inner; inner++)
                qs_loss_count(&sums[channel], *got++, *wanted++);
}
