#include "core/quant/histogram.h"

#include "core/base/simd.h"

#include <glib.h>
#include <math.h>
#include <string.h>

/* A magnitude's depth is how many floats lie above it in the histogram's octaves. Its bin is the
 * depth shifted by its tier's amount, plus the offset that makes the tiers meet. */
enum {
    MANTISSA_BITS = 23,
    INFINITE_BITS = 0x7f800000,
    FINE_SHIFT = 15,
    MEDIUM_SHIFT = 17,
    COARSE_SHIFT = 19,
    FIRST_MEDIUM_BIN = 3 * 256,
    FIRST_COARSE_BIN = FIRST_MEDIUM_BIN + 4 * 64,
    MEDIUM_OFFSET = FIRST_MEDIUM_BIN - 3 * 64,
    COARSE_OFFSET = FIRST_COARSE_BIN - 7 * 16,
    MAX_LENGTH = 2 * (COARSE_OFFSET + 255 * 16),
};

/* An increment must wait for the last one of the same counter. So neighbours go to different
 * copies of the table, and zeros, which are half of a ReLU's output, to many counters. */
enum {
    COPIES = 4,
    ZERO_SLOTS = 64,
    NON_FINITE_SLOT = ZERO_SLOTS,
    FIRST_BIN_SLOT = ZERO_SLOTS + 16,
    BLOCK = 1024,
};

struct QsBinCounter {
    uint32_t slots[COPIES][FIRST_BIN_SLOT + MAX_LENGTH]; /* zero between uses */
    uint64_t totals[FIRST_BIN_SLOT + MAX_LENGTH];
};

QS_INLINE int32_t bits_of(float number)
{
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static float float_of(int32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

QS_INLINE int32_t ceiling_of(int top)
{
    return ((top + 1) << MANTISSA_BITS) - 1;
}

QS_INLINE int32_t bin_of(int32_t depth)
{
    int32_t fine = depth >> FINE_SHIFT, medium = (depth >> MEDIUM_SHIFT) + MEDIUM_OFFSET;
    int32_t finer = MIN(fine, medium), coarse = (depth >> COARSE_SHIFT) + COARSE_OFFSET;
    return MIN(finer, coarse);
}

/* The bits of the bin's largest magnitude; -1 for the bin after the last. */
static int32_t bin_ceiling(int top, int bin)
{
    if (bin < FIRST_MEDIUM_BIN)
        return ceiling_of(top) - (bin << FINE_SHIFT);
    if (bin < FIRST_COARSE_BIN)
        return ceiling_of(top) - ((bin - MEDIUM_OFFSET) << MEDIUM_SHIFT);
    return ceiling_of(top) - ((bin - COARSE_OFFSET) << COARSE_SHIFT);
}

int qs_histogram_top(QsExtremes extremes)
{
    if (extremes.low > extremes.high)
        return 0;
    return bits_of(fmaxf(fabsf(extremes.low), fabsf(extremes.high))) >> MANTISSA_BITS;
}

QsBinCounter *qs_bin_counter_new(void)
{
    return g_new0(QsBinCounter, 1);
}

/* Returns the last slot used. */
QS_VECTORIZED static int32_t find_slots(const float *values, int count, int32_t ceiling,
                                        int32_t *restrict slots)
{
    int32_t last = 0;
    for (int i = 0; i < count; i++) {
        int32_t bits = bits_of(values[i]), magnitude = bits & INT32_MAX;
        int32_t slot = FIRST_BIN_SLOT + 2 * bin_of(ceiling - magnitude) - (bits >> 31);
        int32_t zero = -(magnitude == 0), non_finite = -(magnitude >= INFINITE_BITS);
        slot = (slot & ~(zero | non_finite)) | (i & (ZERO_SLOTS - 1) & zero) |
               (NON_FINITE_SLOT & non_finite);
        slots[i] = slot;
        last = MAX(last, slot);
    }
    return last;
}

static void count_slots(QsBinCounter *counter, const int32_t *slots, int count)
{
    int i = 0;
    for (; i + COPIES <= count; i += COPIES)
        for (int copy = 0; copy < COPIES; copy++)
            counter->slots[copy][slots[i + copy]]++;
    for (; i < count; i++)
        counter->slots[0][slots[i]]++;
}

QS_VECTORIZED static void total_slots(QsBinCounter *counter, int count)
{
    for (int i = 0; i < count; i++) {
        uint64_t total = 0;
        for (int copy = 0; copy < COPIES; copy++)
            total += counter->slots[copy][i];
        counter->totals[i] = total;
    }
    for (int copy = 0; copy < COPIES; copy++)
        memset(counter->slots[copy], 0, (size_t)count * sizeof(uint32_t));
}

QsHistogram qs_bin_counter_count(QsBinCounter *counter, const float *values, int64_t count, int top)
{
    int32_t last = FIRST_BIN_SLOT - 1;
    for (int64_t first = 0; first < count; first += BLOCK) {
        int32_t slots[BLOCK];
        int size = (int)MIN(BLOCK, count - first);
        int32_t block_last = find_slots(values + first, size, ceiling_of(top), slots);
        last = MAX(last, block_last);
        count_slots(counter, slots, size);
    }
    int used = (last | 1) + 1;
    total_slots(counter, used);
    QsHistogram counted = {
        .top = top,
        .length = used - FIRST_BIN_SLOT,
        .counts = counter->totals + FIRST_BIN_SLOT,
        .non_finite = counter->totals[NON_FINITE_SLOT],
    };
    for (int i = 0; i < ZERO_SLOTS; i++)
        counted.zeros += counter->totals[i];
    return counted;
}

static void lengthen(QsHistogram *histogram, int length)
{
    if (length <= histogram->length)
        return;
    histogram->counts = g_renew(uint64_t, histogram->counts, length);
    memset(histogram->counts + histogram->length, 0,
           (size_t)(length - histogram->length) * sizeof(uint64_t));
    histogram->length = length;
}

static void add_count(QsHistogram *histogram, int32_t magnitude, int negative, uint64_t count)
{
    int bin = bin_of(ceiling_of(histogram->top) - magnitude);
    lengthen(histogram, 2 * bin + 2);
    histogram->counts[2 * bin + negative] += count;
}

QS_VECTORIZED static void add_counts(uint64_t *restrict to, const uint64_t *from, int length)
{
    for (int i = 0; i < length; i++)
        to[i] += from[i];
}

/* other's top is no higher. */
static void absorb(QsHistogram *histogram, const QsHistogram *other)
{
    histogram->zeros += other->zeros;
    histogram->non_finite += other->non_finite;
    if (histogram->top == other->top) {
        lengthen(histogram, other->length);
        add_counts(histogram->counts, other->counts, other->length);
        return;
    }
    for (int i = other->length - 1; i >= 0; i--)
        if (other->counts[i] > 0)
            add_count(histogram, bin_ceiling(other->top, i / 2), i % 2, other->counts[i]);
}

void qs_histogram_merge(QsHistogram *histogram, const QsHistogram *other)
{
    if (other->top > histogram->top) {
        QsHistogram raised = {.top = other->top};
        absorb(&raised, histogram);
        qs_histogram_clear(histogram);
        *histogram = raised;
    }
    absorb(histogram, other);
}

void qs_histogram_restore(QsHistogram *histogram, const QsDistribution *distribution)
{
    histogram->top = qs_histogram_top((QsExtremes){distribution->min, distribution->max});
    histogram->zeros = (uint64_t)distribution->zeros;
    for (int i = 0; i < distribution->bin_count; i++) {
        const QsBin *bin = &distribution->bins[i];
        int32_t inner = bits_of(fminf(fabsf(bin->low), fabsf(bin->high)));
        add_count(histogram, MIN(inner, ceiling_of(histogram->top)), bin->low < 0,
                  (uint64_t)bin->count);
    }
}

static void append_bin(QsDistribution *distribution, const QsHistogram *histogram, int index)
{
    if (histogram->counts[index] == 0)
        return;
    float outer = float_of(bin_ceiling(histogram->top, index / 2) + 1);
    float inner = float_of(bin_ceiling(histogram->top, index / 2 + 1) + 1);
    QsBin bin = {
        .low = fmaxf(index % 2 ? -outer : inner, distribution->min),
        .high = fminf(index % 2 ? -inner : outer, distribution->max),
        .count = (double)histogram->counts[index],
    };
    distribution->bins[distribution->bin_count++] = bin;
    distribution->count += bin.count;
}

QsDistribution qs_histogram_distribution(const QsHistogram *histogram, QsExtremes extremes)
{
    QsDistribution distribution = {0};
    if (extremes.low > extremes.high)
        return distribution;
    int occupied = 0;
    for (int i = 0; i < histogram->length; i++)
        occupied += histogram->counts[i] > 0;
    distribution.bins = g_new(QsBin, occupied);
    distribution.min = extremes.low;
    distribution.max = extremes.high;
    distribution.count = distribution.zeros = (double)histogram->zeros;
    for (int i = 1; i < histogram->length; i += 2)
        append_bin(&distribution, histogram, i);
    for (int i = histogram->length - 2; i >= 0; i -= 2)
        append_bin(&distribution, histogram, i);
    return distribution;
}

void qs_histogram_clear(QsHistogram *histogram)
{
    g_free(histogram->counts);
    *histogram = (QsHistogram){0};
}
