/* Per-channel factors that move range from a layer's data into its weights, as in SmoothQuant (Xiao
 * et al., 2022), but with the exponents chosen per layer.
 *
 * A channel's factor is weight_reach^pull / data_reach^strength. A strength of 1 gives every
 * channel of the data the whole grid; pull does the same for the weights. Of a few such pairs, the
 * one wins whose rounding noise at the layer's output, worked out from the measured moments, is
 * least. */
#include "core/plan/smoothing.h"

#include "core/base/simd.h"
#include "core/plan/blocks.h"
#include "core/plan/profile.h"
#include "core/quant/extremes.h"

#include <math.h>

/* No channel is stretched more than this. One that is 84 dB below the loudest is all but dead, and
 * what would be stretched is mostly chance. */
#define MAX_STRETCH 16384.0F
/* A stronger setting clips more on unseen data, so it must gain 0.2 dB to win. */
#define WORTHWHILE 0.95
/* In standard deviations: the largest of a few thousand normal values. */
#define USUAL_PEAK 3.5
/* Two bits. A channel given more room than that would lose most of what it was stretched for. */
#define MAX_HEADROOM 4.0
/* A channel that showed n values gets this over the root of n of the median channel's reach as
 * extra room: all of it at 16 values, and a few percent at ten thousand. */
#define DOUBT 4.0
/* What compensated rounding leaves of the weights' noise, as a guess for all layers: it cancels
 * nearly all where the inputs move together, and none where they are independent. */
#define LEFT_BY_COMPENSATION 0.25

typedef struct {
    const QsSmoothing *smoothing;
    int64_t inputs, outputs;
    float *largest;                   /* per output and input channel of its group: over the taps */
    float *data_reach, *weight_reach; /* per input channel, at most 1 */
    double *gain;                     /* per input channel: how rounding noise reaches the output */
} ChannelExtremes;

/* Scales to at most 1. A channel that calibration never saw move is left as it is. */
static void normalize(float *reach, int64_t count)
{
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmaxf(largest, reach[i]);
    for (int64_t i = 0; i < count; i++)
        reach[i] = reach[i] > 0 ? fmaxf(reach[i] / largest, 1 / MAX_STRETCH) : 1;
}

QS_VECTORIZED static void setup_weights(ChannelExtremes *extremes)
{
    QsWeightMatrix layout = *extremes->smoothing->matrix, *matrix = &layout;
    g_autofree float *turned = qs_matrix_turn(matrix, extremes->smoothing->weights);
    g_autofree float *row = g_new(float, matrix->channels * matrix->taps);
    int64_t channels = matrix->channels, taps = matrix->taps;
    for (int64_t output = 0; output < extremes->outputs; output++) {
        int64_t first = qs_matrix_first_input(matrix, output);
        float *largest = extremes->largest + output * channels;
        double *gain = extremes->gain + first;
        qs_matrix_row(matrix, turned ? turned : extremes->smoothing->weights, output, row);
        for (int64_t tap = 0; tap < taps; tap++) {
#pragma omp simd
            for (int64_t channel = 0; channel < channels; channel++) {
                float weight = row[channel * taps + tap], known = largest[channel];
                largest[channel] = MAX(known, fabsf(weight));
                gain[channel] += (double)weight * weight;
            }
        }
        float top = qs_extremes_of(largest, channels).high;
        float unit = extremes->smoothing->settings->per_channel && top > 0 ? top : 1;
        float *reach = extremes->weight_reach + first;
#pragma omp simd
        for (int64_t channel = 0; channel < channels; channel++) {
            float known = reach[channel], share = largest[channel] / unit;
            reach[channel] = MAX(known, share);
        }
    }
    normalize(extremes->weight_reach, extremes->inputs);
}

/* A channel whose peak lies far out in its tail will be outdone on other samples, so it is not
 * stretched all the way. */
static float headroom(const QsSmoothing *smoothing, int channel)
{
    const QsProfile *profile = smoothing->profile;
    double mean = profile->sums[channel] / profile->count;
    double deviation = sqrt(fmax(profile->squares[channel] / profile->count - mean * mean, 0));
    double peak = fmax(smoothing->stats->channel_max[channel] - mean,
                       mean - smoothing->stats->channel_min[channel]);
    return deviation > 0 ? (float)CLAMP(sqrt(peak / deviation / USUAL_PEAK), 1, MAX_HEADROOM) : 1;
}

static void setup_data(ChannelExtremes *extremes)
{
    const QsValueStats *stats = extremes->smoothing->stats;
    for (int channel = 0; channel < extremes->inputs; channel++) {
        extremes->data_reach[channel] =
            fmaxf(fabsf(stats->channel_min[channel]), fabsf(stats->channel_max[channel]));
        extremes->gain[channel] *= qs_profile_nonzero_share(extremes->smoothing->profile, channel);
    }
    normalize(extremes->data_reach, extremes->inputs);
    g_autofree float *sorted =
        g_memdup2(extremes->data_reach, sizeof *sorted * (size_t)extremes->inputs);
    qs_sort_floats(sorted, extremes->inputs);
    const QsProfile *profile = extremes->smoothing->profile;
    for (int channel = 0; channel < extremes->inputs; channel++) {
        /* The fewer values a channel has shown, the more it is taken to be like the others. */
        double doubt =
            DOUBT / sqrt(qs_profile_nonzero_share(profile, channel) * profile->count + 1);
        double reach = extremes->data_reach[channel] * headroom(extremes->smoothing, channel);
        extremes->data_reach[channel] = (float)fmin(
            reach + doubt * fmin(sorted[extremes->inputs / 2], MAX_HEADROOM * MAX_HEADROOM * reach),
            1);
    }
}

/* Data that is not rounded has no range to fit. Its energy is what multiplies the weights' errors.
 */
static void setup_unrounded_data(ChannelExtremes *extremes)
{
    const QsProfile *profile = extremes->smoothing->profile;
    for (int channel = 0; channel < extremes->inputs; channel++)
        extremes->data_reach[channel] = (float)sqrt(profile->squares[channel] / profile->count);
    normalize(extremes->data_reach, extremes->inputs);
}

static void fill_factors(const ChannelExtremes *extremes, float strength, float pull,
                         float *factors)
{
    for (int64_t i = 0; i < extremes->inputs; i++)
        factors[i] =
            powf(extremes->weight_reach[i], pull) / powf(extremes->data_reach[i], strength);
}

static double data_noise(const ChannelExtremes *extremes, const float *factors)
{
    const QsValueStats *stats = extremes->smoothing->stats;
    double low = 0, high = 0, gain = 0;
    if (extremes->smoothing->settings->mode == QS_MODE_WEIGHT_ONLY)
        return 0;
    for (int64_t i = 0; i < extremes->inputs; i++) {
        low = fmin(low, (double)stats->channel_min[i] * factors[i]);
        high = fmax(high, (double)stats->channel_max[i] * factors[i]);
        gain += extremes->gain[i] / ((double)factors[i] * factors[i]);
    }
    double step = ldexp(high - low, -qs_settings_activation_bits(extremes->smoothing->settings));
    return step * step * gain;
}

/* Activation-aware scaling, after AWQ (Lin et al., 2023): the weights of a loud input channel are
 * enlarged, at the price of a coarser scale for the others in their block. */
static double block_noise(const ChannelExtremes *extremes, const float *factors)
{
    const QsWeightMatrix *matrix = extremes->smoothing->matrix;
    const QsProfile *profile = extremes->smoothing->profile;
    int64_t width = MAX(qs_block_size(extremes->smoothing->settings) / matrix->taps, 1);
    g_autofree double *energies = g_new(double, extremes->inputs);
    for (int64_t i = 0; i < extremes->inputs; i++)
        energies[i] = profile->squares[i] / profile->count * factors[i] * factors[i];
    double noise = 0;
    for (int64_t output = 0; output < extremes->outputs; output++) {
        int64_t first = qs_matrix_first_input(matrix, output);
        const float *largest = extremes->largest + output * matrix->channels;
        for (int64_t start = 0; start < matrix->channels; start += width) {
            double energy = 0;
            float top = 0;
            for (int64_t i = start; i < MIN(start + width, matrix->channels); i++) {
                energy += energies[first + i];
                top = MAX(top, largest[i] / factors[first + i]);
            }
            noise += (double)top * top * energy;
        }
    }
    return noise;
}

/* Floats that are not negative have the order of their bits, which compilers can vectorize. */
QS_VECTORIZED static float largest_product(const float *a, const float *b, int64_t count)
{
    union {
        float number;
        int32_t bits;
    } product;
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        product.number = a[i] * b[i];
        largest = MAX(largest, product.bits);
    }
    product.bits = largest;
    return product.number;
}

static double channel_noise(const ChannelExtremes *extremes, const float *factors)
{
    const QsWeightMatrix *matrix = extremes->smoothing->matrix;
    const QsSettings *settings = extremes->smoothing->settings;
    const QsProfile *profile = extremes->smoothing->profile;
    double by_row = 0, all_energy = 0, top_of_all = 0, energy = 0;
    g_autofree float *inverses = g_new(float, extremes->inputs);
    for (int64_t i = 0; i < extremes->inputs; i++)
        inverses[i] = 1 / factors[i];
    for (int64_t output = 0; output < extremes->outputs; output++) {
        int64_t first = qs_matrix_first_input(matrix, output);
        if (output % matrix->rows == 0) {
            energy = 0;
            for (int64_t i = first; i < first + matrix->channels; i++)
                energy += profile->squares[i] / profile->count * factors[i] * factors[i];
        }
        float top = largest_product(extremes->largest + output * matrix->channels, inverses + first,
                                    matrix->channels);
        by_row += (double)top * top * energy;
        all_energy += energy;
        top_of_all = fmax(top_of_all, top);
    }
    return settings->per_channel ? by_row : top_of_all * top_of_all * all_energy;
}

static double weight_noise(const ChannelExtremes *extremes, const float *factors)
{
    const QsWeightMatrix *matrix = extremes->smoothing->matrix;
    const QsSettings *settings = extremes->smoothing->settings;
    double noise =
        qs_block_size(settings) ? block_noise(extremes, factors) : channel_noise(extremes, factors);
    if (settings->weight_rounding == QS_ROUNDING_COMPENSATED)
        noise *= LEFT_BY_COMPENSATION;
    return ldexp(noise * (double)matrix->taps, 2 - 2 * qs_settings_weight_bits(settings));
}

void qs_smoothing_factors(const QsSmoothing *smoothing, float *factors)
{
    /* The noise is flat near its least, so a coarse list will do. The weights' own scales per
     * output channel take up much of their spread, so they need no more than half the pull. */
    static const float strengths[] = {0, 0.25F, 0.5F, 0.7F, 0.85F, 1}, pulls[] = {0, 0.25F, 0.5F};
    int64_t inputs = qs_matrix_inputs(smoothing->matrix),
            outputs = qs_matrix_outputs(smoothing->matrix);
    g_autofree float *largest = g_new0(float, outputs * smoothing->matrix->channels);
    g_autofree float *reaches = g_new0(float, 2 * inputs);
    g_autofree double *gain = g_new0(double, inputs);
    ChannelExtremes extremes = {.smoothing = smoothing,
                                .inputs = inputs,
                                .outputs = outputs,
                                .largest = largest,
                                .data_reach = reaches,
                                .weight_reach = reaches + inputs,
                                .gain = gain};
    setup_weights(&extremes);
    if (smoothing->settings->mode == QS_MODE_WEIGHT_ONLY && qs_block_size(smoothing->settings))
        setup_unrounded_data(&extremes);
    else
        setup_data(&extremes);

    float forced = smoothing->settings->equalize_strength, best_strength = forced, best_pull = 0;
    double least = INFINITY;
    for (size_t i = 0; i < (forced > 0 ? 1 : G_N_ELEMENTS(strengths)); i++) {
        float strength = forced > 0 ? forced : strengths[i];
        for (size_t k = 0; k < G_N_ELEMENTS(pulls); k++) {
            fill_factors(&extremes, strength, pulls[k], factors);
            double noise = data_noise(&extremes, factors) + weight_noise(&extremes, factors);
            if (noise < least * WORTHWHILE) {
                least = noise;
                best_strength = strength;
                best_pull = pulls[k];
            }
        }
    }
    fill_factors(&extremes, best_strength, best_pull, factors);
}
