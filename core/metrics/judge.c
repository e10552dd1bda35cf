#include "core/metrics/judge.h"

#include "core/base/channels.h"
#include "core/base/simd.h"
#include "core/metrics/rows.h"
#include "core/metrics/tasks/metric.h"

#include <float.h>
#include <math.h>

struct QsReferenceOutputs {
    int count;
    GPtrArray *outputs;         /* per measured tensor; row-major floats */
    QsTensor **maps;            /* likewise */
    GPtrArray *chosen, *inputs; /* for the task; or NULL */
    const QsSample *sample;
};

/* Nothing in a model says which outputs are class scores, so this goes by their making: a Softmax
 * over the last axis, or one vector per item from the kind of layer that ends a classifier. */
int qs_class_axis(const QsModel *model, int value, const QsShape *shape, bool is_share)
{
    static const char *const endings[] = {
        "Add",  "GlobalAveragePool", "AveragePool", "Sigmoid", "GlobalMaxPool", "ReduceMean",
        "Relu", "Softmax",           "LogSoftmax",  NULL};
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
    is_share &= g_str_equal(layer->op_type, "Div");
    if (is_vector && (is_share || layer->product.form != QS_PRODUCT_NONE ||
                      g_strv_contains(endings, layer->op_type)))
        return axis;
    int64_t softmax_axis = node ? qs_node_int(node, "axis", -1) : -1;
    bool ends_in_softmax = g_str_has_suffix(layer->op_type, "Softmax") &&
                           layer->outputs[0] == value &&
                           (softmax_axis == -1 || softmax_axis == last);
    return ends_in_softmax && shape->dims[last] > 1 ? last : QS_NONE;
}

/* Whether this measured tensor, as it is, is among those that count. */
static bool counts_whole(const QsTask *task, int measured, bool feeds_back)
{
    if (!task || !task->chosen->by_user)
        return !task ||
               !qs_state_is_set_aside(task->model, task->chosen->state, measured, feeds_back);
    bool counts = false;
    for (int i = 0; !counts && i < task->output_count; i++)
        counts =
            task->chosen->list[i].measured == measured && !qs_chosen_is_derived(task->chosen, i);
    return counts;
}

/* A slice or a postprocessor's output is judged as a part of the tensor that it comes from. */
static void add_chosen_parts(const QsTask *task, int measured, QsParts *parts)
{
    for (int i = 0; task && i < task->output_count; i++)
        if (task->chosen->list[i].measured == measured && qs_chosen_is_derived(task->chosen, i) &&
            !(task->chosen->postprocessor && task->outputs[i].is_selected)) {
            parts->list = g_renew(QsOutputPart, parts->list, parts->count + 1);
            parts->list[parts->count++] = (QsOutputPart){
                .kind = QS_PART_CHOSEN, .name = g_strdup(task->outputs[i].name), .chosen = i};
        }
}

QsJudge *qs_judge_new(const QsCalibration *calibration, const QsTask *task, bool feeds_back)
{
    const QsModel *model = calibration->model;
    QsJudge *judge = g_new0(QsJudge, 1);
    judge->model = model;
    judge->task = task;
    judge->parts = g_new(QsParts, model->measured_count);
    judge->class_axes = g_new(int, model->measured_count);
    judge->last_uses = qs_last_uses(model);
    g_autofree QsSelection *selections = qs_model_selections(model);
    GArray *judged = g_array_new(false, false, sizeof(QsJudged));
    for (int i = 0; i < model->measured_count; i++)
        g_array_append_vals(
            judged,
            &(QsJudged){.output = i,
                        .part = QS_NONE,
                        .in_headline =
                            model->measured[i].in_headline && counts_whole(task, i, feeds_back),
                        .is_fed_back = feeds_back && task &&
                                       qs_state_find_output(task->chosen->state, i) != QS_NONE},
            1);
    for (int i = 0; i < model->measured_count; i++) {
        int value = model->measured[i].value;
        judge->parts[i] = qs_parts_find(calibration, value, &selections[value]);
        add_chosen_parts(task, i, &judge->parts[i]);
        const QsValueStats *stats = &calibration->values[value];
        bool is_share = stats->distribution.min >= 0 && stats->distribution.max <= QS_MOST_SHARE;
        judge->class_axes[i] = judge->parts[i].pairs_rows
                                   ? QS_NONE
                                   : qs_class_axis(model, value, &stats->shape, is_share);
        qs_parts_keep(&judge->parts[i], model, judge->last_uses);
        for (int part = 0; part < judge->parts[i].count; part++) {
            bool counts = judge->parts[i].list[part].kind == QS_PART_CHOSEN ||
                          counts_whole(task, i, feeds_back);
            g_array_append_vals(judged,
                                &(QsJudged){.output = i, .part = part, .in_headline = counts}, 1);
        }
    }
    judge->first_of_task = (int)judged->len;
    for (int i = 0; task && i < task->score_count; i++)
        g_array_append_vals(
            judged, &(QsJudged){.output = QS_NONE, .part = QS_NONE, .in_headline = false}, 1);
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

GPtrArray *qs_measured_floats(const QsTrace *trace, const QsRunSpec *spec, GError **error)
{
    const QsModel *model = qs_trace_model(trace);
    g_autoptr(GPtrArray) tensors = qs_tensor_list_new();
    for (int i = 0; i < model->measured_count; i++) {
        g_ptr_array_add(tensors, qs_trace_floats(trace, spec, model->measured[i].value, error));
        if (!tensors->pdata[i])
            return NULL;
    }
    return g_steal_pointer(&tensors);
}

GPtrArray *qs_input_floats(const QsTrace *trace, GError **error)
{
    g_autoptr(GPtrArray) tensors = qs_tensor_list_new();
    for (int i = 0; i < qs_trace_model(trace)->input_count; i++) {
        g_autoptr(QsTensor) floats = qs_tensor_cast(qs_trace_input(trace, i), QS_FLOAT32, error);
        g_ptr_array_add(tensors, floats ? qs_tensor_row_major(floats, error) : NULL);
        if (!tensors->pdata[i])
            return NULL;
    }
    return g_steal_pointer(&tensors);
}

static QsTensor *const *tensors_of(const GPtrArray *list)
{
    return list ? (QsTensor *const *)list->pdata : NULL;
}

QsReferenceOutputs *qs_reference_outputs_new(const QsJudge *judge, const QsSample *sample,
                                             const QsTrace *reference, const QsExecution *execution,
                                             GError **error)
{
    const QsModel *model = judge->model;
    g_autoptr(QsReferenceOutputs) fp32_outputs = g_new0(QsReferenceOutputs, 1);
    fp32_outputs->count = model->measured_count;
    fp32_outputs->maps = g_new0(QsTensor *, fp32_outputs->count);
    fp32_outputs->sample = sample;
    if (!(fp32_outputs->outputs = qs_measured_floats(reference, &(QsRunSpec){0}, error)))
        return NULL;
    const QsTask *task = judge->task;
    if (task && !(fp32_outputs->chosen =
                      qs_chosen_take(task->chosen, tensors_of(fp32_outputs->outputs), error)))
        return NULL;
    if (task && task->metric->reads_inputs &&
        !(fp32_outputs->inputs = qs_input_floats(reference, error)))
        return NULL;
    for (int i = 0; i < fp32_outputs->count; i++) {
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
    for (int i = 0; i < fp32_outputs->count; i++)
        qs_tensor_unref(fp32_outputs->maps[i]);
    g_clear_pointer(&fp32_outputs->outputs, g_ptr_array_unref);
    g_clear_pointer(&fp32_outputs->chosen, g_ptr_array_unref);
    g_clear_pointer(&fp32_outputs->inputs, g_ptr_array_unref);
    g_free(fp32_outputs->maps);
    g_free(fp32_outputs);
}

int64_t qs_reference_outputs_bytes(const QsReferenceOutputs *fp32_outputs)
{
    int64_t bytes = 0;
    for (int i = 0; i < fp32_outputs->count; i++)
        bytes += (int64_t)qs_tensor_bytes(fp32_outputs->outputs->pdata[i]) *
                 (fp32_outputs->maps[i] ? 2 : 1);
    for (guint i = 0; fp32_outputs->chosen && i < fp32_outputs->chosen->len; i++)
        if (!g_ptr_array_find(fp32_outputs->outputs, fp32_outputs->chosen->pdata[i], NULL))
            bytes += (int64_t)qs_tensor_bytes(fp32_outputs->chosen->pdata[i]);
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

static void compare_classes(const QsTensor *actual, const QsTensor *expected, int axis,
                            const QsSample *sample, QsScore *score)
{
    if (axis >= expected->shape.rank)
        return;
    QsChannels classes = qs_channels_of(expected, axis);
    for (int64_t item = 0; classes.inner == 1 && item < classes.outer; item++) {
        int64_t first = item * classes.count;
        int64_t got = qs_argmax(qs_floats(actual) + first, classes.count, 1);
        int64_t wanted = qs_argmax(qs_floats(expected) + first, classes.count, 1);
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
        case QS_PART_CHOSEN:
            break;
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

/* With another branch, or another number of trips, all of the signal is lost. */
static QsTensor *in_shape_of(const QsTensor *actual, const QsTensor *expected, GError **error)
{
    return qs_shape_equal(&actual->shape, &expected->shape)
               ? qs_tensor_ref(actual)
               : qs_tensor_from_data(QS_FLOAT32, &expected->shape, NULL, error);
}

static bool score_task(const QsJudge *judge, const QsReferenceOutputs *fp32_outputs,
                       const GPtrArray *measured, QsScore *scores, GError **error)
{
    g_autoptr(GPtrArray) chosen = qs_chosen_take(judge->task->chosen, tensors_of(measured), error);
    if (!chosen)
        return false;
    QsOutputPair pair = {.expected = tensors_of(fp32_outputs->chosen),
                         .actual = tensors_of(chosen),
                         .inputs = tensors_of(fp32_outputs->inputs),
                         .sample = fp32_outputs->sample};
    for (int i = fp32_outputs->count; i < judge->first_of_task; i++) {
        const QsOutputPart *part =
            &judge->parts[judge->judged[i].output].list[judge->judged[i].part];
        if (part->kind != QS_PART_CHOSEN)
            continue;
        const QsTensor *expected = pair.expected[part->chosen];
        g_autoptr(QsTensor) in_place = in_shape_of(pair.actual[part->chosen], expected, error);
        if (!in_place)
            return false;
        compare(in_place->data, expected->data, expected->count, &scores[i]);
    }
    const QsGathering *gathering = judge->gathering;
    return qs_task_score(judge->task, &pair, scores + judge->first_of_task,
                         gathering ? gathering->set : NULL,
                         gathering ? (int)(pair.sample - gathering->samples) : QS_NONE, error);
}

bool qs_judge_score(const QsJudge *judge, const QsReferenceOutputs *fp32_outputs,
                    const QsTrace *trace, const QsRunSpec *spec, QsScore *scores, GError **error)
{
    for (int i = 0; i < judge->count; i++)
        scores[i] = (QsScore){0};
    QsScore *part_scores = scores + fp32_outputs->count;
    g_autoptr(GPtrArray) measured = qs_measured_floats(trace, spec, error);
    if (!measured)
        return false;
    for (int i = 0; i < fp32_outputs->count; i++) {
        const QsTensor *expected = fp32_outputs->outputs->pdata[i], *actual = measured->pdata[i];
        g_autoptr(QsTensor) in_place = in_shape_of(actual, expected, error);
        if (!in_place || !compare_parts(&judge->parts[i], actual, in_place, expected,
                                        fp32_outputs->maps[i], part_scores, error))
            return false;
        compare(in_place->data, expected->data, expected->count, &scores[i]);
        if (judge->class_axes[i] != QS_NONE)
            compare_classes(in_place, expected, judge->class_axes[i], fp32_outputs->sample,
                            &scores[i]);
        part_scores += judge->parts[i].count;
    }
    if (judge->task && !score_task(judge, fp32_outputs, measured, scores, error))
        return false;
    for (int i = 0; i < judge->count; i++)
        qs_score_close(&scores[i]);
    return true;
}

int qs_judge_worst(const QsJudge *judge, const QsScore *scores)
{
    int worst = 0;
    for (int i = 1; i < judge->first_of_task; i++) {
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

QsAgreement qs_judge_agreement(const QsJudge *judge, const QsScore *scores)
{
    const QsTask *task = judge->task;
    scores += judge->first_of_task;
    double value = task && task->metric->value ? task->metric->value(task, scores) : NAN;
    QsInterval interval =
        isnan(value) ? (QsInterval){NAN, NAN} : task->metric->interval(task, scores);
    return (QsAgreement){.value = value, .low = interval.low, .high = interval.high};
}

int qs_judge_steering(const QsJudge *judge, const QsScore *scores)
{
    int loss = judge->first_of_task + QS_SCORE_LOSS;
    return loss < judge->count && judge->task->steers && scores[loss].loss.signal > 0 ? loss
                                                                                      : QS_NONE;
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
    if (judge->task && judge->task->metric != &qs_metric_sqnr)
        result->task = qs_task_report(judge->task, scores + judge->first_of_task);
    for (int i = 0; i < judge->first_of_task; i++) {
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

void qs_gathering_start(QsGathering *gathering, QsJudge *judge, const QsDataset *dataset)
{
    const QsTask *task = judge->task;
    void *set = task && task->metric->set.start ? task->metric->set.start(task) : NULL;
    *gathering =
        (QsGathering){.judge = set ? judge : NULL, .samples = dataset->samples, .set = set};
    if (set)
        judge->gathering = gathering;
}

bool qs_gathering_finish(const QsGathering *gathering, QsResult *result, GError **error)
{
    const QsTask *task = gathering->judge ? gathering->judge->task : NULL;
    return !task || task->metric->set.finish(task, gathering->set, result->task, error);
}

void qs_gathering_clear(QsGathering *gathering)
{
    if (!gathering->judge)
        return;
    gathering->judge->task->metric->set.free(gathering->set);
    gathering->judge->gathering = NULL;
    gathering->judge = NULL;
}
