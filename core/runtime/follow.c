#include "core/runtime/follow.h"

#include "core/run/epilogue.h"

#include <math.h>

void qs_sum_exactly(G_GNUC_UNUSED void *user, QsLayerRun *run)
{
    run->exact_sums = true;
}

int qs_next_departure(const QsModel *model, const QsLayerGap *gaps, int start, double limit_db)
{
    for (int layer = start; layer < model->layer_count; layer++)
        if (gaps[layer].unexplained.noise > 0 &&
            qs_loss_sqnr_db(gaps[layer].unexplained) < limit_db)
            return layer;
    return QS_NONE;
}

static double clip_to(const QsImportedGrid *range, double value)
{
    const QsGrid *grid = &range->grid;
    double low = (double)grid->scale * (grid->lowest - grid->zero_point);
    double high = (double)grid->scale * (grid->highest - grid->zero_point);
    return range->rounded ? CLAMP(value, low, high) : value;
}

/* Either side's rounding explains half of its step, and its clipping. */
bool qs_add_unexplained(const QsActivation *ours, const QsTensor *theirs,
                        const QsCounterpart *counterpart, QsLoss *unexplained, GError **error)
{
    if (theirs->type != QS_FLOAT32)
        return true;
    g_autoptr(QsTensor) real = qs_activation_real(ours, true, error);
    g_autoptr(QsTensor) ordered = real ? qs_tensor_row_major(real, error) : NULL;
    if (!ordered)
        return false;
    if (ordered->count != theirs->count) {
        unexplained->noise += QS_TOTAL_LOSS;
        return true;
    }
    const QsImportedGrid own = {ours->rounded && ours->on_grid, ours->grid};
    const QsImportedGrid *codes = &counterpart->codes;
    double slack =
        ((own.rounded ? own.grid.scale : 0) + (codes->rounded ? codes->grid.scale : 0)) / 2;
    double relative_slack = ours->format ? ldexp(1, -ours->format->layout.mantissa_bits) : 0;
    const float *expected = ordered->data, *actual = theirs->data;
    for (int64_t i = 0; i < theirs->count; i++) {
        double wanted = clip_to(&counterpart->range, expected[i]);
        double got = clip_to(&counterpart->range, clip_to(&own, actual[i]));
        double excess = fabs(got - wanted) - slack - relative_slack * fabs(wanted);
        qs_loss_count(unexplained, excess < 0 ? wanted : wanted + excess, wanted);
    }
    return true;
}

/* Puts the file's tensor in the place of the plan's, in the forms that the plan's readers want. */
static bool adopt(QsTrace *trace, int value, const QsTensor *theirs, GError **error)
{
    const QsActivation *ours = qs_trace_value(trace, value);
    QsRounding rounding = {.grid = ours->grid, .format = ours->format};
    if (ours->rounded)
        rounding.form = ours->on_grid ? QS_ROUND_STATIC : QS_ROUND_FLOAT;
    QsActivation made;
    if (!qs_activation_round(theirs, &rounding, &made, NULL, error))
        return false;
    if (ours->unrounded && !made.unrounded)
        made.unrounded = qs_tensor_ref(theirs);
    qs_trace_set(trace, value, made);
    return true;
}

/* expected is row-major. carried is equalization's factors, or NULL. */
static bool add_loss(QsLoss *sum, const QsTensor *tensor, const QsTensor *carried,
                     const QsTensor *expected, GError **error)
{
    if (!qs_shape_equal(&tensor->shape, &expected->shape)) {
        qs_loss_add(sum, (QsLoss){.noise = QS_TOTAL_LOSS});
        return true;
    }
    g_autoptr(QsTensor) own =
        carried ? qs_tensor_over(tensor, carried, error) : qs_tensor_ref(tensor);
    g_autoptr(QsTensor) rows = own ? qs_tensor_row_major(own, error) : NULL;
    if (rows)
        qs_loss_add(sum,
                    qs_epilogue_run(&(QsEpilogue){.source = rows, .expected = expected->data}));
    return rows != NULL;
}

static bool add_errors(const QsFileSample *sample, int value, const QsTensor *theirs,
                       QsLayerGap *gap, GError **error)
{
    const QsTensor *carried = qs_plan_output(sample->spec.plan, value)->carried;
    QsRunSpec floats = {.execution = sample->spec.execution};
    g_autoptr(QsTensor) expected = qs_trace_floats(sample->reference, &floats, value, error);
    g_autoptr(QsTensor) ours =
        expected ? qs_activation_real(qs_trace_value(sample->trace, value), true, error) : NULL;
    return ours && add_loss(&gap->simulated, ours, carried, expected, error) &&
           add_loss(&gap->actual, theirs, carried, expected, error);
}

static bool follow_value(const QsFileTensors *file, const QsFileSample *sample, int value,
                         QsLayerGap *gap, GError **error)
{
    const QsActivation *ours = qs_trace_value(sample->trace, value);
    const QsTensor *any = qs_activation_any(ours);
    g_autoptr(QsTensor) theirs = NULL;
    if (!any || any->type != QS_FLOAT32)
        return true;
    if (!file->fetch(file->user, value, ours, &theirs, error))
        return false;
    if (!theirs)
        return true;
    gap->tensors++;
    const QsCounterpart *grids =
        file->counterparts ? &file->counterparts[value] : &(QsCounterpart){0};
    return qs_add_unexplained(ours, theirs, grids, &gap->unexplained, error) &&
           (file->counterparts || add_errors(sample, value, theirs, gap, error)) &&
           (!qs_shape_equal(&theirs->shape, &any->shape) ||
            adopt(sample->trace, value, theirs, error));
}

bool qs_follow(const QsFileTensors *file, QsFileSample *sample, const int *last_uses,
               GError **error)
{
    const QsModel *model = qs_trace_model(sample->trace);
    for (int i = 0; i < model->schedules[0].count; i++) {
        int index = model->schedules[0].layers[i];
        const QsLayer *layer = &model->layers[index];
        if (!qs_trace_step(sample->trace, &sample->spec, index, false, error))
            return false;
        for (int k = 0; k < layer->output_count; k++)
            if (!follow_value(file, sample, layer->outputs[k], &sample->gaps[index], error))
                return false;
        qs_trace_release(sample->trace, index, last_uses);
    }
    return true;
}
