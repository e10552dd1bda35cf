/* Chooses what is scored, and makes the headline of the scores. */
#include "core/metrics/judge.h"

#include "core/metrics/tasks/metric.h"

#include <math.h>

/* Nothing in a model says which outputs are class scores, so this goes by their making: a Softmax
 * over the last axis, or one vector per item from the kind of layer that ends a classifier. */
int qs_class_axis(const QsModel *model, int value, const QsShape *shape, bool is_share)
{
    static const char *const endings[] = {
        "Add",  "GlobalAveragePool", "AveragePool", "Sigmoid", "GlobalMaxPool", "ReduceMean",
        "Relu", "Softmax",           "LogSoftmax",  NULL};
    int producer = qs_value_origin(model, value);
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
    /* Logits may be divided or scaled last: by a temperature, or to average two heads. */
    bool scales = node && g_strv_contains((const char *[]){"Div", "Mul", NULL}, layer->op_type);
    const QsTensor *factor = scales ? qs_node_constant(model->graph, node, 1) : NULL;
    if (factor && factor->count == 1 && is_vector && !is_share)
        return qs_class_axis(model, node->inputs[0], shape, false);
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
    double answers = isnan(value) ? 0 : scores[QS_SCORE_MISSED].loss.signal;
    return (QsAgreement){
        .value = value, .low = interval.low, .high = interval.high, .answers = answers};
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

bool qs_gathering_finish(const QsGathering *gathering, QsResult *result, const QsProgress *progress,
                         GError **error)
{
    const QsTask *task = gathering->judge ? gathering->judge->task : NULL;
    return !task || task->metric->set.finish(task, gathering->set, result->task, progress, error);
}

void qs_gathering_clear(QsGathering *gathering)
{
    if (!gathering->judge)
        return;
    gathering->judge->task->metric->set.free(gathering->set);
    gathering->judge->gathering = NULL;
    gathering->judge = NULL;
}
