#include "core/eval/departures.h"

#include <math.h>

#define HALF_EPSILON 0x1p-10 /* the spacing of fp16, relative to the value */

void qs_sum_exactly(G_GNUC_UNUSED void *user, QsLayerRun *run)
{
    run->exact_sums = true;
}

int qs_next_departure(const QsModel *model, const QsLoss *departures, int start, double limit_db)
{
    for (int layer = start; layer < model->layer_count; layer++)
        if (departures[layer].noise > 0 && qs_loss_sqnr_db(departures[layer]) < limit_db)
            return layer;
    return QS_NONE;
}

/* A sample's tensor as the file takes it, which may be as codes. */
static QsTensor *input_for(const QsTensor *sample, const QsPort *port, const QsImportedGrid *codes,
                           GError **error)
{
    if (qs_type_is_float(port->type) || !qs_type_is_float(sample->type) || !codes->rounded)
        return qs_tensor_cast(sample, qs_type_is_float(port->type) ? QS_FLOAT32 : port->type,
                              error);
    QsActivation made;
    if (!qs_activation_round(sample, &(QsRounding){QS_ROUND_STATIC, codes->grid}, &made, NULL,
                             error))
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

static double clip_to(const QsImportedGrid *range, double value)
{
    const QsGrid *grid = &range->grid;
    double low = (double)grid->scale * (grid->lowest - grid->zero_point);
    double high = (double)grid->scale * (grid->highest - grid->zero_point);
    return range->rounded ? CLAMP(value, low, high) : value;
}

/* Either side's rounding explains half of its step, and its clipping. */
static bool add_departure(const QsActivation *ours, const QsTensor *theirs,
                          const QsCounterpart *counterpart, QsLoss *departure, GError **error)
{
    if (theirs->type != QS_FLOAT32)
        return true;
    g_autoptr(QsTensor) real = qs_activation_real(ours, true, error);
    g_autoptr(QsTensor) ordered = real ? qs_tensor_row_major(real, error) : NULL;
    if (!ordered)
        return false;
    if (ordered->count != theirs->count) {
        departure->noise += QS_TOTAL_LOSS;
        return true;
    }
    const QsImportedGrid own = {ours->rounded && ours->on_grid, ours->grid};
    const QsImportedGrid *codes = &counterpart->codes;
    double slack =
        ((own.rounded ? own.grid.scale : 0) + (codes->rounded ? codes->grid.scale : 0)) / 2;
    double relative_slack = ours->rounded && !ours->on_grid ? HALF_EPSILON : 0;
    const float *expected = ordered->data, *actual = theirs->data;
    for (int64_t i = 0; i < theirs->count; i++) {
        double wanted = clip_to(&counterpart->range, expected[i]);
        double got = clip_to(&counterpart->range, clip_to(&own, actual[i]));
        double excess = fabs(got - wanted) - slack - relative_slack * fabs(wanted);
        qs_loss_count(departure, excess < 0 ? wanted : wanted + excess, wanted);
    }
    return true;
}

/* Puts the file's tensor in the place of the plan's, in the forms that the plan's readers want. */
static bool adopt(QsTrace *trace, int value, const QsTensor *theirs, GError **error)
{
    const QsActivation *ours = qs_trace_value(trace, value);
    QsRounding rounding = {.grid = ours->grid};
    if (ours->rounded)
        rounding.form = ours->on_grid ? QS_ROUND_STATIC : QS_ROUND_HALF;
    QsActivation made;
    if (!qs_activation_round(theirs, &rounding, &made, NULL, error))
        return false;
    if (ours->unrounded && !made.unrounded)
        made.unrounded = qs_tensor_ref(theirs);
    qs_trace_set(trace, value, made);
    return true;
}

static bool follow_value(const QsTrace *file, const QsCounterpart *counterpart, QsTrace *trace,
                         int value, QsLoss *departure, GError **error)
{
    const QsActivation *ours = qs_trace_value(trace, value);
    const QsTensor *any = qs_activation_any(ours);
    g_autoptr(QsTensor) theirs = NULL;
    if (!fetch(file, counterpart, any, &theirs, error))
        return false;
    if (!theirs || theirs->type != QS_FLOAT32)
        return true;
    return add_departure(ours, theirs, counterpart, departure, error) &&
           (theirs->count != any->count || adopt(trace, value, theirs, error));
}

/* Nodes may lie between the file's last matched one and its output. */
static bool follow_output(const QsTrace *file, const QsCounterpart *port, QsTrace *trace, int value,
                          QsLoss *departures, GError **error)
{
    const QsActivation *ours = qs_trace_value(trace, value);
    int producer = qs_trace_model(trace)->links[value].producer;
    g_autoptr(QsTensor) theirs = NULL;
    if (!fetch(file, port, qs_activation_any(ours), &theirs, error) ||
        (theirs && producer != QS_NONE &&
         !add_departure(ours, theirs, port, &departures[producer], error)))
        return false;
    if (theirs)
        qs_trace_put(trace, value, theirs);
    return true;
}

bool qs_follow_file(const QsImported *imported, const QsPlan *plan, QsTrace *trace,
                    const QsExecution *execution, const int *last_uses, QsLoss *departures,
                    GError **error)
{
    const QsModel *model = imported->model;
    g_autoptr(QsTrace) file = run_file(imported, trace, execution, error);
    if (!file)
        return false;
    QsRunSpec spec = {.plan = plan, .execution = execution, .observer.before = qs_sum_exactly};
    for (int i = 0; i < model->schedules[0].count; i++) {
        int index = model->schedules[0].layers[i];
        const QsLayer *layer = &model->layers[index];
        if (!qs_trace_step(trace, &spec, index, false, error))
            return false;
        for (int k = 0; k < layer->output_count; k++)
            if (!follow_value(file, &imported->counterparts[layer->outputs[k]], trace,
                              layer->outputs[k], &departures[index], error))
                return false;
        qs_trace_release(trace, index, last_uses);
    }
    for (int i = 0; i < model->output_count; i++)
        if (!follow_output(file, &imported->outputs[i], trace, model->outputs[i].value, departures,
                           error))
            return false;
    return true;
}
