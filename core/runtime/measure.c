#include "core/runtime/measure.h"

#include "core/onnx/write/export.h"
#include "core/run/epilogue.h"
#include "core/runtime/decoding.h"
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

static const QsGrid *port_grid(const QsRunnerFile *file, const QsPort *port)
{
    return file->coded ? qs_plan_cache_grid(file->coded, port->value) : NULL;
}

static QsTensor *to_port(const QsRunnerFile *file, const QsPort *port, const QsTensor *tensor,
                         GError **error)
{
    const QsGrid *grid = port_grid(file, port);
    g_autoptr(QsTensor) rows = qs_tensor_row_major(tensor, error);
    if (!rows || !grid)
        return rows ? qs_tensor_cast(rows, port->type, error) : NULL;
    QsTensor *codes = qs_tensor_new(QS_INT8, &rows->shape, error);
    for (int64_t i = 0; codes && i < rows->count; i++)
        ((int8_t *)codes->data)[i] = (int8_t)qs_grid_code(*grid, ((const float *)rows->data)[i]);
    return codes;
}

static QsTensor *from_port(const QsGrid *grid, const QsTensor *tensor, GError **error)
{
    if (!grid)
        return qs_tensor_ref(tensor);
    g_autoptr(QsTensor) steps = qs_tensor_cast(tensor, QS_FLOAT32, error);
    return steps ? qs_tensor_scaled(steps, grid->scale, error) : NULL;
}

bool qs_runner_run_sample(const void *runner_file, QsFileSample *sample, GError **error)
{
    const QsRunnerFile *file = runner_file;
    const QsModel *model = qs_trace_model(sample->trace);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (int i = 0; i < model->input_count; i++) {
        g_ptr_array_add(inputs,
                        to_port(file, &model->inputs[i], qs_trace_input(sample->trace, i), error));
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
        QsTensor *given = from_port(probe < 0 ? port_grid(file, &model->outputs[i]) : NULL,
                                    outputs->pdata[i], error);
        if (!given)
            return false;
        qs_trace_set(sample->trace,
                     probe < 0 ? model->outputs[i].value
                               : g_array_index(file->probes, QsProbe, probe).value,
                     (QsActivation){.unrounded = given});
    }
    return true;
}

static QsFileRun run_of(const QsRunnerFile *file, const QsEvaluator *evaluator)
{
    return (QsFileRun){.run = qs_runner_run_sample,
                       .user = file,
                       .is_outside = true,
                       .samples.count = evaluator->dataset->count,
                       .stage = "running the export"};
}

QsResult *qs_runner_judge(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                          GError **error)
{
    g_autoptr(GArray) probes = stand_ins(plan->model);
    g_autofree char *path = qs_runner_new_path(runner);
    QsFileRun run =
        run_of(&(QsRunnerFile){.runner = runner, .path = path, .probes = probes}, evaluator);
    return qs_onnx_export_probed(plan, probes, path, error)
               ? qs_judge_file(evaluator, plan, &run, runner->progress, error)
               : NULL;
}

/* On the inputs of the last run. The two take turns and each keeps its least time, so other work on
 * the machine favours neither. */
static bool time_both(const QsRunnerFile *file, double *least_fp32, double *least, GError **error)
{
    QsRunner *runner = file->runner;
    g_autofree char *original = g_canonicalize_filename(file->coded->model->path, NULL);
    gint64 enough = g_get_monotonic_time() + TIMING_US;
    for (int round = 0; runner->runtime->time && round < MOST_ROUNDS &&
                        (round < LEAST_ROUNDS || g_get_monotonic_time() < enough);
         round++) {
        double fp32, int8;
        if (!runner->runtime->time(runner, original, &fp32, error)) {
            g_prefix_error(error, "on the float model, ");
            return false;
        }
        if (!runner->runtime->time(runner, file->path, &int8, error))
            return false;
        if (isnan(fp32 + int8))
            break;
        *least_fp32 = fmin(*least_fp32, fp32);
        *least = fmin(*least, int8);
    }
    return true;
}

static bool same_ports(const QsPlan *plan, const QsPort *own, const QsPort *files, int count)
{
    for (int i = 0; i < count; i++)
        if (!g_str_equal(own[i].name, files[i].name) ||
            (plan && qs_plan_cache_grid(plan, own[i].value) ? QS_INT8 : own[i].type) !=
                files[i].type)
            return false;
    return true;
}

bool qs_file_has_ports(const QsModel *file, const QsModel *model, const QsPlan *plan)
{
    return file->input_count == model->input_count && file->output_count == model->output_count &&
           same_ports(plan, model->inputs, file->inputs, model->input_count) &&
           same_ports(plan, model->outputs, file->outputs, model->output_count);
}

bool qs_file_can_stand_for(const QsModel *file, const QsModel *model)
{
    g_autoptr(GArray) probes = stand_ins(model);
    return probes->len == 0 && qs_file_has_ports(file, model, NULL);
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
    QsRunnerFile file = {.runner = runner, .path = path, .coded = plan};
    QsFileRun run = run_of(&file, evaluator);
    QsResult *result = probes->len ? qs_runner_judge(runner, evaluator, plan, error)
                                   : qs_judge_file(evaluator, plan, &run, runner->progress, error);
    if (!result)
        return NULL;
    g_autoptr(QsDeployed) deployed = qs_deployed_new(runner->name, runner->version, result);
    if (!time_both(&file, &deployed->fp32_seconds, &deployed->int8_seconds, error) ||
        !qs_deployed_profile(deployed, runner, path, error) ||
        (probes->len == 0 &&
         !qs_judge_decoding(evaluator, plan, &run, &result->decoded, runner->progress, error)))
        return NULL;
    return !result->decoded ||
                   time_both(&file, &deployed->fp32_step_seconds, &deployed->step_seconds, error)
               ? g_steal_pointer(&deployed)
               : NULL;
}
