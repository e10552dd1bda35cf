/* The error of each output, the samples that suffer most, and the notes on model and data. */
#include "views/screens/figures.h"
#include "views/screens/page.h"

#define FIGURES_WIDTH 20

static void add_figure(QsPage *page, const char *name, int indent, double decibels, bool stale)
{
    QsRect line = qs_page_line(page);
    double l2 = qs_l2_of_db(decibels);
    g_autofree char *percent = g_strconcat(qs_stale_mark(stale), qs_figure_percent(l2).text, NULL);
    qs_canvas_offer(page->canvas, &line, stale ? QS_DIM : qs_l2_style(l2), "%8s %6s dB  %*s",
                    percent, qs_figure_db(decibels).text, indent, "");
    qs_canvas_name(page->canvas, &line, QS_PLAIN, name);
}

G_GNUC_PRINTF(2, 3) static void add_remark(QsPage *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    qs_page_paragraph(page, page->area.width > 70 ? FIGURES_WIDTH : 2, QS_DIM, text);
}

static void add_output(QsPage *page, const QsMeasured *measured, const QsOutputResult *output,
                       bool stale)
{
    const char *mark = qs_stale_mark(stale);
    add_figure(page, measured->name, 0, qs_loss_sqnr_db(output->loss), stale);
    add_remark(page, "cosine %s%.5f, largest error %s%s", mark, output->cosine, mark,
               qs_figure_number(output->max_abs_error).text);
    if (output->items > 0)
        add_remark(page, "top-1 agrees with fp32 on %s%" PRId64 " of %" PRId64, mark,
                   output->agreed, output->items);
    if (output->labelled > 0)
        add_remark(page, "correct on %s%" PRId64 " of %" PRId64 "; fp32 on %" PRId64, mark,
                   output->quantized_correct, output->labelled, output->fp32_correct);
    if (measured->note)
        add_remark(page, "%s", measured->note);
    for (int i = 0; i < output->part_count; i++)
        add_figure(page, output->parts[i].name, 2, qs_loss_sqnr_db(output->parts[i].loss), stale);
}

static void add_result(QsPage *page, const QsScene *scene)
{
    const QsResult *result = scene->latest.result;
    bool stale = qs_scene_is_stale(scene);
    g_autofree char *heading = g_strdup_printf("Outputs, on %d %s sample%s", result->samples,
                                               result->held_out ? "held-out" : "calibration",
                                               qs_text_plural(result->samples));
    qs_page_heading(page, heading);
    for (int i = 0; i < scene->model->measured_count; i++)
        add_output(page, &scene->model->measured[i], &result->outputs[i], stale);
    if (result->samples > 1)
        add_remark(page, "the worst lies within %s%s to %s dB, at 95%% confidence",
                   qs_stale_mark(stale), qs_figure_db(result->sqnr_db_low).text,
                   qs_figure_db(result->sqnr_db_high).text);
}

static void add_drift(QsPage *page, const QsScene *scene)
{
    const QsDrift *drift = &scene->latest.result->drift;
    if (drift->span_count > 0)
        qs_page_heading(page,
                        "The worst output over time, with each run feeding back its own state");
    for (const QsDriftSpan *span = drift->spans; span < drift->spans + drift->span_count; span++) {
        g_autofree char *name =
            g_strconcat("step ", qs_figure_steps(span->first, span->last).text, NULL);
        add_figure(page, name, 0, qs_loss_sqnr_db(span->loss), qs_scene_is_stale(scene));
    }
}

static void add_samples(QsPage *page, const QsScene *scene)
{
    const QsResult *result = scene->latest.result;
    bool stale = qs_scene_is_stale(scene);
    qs_page_heading(page, "Worst samples");
    for (int i = 0; i < result->worst_sample_count; i++)
        add_figure(page, result->worst_samples[i].name, 0, result->worst_samples[i].sqnr_db, stale);
    qs_page_heading(page, "Samples");
    qs_page_paragraph(page, 2, QS_PLAIN, scene->samples_path);
    if (result->plan->calibration->description)
        qs_page_paragraph(page, 2, QS_PLAIN, result->plan->calibration->description);
    const char *origin = scene->config->preprocess.origin;
    if (origin && result->plan->calibration->has_images) {
        g_autofree char *recipe = g_strconcat("recipe from ", origin, NULL);
        qs_page_paragraph(page, 2, QS_PLAIN, recipe);
    }
}

static void add_notes(QsPage *page, const QsScene *scene)
{
    const QsResult *result = scene->latest.result;
    char **notes = result ? result->notes : scene->model->notes;
    if (scene->notes->len > 0 || notes[0])
        qs_page_heading(page, "Notes");
    for (guint i = 0; i < scene->notes->len; i++)
        qs_page_paragraph(page, 2, QS_WARN, scene->notes->pdata[i]);
    for (; *notes; notes++)
        qs_page_paragraph(page, 2, QS_WARN, *notes);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    QsPage page = qs_page_begin(ui, canvas, area);
    if (ui->scene->latest.result) {
        add_result(&page, ui->scene);
        add_drift(&page, ui->scene);
    } else {
        qs_page_paragraph(&page, 0, QS_DIM, "The outputs are measured after calibration.");
    }
    add_notes(&page, ui->scene);
    if (ui->scene->latest.result)
        add_samples(&page, ui->scene);
    qs_page_end(ui, &page);
}

static void open_samples(QsUi *ui, int unused G_GNUC_UNUSED)
{
    qs_ui_open(ui, &qs_screen_samples);
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Samples", "Look at the worst samples, with both runs' answers", open_samples},
    {{0}},
};

static const QsKeyGroup keys = {"Outputs", bindings};

const QsScreen qs_screen_outputs = {
    .title = "Outputs",
    .state_size = sizeof(QsScroll),
    .draw = draw,
    .move = qs_page_move,
    .keys = {&keys},
};
