#include "core/runtime/departure.h"

#include "core/run/epilogue.h"
#include "core/runtime/dump.h"
#include "core/runtime/measure.h"

/* Every tensor of a sample goes through a file, and a fault in a kernel shows on a few. */
enum { MOST_SAMPLES = 8 };

typedef struct {
    bool seen;
    QsLoss simulated, actual;
} Errors;

typedef struct {
    const QsEvaluator *evaluator;
    const QsPlan *plan;
    const QsProgress *progress;
    GArray *probes; /* in running order */
    Errors *errors; /* per probe */
} Comparison;

/* A new reference to what the other side has for a probe, as floats; it may stay NULL. */
typedef bool (*Fetch)(void *user, guint probe, const QsActivation *simulated, QsTensor **actual,
                      GError **error);

static GArray *probe_every_layer(const QsModel *model)
{
    GArray *probes = g_array_new(false, false, sizeof(QsProbe));
    for (int row = 0; row < model->row_count; row++) {
        const QsLayer *layer = &model->layers[model->rows[row]];
        for (int i = 0; layer->block == 0 && i < layer->output_count; i++)
            if (model->graph->values[layer->outputs[i]].type == QS_FLOAT32)
                g_array_append_vals(probes, &(QsProbe){.value = layer->outputs[i], .rounded = true},
                                    1);
    }
    return probes;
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

static bool compare_sample(const Comparison *comparison, int sample, Fetch fetch, void *user,
                           GError **error)
{
    const QsEvaluator *evaluator = comparison->evaluator;
    QsExecution execution = qs_stream_pool_execution(evaluator->pool, 0, comparison->progress);
    QsRunSpec floats = {.execution = &execution};
    QsRunSpec spec = {.plan = comparison->plan, .execution = &execution};
    g_autoptr(QsTrace) fp32 =
        qs_trace_of_sample(evaluator->model, evaluator->dataset, sample, error);
    g_autoptr(QsTrace) mixed = fp32 ? qs_trace_new_sibling(fp32) : NULL;
    if (!fp32 || !qs_trace_run(fp32, &floats, NULL, error) ||
        !qs_trace_run(mixed, &spec, NULL, error))
        return false;
    for (guint i = 0; i < comparison->probes->len; i++) {
        QsProbe probe = g_array_index(comparison->probes, QsProbe, i);
        const QsActivation *activation = qs_trace_value(mixed, probe.value);
        g_autoptr(QsTensor) actual = NULL;
        if (!fetch(user, i, activation, &actual, error))
            return false;
        if (!actual)
            continue;
        const QsTensor *carried = qs_plan_output(comparison->plan, probe.value)->carried;
        g_autoptr(QsTensor) expected = qs_trace_floats(fp32, &floats, probe.value, error);
        g_autoptr(QsTensor) simulated =
            expected ? qs_activation_real(activation, probe.rounded, error) : NULL;
        Errors *errors = &comparison->errors[i];
        if (!simulated || !add_loss(&errors->simulated, simulated, carried, expected, error) ||
            !add_loss(&errors->actual, actual, carried, expected, error))
            return false;
        errors->seen = true;
    }
    return true;
}

static QsDeparture first_departure(const Comparison *comparison, int samples)
{
    QsDeparture departure = {.layer = QS_NONE, .samples = samples};
    for (guint i = 0; i < comparison->probes->len; i++) {
        const Errors *errors = &comparison->errors[i];
        double simulated = qs_loss_sqnr_db(errors->simulated);
        double actual = qs_loss_sqnr_db(errors->actual);
        departure.tensors += errors->seen;
        if (errors->seen && departure.layer == QS_NONE && qs_departs(actual, simulated)) {
            int value = g_array_index(comparison->probes, QsProbe, i).value;
            departure.layer = comparison->plan->model->links[value].producer;
            departure.simulated_db = simulated;
            departure.actual_db = actual;
        }
    }
    return departure;
}

static bool fetch_output(void *user, guint probe, G_GNUC_UNUSED const QsActivation *simulated,
                         QsTensor **actual, GError **error)
{
    return (*actual = qs_tensor_cast(((QsTensor **)user)[probe], QS_FLOAT32, error)) != NULL;
}

bool qs_departure_in_runtime(QsRunner *runner, const QsEvaluator *evaluator, const QsPlan *plan,
                             QsDeparture *departure, GError **error)
{
    g_autoptr(GArray) probes = probe_every_layer(plan->model);
    g_autofree Errors *errors = g_new0(Errors, probes->len);
    g_autofree char *path = qs_runner_new_path(runner);
    Comparison comparison = {.evaluator = evaluator,
                             .plan = plan,
                             .progress = runner->progress,
                             .probes = probes,
                             .errors = errors};
    if (!qs_onnx_export_probed(plan, probes, path, error))
        return false;
    int samples = MIN(MOST_SAMPLES, evaluator->dataset->count);
    for (int i = 0; i < samples; i++) {
        int sample = (int)((int64_t)i * evaluator->dataset->count / samples);
        g_autoptr(GPtrArray) outputs =
            qs_runner_run_sample(runner, evaluator, path, (int)probes->len, sample, error);
        if (!outputs || !compare_sample(&comparison, sample, fetch_output,
                                        outputs->pdata + plan->model->output_count, error))
            return false;
        qs_progress_advance(runner->progress, "comparing layers", i + 1, samples);
    }
    *departure = first_departure(&comparison, samples);
    return true;
}

typedef struct {
    const Comparison *comparison;
    GHashTable *files;
} Dump;

static bool fetch_dumped(void *user, guint probe, const QsActivation *simulated, QsTensor **actual,
                         GError **error)
{
    const Dump *dump = user;
    int value = g_array_index(dump->comparison->probes, QsProbe, probe).value;
    return qs_dump_read(dump->files, dump->comparison->plan->model->graph->values[value].name,
                        simulated, actual, error);
}

bool qs_departure_in_dump(const char *folder, const QsEvaluator *evaluator, const QsPlan *plan,
                          QsDeparture *departure, const QsProgress *progress, GError **error)
{
    g_autoptr(GArray) probes = probe_every_layer(plan->model);
    g_autofree Errors *errors = g_new0(Errors, probes->len);
    g_autoptr(GHashTable) files = qs_dump_list(folder, error);
    Comparison comparison = {.evaluator = evaluator,
                             .plan = plan,
                             .progress = progress,
                             .probes = probes,
                             .errors = errors};
    Dump dump = {.comparison = &comparison, .files = files};
    if (!files || !compare_sample(&comparison, 0, fetch_dumped, &dump, error))
        return false;
    *departure = first_departure(&comparison, 1);
    return departure->tensors > 0 ||
           qs_fail(error, QS_ERROR_INVALID,
                   "%s holds no .npy or .raw file that is named after a layer's output in the "
                   "exported model",
                   folder);
}

QsFinding *qs_departure_add_finding(const QsDeparture *departure, const char *where,
                                    QsResult *result)
{
    result->findings = g_renew(QsFinding, result->findings, result->finding_count + 1);
    QsFinding *finding = &result->findings[result->finding_count++];
    *finding = (QsFinding){
        .cause = g_strdup("runtime_departure"),
        .layer = departure->layer,
        .message = g_strdup_printf("the first layer that does worse %s than simulated", where),
        .evidence = g_strdup_printf("its output has %.1f dB there and %.1f dB in the simulation, "
                                    "on %d sample%s",
                                    departure->actual_db, departure->simulated_db,
                                    departure->samples, departure->samples == 1 ? "" : "s"),
        .fix = g_new0(char *, 1),
        .sqnr_db_before = result->sqnr_db,
        .sqnr_db_after = result->sqnr_db,
        .samples = result->samples,
        .int8_mac_share = result->plan->int8_mac_share,
    };
    return finding;
}
