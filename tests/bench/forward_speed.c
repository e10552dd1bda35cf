/* forward_speed MODEL SAMPLE RUNS [layers]: the first and the least thread CPU time of an fp32
 * pass, in milliseconds. With `layers`, each layer's least time and kernel follow. */
#include "core/data/dataset.h"
#include "core/dnn/stream.h"
#include "core/onnx/read/import.h"
#include "core/run/trace.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

typedef struct {
    double first, least;
} Timing;

typedef struct {
    QsStream *stream;
    double start;
    Timing *layers;
    char **labels;
} Profile;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void record(Timing *timing, double start)
{
    double spent = now() - start;
    *timing = timing->first > 0 ? (Timing){timing->first, fmin(timing->least, spent)}
                                : (Timing){spent, spent};
}

static void before_layer(void *user, QsLayerRun *run G_GNUC_UNUSED)
{
    Profile *profile = user;
    qs_stream_take_kernel(profile->stream);
    profile->start = now();
}

static bool after_layer(void *user, const QsLayerRun *run, GError **error G_GNUC_UNUSED)
{
    Profile *profile = user;
    record(&profile->layers[run->layer], profile->start);
    const QsLayer *layer = &run->model->layers[run->layer];
    const QsTensor *output = layer->output_count ? run->outputs[0].unrounded : NULL;
    if (!output || profile->labels[run->layer])
        return true;
    g_autofree char *shape = qs_shape_text(&output->shape);
    profile->labels[run->layer] =
        g_strdup_printf("%s\t%s\t%" G_GINT64_FORMAT "\t%s\t%s", layer->op, shape, run->macs,
                        qs_stream_take_kernel(profile->stream), layer->name);
    return true;
}

static bool time_passes(const QsModel *model, QsTensor *const *inputs, int64_t runs, bool by_layer,
                        GError **error)
{
    g_autoptr(QsStream) stream = qs_stream_new(error);
    g_autofree Timing *layers = g_new0(Timing, model->layer_count);
    g_autofree char **labels = g_new0(char *, model->layer_count);
    g_autofree int *last_uses = qs_last_uses(model);
    Profile profile = {stream, 0, layers, labels};
    QsRunSpec spec = {.execution = &(QsExecution){.stream = stream}};
    if (by_layer)
        spec.observer =
            (QsObserver){.before = before_layer, .after = after_layer, .user = &profile};
    Timing pass = {0};
    bool ran = stream != NULL;
    for (int64_t i = 0; ran && i < runs; i++) {
        double start = now();
        QsTrace *trace = qs_trace_new(model, inputs);
        ran = qs_trace_run(trace, &spec, last_uses, error);
        qs_trace_free(trace);
        record(&pass, start);
    }
    printf("%.4f\t%.4f\n", pass.first, pass.least);
    for (int i = 0; i < model->layer_count; i++) {
        if (labels[i])
            printf("%.4f\t%.4f\t%s\n", layers[i].first, layers[i].least, labels[i]);
        g_free(labels[i]);
    }
    return ran;
}

static bool measure(char **arguments, GError **error)
{
    g_autoptr(QsModel) model = qs_model_load(arguments[0], error);
    g_autoptr(QsDataset) dataset =
        model ? qs_dataset_open(arguments[1], model,
                                &(QsDatasetOptions){.keep_batches = true, .threads = 1}, error)
              : NULL;
    if (!dataset)
        return false;
    g_autofree QsTensor **inputs = g_new0(QsTensor *, model->input_count);
    bool done = qs_dataset_load(dataset, 0, inputs, error) &&
                time_passes(model, inputs, g_ascii_strtoll(arguments[2], NULL, 10),
                            arguments[3] != NULL, error);
    for (int i = 0; i < model->input_count; i++)
        qs_tensor_unref(inputs[i]);
    return done;
}

int main(int argc, char **argv)
{
    /* As in the program, freed tensors stay in the heap. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 512 << 20);
    g_autoptr(GError) error = NULL;
    if (argc >= 4 && measure(argv + 1, &error))
        return 0;
    g_printerr("%s\n", error ? error->message : "usage: forward_speed MODEL SAMPLE RUNS [layers]");
    return 2;
}
