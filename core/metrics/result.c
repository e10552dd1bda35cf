#include "core/metrics/result.h"

#include <math.h>

const char *qs_error_source_name(QsErrorSource source)
{
    static const char *const names[QS_SOURCE_COUNT] = {
        [QS_SOURCE_INPUT_ROUNDING] = "input_rounding",
        [QS_SOURCE_WEIGHT_ROUNDING] = "weight_rounding",
        [QS_SOURCE_OUTPUT_ROUNDING] = "output_rounding",
        [QS_SOURCE_CLIPPING] = "clipping",
    };
    return names[source];
}

QsResult *qs_result_new(const QsPlan *plan)
{
    QsResult *result = g_atomic_rc_box_new0(QsResult);
    result->plan = qs_plan_ref(plan);
    result->worst_part = QS_NONE;
    result->outputs = g_new0(QsOutputResult, plan->model->measured_count);
    result->layers = g_new0(QsLayerResult, plan->model->layer_count);
    result->notes = g_new0(char *, 1);
    return result;
}

#define COPY_ARRAY(array, count) g_memdup2((array), sizeof *(array) * (size_t)(count))

QsResult *qs_result_copy(const QsResult *result)
{
    const QsModel *model = result->plan->model;
    QsResult *copy = g_atomic_rc_box_dup(sizeof *result, (void *)result);
    qs_plan_ref(copy->plan);
    qs_task_result_ref(copy->task);
    copy->decoded = result->decoded ? qs_result_ref(result->decoded) : NULL;
    copy->layers = COPY_ARRAY(result->layers, model->layer_count);
    copy->notes = g_strdupv(result->notes);

    copy->outputs = COPY_ARRAY(result->outputs, model->measured_count);
    for (int i = 0; i < model->measured_count; i++) {
        QsOutputResult *output = &copy->outputs[i];
        output->parts = COPY_ARRAY(output->parts, output->part_count);
        for (int part = 0; part < output->part_count; part++)
            output->parts[part].name = g_strdup(output->parts[part].name);
    }
    copy->worst_samples = COPY_ARRAY(result->worst_samples, result->worst_sample_count);
    for (int i = 0; i < copy->worst_sample_count; i++)
        copy->worst_samples[i].name = g_strdup(copy->worst_samples[i].name);
    copy->findings = COPY_ARRAY(result->findings, result->finding_count);
    for (int i = 0; i < copy->finding_count; i++) {
        QsFinding *finding = &copy->findings[i];
        finding->cause = g_strdup(finding->cause);
        finding->message = g_strdup(finding->message);
        finding->evidence = g_strdup(finding->evidence);
        finding->fix = g_strdupv(finding->fix);
    }
    return copy;
}

QsResult *qs_result_ref(const QsResult *result)
{
    return g_atomic_rc_box_acquire((QsResult *)result);
}

static void clear_result(void *memory)
{
    QsResult *result = memory;
    qs_result_unref(result->decoded);
    for (int i = 0; i < result->plan->model->measured_count; i++) {
        for (int part = 0; part < result->outputs[i].part_count; part++)
            g_free(result->outputs[i].parts[part].name);
        g_free(result->outputs[i].parts);
    }
    for (int i = 0; i < result->worst_sample_count; i++)
        g_free(result->worst_samples[i].name);
    for (int i = 0; i < result->finding_count; i++) {
        g_free(result->findings[i].cause);
        g_free(result->findings[i].message);
        g_free(result->findings[i].evidence);
        g_strfreev(result->findings[i].fix);
    }
    g_free(result->outputs);
    g_free(result->layers);
    g_free(result->worst_samples);
    g_free(result->findings);
    g_strfreev(result->notes);
    qs_task_result_unref(result->task);
    qs_plan_unref(result->plan);
}

void qs_result_unref(QsResult *result)
{
    if (result)
        g_atomic_rc_box_release_full(result, clear_result);
}

QsFinding *qs_result_insert_finding(QsResult *result, int place, const QsFinding *finding)
{
    result->findings = g_renew(QsFinding, result->findings, result->finding_count + 1);
    QsFinding *added = &result->findings[place];
    memmove(added + 1, added, sizeof *added * (size_t)(result->finding_count++ - place));
    *added = *finding;
    return added;
}

void qs_result_add_note(QsResult *result, const char *format, ...)
{
    guint count = g_strv_length(result->notes);
    result->notes = g_renew(char *, result->notes, count + 2);
    va_list arguments;
    va_start(arguments, format);
    result->notes[count] = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    result->notes[count + 1] = NULL;
}

double qs_layer_task_loss(const QsLayerResult *layer)
{
    return layer->task_impact.signal > 0 ? layer->task_impact.noise / layer->task_impact.signal
                                         : NAN;
}

double qs_ranked_impact(const QsLayerResult *layer)
{
    double noise = layer->impact.noise > 0 ? pow(qs_loss_l2(layer->impact), 2) : 0;
    double task = qs_layer_task_loss(layer);
    return isnan(task) ? noise : task + QS_NOISE_BESIDE_TASK * noise;
}

double qs_result_agreement(const QsResult *result)
{
    return result->task ? result->task->agreement : NAN;
}

GArray *qs_result_state(const QsResult *result)
{
    /* The choice was checked when the samples were opened. */
    return qs_state_pairs(result->plan->model, result->plan->config->task.state, NULL);
}

bool qs_result_is_state(const QsResult *result, int output)
{
    g_autoptr(GArray) pairs = qs_result_state(result);
    return !result->plan->config->task.judged &&
           qs_state_is_set_aside(result->plan->model, pairs, output, result->drift.longest > 1);
}
