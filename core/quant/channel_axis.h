/* Which axis of each activation holds its channels. */
#pragma once

#include "core/model/model.h"

typedef enum {
    QS_CHANNELS_UNKNOWN,
    QS_CHANNELS_SECOND,
    QS_CHANNELS_SECOND_LAST,
    QS_CHANNELS_LAST,
} QsChannelPlace;

/* Per value: the axis that a multiplying reader sums over, else the producer's channels. The caller
 * frees it. */
QsChannelPlace *qs_channel_places(const QsModel *model);

/* QS_NONE where the rank has no such axis. */
int qs_channel_axis(QsChannelPlace place, int rank);
