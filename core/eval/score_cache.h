/* The scores of variants that were tried before, sample by sample. */
#pragma once

#include "core/metrics/score.h"

typedef struct QsScoreCache QsScoreCache;

/* width is the number of scores in an outcome. */
QsScoreCache *qs_score_cache_new(int width);
void qs_score_cache_free(QsScoreCache *score_cache);

/* variant is the key of what was run. */
static inline QsKey qs_score_cache_key(QsKey variant, int sample)
{
    return qs_key_mix(variant, (uint64_t)sample);
}

/* Copies the outcome to scores, if it is known. */
bool qs_score_cache_get(const QsScoreCache *score_cache, QsKey key, QsScore *scores);
void qs_score_cache_put(QsScoreCache *score_cache, QsKey key, const QsScore *scores);

/* For this build of the program alone. Bytes of another length are passed over. */
GBytes *qs_score_cache_save(const QsScoreCache *score_cache);
void qs_score_cache_restore(QsScoreCache *score_cache, GBytes *saved);
