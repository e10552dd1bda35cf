/* One less the character error rate of greedy CTC decoding, with fp32's text as the truth. */
#include "core/metrics/tasks/divergence.h"

enum { CHANGED = QS_SCORE_OWN, FP32_WRONG, QUANTIZED_WRONG, SCORE_COUNT };
enum { LEAST_CLASSES = 11, LEAST_FRAMES = 8 }; /* the digits and a blank; a short word */

typedef struct {
    int output, classes, blank;
    bool is_time_first;
    char **vocabulary; /* per class, or NULL */
} Transcriber;

/* A trained CTC model is sure of most frames, and puts blanks between its characters. */
static double share_of_sure_frames(const QsTaskOutput *output, int64_t class)
{
    int64_t classes = qs_length_from_end(output->example, 1);
    int64_t frames = output->example->count / classes, sure = 0;
    bool are_shares = qs_output_holds_shares(output);
    for (int64_t frame = 0; frame < frames; frame++) {
        const float *row = qs_floats(output->example) + frame * classes;
        /* A row of an image also lies between 0 and 1, but does not sum to 1. */
        double sum = 0;
        for (int64_t i = 0; are_shares && i < classes; i++)
            sum += row[i];
        if (sum > 2)
            continue;
        double shift = qs_divergence(row, row, classes, are_shares).expected_shift;
        sure += qs_log_share(row[class], shift, are_shares) > log(0.5);
    }
    return (double)sure / (double)frames;
}

static bool applies(QsTask *task)
{
    /* Even dense text has a blank in every fourth frame. */
    const double least_blanks = 0.25;
    Transcriber *state = task->state;
    for (int i = 0; i < task->output_count; i++) {
        const QsTaskOutput *output = &task->outputs[i];
        const QsShape *shape = &output->example->shape;
        if (!qs_output_is_dense(output) || shape->rank > 3 || shape->rank < 3 - task->is_named)
            continue;
        int classes = (int)shape->dims[shape->rank - 1];
        double first = share_of_sure_frames(output, 0);
        double last = share_of_sure_frames(output, classes - 1);
        bool is_time_first = shape->rank == 3 && shape->dims[0] > shape->dims[1];
        /* A tagger of tokens also gives most of them one class. */
        if (!task->is_named &&
            (classes < LEAST_CLASSES || shape->dims[!is_time_first] < LEAST_FRAMES ||
             fmax(first, last) < least_blanks ||
             !qs_name_holds(output->ending, "softmax|matmul|gemm|add|conv") ||
             !(qs_type_is_float(task->model->inputs->type) || task->image.height)))
            continue;
        int blank = (int)qs_task_number(task, "blank", last > first ? -1 : 0);
        *state = (Transcriber){.output = i,
                               .classes = classes,
                               .blank = blank < 0 ? classes + blank : blank,
                               .is_time_first = is_time_first};
        task->reading =
            g_strdup_printf("%d classes in '%s', blank %d", classes, output->name, state->blank);
        return true;
    }
    return false;
}

/* A file may leave out the blank, and as PaddleOCR's do, a last class for the space. */
static bool open_vocabulary(QsTask *task, GError **error)
{
    Transcriber *state = task->state;
    if (state->blank < 0 || state->blank >= state->classes)
        return qs_fail(error, QS_ERROR_INVALID, "--task ctc: blank is none of the %d classes",
                       state->classes);
    const char *path = qs_task_word(task, "vocab");
    g_auto(GStrv) words = path ? qs_vocabulary_read(path, error) : NULL;
    if (!words)
        return !path;
    int count = (int)g_strv_length(words), missing = state->classes - count;
    if (missing < 0 || missing > 2)
        return qs_fail(error, QS_ERROR_INVALID,
                       "%s lists %d characters, but the model has %d classes", path, count,
                       state->classes);
    bool lacks_blank = missing > 0 && !(state->blank < count && !*words[state->blank]);
    state->vocabulary = g_new0(char *, state->classes + 1);
    for (int i = 0; i < state->classes; i++) {
        int line = i - (lacks_blank && i > state->blank);
        state->vocabulary[i] = g_strdup(i == state->blank ? "" : line < count ? words[line] : " ");
    }
    task->digest = g_strjoinv("\n", state->vocabulary);
    return true;
}

static void close_vocabulary(QsTask *task)
{
    g_strfreev(((Transcriber *)task->state)->vocabulary);
}

static int64_t count_items(const Transcriber *state, const QsTensor *output)
{
    return qs_length_from_end(output, 1) == state->classes
               ? qs_length_from_end(output, state->is_time_first ? 2 : 3)
               : 0;
}

/* The classes of an item's characters, as gunichar. */
static GArray *decode_classes(const Transcriber *state, const QsTensor *output, int64_t item)
{
    GArray *classes = g_array_new(false, false, sizeof(gunichar));
    int64_t items = count_items(state, output);
    int64_t frames = item < items ? output->count / items / state->classes : 0;
    for (int64_t frame = 0, previous = state->blank; frame < frames; frame++) {
        int64_t row = state->is_time_first ? frame * items + item : item * frames + frame;
        int64_t class = qs_argmax(qs_floats(output) + row * state->classes, state->classes, 1);
        if (class != previous && class != state->blank)
            g_array_append_vals(classes, &(gunichar){(gunichar) class}, 1);
        previous = class;
    }
    return classes;
}

/* Without a vocabulary, the classes' numbers. */
static char *text_of(const Transcriber *state, const GArray *classes)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < classes->len; i++)
        if (state->vocabulary)
            g_string_append(text, state->vocabulary[g_array_index(classes, gunichar, i)]);
        else
            g_string_append_printf(text, "%u ", g_array_index(classes, gunichar, i));
    return g_strstrip(g_string_free(text, false));
}

static GArray *characters_of(const char *text)
{
    GArray *characters = g_array_new(false, false, sizeof(gunichar));
    g_autofree char *normal = g_utf8_normalize(text, -1, G_NORMALIZE_NFC);
    for (const char *at = normal; at && *at; at = g_utf8_next_char(at))
        g_array_append_vals(characters, &(gunichar){g_utf8_get_char(at)}, 1);
    return characters;
}

/* Levenshtein's. */
static double edit_distance(const GArray *a, const GArray *b)
{
    g_autofree guint *row = g_new(guint, b->len + 1);
    for (guint k = 0; k <= b->len; k++)
        row[k] = k;
    for (guint i = 0; i < a->len; i++) {
        guint diagonal = row[0]++;
        for (guint k = 0; k < b->len; k++) {
            guint replaced =
                diagonal + (g_array_index(a, gunichar, i) != g_array_index(b, gunichar, k));
            diagonal = row[k + 1];
            row[k + 1] = MIN(replaced, MIN(row[k], diagonal) + 1);
        }
    }
    return row[b->len];
}

static void count_mistakes(const Transcriber *state, const GArray *classes, const char *truth,
                           QsScore *score)
{
    g_autofree char *text = text_of(state, classes);
    g_autoptr(GArray) wanted = characters_of(truth), got = characters_of(text);
    qs_tally(score, edit_distance(wanted, got), wanted->len);
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    const Transcriber *state = task->state;
    const QsTensor *expected = pair->expected[state->output], *actual = pair->actual[state->output];
    int64_t items = count_items(state, expected);
    for (int64_t item = 0; item < items; item++) {
        g_autoptr(GArray) wanted = decode_classes(state, expected, item);
        g_autoptr(GArray) got = decode_classes(state, actual, item);
        double edits = edit_distance(wanted, got);
        qs_tally(&scores[QS_SCORE_MISSED], edits, wanted->len);
        qs_tally(&scores[CHANGED], edits > 0, 1);
        if (pair->truth && item == 0) {
            count_mistakes(state, wanted, pair->truth->text, &scores[FP32_WRONG]);
            count_mistakes(state, got, pair->truth->text, &scores[QUANTIZED_WRONG]);
        }
    }
    bool are_shares = qs_output_holds_shares(&task->outputs[state->output]);
    for (int64_t at = 0; items > 0 && at < expected->count; at += state->classes)
        qs_tally(&scores[QS_SCORE_LOSS],
                 qs_divergence(qs_floats(expected) + at, qs_floats(actual) + at, state->classes,
                               are_shares)
                     .loss,
                 1);
    return true;
}

static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    const Transcriber *state = task->state;
    const QsTensor *expected = pair->expected[state->output];
    for (int64_t at = 0; count_items(state, expected) > 0 && at < expected->count;
         at += state->classes)
        qs_divergence_probe(qs_floats(expected) + at, state->classes,
                            qs_output_holds_shares(&task->outputs[state->output]), random,
                            (float *)probes[state->output]->data + at);
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    QsLoss edits = scores[QS_SCORE_MISSED].loss, changed = scores[CHANGED].loss;
    result->items = (int64_t)edits.signal;
    qs_task_result_add(result, "edits", edits.noise);
    qs_task_result_add(result, "texts_changed", changed.noise);
    qs_task_result_say(result, "%.0f of %.0f texts change, by %.0f edits in %.0f characters.",
                       changed.noise, changed.signal, edits.noise, edits.signal);
    qs_describe_accuracy(&scores[FP32_WRONG], result);
    if (result->labelled == 0)
        return;
    qs_task_result_add(result, "fp32_error_rate", qs_ratio(&scores[FP32_WRONG]));
    qs_task_result_add(result, "error_rate", qs_ratio(&scores[QUANTIZED_WRONG]));
}

static QsAnnotations *read_labels(const QsTask *task, const char *path, const QsDataset *dataset,
                                  GError **error)
{
    if (((const Transcriber *)task->state)->vocabulary)
        return qs_annotations_of_transcripts(path, dataset, error);
    qs_error_set(error, QS_ERROR_INVALID,
                 "transcripts need the model's characters; give --task ctc:vocab=FILE");
    return NULL;
}

static bool decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                   G_GNUC_UNUSED GError **error)
{
    const Transcriber *state = task->state;
    g_autoptr(GArray) classes = decode_classes(state, outputs[state->output], item);
    answer->text = text_of(state, classes);
    return true;
}

const QsMetric qs_metric_ctc = {
    .name = "ctc",
    .measure = "1 - CER",
    .accuracy_measure = "character accuracy",
    .needs = "a score for each character in each frame",
    .options =
        (const QsMetricOption[]){
            {"blank", .least = -1e6, .most = 1e6, .is_whole = true},
            {"vocab", .is_path = true},
            {0},
        },
    .state_size = sizeof(Transcriber),
    .score_count = SCORE_COUNT,
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = qs_kept_value,
    .interval = qs_kept_count_interval,
    .describe = describe,
    .open = open_vocabulary,
    .close = close_vocabulary,
    .read_labels = read_labels,
    .decode = decode,
};
