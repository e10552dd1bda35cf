#include "core/metrics/judge.h"

#include "core/base/channels.h"
#include "core/base/simd.h"
#include "core/metrics/rows.h"

#include <float.h>
#include <math.h>

struct QsReferenceOutputs {
    int count;
    QsTensor **outputs, **maps; /* per measured tensor; row-major floats */
    const QsSample *sample;
};

/* Nothing in a model says which outputs are class scores, so this goes by their making: a Softmax
 * over the last axis, or one vector per item from the kind of layer that ends a classifier. */
static int class_axis(const QsCalibration *calibration, int value)
{
    static const char *const endings[] = {
        "Add",  "GlobalAveragePool", "AveragePool", "Sigmoid", "GlobalMaxPool", "ReduceMean",
        "Relu", "Softmax",           "LogSoftmax",  NULL};
    const QsModel *model = calibration->model;
    const QsShape *shape = &calibration->values[value].shape;
    int producer = model->links[value].producer;
    while (producer != QS_NONE && model->layers[producer].role == QS_ROLE_MOVER)
        producer = model->links[model->layers[producer].operands[0].value].producer;
    if (producer == QS_NONE || shape->rank == 0 || model->graph->values[value].type != QS_FLOAT32)
        return QS_NONE;
    const QsLayer *layer = &model->layers[producer];
    int axis = MIN(1, shape->rank - 1), last = shape->rank - 1;
    bool is_vector = shape->dims[axis] > 1;
    for (int later = axis + 1; later < shape->rank; later++)
        is_vector &= shape->dims[later] == 1;
    const QsNode *node = qs_layer_node(model, layer);
    /* A Softmax that is written out in a form of its own ends in a Div. */
    const QsDistribution *seen = &calibration->values[value].distribution;
    bool is_share = g_str_equal(layer->op_type, "Div") && seen->min >= 0 && seen->max <= 1.001F;
    if (is_vector && (is_share || layer->product.form != QS_PRODUCT_NONE ||
                      g_strv_contains(endings, layer->op_type)))
        return axis;
    int64_t softmax_axis = node ? qs_node_int(node, "axis", -1) : -1;
    bool ends_in_softmax = g_str_has_suffix(layer->op_type, "Softmax") &&
                           layer->outputs[0] == value &&
                           (softmax_axis == -1 || softmax_axis == last);
    return ends_in_softmax && shape->dims[last] > 1 ? last : QS_NONE;
}

QsJudge *qs_judge_new(const QsCalibration *calibration)
{
    const QsModel *model = calibration->model;
    QsJudge *judge = g_new0(QsJudge, 1);
    judge->model = model;
    judge->parts = g_new(QsParts, model->measured_count);
    judge->class_axes = g_new(int, model->measured_count);
    judge->last_uses = qs_last_uses(model);
    g_autofree QsSelection *selections = qs_model_selections(model);
    GArray *judged = g_array_new(false, false, sizeof(QsJudged));
    for (int i = 0; i < model->measured_count; i++)
        g_array_append_vals(judged, &(QsJudged){i, QS_NONE, model->measured[i].in_headline}, 1);
    for (int i = 0; i < model->measured_count; i++) {
        int value = model->measured[i].value;
        judge->parts[i] = qs_parts_find(calibration, value, &selections[value]);
        judge->class_axes[i] =
            judge->parts[i].pairs_rows ? QS_NONE : class_axis(calibration, value);
        qs_parts_keep(&judge->parts[i], model, judge->last_uses);
        for (int part = 0; part < judge->parts[i].count; part++)
            g_array_append_vals(judged, &(QsJudged){i, part, true}, 1);
    }
    judge->count = (int)judged->len;
    judge->judged = (QsJudged *)g_array_free(judged, false);
    return judge;
}

void qs_judge_free(QsJudge *judge)
{
    if (!judge)
        return;
    for (int i = 0; i < judge->model->measured_count; i++)
        qs_parts_clear(&judge->parts[i]);
    g_free(judge->judged);
    g_free(judge->parts);
    g_free(judge->class_axes);
    g_free(judge->last_uses);
    g_free(judge);
}

QsReferenceOutputs *qs_reference_outputs_new(const QsJudge *judge, const QsSample *sample,
                                             const QsTrace *reference, const QsExecution *execution,
                                             GError **error)
{
    const QsModel *model = judge->model;
    g_autoptr(QsReferenceOutputs) fp32_outputs = g_new0(QsReferenceOutputs, 1);
    fp32_outputs->count = model->measured_count;
    fp32_outputs->outputs = g_new0(QsTensor *, fp32_outputs->count);
    fp32_outputs->maps = g_new0(QsTensor *, fp32_outputs->count);
    fp32_outputs->sample = sample;
    for (int i = 0; i < fp32_outputs->count; i++) {
        fp32_outputs->outputs[i] =
            qs_trace_floats(reference, &(QsRunSpec){0}, model->measured[i].value, error);
        if (!fp32_outputs->outputs[i])
            return NULL;
        if (judge->parts[i].has_map && !(fp32_outputs->maps[i] = qs_parts_map(
                                             &judge->parts[i], model, reference, execution, error)))
            return NULL;
    }
    return g_steal_pointer(&fp32_outputs);
}

void qs_reference_outputs_free(QsReferenceOutputs *fp32_outputs)
{
    if (!fp32_outputs)
        return;
    for (int i = 0; i < fp32_outputs->count; i++) {
        qs_tensor_unref(fp32_outputs->outputs[i]);
        qs_tensor_unref(fp32_outputs->maps[i]);
    }
    g_free(fp32_outputs->outputs);
    g_free(fp32_outputs->maps);
    g_free(fp32_outputs);
}

int64_t qs_reference_outputs_bytes(const QsReferenceOutputs *fp32_outputs)
{
    int64_t bytes = 0;
    for (int i = 0; i < fp32_outputs->count; i++)
        bytes +=
            (int64_t)qs_tensor_bytes(fp32_outputs->outputs[i]) * (fp32_outputs->maps[i] ? 2 : 1);
    return bytes;
}

QS_VECTORIZED static void compare(const float *actual, const float *expected, int64_t count,
                                  QsScore *score)
{
    double noise = 0, signal = 0, energy = 0, largest = 0;
#pragma omp simd reduction(+ : noise, signal, energy) reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        double got = actual[i], wanted = expected[i], distance = fabs(got - wanted);
        noise += distance * distance;
        signal += wanted * wanted;
        energy += got * got;
        largest = distance > largest ? distance : largest;
    }
    *score = (QsScore){.loss = {noise, signal}, .energy = energy, .max_abs_error = largest};
    if (isfinite(noise))
        return;
    *score = (QsScore){0};
    for (int64_t i = 0; i < count; i++) {
        qs_loss_count(&score->loss, actual[i], expected[i]);
        if (!isfinite(expected[i]))
            continue;
        score->energy += isfinite(actual[i]) ? (double)actual[i] * actual[i] : 0;
        double distance = isfinite(actual[i]) ? fabs((double)actual[i] - expected[i]) : FLT_MAX;
        score->max_abs_error = fmax(score->max_abs_error, distance);
    }
}

static int64_t top_class(const float *scores, int64_t count)
{
    int64_t top = 0;
    for (int64_t i = 1; i < count; i++)
        top = scores[i] > scores[top] ? i : top;
    return top;
}

static void compare_classes(const QsTensor *actual, const QsTensor *expected, int axis,
                            const QsSample *sample, QsScore *score)
{
    if (axis >= expected->shape.rank)
        return;
    QsChannels classes = qs_channels_of(expected, axis);
    for (int64_t item = 0; classes.inner == 1 && item < classes.outer; item++) {
        int64_t first = item * classes.count;
        int64_t got = top_class((const float *)actual->data + first, classes.count);
        int64_t wanted = top_class((const float *)expected->data + first, classes.count);
        score->items++;
        score->agreed += got == wanted;
        if (sample->labels && sample->label_count == classes.outer) {
            score->labelled++;
            score->fp32_correct += wanted == sample->labels[item];
            score->quantized_correct += got == sample->labels[item];
        }
    }
}

static void compare_part(const QsParts *parts, int index, const QsTensor *actual,
                         const QsTensor *expected, const QsTensor *map, QsLoss *loss)
{
    const QsOutputPart *part = &parts->list[index];
    const float *got = actual->data, *wanted = expected->data;
    QsChannels layout =
        qs_channels_of(expected, parts->axis < expected->shape.rank ? parts->axis : QS_NONE);
    int64_t count = part->channels ? part->channels->len : layout.count;
    for (int64_t outer = 0; outer < layout.outer; outer++)
        for (int64_t k = 0; k < count; k++) {
            int64_t channel = part->channels ? g_array_index(part->channels, int, k) : k;
            int64_t first = (outer * layout.count + channel) * layout.inner;
            double offset = part->offsets ? part->offsets[channel % part->offset_count] : 0;
            for (int64_t i = first; channel < layout.count && i < first + layout.inner; i++)
                if (part->kind != QS_PART_OF_LEAVES ||
                    ((const float *)map->data)[i] == (float)(index + 1))
                    qs_loss_count(loss, got[i] - offset, wanted[i] - offset);
        }
}

static int64_t count_unequal(const QsTensor *actual, const QsTensor *expected)
{
    int64_t count = 0;
    for (int64_t i = 0; i < expected->count; i++)
        count += ((const float *)actual->data)[i] != ((const float *)expected->data)[i];
    return count;
}

/* actual is as the run gave it, and in_place has expected's shape. */
static bool compare_parts(const QsParts *parts, const QsTensor *actual, const QsTensor *in_place,
                          const QsTensor *expected, const QsTensor *map, QsScore *scores,
                          GError **error)
{
    g_autoptr(QsTensor) aligned = NULL;
    for (int i = 0, axis = parts->axis; i < parts->count; i++) {
        switch (parts->list[i].kind) {
        case QS_PART_LABELS:
            qs_score_count(&scores[i], count_unequal(in_place, expected), expected->count);
            break;
        case QS_PART_PICKS:
            qs_score_count(&scores[i], qs_rows_missing(actual, expected, axis),
                           qs_row_count(expected, axis));
            break;
        case QS_PART_ROW_COUNT:
            qs_score_count(&scores[i], qs_rows_miscounted(actual, expected, axis),
                           MAX(qs_row_count(actual, axis), qs_row_count(expected, axis)));
            break;
        default:
            if (parts->pairs_rows && !aligned &&
                !(aligned = qs_rows_align(actual, expected, axis, error)))
                return false;
            compare_part(parts, i, aligned ? aligned : in_place, expected, map, &scores[i].loss);
        }
    }
    return true;
}

bool qs_judge_score(const QsJudge *judge, const QsReferenceOutputs *fp32_outputs,
                    const QsTrace *trace, const QsRunSpec *spec, QsScore *scores, GError **error)
{
    for (int i = 0; i < judge->count; i++)
        scores[i] = (QsScore){0};
    QsScore *part_scores = scores + fp32_outputs->count;
    for (int i = 0; i < fp32_outputs->count; i++) {
        const QsTensor *expected = fp32_outputs->outputs[i];
        g_autoptr(QsTensor) actual =
            qs_trace_floats(trace, spec, judge->model->measured[i].value, error);
        if (!actual)
            return false;
        /* With another branch, or another number of trips, all of the signal is lost. */
        g_autoptr(QsTensor) in_place =
            qs_shape_equal(&actual->shape, &expected->shape)
                ? qs_tensor_ref(actual)
                : qs_tensor_from_data(QS_FLOAT32, &expected->shape, NULL, error);
        if (!in_place || !compare_parts(&judge->parts[i], actual, in_place, expected,
                                        fp32_outputs->maps[i], part_scores, error))
            return false;
        compare(in_place->data, expected->data, expected->count, &scores[i]);
        if (judge->class_axes[i] != QS_NONE)
            compare_classes(in_place, expected, judge->class_axes[i], fp32_outputs->sample,
                            &scores[i]);
        part_scores += judge->parts[i].count;
    }
    for (int i = 0; i < judge->count; i++)
        qs_score_close(&scores[i]);
    return true;
}

int qs_judge_worst(const QsJudge *judge, const QsScore *scores)
{
    int worst = 0;
    for (int i = 1; i < judge->count; i++) {
        bool counts = judge->judged[i].in_headline, held = judge->judged[worst].in_headline;
        if (counts != held ? counts
                           : qs_loss_sqnr_db(scores[i].loss) < qs_loss_sqnr_db(scores[worst].loss))
            worst = i;
    }
    return worst;
}

double qs_judge_sqnr_db(const QsJudge *judge, const QsScore *scores)
{
    return qs_loss_sqnr_db(scores[qs_judge_worst(judge, scores)].loss);
}

void qs_judge_report(const QsJudge *judge, const QsScore *scores, QsResult *result)
{
    int worst = qs_judge_worst(judge, scores);
    double margin = qs_score_margin_db(&scores[worst]);
    result->samples = scores[worst].samples;
    result->sqnr_db = qs_loss_sqnr_db(scores[worst].loss);
    result->sqnr_db_low = fmax(result->sqnr_db - margin, -QS_SQNR_CAP_DB);
    result->sqnr_db_high = fmin(result->sqnr_db + margin, QS_SQNR_CAP_DB);
    result->worst_output = judge->judged[worst].output;
    result->worst_part = judge->judged[worst].part;
    for (int i = 0; i < judge->count; i++) {
        const QsScore *score = &scores[i];
        const QsParts *parts = &judge->parts[judge->judged[i].output];
        QsOutputResult *output = &result->outputs[judge->judged[i].output];
        int part = judge->judged[i].part;
        if (part != QS_NONE) {
            output->parts[part] = (QsPartResult){g_strdup(parts->list[part].name), score->loss};
            continue;
        }
        *output = (QsOutputResult){
            .loss = score->loss,
            .cosine = qs_score_cosine(score),
            .max_abs_error = score->max_abs_error,
            .parts = g_new0(QsPartResult, parts->count),
            .part_count = parts->count,
            .items = score->items,
            .agreed = score->agreed,
            .labelled = score->labelled,
            .fp32_correct = score->fp32_correct,
            .quantized_correct = score->quantized_correct,
        };
    }
}
