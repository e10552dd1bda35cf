/* The exported model multiplies dequantized floats, so a sum that is all but a tie can round the
 * other way, and in a sensitive model such a code sets off others. The two runs then differ, but
 * their errors against fp32 stay alike, if not on each sample. So samples are added until they are
 * alike. If they never are, ties are the cause only if every layer agrees on equal inputs. */
#include "core/runtime/readback.h"

#include "core/onnx/prequantized/against.h"
#include "core/runtime/departure.h"
#include "core/runtime/imported_run.h"
#include "core/runtime/measure.h"

#include <math.h>

enum { MOST_SAMPLES = 32 };
#define TOLERATED_DB 3.0
/* Summing floats in another order leaves over 100 dB. */
#define SAME_LAYER_DB 90.0

/* Of the output on which the two runs are furthest apart. */
typedef struct {
    const char *output;
    double gap_db, mixed_db, file_db;
    bool once_as_good; /* on some sample, the file was not much worse than the mixed run */
} OutputGap;

static bool run_mixed(const void *plan, QsFileSample *sample, GError **error)
{
    sample->spec.plan = plan;
    sample->spec.observer.before = qs_sum_exactly;
    g_autofree int *last_uses = qs_last_uses(qs_trace_model(sample->trace));
    return qs_trace_run(sample->trace, &sample->spec, last_uses, error);
}

static double harmful_db(QsLoss loss)
{
    return fmin(qs_loss_sqnr_db(loss), QS_HARMLESS_DB);
}

static bool compare(const QsEvaluator *evaluator, const QsPlan *plan, const QsModel *exported,
                    int count, OutputGap *worst, const QsProgress *progress, GError **error)
{
    int width = evaluator->judge->count;
    g_autofree QsScore *ours = g_new(QsScore, (size_t)count * width),
                       *theirs = g_new(QsScore, (size_t)count * width);
    QsRunner runner = {.runtime = &qs_runtime_qscope, .state = (QsModel *)exported};
    /* With its model loaded, that runtime serves any number of threads. */
    QsFileRun file = {.run = qs_runner_run_sample,
                      .user =
                          &(QsRunnerFile){.runner = &runner, .path = exported->path, .coded = plan},
                      .samples.count = count,
                      .sample_scores = theirs};
    QsFileRun plain = {
        .run = run_mixed, .user = plan, .samples.count = count, .sample_scores = ours};
    g_autoptr(QsResult) mixed = qs_judge_file(evaluator, plan, &plain, progress, error);
    g_autoptr(QsResult) read =
        mixed ? qs_judge_file(evaluator, plan, &file, progress, error) : NULL;
    *worst = (OutputGap){0};
    for (int i = 0; read && i < plan->model->measured_count; i++) {
        QsLoss expected = mixed->outputs[i].loss, actual = read->outputs[i].loss;
        OutputGap gap = {.output = plan->model->measured[i].name,
                         .gap_db = fabs(harmful_db(actual) - harmful_db(expected)),
                         .mixed_db = qs_loss_sqnr_db(expected),
                         .file_db = qs_loss_sqnr_db(actual)};
        for (int k = i; k < count * width; k += width)
            gap.once_as_good |=
                harmful_db(theirs[k].loss) > harmful_db(ours[k].loss) - TOLERATED_DB;
        if (plan->model->measured[i].in_headline && !plan->model->measured[i].note &&
            gap.gap_db > worst->gap_db)
            *worst = gap;
    }
    return read != NULL;
}

static bool explain_gap(const QsEvaluator *evaluator, const QsPlan *plan, const QsModel *exported,
                        int count, const OutputGap *worst, char **note, const QsProgress *progress,
                        GError **error)
{
    const QsModel *model = plan->model;
    /* A file without codes, such as one in fp16 alone, cannot be matched, so nothing is shown. */
    g_autoptr(QsImported) file = qs_imported_load(model, exported->path, NULL);
    g_autofree QsLayerGap *gaps = g_new0(QsLayerGap, model->layer_count);
    g_autoptr(QsResult) followed =
        file ? qs_judge_imported(evaluator, file, plan, count, gaps, progress, error) : NULL;
    if (file && !followed)
        return false;
    int layer = qs_next_departure(model, gaps, 0, SAME_LAYER_DB);
    bool by_ties = file && layer == QS_NONE;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "read back, the exported model gives %.1f dB on output %s where the mixed run "
                    "gives %.1f dB; ",
                    worst->file_db, worst->output, worst->mixed_db);
    if (layer != QS_NONE)
        g_string_append_printf(text, "they first differ in layer '%s'; ",
                               model->layers[layer].name);
    g_string_append(text, by_ties ? "on equal inputs their layers differ only in how ties round, "
                                    "so measure that output on more samples"
                                  : "this may be a fault in qscope, so please report it");
    if (!by_ties && !worst->once_as_good)
        return qs_fail(error, QS_ERROR_INVALID, "%s", text->str);
    *note = g_strdup(text->str);
    return true;
}

bool qs_check_exported(const QsEvaluator *evaluator, const QsPlan *plan, const QsModel *exported,
                       char **note, const QsProgress *progress, GError **error)
{
    if (!qs_file_has_ports(exported, plan->model, plan))
        return qs_fail(error, QS_ERROR_INVALID, "the exported model has other inputs or outputs");
    int most = MIN(MOST_SAMPLES, evaluator->dataset->count);
    for (int count = 1;; count = MIN(2 * count, most)) {
        OutputGap worst;
        if (!compare(evaluator, plan, exported, count, &worst, progress, error))
            return false;
        if (worst.gap_db <= QS_DEPARTURE_DB)
            return true;
        if (count == most)
            return explain_gap(evaluator, plan, exported, count, &worst, note, progress, error);
    }
}
