/* DNNLOWP's greedy form of l2: trims whichever tail is thinner until the squared error rises. */
#include "core/quant/kinds/kind.h"
#include "core/quant/kinds/search.h"

/* A trim drops at least this share of the values, and this share of the range. */
#define LEAST_SHARE 1e-5
#define LEAST_SPAN (1.0 / 256)

/* The bin that an end of the range would move to, going in the direction of step. */
static int next_end(const QsDistribution *distribution, int from, int step, int limit, double span)
{
    const QsBin *bins = distribution->bins;
    double dropped = 0;
    int end = from;
    while (end != limit && (dropped < LEAST_SHARE * distribution->count ||
                            step * ((double)bins[end].low - bins[from].low) < LEAST_SPAN * span)) {
        dropped += bins[end].count;
        end += step;
    }
    return end;
}

static QsGrid choose(const QsDistribution *distribution, const QsGridRule *rule)
{
    /* Such grids have no two ends to trim apart. */
    if (rule->symmetric || rule->centred || rule->power_of_two)
        return qs_kind_l2.choose(distribution, rule);

    const QsBin *bins = distribution->bins;
    QsRoundedValues source = {.norm = QS_NORM_SQUARED, .distribution = distribution};
    QsGrid best = qs_kind_min_max.choose(distribution, rule);
    double best_error = qs_rounding_error(&source, &best);
    for (int first = 0, last = distribution->bin_count - 1; first < last;) {
        double span = (double)bins[last].high - bins[first].low;
        /* An end at or past zero is fixed, since every grid holds zero. */
        int left = bins[first].low < 0 ? next_end(distribution, first, 1, last, span) : first;
        int right = bins[last].high > 0 ? next_end(distribution, last, -1, first, span) : last;
        if (right == last ||
            (double)bins[left].low - bins[first].low > (double)bins[last].high - bins[right].high)
            first = left;
        else
            last = right;
        QsGrid grid = qs_grid_from_range(bins[first].low, bins[last].high, rule);
        double error = qs_rounding_error(&source, &grid);
        if (error >= best_error)
            break;
        best = grid;
        best_error = error;
    }
    return best;
}

static QsGrid choose_for_values(const float *values, int64_t count, const QsGridRule *rule)
{
    if (rule->symmetric || rule->centred || rule->power_of_two)
        return qs_kind_l2.choose_for_values(values, count, rule);
    QsDistribution distribution = qs_distribution_of_values(values, count);
    QsGrid grid = qs_grid_choose(&distribution, rule);
    qs_distribution_clear(&distribution);
    return grid;
}

const QsRangeKind qs_kind_l2_approx = {choose, choose_for_values};
