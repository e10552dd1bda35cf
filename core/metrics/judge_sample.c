/* Scores one sample's outputs against fp32's. */
#include "core/base/channels.h"
#include "core/base/simd.h"
#include "core/metrics/judge.h"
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
