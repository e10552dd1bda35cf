#include "core/analysis/recipe_evidence.h"

#include "core/analysis/notes.h"
#include "core/base/parallel.h"
#include "core/onnx/read/import.h"
#include "core/run/forward.h"

#include <math.h>

enum {
    SAMPLES = 16,
    LEAST_SAMPLES = 8,     /* the statistics of fewer describe the pictures, not the recipe */
    MOST_BATCH_NORMS = 8,  /* later ones see less and less of the input's scale */
    LEAST_BATCH_NORMS = 3, /* one alone can match by chance */
};

/* Samples like the training set's measure about 0.07 under the right recipe. Unlike ones measure
 * 0.2 to 0.8, and a wrong recipe can then come first. */
#define CLOSE_MISMATCH 0.15
/* The wrong channel order often measures the same as the right one. */
#define DECISIVE_RATIO 3

static void add_in_each_order(QsCandidates *candidates, QsPreprocess recipe, QsColor color,
                              int channels, bool means_follow)
{
    bool is_gray = channels == 1 || color == QS_COLOR_GRAY;
    if (color != QS_COLOR_BGR || is_gray) {
        recipe.color = channels == 1 ? QS_COLOR_AUTO : is_gray ? color : recipe.color;
        candidates->list[candidates->count++].preprocess = recipe;
    }
    if (color != QS_COLOR_RGB && !is_gray) {
        QsPreprocess *flipped = &candidates->list[candidates->count++].preprocess;
        *flipped = recipe;
        flipped->color = QS_COLOR_BGR;
        for (int channel = 0; means_follow && channel < 3; channel++)
            flipped->mean[channel] = recipe.mean[2 - channel];
    }
}

QsCandidates qs_recipe_candidates(const QsModel *model, int channels, const QsPreprocess *known)
{
    static const struct {
        const char *base, *mean, *std;
        int channels;      /* that it is for; 0 for any */
        bool means_follow; /* the channels, when those are BGR */
    } usual[] = {
        {.base = "raw"},
        {.base = "unit"},
        {.base = "unit", .mean = "0.5", .std = "0.5"},
        {.base = "imagenet", .channels = 3},
        {.base = "raw", .mean = "123,117,104", .channels = 3, .means_follow = true}, /* Caffe's */
        {.base = "unit", .mean = "0.1307", .std = "0.3081", .channels = 1},          /* MNIST's */
    };
    QsCandidates candidates = {0};
    if (known->origin) {
        add_in_each_order(&candidates, *known, known->color, channels, false);
        return candidates;
    }
    /* Integers can hold only raw pixels. */
    size_t count = qs_type_is_float(model->inputs->type) ? G_N_ELEMENTS(usual) : 1;
    bool takes_pixels = qs_input_takes_pixels(model, model->inputs->value);
    for (size_t i = 0; i < count; i++) {
        if (takes_pixels && !g_str_equal(usual[i].base, "raw"))
            continue;
        if (usual[i].channels &&
            usual[i].channels != (known->color == QS_COLOR_GRAY ? 1 : channels))
            continue;
        QsPreprocess recipe = qs_preprocess_default();
        qs_preprocess_set(&recipe, "preprocess", usual[i].base, NULL);
        if (usual[i].mean)
            qs_preprocess_set(&recipe, "mean", usual[i].mean, NULL);
        if (usual[i].std)
            qs_preprocess_set(&recipe, "std", usual[i].std, NULL);
        add_in_each_order(&candidates, recipe, known->color, channels, usual[i].means_follow);
    }
    return candidates;
}

typedef struct {
    int value; /* that it reads */
    const QsTensor *mean, *variance;
    double epsilon;
} BatchNorm;

typedef struct {
    const QsModel *model; /* with nothing folded */
    const char *path;
    const QsDatasetOptions *options;
    BatchNorm norms[MOST_BATCH_NORMS];
    QsCandidates *candidates;
} Weighing;

/* What one candidate's samples gave. */
typedef struct {
    const Weighing *weighing;
    struct {
        double *sums, *squares; /* per channel */
        double count;
    } moments[MOST_BATCH_NORMS];
} Tally;

/* Statistics that are the same in every channel were never learnt, or were folded away. */
static bool is_learnt(const QsTensor *variance)
{
    for (int64_t i = 1; i < variance->count; i++)
        if (qs_tensor_float_at(variance, i) != qs_tensor_float_at(variance, 0))
            return true;
    return false;
}

static int find_batch_norms(const QsModel *model, BatchNorm *norms)
{
    int count = 0;
    for (int i = 0; i < model->layer_count && count < MOST_BATCH_NORMS; i++) {
        const QsNode *node = qs_layer_node(model, &model->layers[i]);
        if (!node || model->layers[i].block != 0 ||
            !g_str_equal(node->op_type, "BatchNormalization") ||
            qs_node_int(node, "training_mode", 0))
            continue;
        BatchNorm norm = {
            .value = node->inputs[0],
            .mean = qs_node_constant(model->graph, node, 3),
            .variance = qs_node_constant(model->graph, node, 4),
            .epsilon = qs_node_float(node, "epsilon", 1e-5F),
        };
        if (norm.mean && norm.variance && norm.mean->count == norm.variance->count &&
            is_learnt(norm.variance))
            norms[count++] = norm;
    }
    return count;
}

static void add_moments(Tally *sums, int index, const QsTensor *tensor)
{
    int64_t channels = sums->weighing->norms[index].mean->count;
    if (!tensor || tensor->type != QS_FLOAT32 || tensor->shape.rank < 2 ||
        tensor->shape.dims[1] != channels)
        return;
    /* A tensor is dense in whatever order its axes lie. */
    const float *values = tensor->data;
    int64_t run = tensor->strides[1];
    for (int64_t at = 0, channel = 0; at < tensor->count; channel = (channel + 1) % channels) {
        for (int64_t end = at + run; at < end; at++) {
            sums->moments[index].sums[channel] += values[at];
            sums->moments[index].squares[channel] += (double)values[at] * values[at];
        }
    }
    sums->moments[index].count += (double)tensor->count / (double)channels;
}

static void see_layer(void *user, int layer, QsTensor *const *outputs, G_GNUC_UNUSED int64_t macs)
{
    Tally *sums = user;
    const Weighing *weighing = sums->weighing;
    const QsLayer *seen = &weighing->model->layers[layer];
    for (int output = 0; output < seen->output_count; output++)
        for (int i = 0; i < weighing->candidates->batch_norms; i++)
            if (weighing->norms[i].value == seen->outputs[output])
                add_moments(sums, i, outputs[output]);
}

/* A channel's distance joins the shift of its mean, in standard deviations, with the logarithm of
 * the ratio of those. */
static double mismatch_of(const Tally *sums)
{
    int count = sums->weighing->candidates->batch_norms;
    double total = 0;
    for (int i = 0; i < count; i++) {
        const BatchNorm *norm = &sums->weighing->norms[i];
        for (int64_t channel = 0; channel < norm->mean->count; channel++) {
            double mean = sums->moments[i].sums[channel] / sums->moments[i].count;
            double square = sums->moments[i].squares[channel] / sums->moments[i].count;
            double seen = sqrt(fmax(square - mean * mean, 0) + norm->epsilon);
            double stored = sqrt(qs_tensor_float_at(norm->variance, channel) + norm->epsilon);
            double shift = (mean - qs_tensor_float_at(norm->mean, channel)) / sqrt(seen * stored);
            total += hypot(shift, log(seen / stored)) / (double)norm->mean->count;
        }
    }
    return count == 0 ? NAN : isnan(total) ? INFINITY : total / count;
}

/* One output, with a row of scores for each image. */
static bool is_classifier(const QsModel *model)
{
    const QsPort *output = model->outputs;
    bool is_row = model->output_count == 1 && qs_type_is_float(output->type) &&
                  output->shape.rank >= 2 && output->shape.dims[1] > 1;
    for (int axis = 2; axis < output->shape.rank; axis++)
        is_row &= output->shape.dims[axis] == 1;
    return is_row;
}

/* Of the first image of a batch, whose scores are probabilities or logits. */
static double top_probability(const QsTensor *scores, int *top)
{
    const float *row = scores->data;
    int64_t count = scores->count / MAX(scores->shape.dims[0], 1);
    double sum = 0, exponentials = 0;
    bool has_negative = false;
    *top = 0;
    for (int i = 0; i < count; i++) {
        *top = row[i] > row[*top] ? i : *top;
        sum += row[i];
        has_negative |= row[i] < 0;
    }
    for (int i = 0; i < count; i++)
        exponentials += exp((double)row[i] - row[*top]);
    return !has_negative && fabs(sum - 1) < 0.01 ? row[*top] : 1 / exponentials;
}

static bool run_samples(Tally *sums, const QsDataset *dataset, QsCandidate *candidate,
                        GError **error)
{
    const QsModel *model = sums->weighing->model;
    g_autoptr(GHashTable) classes = g_hash_table_new(NULL, NULL);
    g_autofree QsTensor **outputs = g_new0(QsTensor *, model->output_count);
    double confidence = 0;
    for (int sample = 0; sample < dataset->count; sample++) {
        g_autoptr(QsTensor) input = NULL;
        if (!qs_dataset_load(dataset, sample, &input, error) ||
            !qs_model_run(model, &input, outputs, see_layer, sums, error))
            return false;
        if (is_classifier(model)) {
            int top;
            confidence += top_probability(outputs[0], &top);
            g_hash_table_add(classes, GINT_TO_POINTER(top));
        }
        for (int i = 0; i < model->output_count; i++)
            qs_tensor_unref(outputs[i]);
    }
    candidate->mismatch = mismatch_of(sums);
    candidate->confidence = is_classifier(model) ? confidence / dataset->count : NAN;
    candidate->classes = (int)g_hash_table_size(classes);
    return true;
}

static bool weigh(void *user, G_GNUC_UNUSED int worker, int index, G_GNUC_UNUSED void **record,
                  GError **error)
{
    const Weighing *weighing = user;
    QsCandidates *candidates = weighing->candidates;
    QsDatasetOptions options = *weighing->options;
    options.preprocess = candidates->list[index].preprocess;
    options.sample_limit = SAMPLES;
    options.threads = 1;
    g_autoptr(QsDataset) dataset =
        qs_dataset_open(weighing->path, weighing->model, &options, error);
    if (!dataset)
        return false;
    if (index == 0)
        candidates->samples = dataset->count;
    Tally sums = {.weighing = weighing};
    for (int i = 0; i < candidates->batch_norms; i++) {
        sums.moments[i].sums = g_new0(double, weighing->norms[i].mean->count);
        sums.moments[i].squares = g_new0(double, weighing->norms[i].mean->count);
    }
    bool done = run_samples(&sums, dataset, &candidates->list[index], error);
    for (int i = 0; i < candidates->batch_norms; i++) {
        g_free(sums.moments[i].sums);
        g_free(sums.moments[i].squares);
    }
    return done;
}

/* Inputs that are far too small give every sample one class. */
static int compare_candidates(const void *first, const void *second, G_GNUC_UNUSED void *user)
{
    const QsCandidate *a = first, *b = second;
    if (a->mismatch < b->mismatch || a->mismatch > b->mismatch)
        return a->mismatch < b->mismatch ? -1 : 1;
    if (a->classes != b->classes)
        return b->classes - a->classes;
    return (a->confidence < b->confidence) - (a->confidence > b->confidence);
}

/* Folding a batch norm into a convolution loses its statistics. */
static QsModel *load_unfolded(const QsModel *model, GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < model->graph->value_count; i++)
        g_hash_table_add(names, model->graph->values[i].name);
    return qs_model_load_keeping(model->path, names, error);
}

bool qs_weigh_candidates(QsCandidates *candidates, const QsModel *model, const char *samples,
                         const QsDatasetOptions *options, GError **error)
{
    g_autoptr(QsModel) unfolded = load_unfolded(model, error);
    if (!unfolded)
        return false;
    Weighing weighing = {
        .model = unfolded, .path = samples, .options = options, .candidates = candidates};
    candidates->batch_norms = find_batch_norms(unfolded, weighing.norms);
    for (int i = 0; i < candidates->count; i++)
        candidates->list[i].mismatch = candidates->list[i].confidence = NAN;
    if (candidates->batch_norms == 0 && !is_classifier(unfolded))
        return true;
    QsJob job = {.count = candidates->count,
                 .workers = MAX(options->threads, 1),
                 .work = weigh,
                 .user = &weighing};
    if (!qs_job_run(&job, error))
        return false;
    g_qsort_with_data(candidates->list, candidates->count, sizeof(QsCandidate), compare_candidates,
                      NULL);
    return true;
}

/* Confidence only orders the list: inputs that are too large make a classifier surer than the
 * right ones do. */
bool qs_candidates_are_decided(const QsCandidates *candidates)
{
    const QsCandidate *list = candidates->list;
    return candidates->samples >= LEAST_SAMPLES && candidates->batch_norms >= LEAST_BATCH_NORMS &&
           list[0].mismatch <= CLOSE_MISMATCH &&
           list[1].mismatch >= DECISIVE_RATIO * fmax(list[0].mismatch, CLOSE_MISMATCH / 2);
}
