#include "core/metrics/rows.h"

#include "core/base/channels.h"
#include "core/graph/graph.h"

#include <math.h>

enum {
    EXCUSED_ONE_IN = 3,
    MISCOUNTED_ONE_IN = 10, /* rows that change places leave the count alone, so it is steadier */
    MOST_WORK = 1 << 22,    /* differences taken; past that, one row speaks for its neighbours */
};

typedef struct {
    float *data;
    int64_t count, width, inner;
} SelectedRows;

static SelectedRows rows_of(const QsTensor *tensor, int axis)
{
    QsChannels fields = qs_channels_of(tensor, axis < tensor->shape.rank ? axis : QS_NONE);
    return (SelectedRows){.data = tensor->data,
                          .count = fields.outer * fields.inner,
                          .width = fields.count,
                          .inner = fields.inner};
}

static float *cell(const SelectedRows *rows, int64_t row, int64_t field)
{
    return rows->data + (row / rows->inner * rows->width + field) * rows->inner + row % rows->inner;
}

int64_t qs_row_count(const QsTensor *tensor, int axis)
{
    return rows_of(tensor, axis).count;
}

typedef struct {
    int64_t row, partner; /* the partner is QS_NONE where there is none */
    double distance;
} Pair;

static int nearer_first(const void *a, const void *b)
{
    const Pair *x = a, *y = b;
    return x->distance != y->distance ? (x->distance > y->distance) - (x->distance < y->distance)
                                      : (x->row > y->row) - (x->row < y->row);
}

/* Each field counts by its own size, so that scores have a say beside pixels. */
static double *field_weights(const SelectedRows *rows)
{
    double *weights = g_new0(double, rows->width);
    for (int64_t field = 0; field < rows->width; field++) {
        double energy = 0;
        for (int64_t row = 0; row < rows->count; row++) {
            double value = *cell(rows, row, field);
            energy += isfinite(value) ? value * value : 0;
        }
        weights[field] = energy > 0 ? 1 / energy : 0;
    }
    return weights;
}

static Pair nearest(const SelectedRows *got, const SelectedRows *wanted, int64_t row,
                    const double *weights)
{
    Pair best = {.row = row, .partner = QS_NONE, .distance = INFINITY};
    const float *own = cell(wanted, row, 0);
    for (int64_t other = 0; got->width == wanted->width && other < got->count; other++) {
        const float *theirs = cell(got, other, 0);
        double distance = 0;
        for (int64_t field = 0; field < wanted->width && distance < best.distance; field++) {
            double value = own[field * wanted->inner], gap = theirs[field * got->inner] - value;
            distance += isfinite(value) ? weights[field] * gap * gap : 0;
        }
        if (distance < best.distance)
            best = (Pair){.row = row, .partner = other, .distance = distance};
    }
    return best;
}

QsTensor *qs_rows_align(const QsTensor *actual, const QsTensor *expected, int axis, GError **error)
{
    QsTensor *aligned = qs_tensor_new(QS_FLOAT32, &expected->shape, error);
    if (!aligned || expected->count == 0)
        return aligned;
    SelectedRows got = rows_of(actual, axis), wanted = rows_of(expected, axis);
    SelectedRows made = rows_of(aligned, axis);
    int64_t step = 1 + (int64_t)((double)wanted.count * (double)actual->count / MOST_WORK);
    int64_t count = (wanted.count + step - 1) / step;
    g_autofree double *weights = field_weights(&wanted);
    g_autofree Pair *pairs = g_new(Pair, count);
    for (int64_t i = 0; i < count; i++)
        pairs[i] = nearest(&got, &wanted, i * step, weights);
    qsort(pairs, (size_t)count, sizeof *pairs, nearer_first);
    int64_t kept = count - (count + 1) / EXCUSED_ONE_IN;
    for (int64_t i = 0; i < count; i++) {
        /* An excused row is charged as the worst of the others. */
        const Pair *pair = &pairs[MIN(i, kept - 1)];
        for (int64_t field = 0; field < wanted.width; field++) {
            float own = *cell(&wanted, pair->row, field);
            float theirs = pair->partner == QS_NONE ? 0 : *cell(&got, pair->partner, field);
            float gap = isfinite(own) ? theirs - own : 0;
            for (int64_t row = pairs[i].row; row < MIN(pairs[i].row + step, wanted.count); row++)
                *cell(&made, row, field) = *cell(&wanted, row, field) + gap;
        }
    }
    return aligned;
}

static int ascending(const void *a, const void *b)
{
    QsKey x = *(const QsKey *)a, y = *(const QsKey *)b;
    return (x > y) - (x < y);
}

static QsKey *sorted_keys(const SelectedRows *rows)
{
    QsKey *keys = g_new0(QsKey, rows->count + 1);
    for (int64_t row = 0; row < rows->count; row++)
        for (int64_t field = 0; field < rows->width; field++)
            keys[row] = qs_key_mix(keys[row], (uint64_t)llrintf(*cell(rows, row, field)));
    qsort(keys, (size_t)rows->count, sizeof *keys, ascending);
    return keys;
}

int64_t qs_rows_missing(const QsTensor *actual, const QsTensor *expected, int axis)
{
    SelectedRows got = rows_of(actual, axis), wanted = rows_of(expected, axis);
    g_autofree QsKey *theirs = sorted_keys(&got), *own = sorted_keys(&wanted);
    int64_t missing = wanted.count;
    for (int64_t i = 0, k = 0; i < wanted.count && k < got.count;) {
        int order = ascending(&own[i], &theirs[k]);
        missing -= order == 0;
        i += order <= 0;
        k += order >= 0;
    }
    return MAX(missing - (wanted.count + 1) / EXCUSED_ONE_IN, 0);
}

int64_t qs_rows_miscounted(const QsTensor *actual, const QsTensor *expected, int axis)
{
    int64_t got = qs_row_count(actual, axis), wanted = qs_row_count(expected, axis);
    int64_t excused = (MIN(got, wanted) + MISCOUNTED_ONE_IN - 1) / MISCOUNTED_ONE_IN;
    return MAX(ABS(got - wanted) - excused, 0);
}
