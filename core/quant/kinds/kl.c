/* Entropy calibration, as in TensorRT (Migacz, 2017). The grid that loses least information: the
 * Kullback-Leibler divergence between a fine histogram, with the clipped values piled at its ends,
 * and the same histogram flattened within each step. Exact zeros are left out, since every grid
 * keeps them. */
#include "core/quant/kinds/kind.h"
#include "core/quant/kinds/search.h"

#include <math.h>

enum { BINS = 2048 }; /* as in the published method: eight to each 8-bit step */

typedef struct {
    double count;
    double occupied;    /* bins that are not empty */
    double information; /* of count * log(count) */
} Sums;

typedef struct {
    double low, bins_per_unit;
    Sums before[BINS + 1];
} Reference;

/* Over all that lies below a position, which is counted in bins. */
static Sums sums_before(const Reference *reference, double position)
{
    position = CLAMP(position, 0, BINS);
    int bin = MIN((int)position, BINS - 1);
    const Sums *from = &reference->before[bin], *to = from + 1;
    double part = position - bin;
    return (Sums){.count = from->count + part * (to->count - from->count),
                  .occupied = from->occupied + part * (to->occupied - from->occupied),
                  .information = from->information + part * (to->information - from->information)};
}

/* What piling the clipped values onto one bin of the step between from and to adds. */
static double clipping_cost(const Reference *reference, double from, double to, double clipped)
{
    Sums start = sums_before(reference, from), end = sums_before(reference, to);
    double occupied = end.occupied - start.occupied;
    /* An empty step would cost infinitely much; it is taken to hold half a value. */
    double height = fmax(occupied > 0 ? (end.count - start.count) / occupied : 0, 0.5);
    return (height + clipped) * log1p(clipped / height);
}

static double divergence(const void *context, const QsGrid *grid)
{
    const Reference *reference = context;
    int steps = grid->highest - grid->lowest + 1;
    double width = grid->scale * reference->bins_per_unit;
    double start = (qs_grid_low(grid) - reference->low) * reference->bins_per_unit - width / 2;
    double end = start + steps * width;
    Sums last = sums_before(reference, start);
    double above = reference->before[BINS].count - sums_before(reference, end).count;
    double cost = clipping_cost(reference, start, start + width, last.count) +
                  clipping_cost(reference, end - width, end, above);
    /* Steps narrower than a bin flatten nothing. */
    for (int step = 1; width > 1 && step <= steps; step++) {
        Sums next = sums_before(reference, start + step * width);
        double count = next.count - last.count, occupied = next.occupied - last.occupied;
        if (occupied > 1 && count > 0)
            cost += fmax(next.information - last.information - count * log(count / occupied), 0);
        last = next;
    }
    return cost;
}

static QsGrid choose(const QsDistribution *distribution, const QsGridRule *rule)
{
    QsDistribution non_zero = *distribution;
    non_zero.zeros = 0;
    double low = fmin(distribution->min, 0), high = fmax(distribution->max, 0);
    double counts[BINS];
    qs_distribution_rebin(&non_zero, low, high, counts, BINS);

    g_autofree Reference *reference = g_new(Reference, 1);
    reference->low = low;
    reference->bins_per_unit = BINS / (high - low);
    Sums sums = reference->before[0] = (Sums){0};
    for (int i = 0; i < BINS; i++) {
        if (counts[i] > 0) {
            sums.count += counts[i];
            sums.occupied++;
            sums.information += counts[i] * log(counts[i]);
        }
        reference->before[i + 1] = sums;
    }
    /* Least absolute error clips equally many values at either end, which suits this cost too. */
    QsRoundedValues source = {.norm = QS_NORM_ABSOLUTE, .distribution = distribution};
    return qs_search_grid(&source, rule, divergence, reference);
}

const QsRangeKind qs_kind_kl = {choose};
