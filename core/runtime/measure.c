#include "core/runtime/measure.h"

#include "core/onnx/write/export.h"
#include "core/runtime/kernels.h"

#include <math.h>

/* The least time of a few rounds is within a few percent of that of many on an idle machine. A busy
 * one needs more, which a quick model gets at no cost to the user. */
enum { LEAST_ROUNDS = 5, MOST_ROUNDS = 100, TIMING_US = 2 * G_USEC_PER_SEC };

static GPtrArray *new_tensors(int count)
{
    GPtrArray *tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(tensors, count);
    return tensors;
}

GPtrArray *qs_runner_run_sample(QsRunner *runner, const QsEvaluator *evaluator, const char *path,
                                int probe_count, int sample, GError **error)
{
    const QsModel *model = evaluator->model;
    g_autoptr(GPtrArray) inputs = new_tensors(model->input_count), outputs = new_tensors(0);
    if (!qs_dataset_load(evaluator->dataset, sample, (QsTensor **)inputs->pdata, error))
        return NULL;
    for (int i = 0; i < model->input_count; i++) {
        g_autoptr(QsTensor) loaded = inputs->pdata[i];
        if (!(inputs->pdata[i] = qs_tensor_cast(loaded, model->inputs[i].type, error)))
            return NULL;
    }
    return runner->runtime->run(runner, path, inputs, model->output_count + probe_count, outputs,
                                error)
               ? g_steal_pointer(&outputs)
               : NULL;
}

/* The measured tensors that are no outputs, such as the scores ahead of an ArgMax. */
static GArray *stand_ins(const QsModel *model)
{
    GArray *probes = g_array_new(false, false, sizeof(QsProbe));
    for (int i = 0; i < model->measured_count; i++)
        if (model->measured[i].note)
            g_array_append_vals(probes, &(QsProbe){.value = model->measured[i].value}, 1);
    return probes;
}

/* Without branches, rounding cannot change an output's rank; a script that flattens it can. */
static bool check_ranks(const QsModel *model, const QsTrace *reference, const GPtrArray *outputs,
                        GError **error)
{
    for (int i = 0; i < model->output_count; i++) {
        const QsTensor *actual = outputs->pdata[i];
        const QsTensor *expected =
            qs_activation_any(qs_trace_value(reference, model->outputs[i].value));
        if (!expected || expected->shape.rank == actual->shape.rank ||
            model->graph->block_count > 1)
            continue;
        g_autofree char *got = qs_shape_text(&actual->shape),
                        *wanted = qs_shape_text(&expected->shape);
        return qs_fail(error, QS_ERROR_INVALID,
                       "its output %d has the shape %s, but the model's '%s' has %s", i, got,
                       model->outputs[i].name, wanted);
    }
    return true;
}

static bool add_scores(const QsEvaluator *evaluator, int sample, const GPtrArray *outputs,
                       const GArray *probes, const QsProgress *progress, QsScore *sums,
                       GError **error)
{
    const QsModel *model = evaluator->model;
    const QsJudge *judge = evaluator->judge;
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, 0, progress);
    QsRunSpec spec = {.execution = &execution};
    g_autoptr(QsTrace) reference = qs_trace_of_sample(model, evaluator->dataset, sample, error);
    if (!reference || !qs_trace_run(reference, &spec, judge->last_uses, error) ||
        !check_ranks(model, reference, outputs, error))
        return false;
    g_autoptr(QsReferenceOutputs) fp32_outputs = qs_reference_outputs_new(
        judge, &evaluator->dataset->samples[sample], reference, &execution, error);
    g_autoptr(QsTrace) actual = qs_trace_new_sibling(reference);
    for (int i = 0; i < model->output_count; i++)
        qs_trace_put(actual, model->outputs[i].value, outputs->pdata[i]);
    for (guint i = 0; i < probes->len; i++)
        qs_trace_put(actual, g_array_index(probes, QsProbe, i).value,
                     outputs->pdata[model->output_count + i]);
    g_autofree QsScore *scores = g_new0(QsScore, judge->count);
    if (!fp32_outputs || !qs_judge_score(judge, fp32_outputs, actual, &spec, scores, error))
        return false;
    qs_scores_add(sums, scores, judge->count);
    return true;
}

static QsResult *judge_file(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                            const char *path, const GArray *probes, GError **error)
{
    int count = evaluator->dataset->count;
    g_autofree QsScore *sums = g_new0(QsScore, evaluator->judge->count);
    for (int sample = 0; sample < count; sample++) {
        g_autoptr(GPtrArray) outputs =
            qs_runner_run_sample(runner, evaluator, path, (int)probes->len, sample, error);
        if (!outputs ||
            !add_scores(evaluator, sample, outputs, probes, runner->progress, sums, error))
            return NULL;
        qs_progress_advance(runner->progress, "running the export", sample + 1, count);
    }
    return qs_evaluator_report(evaluator, plan, sums);
}

QsResult *qs_runner_judge(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                          GError **error)
{
    g_autoptr(GArray) probes = stand_ins(plan->model);
    g_autofree char *path = qs_runner_new_path(runner);
    return qs_onnx_export_probed(plan, probes, path, error)
               ? judge_file(runner, evaluator, plan, path, probes, error)
               : NULL;
}

/* The two take turns and each keeps its least time, so other work on the machine favours neither.
 */
static bool time_both(QsDeployed *deployed, QsRunner *runner, const char *path, GError **error)
{
    g_autofree char *original = g_canonicalize_filename(deployed->result->plan->model->path, NULL);
    gint64 enough = g_get_monotonic_time() + TIMING_US;
    for (int round = 0;
         round < MOST_ROUNDS && (round < LEAST_ROUNDS || g_get_monotonic_time() < enough);
         round++) {
        double fp32, int8;
        if (!runner->runtime->time(runner, original, &fp32, error)) {
            g_prefix_error(error, "on the float model, ");
            return false;
        }
        if (!runner->runtime->time(runner, path, &int8, error))
            return false;
        if (isnan(fp32 + int8))
            break;
        deployed->fp32_seconds = fmin(deployed->fp32_seconds, fp32);
        deployed->int8_seconds = fmin(deployed->int8_seconds, int8);
    }
    return true;
}

QsDeployed *qs_runner_measure(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                              GError **error)
{
    /* A probe can undo a fusion, so what is timed has none. */
    g_autoptr(GArray) probes = stand_ins(plan->model);
    g_autofree char *path = qs_runner_new_path(runner);
    if (!qs_onnx_export(plan, path, error))
        return NULL;
    QsResult *result = probes->len ? qs_runner_judge(runner, evaluator, plan, error)
                                   : judge_file(runner, evaluator, plan, path, probes, error);
    if (!result)
        return NULL;
    g_autoptr(QsDeployed) deployed = qs_deployed_new(runner->name, runner->version, result);
    return (!runner->runtime->time || time_both(deployed, runner, path, error)) &&
                   qs_deployed_profile(deployed, runner, path, error)
               ? g_steal_pointer(&deployed)
               : NULL;
}
