/* What the metrics share. */
#include "core/metrics/tasks/metric.h"

#include "core/base/simd.h"

#include <string.h>

const char *qs_task_word(const QsTask *task, const char *key)
{
    return g_hash_table_lookup(task->options, key);
}

double qs_task_number(const QsTask *task, const char *key, double fallback)
{
    const char *text = qs_task_word(task, key);
    return text ? g_ascii_strtod(text, NULL) : fallback;
}

bool qs_name_holds(const char *name, const char *words)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    g_auto(GStrv) list = g_strsplit(words, "|", -1);
    for (char **word = list; *word; word++)
        if (strstr(lower, *word))
            return true;
    return false;
}

bool qs_output_is_dense(const QsTaskOutput *output)
{
    return qs_type_is_float(output->type) && !output->is_selected && output->example->count > 0;
}

int qs_task_find_input(const QsTask *task, const char *words)
{
    for (int i = 0; i < task->model->input_count; i++)
        if (qs_name_holds(task->model->inputs[i].name, words))
            return i;
    return QS_NONE;
}

int qs_image_channel_axis(const QsShape *shape)
{
    for (int axis = 1; shape->rank == 4 && axis < 4; axis += 2)
        if (shape->dims[axis] == 1 || shape->dims[axis] == 3)
            return axis;
    return QS_NONE;
}

/* A vocabulary is long, so blocks that hold no larger value are passed over in vectors. */
QS_VECTORIZED int64_t qs_argmax(const float *values, int64_t count, int64_t stride)
{
    enum { BLOCK = 256 };
    int64_t top = 0;
    float largest = -INFINITY;
    for (int64_t first = 0; first < count; first += BLOCK) {
        int64_t end = MIN(first + BLOCK, count);
        int exceeds = first == 0;
        int64_t start = exceeds ? end : first;
#pragma omp simd reduction(| : exceeds)
        for (int64_t i = start; i < end; i++)
            exceeds |= values[i * stride] > largest;
        for (int64_t i = first; exceeds && i < end; i++)
            if (values[i * stride] > largest) {
                largest = values[i * stride];
                top = i;
            }
    }
    return top;
}

void qs_tally(QsScore *score, double part, double whole)
{
    if (isfinite(whole))
        qs_loss_add(&score->loss, (QsLoss){isfinite(part) ? part : whole, whole});
}

double qs_ratio(const QsScore *score)
{
    return score->loss.signal > 0 ? score->loss.noise / score->loss.signal : NAN;
}

/* Wilson's interval. The items of a sample go wrong together, so their number is taken as what the
 * spread between the samples implies; where there is no spread, as the number of samples. */
QsInterval qs_counted_interval(const QsScore *missed)
{
    const double z = 1.96;
    double share = CLAMP(1 - qs_ratio(missed), 0, 1), spread = share * (1 - share);
    double error = qs_score_ratio_error(missed);
    double count = error > 0 && spread > 0 ? spread / (error * error) : qs_score_distinct(missed);
    count = fmax(fmin(count, missed->loss.signal), 1);
    double scale = 1 + z * z / count, centre = (share + z * z / (2 * count)) / scale;
    QsInterval wilson =
        qs_interval_about(centre, z * sqrt(spread / count + z * z / (4 * count * count)) / scale);
    return (QsInterval){fmin(wilson.low, share), fmax(wilson.high, share)};
}

QsInterval qs_interval_about(double value, double margin)
{
    return (QsInterval){fmax(value - margin, 0), fmin(value + margin, 1)};
}

double qs_kept_value(G_GNUC_UNUSED const QsTask *task, const QsScore *scores)
{
    double kept = 1 - qs_ratio(&scores[QS_SCORE_MISSED]);
    return CLAMP(kept, 0, 1);
}

QsInterval qs_kept_count_interval(G_GNUC_UNUSED const QsTask *task, const QsScore *scores)
{
    return qs_counted_interval(&scores[QS_SCORE_MISSED]);
}

QsInterval qs_kept_mean_interval(const QsTask *task, const QsScore *scores)
{
    return qs_interval_about(qs_kept_value(task, scores),
                             qs_score_ratio_margin(&scores[QS_SCORE_MISSED]));
}

void qs_describe_accuracy(const QsScore *mistakes, QsTaskResult *result)
{
    result->labelled = (int64_t)mistakes->loss.signal;
    if (result->labelled == 0)
        return;
    double total = mistakes->loss.signal;
    result->fp32_accuracy = fmax(total - mistakes[0].loss.noise, 0) / total;
    result->quantized_accuracy = fmax(total - mistakes[1].loss.noise, 0) / total;
}
