#include "core/quant/kinds/search.h"

#include "core/quant/extremes.h"

#include <float.h>
#include <math.h>

enum {
    MAX_OCTAVES = 24,
    STEPS_PER_OCTAVE = 4,
    SCAN_POINTS = 32, /* on each side of the best coarse scale, since the cost is ragged */
    ZOOM_POINTS = 4,  /* on each side, in each later round */
};

/* Clipping only grows as the scale shrinks, so a cost this far above the best stays above it. */
#define HOPELESS_RATIO 3.0

typedef struct {
    const QsRoundedValues *source;
    QsGridCost cost;
    const void *context;
    QsExtremes extremes;
    bool zero_point_is_free;
    QsGrid widest, best;
    double best_cost;
} Search;

/* The error is convex in the zero point, and least between those that just reach either end. */
static void place_zero_point(const Search *search, QsGrid *grid)
{
    double reaching_low = grid->lowest - (double)search->extremes.low / grid->scale;
    double reaching_high = grid->highest - (double)search->extremes.high / grid->scale;
    int first = (int)CLAMP(floor(fmin(reaching_low, reaching_high)), grid->lowest, grid->highest);
    int last = (int)CLAMP(ceil(fmax(reaching_low, reaching_high)), grid->lowest, grid->highest);
    while (first < last) {
        grid->zero_point = first + (last - first) / 2;
        if (qs_rounding_error_falls(search->source, grid))
            first = grid->zero_point + 1;
        else
            last = grid->zero_point;
    }
    grid->zero_point = first;
}

/* Returns the scale's cost. */
static double try_scale(Search *search, double scale)
{
    if (scale > search->widest.scale || scale < FLT_MIN)
        return INFINITY;
    QsGrid grid = search->widest;
    grid.scale = (float)scale;
    if (search->zero_point_is_free)
        place_zero_point(search, &grid);
    if (isinf(qs_grid_low(&grid)) || isinf(qs_grid_high(&grid)))
        return search->best_cost;
    double cost = search->cost(search->context, &grid);
    if (cost < search->best_cost) {
        search->best_cost = cost;
        search->best = grid;
    }
    return cost;
}

static void try_around_best(Search *search, double octaves_apart, int points)
{
    double ratio = exp2(octaves_apart), above = search->best.scale, below = above;
    for (int i = 0; i < points; i++) {
        try_scale(search, above *= ratio);
        try_scale(search, below /= ratio);
    }
}

QsGrid qs_search_grid(const QsRoundedValues *source, const QsGridRule *rule, QsGridCost cost,
                      const void *context)
{
    Search search = {.source = source, .cost = cost, .context = context};
    search.extremes = source->distribution
                          ? (QsExtremes){source->distribution->min, source->distribution->max}
                          : qs_extremes_of(source->values, source->count);
    search.zero_point_is_free = !rule->centred && search.extremes.low < 0 &&
                                (search.extremes.high <= 0 || !rule->symmetric);
    search.best = search.widest =
        qs_grid_from_range(search.extremes.low, search.extremes.high, rule);
    search.best_cost = cost(context, &search.best);
    if (search.best_cost <= 0)
        return search.best;

    int per_octave = rule->power_of_two ? 1 : STEPS_PER_OCTAVE;
    for (int step = 1; step <= MAX_OCTAVES * per_octave; step++) {
        double found = try_scale(&search, search.widest.scale * exp2(-(double)step / per_octave));
        if (found > HOPELESS_RATIO * search.best_cost)
            break;
    }
    if (rule->power_of_two)
        return search.best;

    /* Zooms in until the next scale would move the range's end by a fraction of a step. */
    double apart = 1.0 / (STEPS_PER_OCTAVE * SCAN_POINTS);
    try_around_best(&search, apart, SCAN_POINTS);
    for (int bits = 6; bits <= rule->bits; bits += 2) {
        apart /= ZOOM_POINTS;
        try_around_best(&search, apart, ZOOM_POINTS - 1);
    }
    return search.best;
}

static double error_cost(const void *source, const QsGrid *grid)
{
    return qs_rounding_error(source, grid);
}

QsGrid qs_search_least_error(const QsDistribution *distribution, const QsGridRule *rule,
                             QsNorm norm)
{
    QsRoundedValues source = {.norm = norm, .distribution = distribution};
    return qs_search_grid(&source, rule, error_cost, &source);
}

QsGrid qs_search_least_error_of_values(const float *values, int64_t count, const QsGridRule *rule,
                                       QsNorm norm)
{
    /* Zeros cost nothing on any grid, so they stand in for what is not finite. */
    g_autofree float *finite = g_new(float, count);
    for (int64_t i = 0; i < count; i++)
        finite[i] = fabsf(values[i]) <= FLT_MAX ? values[i] : 0;
    QsRoundedValues source = {.norm = norm, .values = finite, .count = count};
    return qs_search_grid(&source, rule, error_cost, &source);
}
