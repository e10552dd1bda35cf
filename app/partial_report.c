#include "app/partial_report.h"

#include "app/output.h"
#include "views/report/report.h"

typedef struct {
    const QsProgress *bar;
    QsResult *latest;
} PartialWatch;

static void advance(void *user, const char *stage, int done, int total)
{
    const PartialWatch *watch = user;
    qs_progress_advance(watch->bar, stage, done, total);
}

static void keep_latest(void *user, QsResult *result)
{
    PartialWatch *watch = user;
    qs_result_unref(watch->latest);
    watch->latest = qs_result_ref(result);
}

static void print_partial(const QsResult *result, FILE *stream)
{
    QsReport report = {.result = result, .width = qs_output_width(NULL)};
    g_autofree char *text = qs_report_format_at(0)->write(&report);
    (void)fprintf(stream,
                  "PARTIAL REPORT: interrupted, with errors measured on %d of %d samples.\n"
                  "Impact is unfinished, there are no findings yet, and no gate was checked.\n\n%s",
                  result->samples, result->sample_total, text);
    (void)fflush(stream);
}

QsResult *qs_evaluate_or_show_partial(const QsSetup *setup, QsAnalysis analysis, FILE *stream,
                                      QsBar **bar, GError **error)
{
    PartialWatch watch = {.bar = &(*bar)->progress};
    QsProgress progress = {
        .advanced = advance, .partial_result = keep_latest, .user = &watch, .outer = watch.bar};
    QsResult *result = qs_study_evaluate(setup->study, setup->config, analysis, &progress, error);
    g_autoptr(QsResult) latest = watch.latest;
    if (!result && latest && !qs_progress_check(watch.bar, NULL)) {
        g_clear_pointer(bar, qs_bar_free);
        print_partial(latest, stream);
    }
    return result;
}
