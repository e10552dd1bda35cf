#include "core/runtime/measure.h"

#include "core/onnx/write/export.h"
#include "core/runtime/kernels.h"

#include <math.h>

/* The least time of a few rounds is within a few percent of that of many on an idle machine. A busy
 * one needs more, which a quick model gets at no cost to the user. */
enum { LEAST_ROUNDS = 5, MOST_ROUNDS = 100, TIMING_US = 2 * G_USEC_PER_SEC };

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

bool qs_runner_run_sample(const void *runner_file, QsFileSample *sample, GError **error)
{
    const QsRunnerFile *file = runner_file;
    const QsModel *model = qs_trace_model(sample->trace);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < model->input_count; i++) {
        g_autoptr(QsTensor) rows = qs_tensor_row_major(qs_trace_input(sample->trace, i), error);
        g_ptr_array_add(inputs, rows ? qs_tensor_cast(rows, model->inputs[i].type, error) : NULL);
        if (!inputs->pdata[i])
            return false;
    }
    int count = model->output_count + (file->probes ? (int)file->probes->len : 0);
    if (!file->runner->runtime->run(file->runner, file->path, inputs, count, outputs, error) ||
        !check_ranks(model, sample->reference, outputs, error))
        return false;
    for (int i = 0; i < model->measured_count; i++) {
        int value = model->measured[i].value;
        qs_trace_set(sample->trace, value,
                     qs_activation_ref(qs_trace_value(sample->reference, value)));
    }
    for (int i = 0; i < count; i++) {
        int probe = i - model->output_count;
        qs_trace_set(sample->trace,
                     probe < 0 ? model->outputs[i].value
                               : g_array_index(file->probes, QsProbe, probe).value,
                     (QsActivation){.unrounded = qs_tensor_ref(outputs->pdata[i])});
    }
    return true;
}

static QsResult *judge_file(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                            const char *path, const GArray *probes, GError **error)
{
    QsFileRun file = {.run = qs_runner_run_sample,
                      .user = &(QsRunnerFile){.runner = runner, .path = path, .probes = probes},
                      .is_outside = true,
                      .samples.count = evaluator->dataset->count,
                      .stage = "running the export"};
    return qs_judge_file(evaluator, plan, &file, runner->progress, error);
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

static bool same_ports(const QsPort *first, const QsPort *second, int count)
{
    for (int i = 0; i < count; i++)
        if (!g_str_equal(first[i].name, second[i].name) || first[i].type != second[i].type)
            return false;
    return true;
}

bool qs_file_can_stand_for(const QsModel *file, const QsModel *model)
{
    g_autoptr(GArray) probes = stand_ins(model);
    return probes->len == 0 && file->input_count == model->input_count &&
           file->output_count == model->output_count &&
           same_ports(file->inputs, model->inputs, model->input_count) &&
           same_ports(file->outputs, model->outputs, model->output_count);
}

QsDeployed *qs_runner_measure(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                              const char *given, GError **error)
{
    /* A probe can undo a fusion, so what is timed has none. */
    g_autoptr(GArray) probes = stand_ins(plan->model);
    g_autofree char *path =
        given ? g_canonicalize_filename(given, NULL) : qs_runner_new_path(runner);
    if (!given && !qs_onnx_export(plan, path, error))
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
