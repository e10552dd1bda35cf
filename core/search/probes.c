#include "core/search/probes.h"

#include "core/base/channels.h"

#include <math.h>

/* A gradient covers one step, and there the state stands for the later outputs. */
static bool counts(QsJudged judged)
{
    return judged.in_headline || judged.is_fed_back;
}

static float weight_of(const QsJudge *judge, const QsScore *scores, int judged)
{
    double signal = scores[judged].loss.signal;
    return counts(judge->judged[judged]) && signal > 0 ? (float)(1 / sqrt(signal)) : 0;
}

/* An element that is judged more than once counts where it weighs most. */
static void weigh_part(QsTensor *weights, const QsParts *parts, int index, const QsTensor *map,
                       float weight)
{
    const QsOutputPart *part = &parts->list[index];
    if (part->kind != QS_PART_OF_LEAVES && part->kind != QS_PART_OF_CHANNELS &&
        part->kind != QS_PART_OF_ALL && part->kind != QS_PART_CHOSEN)
        return;
    QsChannels layout =
        qs_channels_of(weights, parts->axis < weights->shape.rank ? parts->axis : QS_NONE);
    g_autofree bool *listed = g_new0(bool, layout.count);
    for (guint i = 0; part->channels && i < part->channels->len; i++)
        if (g_array_index(part->channels, int, i) < layout.count)
            listed[g_array_index(part->channels, int, i)] = true;
    float *data = weights->data;
    for (int64_t run = 0; run < layout.outer * layout.count; run++) {
        if (part->channels && !listed[run % layout.count])
            continue;
        for (int64_t i = run * layout.inner; i < (run + 1) * layout.inner; i++)
            if (part->kind != QS_PART_OF_LEAVES ||
                ((const float *)map->data)[i] == (float)(index + 1))
                data[i] = MAX(data[i], weight);
    }
}

QsTensor *qs_probe_weights(const QsJudge *judge, const QsScore *scores, int measured,
                           const QsTrace *reference, const QsExecution *execution, GError **error)
{
    const QsModel *model = judge->model;
    const QsParts *parts = &judge->parts[measured];
    const QsTensor *output = qs_trace_value(reference, model->measured[measured].value)->unrounded;
    g_autoptr(QsTensor) map = NULL;
    if (parts->has_map && !(map = qs_parts_map(parts, model, reference, execution, error)))
        return NULL;
    QsTensor *weights = qs_tensor_new(QS_FLOAT32, &output->shape, error);
    if (!weights)
        return NULL;
    qs_tensor_fill(weights, &(float){weight_of(judge, scores, measured)});
    for (int i = model->measured_count; parts->count > 0 && i < judge->count; i++)
        if (judge->judged[i].output == measured && judge->judged[i].part >= 0)
            weigh_part(weights, parts, judge->judged[i].part, map, weight_of(judge, scores, i));
    return weights;
}

QsTensor *qs_probe_new(const QsTensor *weights, QsKey key, GError **error)
{
    QsTensor *probe = qs_tensor_new(QS_FLOAT32, &weights->shape, error);
    if (!probe)
        return NULL;
    const float *from = weights->data;
    float *to = probe->data;
    for (int64_t first = 0; first < probe->count; first += 64) {
        uint64_t signs = qs_key_mix(key, (uint64_t)first);
        for (int64_t i = first; i < MIN(first + 64, probe->count); i++, signs >>= 1)
            to[i] = from[i] * (float)(1 - 2 * (int)(signs & 1));
    }
    return probe;
}

/* Whether the part has its elements to itself. */
static bool is_piece(const QsJudge *judge, QsJudged judged)
{
    const QsParts *parts = &judge->parts[judged.output];
    return judged.part >= 0 && (parts->list[judged.part].kind == QS_PART_OF_LEAVES ||
                                parts->list[judged.part].kind == QS_PART_OF_CHANNELS);
}

/* reached has so many words of bits for each layer. */
static void mark_reached(const QsModel *model, uint64_t *reached, size_t words, int value, int bit)
{
    int producer = model->links[value].producer;
    if (producer != QS_NONE)
        reached[producer * words + bit / 64] |= UINT64_C(1) << bit % 64;
}

/* Sets the relative noise of each piece, and of each output that has none, and marks it at the
 * layers where it is made. */
static void mark_pieces(const QsJudge *judge, const QsScore *scores, double *noises,
                        uint64_t *reached, size_t words)
{
    const QsModel *model = judge->model;
    g_autofree bool *has_pieces = g_new0(bool, model->measured_count);
    for (int i = 0; i < judge->first_of_task; i++)
        has_pieces[judge->judged[i].output] |= is_piece(judge, judge->judged[i]);
    for (int i = 0; i < judge->first_of_task; i++) {
        QsJudged judged = judge->judged[i];
        const QsParts *parts = &judge->parts[judged.output];
        if (!counts(judged) || is_piece(judge, judged) != has_pieces[judged.output])
            continue;
        int bit = has_pieces[judged.output] ? i : judged.output;
        noises[bit] = fmax(noises[bit], pow(qs_loss_l2(scores[i].loss), 2));
        bool of_leaves = judged.part >= 0 && parts->list[judged.part].kind == QS_PART_OF_LEAVES;
        if (!of_leaves)
            mark_reached(model, reached, words, model->measured[judged.output].value, bit);
        for (guint k = 0; of_leaves && k < parts->leaves->len; k++) {
            const QsLeaf *leaf = &g_array_index(parts->leaves, QsLeaf, k);
            if (leaf->part == judged.part)
                mark_reached(model, reached, words, leaf->value, bit);
        }
    }
}

double *qs_worst_output_shares(const QsJudge *judge, const QsScore *scores)
{
    const QsModel *model = judge->model;
    size_t words = (size_t)judge->count / 64 + 1;
    g_autofree uint64_t *reached = g_new0(uint64_t, words * (size_t)model->layer_count);
    g_autofree double *noises = g_new0(double, judge->count);
    mark_pieces(judge, scores, noises, reached, words);
    double *shares = g_new(double, model->layer_count);
    for (int layer = model->layer_count - 1; layer >= 0; layer--) {
        const uint64_t *outputs = reached + layer * words;
        for (int i = 0; i < model->layers[layer].operand_count; i++) {
            int producer = model->links[model->layers[layer].operands[i].value].producer;
            for (size_t word = 0; producer != QS_NONE && word < words; word++)
                reached[producer * words + word] |= outputs[word];
        }
        double worst = 0, sum = 0;
        for (size_t word = 0; word < words; word++) {
            for (uint64_t bits = outputs[word]; bits; bits &= bits - 1) {
                double noise = noises[64 * word + __builtin_ctzll(bits)];
                worst = fmax(worst, noise);
                sum += noise;
            }
        }
        shares[layer] = sum > 0 ? worst / sum : 1;
    }
    return shares;
}
