/* The exported model multiplies dequantized floats, so a sum that is all but a tie can round the
 * other way, and in a sensitive model such a code sets off others. The two runs then differ, but
 * their errors against fp32 stay alike, if not on each sample. So samples are added until they are
 * alike. If they never are, ties are the cause only if every layer agrees on equal inputs. */
#include "core/runtime/readback.h"

#include "core/eval/departures.h"
#include "core/onnx/prequantized/against.h"

#include <math.h>

enum { MOST_SAMPLES = 32 };
#define CLOSE_DB 1.0
#define TOLERATED_DB 3.0
/* Summing floats in another order leaves over 100 dB. */
#define SAME_LAYER_DB 90.0

typedef struct {
    QsLoss mixed, exported, between;
    bool once_as_good; /* on some sample, the file was not much worse than the mixed run */
} Distances;

/* Appends the outputs, as row-major floats. */
static bool run_outputs(const QsModel *model, const QsPlan *plan, QsTensor *const *inputs,
                        const QsExecution *execution, GPtrArray *outputs, GError **error)
{
    QsRunSpec spec = {plan, .execution = execution, .observer.before = qs_sum_exactly};
    g_autofree int *last_uses = qs_last_uses(model);
    g_autoptr(QsTrace) trace = qs_trace_new(model, inputs);
    if (!qs_trace_run(trace, &spec, last_uses, error))
        return false;
    for (int i = 0; i < model->output_count; i++) {
        QsTensor *floats = qs_trace_floats(trace, &spec, model->outputs[i].value, error);
        if (!floats)
            return false;
        g_ptr_array_add(outputs, floats);
    }
    return true;
}

static QsLoss distance(const QsTensor *actual, const QsTensor *expected)
{
    return qs_shape_equal(&actual->shape, &expected->shape)
               ? qs_epilogue_run(&(QsEpilogue){.source = actual, .expected = expected->data})
               : (QsLoss){0};
}

static void add_distances(Distances *distances, const QsTensor *reference, const QsTensor *mixed,
                          const QsTensor *read)
{
    QsLoss ours = distance(mixed, reference), theirs = distance(read, reference);
    qs_loss_add(&distances->mixed, ours);
    qs_loss_add(&distances->exported, theirs);
    qs_loss_add(&distances->between, distance(read, mixed));
    distances->once_as_good |= qs_loss_sqnr_db(theirs) > qs_loss_sqnr_db(ours) - TOLERATED_DB;
}

static bool add_sample(const QsPassSetup *setup, const QsPlan *plan, const QsModel *exported,
                       int sample, Distances *distances, GError **error)
{
    const QsModel *model = setup->model;
    QsExecution execution = qs_stream_pool_execution(setup->pool, 0, setup->progress);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(inputs, model->input_count);
    QsTensor **tensors = (QsTensor **)inputs->pdata;
    if (!qs_dataset_load(setup->dataset, sample, tensors, error) ||
        !run_outputs(model, NULL, tensors, &execution, outputs, error) ||
        !run_outputs(model, plan, tensors, &execution, outputs, error) ||
        !run_outputs(exported, NULL, tensors, &execution, outputs, error))
        return false;
    for (int i = 0, count = model->output_count; i < count; i++)
        add_distances(&distances[i], outputs->pdata[i], outputs->pdata[count + i],
                      outputs->pdata[2 * count + i]);
    return true;
}

static double gap_db(const Distances *distances)
{
    double mixed = qs_loss_sqnr_db(distances->mixed), between = qs_loss_sqnr_db(distances->between);
    if (between > fmin(mixed + 20, 60))
        return 0;
    return fabs(qs_loss_sqnr_db(distances->exported) - mixed);
}

static bool is_judged(const QsModel *model, int output)
{
    for (int i = 0; i < model->measured_count; i++)
        if (model->measured[i].value == model->outputs[output].value)
            return model->measured[i].in_headline;
    return false;
}

/* Of the output on which the two runs are furthest apart. */
typedef struct {
    const char *output;
    double gap_db, mixed_db, file_db;
    bool once_as_good;
} OutputGap;

static bool compare(const QsPassSetup *setup, const QsPlan *plan, const QsModel *file,
                    OutputGap *worst, GError **error)
{
    const QsModel *model = setup->model;
    g_autofree Distances *distances = g_new0(Distances, model->output_count);
    *worst = (OutputGap){.gap_db = INFINITY};
    for (int sample = 0;
         worst->gap_db > CLOSE_DB && sample < MIN(MOST_SAMPLES, setup->dataset->count); sample++) {
        if (!add_sample(setup, plan, file, sample, distances, error))
            return false;
        worst->gap_db = 0;
        for (int i = 0; i < model->output_count; i++)
            if (is_judged(model, i) && gap_db(&distances[i]) > worst->gap_db)
                *worst =
                    (OutputGap){model->outputs[i].name, gap_db(&distances[i]),
                                qs_loss_sqnr_db(distances[i].mixed),
                                qs_loss_sqnr_db(distances[i].exported), distances[i].once_as_good};
    }
    return true;
}

static bool same_ports(const QsPort *a, const QsPort *b, int count)
{
    for (int i = 0; i < count; i++)
        if (!g_str_equal(a[i].name, b[i].name) || a[i].type != b[i].type)
            return false;
    return true;
}

static bool same_interface(const QsModel *a, const QsModel *b)
{
    return a->input_count == b->input_count && a->output_count == b->output_count &&
           same_ports(a->inputs, b->inputs, a->input_count) &&
           same_ports(a->outputs, b->outputs, a->output_count);
}

/* Sets *layer to the first that the file computes differently from equal inputs, or to QS_NONE. */
static bool find_departure(const QsPassSetup *setup, const QsPlan *plan, const QsImported *file,
                           int *layer, GError **error)
{
    const QsModel *model = setup->model;
    QsExecution execution = qs_stream_pool_execution(setup->pool, 0, setup->progress);
    g_autofree QsLoss *departures = g_new0(QsLoss, model->layer_count);
    g_autofree int *last_uses = qs_last_uses(model);
    for (int sample = 0; sample < MIN(MOST_SAMPLES, setup->dataset->count); sample++) {
        g_autoptr(QsTrace) trace = qs_trace_of_sample(model, setup->dataset, sample, error);
        if (!trace || !qs_follow_file(file, plan, trace, &execution, last_uses, departures, error))
            return false;
    }
    *layer = qs_next_departure(model, departures, 0, SAME_LAYER_DB);
    return true;
}

static bool explain_gap(const QsPassSetup *setup, const QsPlan *plan, const QsModel *exported,
                        const OutputGap *worst, char **note, GError **error)
{
    /* A file without codes, such as one in fp16 alone, cannot be matched, so nothing is shown. */
    g_autoptr(QsImported) file = qs_imported_load(setup->model, exported->path, NULL);
    int layer = QS_NONE;
    if (file && !find_departure(setup, plan, file, &layer, error))
        return false;
    bool by_ties = file && layer == QS_NONE;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "read back, the exported model gives %.1f dB on output %s where the mixed run "
                    "gives %.1f dB; ",
                    worst->file_db, worst->output, worst->mixed_db);
    if (layer != QS_NONE)
        g_string_append_printf(text, "they first differ in layer '%s'; ",
                               setup->model->layers[layer].name);
    g_string_append(text, by_ties ? "on equal inputs their layers differ only in how ties round, "
                                    "so measure that output on more samples"
                                  : "this may be a fault in qscope, so please report it");
    if (!by_ties && !worst->once_as_good)
        return qs_fail(error, QS_ERROR_INVALID, "%s", text->str);
    *note = g_strdup(text->str);
    return true;
}

bool qs_check_exported(const QsPassSetup *setup, const QsPlan *plan, const QsModel *exported,
                       char **note, GError **error)
{
    OutputGap worst;
    if (!same_interface(setup->model, exported))
        return qs_fail(error, QS_ERROR_INVALID, "the exported model has other inputs or outputs");
    return compare(setup, plan, exported, &worst, error) &&
           (worst.gap_db <= CLOSE_DB || explain_gap(setup, plan, exported, &worst, note, error));
}
