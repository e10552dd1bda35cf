#include "core/metrics/score.h"

#include <math.h>

void qs_score_count(QsScore *score, int64_t misses, int64_t total)
{
    score->misses = misses;
    score->loss = (QsLoss){misses ? pow((double)misses, 2) / (double)total : 0, (double)total};
}

/* What adds up over the samples. */
static double summand(const QsScore *score)
{
    return score->misses ? (double)score->misses : score->loss.noise;
}

void qs_score_close(QsScore *score)
{
    score->samples = 1;
    score->noise_squares = summand(score) * summand(score);
    score->signal_squares = score->loss.signal * score->loss.signal;
    score->noise_by_signal = summand(score) * score->loss.signal;
    score->noise_roots = sqrt(score->loss.noise);
}

void qs_scores_add(QsScore *sums, const QsScore *more, int count)
{
    for (const QsScore *end = more + count; more < end; more++, sums++) {
        sums->samples += more->samples;
        qs_loss_add(&sums->loss, more->loss);
        if ((sums->misses += more->misses))
            qs_score_count(sums, sums->misses, (int64_t)sums->loss.signal);
        sums->energy += more->energy;
        sums->max_abs_error = fmax(sums->max_abs_error, more->max_abs_error);
        sums->items += more->items;
        sums->agreed += more->agreed;
        sums->labelled += more->labelled;
        sums->fp32_correct += more->fp32_correct;
        sums->quantized_correct += more->quantized_correct;
        sums->noise_squares += more->noise_squares;
        sums->signal_squares += more->signal_squares;
        sums->noise_by_signal += more->noise_by_signal;
        sums->noise_roots += more->noise_roots;
        sums->repeats += more->repeats;
    }
}

void qs_scores_add_alike(QsScore *sums, const QsScore *more, int count, int alike)
{
    for (int i = 0; i < count; i++) {
        QsScore score = more[i];
        score.noise_squares *= alike;
        score.signal_squares *= alike;
        score.noise_by_signal *= alike;
        score.repeats = score.samples * (1 - 1.0 / alike);
        qs_scores_add(&sums[i], &score, 1);
    }
}

int qs_score_distinct(const QsScore *score)
{
    return score->samples - (int)lround(score->repeats);
}

double qs_score_cosine(const QsScore *score)
{
    if (score->loss.noise <= 0)
        return 1;
    double lengths = sqrt(score->loss.signal) * sqrt(score->energy);
    if (!(lengths > 0) || score->loss.noise >= QS_TOTAL_LOSS)
        return 0;
    double cosine = (score->loss.signal + score->energy - score->loss.noise) / (2 * lengths);
    return CLAMP(cosine, -1, 1);
}

/* The delta method, on the logarithm of a ratio of two sums. */
double qs_score_error_db(const QsScore *score)
{
    double noise = summand(score), signal = score->loss.signal, count = qs_score_distinct(score);
    double variance = score->noise_squares / noise / noise -
                      2 * score->noise_by_signal / noise / signal +
                      score->signal_squares / signal / signal;
    if (count < 2 || !isfinite(variance) || variance <= 0)
        return 0;
    return (score->misses ? 20 : 10) / G_LN10 * sqrt(variance * count / (count - 1));
}

/* Student's t for 95%. */
static double quantile_of(const QsScore *score)
{
    static const double student[] = {12.706, 4.303, 3.182, 2.776};
    int freedom = MAX(qs_score_distinct(score) - 1, 1);
    return freedom <= (int)G_N_ELEMENTS(student) ? student[freedom - 1]
                                                 : 1.96 + 2.37 / freedom + 3.3 / freedom / freedom;
}

double qs_score_margin_db(const QsScore *score)
{
    return quantile_of(score) * qs_score_error_db(score);
}

double qs_score_ratio_error(const QsScore *score)
{
    return qs_score_error_db(score) * G_LN10 / 10 * score->loss.noise / score->loss.signal;
}

double qs_score_ratio_margin(const QsScore *score)
{
    return quantile_of(score) * qs_score_ratio_error(score);
}
