#include "core/data/scenes.h"

#include <math.h>
#include <stdlib.h>

enum {
    WIDTH = 128, /* of a sketch; its distances are then good to about 6% */
    STRIDE = 16, /* unlike samples are mostly told apart by so many of its sums */
    SIGNS = 4096,
    PROBES = 509, /* elements that the contrast is taken from */
    PAIRS = 256,  /* that the usual distance is taken from */
};
/* Past this many comparisons, a sample meets only its neighbours in sorted order. */
#define MOST_COMPARISONS 3e7

/* Distances are shares of a sample's contrast. Sensor noise and recompression stay within the
 * first, and a small movement within the second. Short vectors come close by chance, so both limits
 * shrink with the number of elements. */
#define COPY_DISTANCE(elements) fmin(0.05, 0.0025 * (elements))
#define FRAME_DISTANCE(elements) fmin(0.25, 0.003 * sqrt(elements))
/* Frames must also be this much closer than is usual in the set, since distinct samples can share a
 * background. */
#define FRAME_OF_USUAL 0.5

typedef struct {
    QsKey shape;
    int64_t elements;
    double contrast;   /* the length that distances are compared with */
    float low, high;   /* of the finite elements and 0 */
    float sums[WIDTH]; /* of the elements under random signs */
} InputSketch;

struct QsSketch {
    int count;
    InputSketch inputs[];
};

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static float quantile(float *values, int count, double share)
{
    qsort(values, (size_t)count, sizeof *values, compare_floats);
    return values[(int)(share * (count - 1) + 0.5)];
}

static float finite_or_zero(float value)
{
    return isfinite(value) ? value : 0;
}

/* How far the elements lie from their median. Padding is left out, and a quantile keeps a few large
 * features from hiding the rest. */
static double contrast_of(const float *values, int64_t count)
{
    float probes[PROBES];
    int taken = (int)MIN(count, PROBES), active = 0;
    for (int i = 0; i < taken; i++)
        probes[i] = finite_or_zero(values[count > PROBES ? qs_key_mix(0, i) % count : (QsKey)i]);
    float median = taken ? quantile(probes, taken, 0.5) : 0;
    for (int i = 0; i < taken; i++)
        if (probes[i] != median)
            probes[active++] = fabsf(probes[i] - median);
    return active ? quantile(probes, active, 0.9) * sqrt((double)count * active / taken) : 0;
}

static void add_up(const float *values, int64_t count, InputSketch *sketch)
{
    static float signs[SIGNS + WIDTH];
    static gsize made;
    if (g_once_init_enter(&made)) {
        for (int i = 0; i < SIGNS + WIDTH; i++)
            signs[i] = qs_key_mix(1, i) & 1 ? 1 : -1;
        g_once_init_leave(&made, 1);
    }
    float *sums = sketch->sums, low = 0, high = 0;
    for (int64_t first = 0; first < count; first += WIDTH) {
        const float *sign = signs + qs_key_mix(2, first) % SIGNS;
        int width = (int)MIN(WIDTH, count - first);
#pragma omp simd reduction(min : low) reduction(max : high)
        for (int i = 0; i < width; i++) {
            float value = finite_or_zero(values[first + i]);
            sums[i] += sign[i] * value;
            low = MIN(low, value);
            high = MAX(high, value);
        }
    }
    sketch->low = low;
    sketch->high = high;
}

/* Row-major. Wide integers are tokens or indices, where a near number means nothing, so each gets
 * an arbitrary value. */
static QsTensor *as_floats(const QsTensor *input, GError **error)
{
    g_autoptr(QsTensor) ordered = qs_tensor_row_major(input, error);
    if (!ordered || (input->type != QS_INT32 && input->type != QS_INT64))
        return ordered ? qs_tensor_cast(ordered, QS_FLOAT32, error) : NULL;
    QsTensor *floats = qs_tensor_new(QS_FLOAT32, &input->shape, error);
    for (int64_t i = 0; floats && i < input->count; i++)
        ((float *)floats->data)[i] = (uint16_t)qs_key_mix(3, qs_tensor_int_at(ordered, i));
    return floats;
}

QsSketch *qs_sketch_new(QsTensor *const *inputs, int count, GError **error)
{
    g_autofree QsSketch *sketch = g_malloc0(sizeof *sketch + count * sizeof(InputSketch));
    sketch->count = count;
    for (int i = 0; i < count; i++) {
        g_autoptr(QsTensor) floats = as_floats(inputs[i], error);
        if (!floats)
            return NULL;
        sketch->inputs[i] = (InputSketch){
            .shape = qs_key_bytes(0, floats->shape.dims, floats->shape.rank * sizeof(int64_t)),
            .elements = floats->count,
            .contrast = contrast_of(floats->data, floats->count),
        };
        add_up(floats->data, floats->count, &sketch->inputs[i]);
    }
    return g_steal_pointer(&sketch);
}

/* Stops counting once it is past the limit. */
static double distance(const InputSketch *a, const InputSketch *b, double limit)
{
    double squares = 0;
    for (int first = 0; first < WIDTH && squares <= limit * limit; first += STRIDE) {
#pragma omp simd reduction(+ : squares)
        for (int i = first; i < first + STRIDE; i++)
            squares += ((double)a->sums[i] - b->sums[i]) * ((double)a->sums[i] - b->sums[i]);
    }
    return sqrt(squares);
}

/* A short vector's sums are its features, each perhaps in a unit of its own. So three in four must
 * agree to a tenth, however small they are. */
static bool features_agree(const InputSketch *a, const InputSketch *b)
{
    int apart = 0;
    for (int i = 0; i < a->elements; i++)
        apart += fabsf(a->sums[i] - b->sums[i]) > 0.1F * fabsf(a->sums[i]);
    return 4 * apart <= a->elements;
}

/* A few elements far outside the other's range move no distance, but they are what clips. */
static bool extremes_agree(const InputSketch *a, const InputSketch *b)
{
    float slack = fminf(a->high - a->low, b->high - b->low) / 4;
    return fabsf(a->low - b->low) <= slack && fabsf(a->high - b->high) <= slack;
}

/* reaches holds, per input, the distance within which each sample has its near-copies. */
static bool are_near(const QsSketch *a, const QsSketch *b, const double *a_reaches,
                     const double *b_reaches)
{
    for (int i = 0; i < a->count; i++) {
        const InputSketch *first = &a->inputs[i], *second = &b->inputs[i];
        double limit = MIN(a_reaches[i], b_reaches[i]);
        if (first->shape != second->shape || !extremes_agree(first, second) ||
            !(distance(first, second, limit) <= limit) ||
            (first->elements <= WIDTH && !features_agree(first, second)))
            return false;
    }
    return true;
}

/* The upper quartile, which lies between scenes even if there are only two. */
static double usual_distance(const QsSketch *const *sketches, int count, int input)
{
    float distances[PAIRS];
    for (int i = 0; i < PAIRS; i++)
        distances[i] = finite_or_zero(
            (float)distance(&sketches[qs_key_mix(4, i) % count]->inputs[input],
                            &sketches[qs_key_mix(5, i) % count]->inputs[input], INFINITY));
    return quantile(distances, PAIRS, 0.75);
}

static double *find_reaches(const QsSketch *const *sketches, int count)
{
    int inputs = sketches[0]->count;
    double *reaches = g_new(double, (size_t)count *inputs + 1);
    for (int input = 0; input < inputs; input++) {
        double most = FRAME_OF_USUAL * usual_distance(sketches, count, input);
        for (int i = 0; i < count; i++) {
            const InputSketch *own = &sketches[i]->inputs[input];
            double elements = (double)own->elements;
            reaches[(size_t)i * inputs + input] =
                fmax(COPY_DISTANCE(elements) * own->contrast,
                     fmin(FRAME_DISTANCE(elements) * own->contrast, most));
        }
    }
    return reaches;
}

typedef struct {
    float key; /* first, for compare_floats; near-copies have near keys */
    int sample;
} Place;

static Place *sort_samples(const QsSketch *const *sketches, int count)
{
    Place *places = g_new(Place, count);
    for (int i = 0; i < count; i++) {
        float key = 0;
        for (int input = 0; input < sketches[i]->count; input++)
            for (int k = 0; k < WIDTH; k++)
                key += sketches[i]->inputs[input].sums[k];
        places[i] = (Place){.key = finite_or_zero(key), .sample = i};
    }
    qsort(places, (size_t)count, sizeof *places, compare_floats);
    return places;
}

/* Follows the links, each to an earlier sample of the scene, and shortens them. */
static int first_of_scene(int *links, int sample)
{
    for (; links[sample] != sample; sample = links[sample])
        links[sample] = links[links[sample]];
    return sample;
}

int *qs_find_scenes(const QsSketch *const *sketches, int count)
{
    if (count == 0)
        return NULL;
    g_autofree double *reaches = find_reaches(sketches, count);
    g_autofree Place *places = sort_samples(sketches, count);
    int *links = g_new(int, count), neighbours = (int)(MOST_COMPARISONS / count) + 1;
    size_t inputs = (size_t)sketches[0]->count;
    for (int i = 0; i < count; i++)
        links[i] = i;
    for (int i = 0; i < count; i++) {
        for (int k = MAX(i - neighbours, 0); k < i; k++) {
            int a = places[i].sample, b = places[k].sample;
            int a_first = first_of_scene(links, a), b_first = first_of_scene(links, b);
            if (a_first != b_first &&
                are_near(sketches[a], sketches[b], reaches + a * inputs, reaches + b * inputs))
                links[MAX(a_first, b_first)] = MIN(a_first, b_first);
        }
    }
    for (int i = 0, scenes = 0; i < count; i++)
        links[i] = links[i] == i ? scenes++ : links[links[i]];
    return links;
}
