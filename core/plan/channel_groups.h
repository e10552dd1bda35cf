/* Which channels of which tensors must share one equalization factor, and how large it may be.
 *
 * A factor that is folded into a layer's weights travels on through ReLU, pooling, Add, Concat and
 * their like, until multiplying layers undo it. All the channels that it reaches form a group. A
 * group that touches anything else, such as a Sigmoid or an output of the model, is fixed at 1. */
#pragma once

#include "core/plan/draft.h"

typedef struct QsChannelGroups QsChannelGroups;

/* The planner's profiles must have been gathered. */
QsChannelGroups *qs_channel_groups_new(const QsDraft *draft);
void qs_channel_groups_free(QsChannelGroups *groups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsChannelGroups, qs_channel_groups_free)

/* Whether any of the value's channels can have a factor other than 1. */
bool qs_channel_groups_is_free(QsChannelGroups *groups, int value);

/* A reader's wish, one factor per channel. False if all of the value's channels are fixed. */
bool qs_channel_groups_request(QsChannelGroups *groups, int value, const float *factors);

/* Fills in the factors of a free value, once all wishes are in. */
void qs_channel_groups_factors(QsChannelGroups *groups, int value, float *factors);

/* Whether the layer can divide its weights by a factor for each channel of its data. */
bool qs_draft_undoes_factors(const QsDraft *draft, int index, QsWeightMatrix *matrix);
