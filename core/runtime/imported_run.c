#include "core/runtime/imported_run.h"

#include <math.h>

/* Ties alone move a headline by less than this, in all but the most sensitive models. */
#define SAME_DB 0.5
enum { NAMED_LAYERS = 6 };

typedef struct {
    const QsImported *imported;
    const QsPlan *plan;
    const int *last_uses;
    const QsTrace *trace; /* the file's, of one sample */
} ImportedRun;

/* A sample's tensor as the file takes it, which may be as codes. */
static QsTensor *input_for(const QsTensor *sample, const QsPort *port, const QsImportedGrid *codes,
                           GError **error)
{
    if (qs_type_is_float(port->type) || !qs_type_is_float(sample->type) || !codes->rounded)
        return qs_tensor_cast(sample, qs_type_is_float(port->type) ? QS_FLOAT32 : port->type,
                              error);
    QsActivation made;
    if (!qs_activation_round(sample, &(QsRounding){.form = QS_ROUND_STATIC, .grid = codes->grid},
                             &made, NULL, error))
        return NULL;
    float *steps = made.rounded->data;
    for (int64_t i = 0; i < made.rounded->count; i++)
        steps[i] += (float)codes->grid.zero_point;
    QsTensor *input = qs_tensor_cast(made.rounded, port->type, error);
    qs_activation_clear(&made);
    return input;
}

/* With all of its tensors kept. */
static QsTrace *run_file(const QsImported *imported, const QsTrace *ours,
                         const QsExecution *execution, GError **error)
{
    const QsModel *file = imported->file;
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    for (const QsPort *port = file->inputs; port < file->inputs + file->input_count; port++) {
        const QsCounterpart *found = NULL;
        int index = -1;
        while (!found || found->value != port->value)
            found = &imported->counterparts[imported->model->inputs[++index].value];
        QsTensor *input = input_for(qs_trace_input(ours, index), port, &found->codes, error);
        if (!input)
            return NULL;
        g_ptr_array_add(inputs, input);
    }
    g_autoptr(QsTrace) trace = qs_trace_new(file, (QsTensor **)inputs->pdata);
    if (qs_trace_run(trace, &(QsRunSpec){.execution = execution}, NULL, error))
        return g_steal_pointer(&trace);
    g_prefix_error(error, "%s: ", file->path);
    return NULL;
}

/* Sets *tensor to the file's, row-major and decoded; it stays NULL if the file has none. */
static bool fetch(const QsTrace *file, const QsCounterpart *counterpart, const QsTensor *ours,
                  QsTensor **tensor, GError **error)
{
    if (counterpart->value == QS_NONE || !ours)
        return true;
    const QsTensor *held = qs_trace_model(file)->graph->values[counterpart->value].constant;
    held = held ? held : qs_trace_value(file, counterpart->value)->unrounded;
    bool is_coded = held && held->type != QS_FLOAT32 && ours->type == QS_FLOAT32;
    if (!held || (is_coded && !counterpart->codes.rounded))
        return true;
    g_autoptr(QsTensor) ordered = qs_tensor_row_major(held, error);
    g_autoptr(QsTensor) cast = ordered ? qs_tensor_cast(ordered, ours->type, error) : NULL;
    if (!cast)
        return false;
    const QsGrid *grid = &counterpart->codes.grid;
    float *values = cast->data;
    for (int64_t i = 0; is_coded && i < cast->count; i++)
        values[i] = (values[i] - (float)grid->zero_point) * grid->scale;
    *tensor =
        qs_tensor_reshape(cast, cast->count == ours->count ? &ours->shape : &cast->shape, error);
    return *tensor != NULL;
}

static bool fetch_value(const void *user, int value, const QsActivation *ours, QsTensor **theirs,
                        GError **error)
{
    const ImportedRun *run = user;
    return fetch(run->trace, &run->imported->counterparts[value], qs_activation_any(ours), theirs,
                 error);
}

/* Nodes may lie between the file's last matched one and its output. */
static bool follow_output(const QsTrace *file, const QsCounterpart *port,
                          const QsFileSample *sample, int value, GError **error)
{
    const QsActivation *ours = qs_trace_value(sample->trace, value);
    int producer = qs_trace_model(sample->trace)->links[value].producer;
    g_autoptr(QsTensor) theirs = NULL;
    if (!fetch(file, port, qs_activation_any(ours), &theirs, error) ||
        (theirs && producer != QS_NONE &&
         !qs_add_unexplained(ours, theirs, port, &sample->gaps[producer].unexplained, error)))
        return false;
    if (theirs)
        qs_trace_set(sample->trace, value, (QsActivation){.unrounded = qs_tensor_ref(theirs)});
    return true;
}

static bool run_sample(const void *user, QsFileSample *sample, GError **error)
{
    ImportedRun run = *(const ImportedRun *)user;
    const QsImported *imported = run.imported;
    g_autoptr(QsTrace) file = run_file(imported, sample->trace, sample->spec.execution, error);
    run.trace = file;
    sample->spec.plan = run.plan;
    sample->spec.observer.before = qs_sum_exactly;
    QsFileTensors tensors = {
        .fetch = fetch_value, .user = &run, .counterparts = imported->counterparts};
    bool done = file && qs_follow(&tensors, sample, run.last_uses, error);
    for (int i = 0; done && i < imported->model->output_count; i++)
        done = follow_output(file, &imported->outputs[i], sample, imported->model->outputs[i].value,
                             error);
    return done;
}

QsResult *qs_judge_imported(const QsEvaluator *evaluator, const QsImported *imported,
                            const QsPlan *plan, int sample_count, QsLayerGap *gaps,
                            const QsProgress *progress, GError **error)
{
    ImportedRun run = {
        .imported = imported, .plan = plan, .last_uses = evaluator->judge->last_uses};
    QsFileRun file = {.run = run_sample,
                      .user = &run,
                      .feeds_back = true,
                      .samples.count = sample_count,
                      .stage = "running the quantized model",
                      .gaps = gaps};
    return qs_judge_file(evaluator, plan, &file, progress, error);
}

/* The two exchange their headlines, outputs and worst samples. */
static void take_figures(QsResult *result, QsResult *file)
{
    QsResult planned = *result, ran = *file;
    *result = ran;
    *file = planned;
    result->analysis = planned.analysis;
    result->layers = planned.layers;
    result->findings = planned.findings;
    result->finding_count = planned.finding_count;
    result->notes = planned.notes;
    result->drift = planned.drift;
    file->drift = ran.drift;
    file->layers = ran.layers;
    file->findings = NULL;
    file->finding_count = 0;
    file->notes = ran.notes;
}

/* Whether the plan's figure holds a loss that running the file with exact sums cannot show. */
static bool has_inexact_sums(const QsResult *result)
{
    bool inexact = result->native_kernels;
    for (int i = 0; i < result->plan->model->layer_count; i++)
        inexact |= result->plan->layers[i].saturates_pairs;
    return inexact;
}

static char *list_departures(const QsModel *model, const QsLayerGap *gaps)
{
    GString *text = g_string_new(NULL);
    int count = 0;
    for (int layer = qs_next_departure(model, gaps, 0, QS_UNEXPLAINED_DB); layer != QS_NONE;
         layer = qs_next_departure(model, gaps, layer + 1, QS_UNEXPLAINED_DB))
        if (count++ < NAMED_LAYERS)
            g_string_append_printf(text, "%s'%s' (%s)", count > 1 ? ", " : "",
                                   model->layers[layer].name, model->layers[layer].op);
    if (count > NAMED_LAYERS)
        g_string_append_printf(text, " and %d more", count - NAMED_LAYERS);
    return g_string_free(text, false);
}

bool qs_measure_imported(const QsEvaluator *evaluator, const QsImported *imported, QsResult *result,
                         const QsProgress *progress, GError **error)
{
    const QsModel *model = evaluator->model;
    g_autofree QsLayerGap *gaps = g_new0(QsLayerGap, model->layer_count);
    g_autoptr(QsResult) file = qs_judge_imported(evaluator, imported, result->plan,
                                                 evaluator->dataset->count, gaps, progress, error);
    if (!file)
        return false;
    double file_db = file->sqnr_db, plan_db = result->sqnr_db;
    int layer = qs_next_departure(model, gaps, 0, QS_UNEXPLAINED_DB);
    bool departs = layer != QS_NONE;
    if (has_inexact_sums(result) ? departs && file_db < plan_db
                                 : departs || fabs(file_db - plan_db) > SAME_DB)
        take_figures(result, file);
    if (!departs)
        return true;
    g_autofree char *places = list_departures(model, gaps);
    QsFinding finding = {
        .cause = g_strdup("model_differs"),
        .layer = layer,
        .message = g_strdup_printf("%s differs from the float model, by more than the roundings "
                                   "that were matched, in or just before %s",
                                   imported->file->name, places),
        .evidence =
            g_strdup_printf("run as it is, it gives %.1f dB. The layers' figures, edits and "
                            "exports use the float model's operators, which give %.1f dB",
                            file_db, plan_db),
        .fix = g_new0(char *, 1),
        .sqnr_db_before = file_db,
        .sqnr_db_after = file_db,
        .samples = result->samples,
        .int8_mac_share = result->plan->int8_mac_share,
    };
    qs_result_insert_finding(result, 0, &finding);
    return true;
}
