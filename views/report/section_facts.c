/* What was measured, and on what. */
#include "views/report/sections.h"

#include <inttypes.h>
#include <math.h>

enum { BRIEF_OUTPUTS = 2, BRIEF_SAMPLES = 3 };

static bool has_narrow_weights(const QsPlan *plan)
{
    for (int layer = 0; layer < plan->model->layer_count; layer++) {
        QsPrecision precision = plan->layers[layer].precision;
        if (!g_str_equal(qs_figure_precision(precision, plan->config, layer).text,
                         qs_precision_name(precision)))
            return true;
    }
    return false;
}

static void add_model(QsDocument *document, const QsResult *result)
{
    const QsPlan *plan = result->plan;
    qs_document_field(
        document, "Model",
        "%s for target %s: %d of %d layers and %s of MACs in int8%s, weights %s -> %s%s",
        plan->model->name, plan->config->target->name, plan->int8_layers, plan->model->row_count,
        qs_figure_percent(plan->int8_mac_share).text, has_narrow_weights(plan) ? " or less" : "",
        qs_figure_bytes(plan->float_weight_bytes).text, qs_figure_bytes(plan->weight_bytes).text,
        result->native_kernels ? ", on this CPU's native kernels" : "");
    if (plan->config->against)
        qs_document_field(document, "Against", "%s", plan->config->against);
}

/* Names the one that costs most. */
static void add_fallbacks(QsDocument *document, const QsPlan *plan)
{
    int count = 0, slowest = QS_NONE;
    for (int layer = 0; layer < plan->model->layer_count; layer++) {
        if (!plan->layers[layer].fallback)
            continue;
        if (count++ == 0 || plan->layers[layer].relative_time > plan->layers[slowest].relative_time)
            slowest = layer;
    }
    if (count > 0)
        qs_document_field(document, "In float", "%d quantized layer%s (*), such as %s: %s", count,
                          qs_text_plural(count), plan->model->layers[slowest].name,
                          plan->layers[slowest].fallback);
}

static void add_readiness(QsDocument *document, const QsCalibration *calibration)
{
    const QsReadiness *readiness = &calibration->readiness;
    if (calibration->sample_count == 1) {
        qs_document_field(document, "Calibrated", "on 1 sample, too few to trust the ranges");
        return;
    }
    g_autofree char *passing = g_strdup_printf(", and a new sample exceeds %s of them",
                                               qs_figure_percent(readiness->held_out_clipped).text);
    qs_document_field(
        document, "Calibrated", "on %d samples, %s: ranges grew %s from half to all%s",
        calibration->sample_count, readiness->ready ? "enough" : "likely too few",
        qs_figure_percent(readiness->range_growth).text, readiness->ready ? "" : passing);
}

static void add_samples(QsDocument *document, const QsResult *result, int most)
{
    const QsCalibration *calibration = result->plan->calibration;
    if (result->held_out)
        qs_document_field(document, "Measured", "on %d held-out sample%s", result->samples,
                          qs_text_plural(result->samples));
    else
        qs_document_field(document, "Measured",
                          "on the calibration data, which can flatter; --eval takes other samples");
    add_readiness(document, calibration);
    qs_document_field(document, "Input", "%s", calibration->description);
    if (calibration->has_images)
        qs_document_field(document, "Recipe", "from %s", result->plan->config->preprocess.origin);

    g_autoptr(GString) worst = g_string_new(NULL);
    for (int index = 0; index < MIN(result->worst_sample_count, most); index++)
        g_string_append_printf(worst, "%s%s (%s dB)", index ? ", " : "",
                               result->worst_samples[index].name,
                               qs_figure_db(result->worst_samples[index].sqnr_db).text);
    if (result->worst_sample_count > 1 && result->sqnr_db < QS_SQNR_CAP_DB)
        qs_document_field(document, "Worst on", "%s", worst->str);
}

static void add_output(QsDocument *document, const QsResult *result, int index)
{
    const QsMeasured *measured = &result->plan->model->measured[index];
    const QsOutputResult *output = &result->outputs[index];
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s: %s dB, cosine %.4f, largest error %s", measured->name,
                    qs_figure_db(qs_loss_sqnr_db(output->loss)).text, output->cosine,
                    qs_figure_number(output->max_abs_error).text);
    int shown = MIN(output->part_count, 4);
    for (int part = 0; part < shown; part++)
        g_string_append_printf(line, "%s %s %s dB",
                               part ? "," : "; parts:", output->parts[part].name,
                               qs_figure_db(qs_loss_sqnr_db(output->parts[part].loss)).text);
    if (shown < output->part_count)
        g_string_append_printf(line, " and %d more", output->part_count - shown);
    qs_document_field(document, "Output", "%s", line->str);
}

static void add_outputs(QsDocument *document, const QsResult *result)
{
    int count = result->plan->model->measured_count;
    for (int index = 0; index < count; index++)
        if (count <= BRIEF_OUTPUTS || index == result->worst_output)
            add_output(document, result, index);
    if (count > BRIEF_OUTPUTS)
        qs_document_field(document, "", "and %d more, which --all lists", count - 1);
}

char *qs_decoding_text(const QsResult *result)
{
    const QsResult *decoded = result->decoded;
    if (!decoded)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "SQNR %s dB", qs_figure_db(decoded->sqnr_db).text);
    if (decoded->sqnr_db_low < decoded->sqnr_db_high)
        g_string_append_printf(text, " (%s to %s)", qs_figure_db(decoded->sqnr_db_low).text,
                               qs_figure_db(decoded->sqnr_db_high).text);
    if (!isnan(qs_result_agreement(decoded)))
        g_string_append_printf(text, ", agreement %s",
                               qs_figure_agreement(decoded->task->agreement).text);
    g_string_append_printf(text, " in %d step%s", decoded->samples,
                           qs_text_plural(decoded->samples));
    return g_string_free(text, false);
}

static void add_cache(QsDocument *document, const QsResult *result)
{
    int64_t bytes, own_bytes;
    qs_plan_cache_bytes(result->plan, &bytes, &own_bytes);
    if (bytes < own_bytes)
        qs_document_field(document, "Cache", "%s -> %s a token", qs_figure_bytes(own_bytes).text,
                          qs_figure_bytes(bytes).text);
    else if (own_bytes > 0)
        qs_document_field(document, "Cache", "%s a token, in float; cache_bits quantizes it",
                          qs_figure_bytes(own_bytes).text);
    g_autofree char *decoding = qs_decoding_text(result);
    if (decoding)
        qs_document_field(document, "Decoding", "%s, each run on its own cache", decoding);
}

static void add_state(QsDocument *document, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GArray) pairs = qs_result_state(result);
    if (pairs->len == 0)
        return;
    const QsStatePair *worst = (const QsStatePair *)pairs->data, *end = worst + pairs->len;
    for (const QsStatePair *pair = worst; pair < end; pair++)
        if (qs_loss_l2(result->outputs[pair->output].loss) >
            qs_loss_l2(result->outputs[worst->output].loss))
            worst = pair;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "'%s' feeds '%s' (%s dB", model->outputs[worst->output].name,
                    model->inputs[worst->input].name,
                    qs_figure_db(qs_loss_sqnr_db(result->outputs[worst->output].loss)).text);
    if (pairs->len > 1)
        g_string_append_printf(line, ", the worst of %u", pairs->len);
    const QsDrift *drift = &result->drift;
    if (drift->span_count == 0) {
        qs_document_field(document, "State", "%s); %s", line->str,
                          result->decoded ? "the figures above are of the prompt pass"
                                          : "judged on single steps");
        return;
    }
    qs_document_field(document, "State",
                      "%s); each run fed back its own in %d sequence%s of %s%d steps", line->str,
                      drift->sequences, qs_text_plural(drift->sequences),
                      drift->sequences > 1 ? "up to " : "", drift->longest);
    g_string_truncate(line, 0);
    for (int i = 0; i < drift->span_count; i++)
        g_string_append_printf(line, "%s ",
                               qs_figure_db(qs_loss_sqnr_db(drift->spans[i].loss)).text);
    qs_document_field(document, "Over time", "%sdB, from step %d to %d", line->str,
                      drift->spans[0].first, drift->spans[drift->span_count - 1].last);
}

/* oneDNN has no int8 kernel for some layers, and of those the run shows nothing. */
static void add_native_share(QsDocument *document, const QsResult *result, bool is_exact)
{
    const QsPlan *plan = result->plan;
    int native = 0, others = 0;
    const char *other_name = NULL;
    for (int layer = 0; layer < plan->model->layer_count; layer++) {
        const QsLayer *row = &plan->model->layers[layer];
        bool multiplies = row->role == QS_ROLE_MULTIPLY || row->role == QS_ROLE_RECURRENT;
        if (!multiplies || result->layers[layer].samples == 0 ||
            qs_plan_product_bits(plan, layer) == 0)
            continue;
        /* A 16-bit accumulator strays too, but is emulated. */
        if (result->layers[layer].has_stray && plan->layers[layer].accumulator_bits != 16)
            native++;
        else if (others++ == 0)
            other_name = row->label;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    if (native == 0)
        g_string_append(text, "no layer ran natively");
    else
        g_string_printf(text, "%d layer%s ran natively%s", native, qs_text_plural(native),
                        is_exact ? ", with exact sums" : "");
    if (others > 0)
        g_string_append_printf(text, "; %d with integer sums did not, such as %s", others,
                               other_name);
    qs_document_field(document, is_exact ? "Kernels" : "", "%s", text->str);
}

/* These need not be among the worst layers, and must not go unseen. */
static void add_kernel_faults(QsDocument *document, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    int strays = 0, overflowing = 0;
    int64_t overflows = 0, most_overflows = 0;
    double most_stray = 0;
    const char *stray_name = NULL, *overflow_name = NULL;
    for (int layer = 0; layer < model->layer_count; layer++) {
        const QsLayerResult *figures = &result->layers[layer];
        double stray = figures->has_stray ? qs_loss_l2(figures->stray) : 0;
        strays += stray > 0;
        overflowing += figures->overflows > 0;
        overflows += figures->overflows;
        if (stray > most_stray) {
            most_stray = stray;
            stray_name = model->layers[layer].label;
        }
        if (figures->overflows > most_overflows) {
            most_overflows = figures->overflows;
            overflow_name = model->layers[layer].label;
        }
    }
    if (stray_name)
        qs_document_field(document, "Kernels",
                          "stray from exact sums in %d layer%s, most in %s (%s)", strays,
                          qs_text_plural(strays), stray_name, qs_figure_percent(most_stray).text);
    if (result->native_kernels)
        add_native_share(document, result, strays == 0);
    if (overflow_name)
        qs_document_field(document, "Overflows", "%" PRId64 " in %d layer%s, most in %s", overflows,
                          overflowing, qs_text_plural(overflowing), overflow_name);
}

static void add_notes(QsDocument *document, const QsResult *result, int most)
{
    const QsModel *model = result->plan->model;
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    for (char **note = result->notes; *note; note++)
        g_ptr_array_add(notes, *note);
    for (int index = 0; index < model->measured_count; index++) {
        char *note = model->measured[index].note;
        if (note && !g_ptr_array_find_with_equal_func(notes, note, g_str_equal, NULL))
            g_ptr_array_add(notes, note);
    }
    int count = (int)notes->len, shown = count - 1 > most ? most : count;
    for (int index = 0; index < shown; index++)
        qs_document_field(document, "Note", "%s", (char *)notes->pdata[index]);
    if (shown < count)
        qs_document_field(document, "", "and %d more, which --all lists", count - shown);
}

void qs_section_facts(QsDocument *document, const QsResult *result, const QsBrevity *brevity)
{
    bool is_brief = brevity->notes < G_MAXINT;
    add_model(document, result);
    add_fallbacks(document, result->plan);
    if (is_brief)
        add_outputs(document, result);
    add_state(document, result);
    add_cache(document, result);
    add_samples(document, result, is_brief ? BRIEF_SAMPLES : G_MAXINT);
    add_kernel_faults(document, result);
    add_notes(document, result, brevity->notes);
}

void qs_section_outputs(QsDocument *document, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    qs_document_add(document, QS_PART_HEADING, "Outputs");
    QsSheet *table =
        qs_document_table(document, "~output|>L2|>SQNR dB|>cosine|>largest error|>top-1 agrees|<");
    for (int index = 0; index < model->measured_count; index++) {
        const QsOutputResult *output = &result->outputs[index];
        qs_sheet_text(table, model->measured[index].name);
        qs_sheet_l2(table, true, output->loss);
        qs_sheet_db(table, qs_loss_sqnr_db(output->loss));
        qs_sheet_figure(table, output->cosine, qs_figure_number(output->cosine));
        qs_sheet_figure(table, output->max_abs_error, qs_figure_number(output->max_abs_error));
        qs_sheet_percent(table, (double)output->agreed / (double)output->items);
        qs_sheet_text(table, qs_result_is_state(result, index)    ? "state; not in the headline"
                             : model->measured[index].in_headline ? ""
                             : output->part_count > 0             ? "judged by its parts"
                                                                  : "not in the headline");
        for (const QsPartResult *part = output->parts; part < output->parts + output->part_count;
             part++) {
            g_autofree char *remark = g_strconcat("part of ", model->measured[index].name, NULL);
            qs_sheet_text(table, part->name);
            qs_sheet_l2(table, true, part->loss);
            qs_sheet_db(table, qs_loss_sqnr_db(part->loss));
            for (int column = 0; column < 3; column++)
                qs_sheet_text(table, "-");
            qs_sheet_text(table, remark);
        }
    }
}
