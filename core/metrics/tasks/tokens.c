/* A language model's top-1 on the next token, at each place that is not padding. */
#include "core/metrics/tasks/divergence.h"

enum { KL = QS_SCORE_OWN, ECHOED, FP32_SURPRISE, QUANTIZED_SURPRISE, SCORE_COUNT };
/* Even a vocabulary of characters has about so many; a tagger has fewer classes. */
enum { LEAST_VOCABULARY = 64 };

typedef struct {
    int output;
    int ids, mask; /* inputs, or QS_NONE */
    double pad;    /* a token, or NaN */
} Language;

static int find_ids(const QsTask *task)
{
    int named = qs_task_find_input(task, "decoder_input_ids");
    if (named == QS_NONE)
        named = qs_task_find_input(task, "input_ids");
    for (int i = 0; named == QS_NONE && i < task->model->input_count; i++)
        if (!qs_type_is_float(task->model->inputs[i].type) &&
            !qs_name_holds(task->model->inputs[i].name, "mask|position|type"))
            return i;
    return named;
}

/* A translator also takes the mask of its source, which says nothing of the tokens that it writes.
 */
static int find_mask(const QsTask *task, int ids)
{
    bool is_decoder = ids != QS_NONE && qs_name_holds(task->model->inputs[ids].name, "decoder");
    for (int i = 0; i < task->model->input_count; i++) {
        const char *name = task->model->inputs[i].name;
        if (qs_name_holds(name, "mask") && !qs_name_holds(name, "encoder") &&
            (!is_decoder || qs_name_holds(name, "decoder")))
            return i;
    }
    return QS_NONE;
}

/* It has a row for each token, and a place in the row for each id. */
static bool looks_like_logits(const QsTask *task, const QsTaskOutput *output, const QsTensor *ids)
{
    int64_t width = qs_length_from_end(output->example, 1);
    return ids && width >= LEAST_VOCABULARY && ids->count * width == output->example->count &&
           qs_floats(ids)[qs_argmax(qs_floats(ids), ids->count, 1)] < (float)width &&
           (qs_name_holds(output->name, "logit") ||
            (task->output_count == 1 && !qs_name_holds(output->name, "hidden|embed") &&
             qs_name_holds(output->ending, "matmul|gemm|softmax")));
}

static bool applies(QsTask *task)
{
    Language *state = task->state;
    *state = (Language){
        .output = QS_NONE,
        .ids = find_ids(task),
        .pad = qs_task_number(task, "pad", NAN),
    };
    state->mask = find_mask(task, state->ids);
    const QsTensor *ids = state->ids == QS_NONE ? NULL : task->example_inputs->pdata[state->ids];
    for (int i = task->output_count - 1, fit = 0; i >= 0; i--) {
        const QsTaskOutput *output = &task->outputs[i];
        int rank = output->example->shape.rank;
        if (!qs_output_is_dense(output) || rank < 2 || rank > 3)
            continue;
        int own = rank == 3 && looks_like_logits(task, output, ids) ? 2 : task->is_named;
        state->output = own > 0 && own >= fit ? i : state->output;
        fit = MAX(fit, own);
    }
    if (state->output == QS_NONE)
        return false;
    const QsTaskOutput *output = &task->outputs[state->output];
    task->reading = g_strdup_printf("%d tokens in '%s'",
                                    (int)qs_length_from_end(output->example, 1), output->name);
    return true;
}

typedef struct {
    int64_t length;
    const float *ids;     /* or NULL */
    const QsTensor *mask; /* or NULL; with a cache it also covers the earlier tokens */
    double pad;
} Sequences;

static bool is_real(const Sequences *text, int64_t place)
{
    int64_t span = text->mask ? qs_length_from_end(text->mask, 1) : 0;
    int64_t in_mask = place / text->length * span + span - text->length + place % text->length;
    return (!text->mask || qs_floats(text->mask)[in_mask] != 0) &&
           !(text->ids && text->ids[place] == text->pad);
}

static Sequences sequences_of(const Language *state, const QsOutputPair *pair, int64_t places)
{
    Sequences text = {.length = qs_length_from_end(pair->expected[state->output], 2),
                      .pad = state->pad};
    if (state->ids != QS_NONE && pair->inputs[state->ids]->count == places)
        text.ids = qs_floats(pair->inputs[state->ids]);
    const QsTensor *mask = state->mask == QS_NONE ? NULL : pair->inputs[state->mask];
    if (mask && qs_length_from_end(mask, 1) >= text.length &&
        mask->count == places / text.length * qs_length_from_end(mask, 1))
        text.mask = mask;
    return text;
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    const Language *state = task->state;
    const QsTensor *expected = pair->expected[state->output];
    if (expected->count == 0)
        return true;
    int64_t width = qs_length_from_end(expected, 1), places = expected->count / width;
    Sequences text = sequences_of(state, pair, places);
    bool are_shares = qs_output_holds_shares(&task->outputs[state->output]);
    for (int64_t place = 0; place < places; place++) {
        if (!is_real(&text, place))
            continue;
        const float *wanted = qs_floats(expected) + place * width;
        const float *got = qs_floats(pair->actual[state->output]) + place * width;
        QsDivergence found = qs_divergence(wanted, got, width, are_shares);
        qs_tally(&scores[QS_SCORE_LOSS], found.loss, 1);
        qs_tally(&scores[QS_SCORE_MISSED], found.expected_top != found.actual_top, 1);
        qs_tally(&scores[KL], found.kl, 1);
        qs_tally(&scores[ECHOED], text.ids && text.ids[place] == (float)found.expected_top, 1);
        if (!text.ids || (place + 1) % text.length == 0 || !is_real(&text, place + 1) ||
            !(text.ids[place + 1] >= 0 && text.ids[place + 1] < (float)width))
            continue;
        int64_t next = (int64_t)text.ids[place + 1];
        double surprise = -qs_log_share(got[next], found.actual_shift, are_shares);
        qs_tally(&scores[FP32_SURPRISE],
                 -qs_log_share(wanted[next], found.expected_shift, are_shares), 1);
        qs_tally(&scores[QUANTIZED_SURPRISE], isfinite(surprise) ? surprise : found.kl, 1);
    }
    return true;
}

static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    const Language *state = task->state;
    const QsTensor *expected = pair->expected[state->output];
    if (expected->count == 0)
        return;
    int64_t width = qs_length_from_end(expected, 1), places = expected->count / width;
    Sequences text = sequences_of(state, pair, places);
    for (int64_t place = 0; place < places; place++)
        if (is_real(&text, place))
            qs_divergence_probe(qs_floats(expected) + place * width, width,
                                qs_output_holds_shares(&task->outputs[state->output]), random,
                                (float *)probes[state->output]->data + place * width);
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    /* BERT and its kin mostly score the token that is there, and so have no perplexity. */
    bool is_causal = qs_ratio(&scores[ECHOED]) <= 0.5;
    double before = is_causal ? exp(qs_ratio(&scores[FP32_SURPRISE])) : NAN;
    double after = is_causal ? exp(qs_ratio(&scores[QUANTIZED_SURPRISE])) : NAN;
    result->items = (int64_t)scores[QS_SCORE_MISSED].loss.signal;
    qs_task_result_add(result, "kl", qs_ratio(&scores[KL]));
    qs_task_result_add(result, "fp32_perplexity", before);
    qs_task_result_add(result, "perplexity", after);
    if (result->items > 0)
        qs_task_result_say(result, "KL is %.2g over %d tokens.", qs_ratio(&scores[KL]),
                           (int)result->items);
    if (!isnan(before))
        qs_task_result_say(result, " Perplexity goes from %.4g to %.4g.", before, after);
}

static bool decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                   G_GNUC_UNUSED GError **error)
{
    const QsTensor *output = outputs[((const Language *)task->state)->output];
    int64_t width = qs_length_from_end(output, 1), length = qs_length_from_end(output, 2);
    GString *text = g_string_new(NULL);
    for (int64_t at = item * length; at < (item + 1) * length && at * width < output->count; at++)
        g_string_append_printf(text, "%s%d", text->len ? " " : "",
                               (int)qs_argmax(qs_floats(output) + at * width, width, 1));
    answer->text = g_string_free(text, false);
    return true;
}

const QsMetric qs_metric_tokens = {
    .name = "tokens",
    .measure = "next-token top-1",
    .needs = "a score for each token of the vocabulary",
    .options = (const QsMetricOption[]){{"pad", .most = 1e7, .is_whole = true}, {0}},
    .state_size = sizeof(Language),
    .score_count = SCORE_COUNT,
    .reads_inputs = true,
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = qs_kept_value,
    .interval = qs_kept_count_interval,
    .describe = describe,
    .decode = decode,
};
