/* The mean cosine between the two runs' embeddings. */
#include "core/metrics/tasks/metric.h"

enum {
    LEAST_WIDTH = 64, /* narrower vectors are more often scores or coordinates */
    GALLERY = 256,    /* neighbours are sought among the first so many embeddings */
};

typedef struct {
    int output, mask; /* the mask is an input, or QS_NONE */
    bool at_token;
    int64_t token, width;
} Embedding;

static double dot(const float *a, const float *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

/* 0 if nothing speaks for it. What the model has pooled itself goes first, but BERT's pooler is
 * trained for another purpose. */
static int likelihood(const QsTask *task, const QsTaskOutput *output)
{
    int rank = output->example->shape.rank;
    int64_t width = qs_length_from_end(output->example, 1);
    if (!qs_output_is_dense(output) || width < 2 || (rank > 3 && !task->is_named) ||
        (qs_task_word(task, "token") && rank != 3))
        return 0;
    const float *first = qs_floats(output->example);
    bool is_unit = fabs(dot(first, first, width) - 1) < QS_MOST_SHARE - 1 && output->min < 0;
    bool is_likely = is_unit || qs_name_holds(output->name, "embed|last_hidden_state") ||
                     (rank == 3 && qs_name_holds(output->ending, "layernorm"));
    return is_likely && (width >= LEAST_WIDTH || task->is_named) ? 2 + (rank < 3) : task->is_named;
}

static bool applies(QsTask *task)
{
    Embedding *state = task->state;
    int best = 0;
    for (int i = 0; i < task->output_count; i++) {
        /* Beside scores, an embedding is a by-product. */
        if (!task->is_named && qs_name_holds(task->outputs[i].name, "logits|prob|score"))
            return false;
        if (likelihood(task, &task->outputs[i]) > best) {
            best = likelihood(task, &task->outputs[i]);
            state->output = i;
        }
    }
    if (best == 0)
        return false;
    const QsTaskOutput *output = &task->outputs[state->output];
    const QsShape *shape = &output->example->shape;
    state->mask = qs_task_find_input(task, "mask");
    state->at_token = qs_task_word(task, "token") != NULL;
    state->token = (int64_t)qs_task_number(task, "token", 0);
    state->width = shape->rank > 3 ? output->example->count / shape->dims[0]
                                   : qs_length_from_end(output->example, 1);
    task->reading =
        state->at_token
            ? g_strdup_printf("token %d of '%s'", (int)state->token, output->name)
            : g_strdup_printf(
                  "%s'%s'%s", shape->rank == 3 ? "the mean of " : "", output->name,
                  shape->rank == 3 && state->mask != QS_NONE ? " under the attention mask" : "");
    return true;
}

static int64_t count_tokens(const QsTensor *output)
{
    return output->shape.rank == 3 ? output->shape.dims[1] : 1;
}

static int64_t count_items(const Embedding *state, const QsTensor *output)
{
    return output->count ? output->count / count_tokens(output) / state->width : 0;
}

/* Per token of an item: whether it goes into the embedding. The caller frees them. */
static bool *pooled_tokens(const Embedding *state, const QsOutputPair *pair, const QsTensor *output,
                           int64_t item)
{
    int64_t tokens = count_tokens(output), kept = 0, place = 0;
    const QsTensor *mask = state->mask == QS_NONE ? NULL : pair->inputs[state->mask];
    bool has_mask = mask && output->shape.rank == 3 && mask->count * state->width == output->count;
    bool *pooled = g_new(bool, tokens);
    for (int64_t token = 0; token < tokens; token++)
        kept += pooled[token] = !has_mask || qs_floats(mask)[item * tokens + token] != 0;
    int64_t chosen = state->token < 0 ? kept + state->token : state->token;
    for (int64_t token = 0; state->at_token && token < tokens; token++)
        pooled[token] = pooled[token] && place++ == chosen;
    return pooled;
}

/* A vector of length 1, or of zeros. The caller frees it. length, unless NULL, gets what it had. */
static float *pool(const Embedding *state, const QsOutputPair *pair, const QsTensor *output,
                   int64_t item, double *length)
{
    int64_t tokens = count_tokens(output), width = state->width;
    g_autofree bool *pooled = pooled_tokens(state, pair, output, item);
    float *sum = g_new0(float, width);
    for (int64_t token = 0; token < tokens; token++)
        for (int64_t i = 0; pooled[token] && i < width; i++)
            sum[i] += qs_floats(output)[(item * tokens + token) * width + i];
    double norm = sqrt(dot(sum, sum, width));
    for (int64_t i = 0; i < width; i++)
        sum[i] = norm > 0 && isfinite(norm) ? (float)(sum[i] / norm) : 0;
    if (length)
        *length = norm;
    return sum;
}

static bool accumulate(const QsTask *task, const QsOutputPair *pair, QsScore *scores,
                       G_GNUC_UNUSED GError **error)
{
    const Embedding *state = task->state;
    for (int64_t item = 0; item < count_items(state, pair->expected[state->output]); item++) {
        g_autofree float *wanted = pool(state, pair, pair->expected[state->output], item, NULL);
        g_autofree float *got = pool(state, pair, pair->actual[state->output], item, NULL);
        if (dot(wanted, wanted, state->width) == 0)
            continue;
        /* Twice one less the cosine, which this way keeps its digits near 1. */
        double distance = dot(got, got, state->width) == 0;
        for (int64_t i = 0; i < state->width; i++)
            distance += pow(got[i] - wanted[i], 2);
        qs_tally(&scores[QS_SCORE_LOSS], distance, 1);
        qs_tally(&scores[QS_SCORE_MISSED], distance / 2, 1);
    }
    return true;
}

/* Only the part of an error that is across the embedding turns it. */
static void probe(const QsTask *task, const QsOutputPair *pair, QsKey *random,
                  QsTensor *const *probes)
{
    const Embedding *state = task->state;
    const QsTensor *expected = pair->expected[state->output];
    int64_t tokens = count_tokens(expected), width = state->width;
    g_autofree float *signs = g_new(float, width);
    for (int64_t item = 0; item < count_items(state, expected); item++) {
        double length;
        g_autofree float *unit = pool(state, pair, expected, item, &length);
        g_autofree bool *pooled = pooled_tokens(state, pair, expected, item);
        for (int64_t i = 0; i < width; i++)
            signs[i] = qs_random_sign(random);
        double along = dot(signs, unit, width);
        float *rows = (float *)probes[state->output]->data + item * tokens * width;
        for (int64_t token = 0; length > 0 && token < tokens; token++)
            for (int64_t i = 0; pooled[token] && i < width; i++)
                rows[token * width + i] = (float)((signs[i] - along * unit[i]) / length);
    }
}

static void describe(G_GNUC_UNUSED const QsTask *task, const QsScore *scores, QsTaskResult *result)
{
    result->items = (int64_t)scores[QS_SCORE_MISSED].loss.signal;
}

typedef struct {
    float *runs[2][GALLERY]; /* fp32's, then the quantized one's; NULL where there is none */
} Gallery;

static void *start_gallery(G_GNUC_UNUSED const QsTask *task)
{
    return g_new0(Gallery, 1);
}

/* Each sample has places of its own, so no lock is needed. */
static bool add_to_gallery(const QsTask *task, void *set, const QsOutputPair *pair, int index,
                           G_GNUC_UNUSED GError **error)
{
    const Embedding *state = task->state;
    int64_t room = count_items(state, task->outputs[state->output].example);
    int64_t items = MIN(room, count_items(state, pair->expected[state->output]));
    for (int64_t item = 0; item < items && index * room + item < GALLERY; item++)
        for (int run = 0; run < 2; run++) {
            float **place = &((Gallery *)set)->runs[run][index * room + item];
            g_free(*place);
            *place =
                pool(state, pair, (run ? pair->actual : pair->expected)[state->output], item, NULL);
        }
    return true;
}

static int nearest(float *const *vectors, int own, int64_t width)
{
    int found = QS_NONE;
    double best = -INFINITY;
    for (int i = 0; i < GALLERY; i++) {
        double cosine = vectors[i] && i != own ? dot(vectors[i], vectors[own], width) : -INFINITY;
        found = cosine > best ? i : found;
        best = fmax(best, cosine);
    }
    return found;
}

static bool finish_gallery(const QsTask *task, void *set, QsTaskResult *result,
                           G_GNUC_UNUSED const QsProgress *progress, G_GNUC_UNUSED GError **error)
{
    const Gallery *gallery = set;
    int64_t width = ((const Embedding *)task->state)->width;
    int count = 0, kept = 0;
    for (int i = 0; i < GALLERY; i++)
        if (gallery->runs[0][i]) {
            count++;
            kept += nearest(gallery->runs[0], i, width) == nearest(gallery->runs[1], i, width);
        }
    if (count < 3) /* of two, each can only be the other's neighbour */
        return true;
    qs_task_result_add(result, "neighbours_kept", (double)kept / count);
    qs_task_result_say(result, "%d of %d keep their nearest neighbour.", kept, count);
    return true;
}

static void free_gallery(void *set)
{
    for (int i = 0; i < 2 * GALLERY; i++)
        g_free(((Gallery *)set)->runs[i / GALLERY][i % GALLERY]);
    g_free(set);
}

const QsMetric qs_metric_embed = {
    .name = "embed",
    .measure = "mean cosine",
    .needs = "a vector for each item or token",
    .options =
        (const QsMetricOption[]){{"token", .least = -1e6, .most = 1e6, .is_whole = true}, {0}},
    .state_size = sizeof(Embedding),
    .score_count = QS_SCORE_OWN,
    .reads_inputs = true,
    .applies = applies,
    .accumulate = accumulate,
    .probe = probe,
    .value = qs_kept_value,
    .interval = qs_kept_mean_interval,
    .describe = describe,
    .set = {start_gallery, add_to_gallery, finish_gallery, free_gallery},
};
