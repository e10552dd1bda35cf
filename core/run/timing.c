#include "core/run/timing.h"

#include "core/dnn/stream.h"
#include "core/run/pass.h"

#include <math.h>

enum { RUNS = 4 }; /* the first also makes the kernels and warms the caches */

static void start_layer(void *seconds, QsLayerRun *run)
{
    qs_dnn_time_kernels((double *)seconds + run->layer);
}

bool qs_time_layers(const QsPlan *plan, const QsModel *model, const QsDataset *dataset,
                    double *seconds, const QsProgress *progress, GError **error)
{
    g_autoptr(QsStream) stream = qs_stream_new(error);
    g_autoptr(QsTrace) blank = stream ? qs_trace_of_sample(model, dataset, 0, error) : NULL;
    g_autofree int *last_uses = qs_last_uses(model);
    QsExecution execution = {stream, progress, .native_kernels = true};
    bool done = blank != NULL;
    for (int run = 0; done && run < RUNS; run++) {
        g_autofree double *spent = g_new0(double, model->layer_count);
        g_autoptr(QsTrace) trace = qs_trace_new_sibling(blank);
        QsRunSpec spec = {plan, .execution = &execution, .observer = {start_layer, .user = spent}};
        done = qs_trace_run(trace, &spec, last_uses, error) ||
               qs_name_failed_sample(dataset, 0, error);
        qs_dnn_time_kernels(NULL);
        for (int i = 0; i < model->layer_count; i++)
            seconds[i] = run == 0 ? spent[i] : fmin(seconds[i], spent[i]);
    }
    return done;
}
