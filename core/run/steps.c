/* Finds the sequences among a set's samples. */
#include "core/run/steps.h"

#include "core/data/source.h"
#include "core/data/texts.h"
#include "core/dnn/stream.h"
#include "core/run/state_file.h"

#include <string.h>

enum {
    /* Recorded samples of which so many in a row continue nothing were picked here and there. */
    PROBED_SAMPLES = 16,
    /* Neighbouring steps err together, so intervals and folds count stretches of them. This many
     * are still enough to hold some out. */
    STRETCHES = 32,
    /* Of each text, where they must be samples too. Each costs a run over all the weights. */
    DECODED_TOKENS = 4,
};
/* Runtimes agree on one fp32 step to 80 dB or more, and on one in fp16 to about 60. */
#define SAME_STATE_DB 50.0

void qs_steps_free(QsSteps *steps)
{
    if (!steps)
        return;
    g_array_unref(steps->pairs);
    qs_dataset_free(steps->all);
    qs_dataset_free(steps->whole_texts);
    qs_state_file_free(steps->states);
    g_free(steps->first);
    g_free(steps);
}

static bool add_zeros(const QsSteps *steps, const QsPort *ports, const QsTensor *given,
                      GError **error)
{
    int64_t batch = given->shape.rank > 1 ? given->shape.dims[0] : 1;
    for (guint i = 0; i < steps->pairs->len; i++) {
        const QsPort *port = &ports[g_array_index(steps->pairs, QsStatePair, i).input];
        g_autoptr(QsTensor) zeros = qs_state_zeros(port, batch, error);
        if (!zeros || !qs_state_file_add(steps->states, zeros, error))
            return false;
    }
    return true;
}

/* The rows of one stack belong together, and so do the other files of one folder. */
static char *sequence_of(const QsSample *sample)
{
    const char *row = g_str_has_suffix(sample->name, "]") ? strrchr(sample->name, '[') : NULL;
    return row ? g_strndup(sample->name, (gsize)(row - sample->name))
               : g_path_get_dirname(sample->name);
}

static int64_t last_length(const QsTensor *tensor)
{
    return tensor->shape.rank > 0 ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

/* A language model's mask covers the past too. One no longer than the tokens says there is none. */
static bool is_prompt(const QsDatasetSource *source, QsTensor *const *given)
{
    int mask = QS_NONE, tokens = QS_NONE;
    for (int i = 0; i < source->port_count; i++) {
        if (strcasestr(source->ports[i].name, "attention_mask"))
            mask = i;
        else if (strcasestr(source->ports[i].name, "input_ids"))
            tokens = i;
    }
    return mask != QS_NONE && tokens != QS_NONE &&
           last_length(given[mask]) == last_length(given[tokens]);
}

static bool is_same_state(const QsTensor *made, const QsTensor *recorded)
{
    if (!qs_shape_equal(&made->shape, &recorded->shape))
        return false;
    g_autoptr(QsTensor) alike = qs_tensor_ordered_like(made, recorded, NULL);
    QsLoss loss = {0};
    for (int64_t at = 0; alike && at < alike->count; at++)
        qs_loss_count(&loss, qs_tensor_float_at(alike, at), qs_tensor_float_at(recorded, at));
    return alike && (loss.noise == 0 || qs_loss_sqnr_db(loss) > SAME_STATE_DB);
}

/* before has fp32's state after the step before, and given is what the sample holds. */
static bool continues(const QsFeedback *before, int step, QsTensor *const *given)
{
    const QsSteps *steps = before->steps;
    if (steps->all->texts)
        return steps->all->samples[step].tokens.first > 0;
    if (steps->states) {
        g_autofree char *last = sequence_of(&steps->all->samples[step - 1]),
                        *own = sequence_of(&steps->all->samples[step]);
        return g_str_equal(last, own) && !is_prompt(steps->all->source, given);
    }
    for (guint i = 0; i < steps->pairs->len; i++)
        if (!is_same_state(before->state->pdata[i],
                           given[g_array_index(steps->pairs, QsStatePair, i).input]))
            return false;
    return true;
}

/* Finds whether the step begins a sequence, and stores the state that it starts from. */
static bool place_step(QsSteps *steps, const QsFeedback *before, int step, const QsPort *ports,
                       GError **error)
{
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(given, steps->model->input_count);
    if (!qs_dataset_load(steps->all, step, (QsTensor **)given->pdata, error))
        return false;
    bool begins = step == 0 || !continues(before, step, (QsTensor **)given->pdata);
    steps->first[step] = begins ? step : steps->first[step - 1];
    steps->sequence_count += begins;
    steps->longest = MAX(steps->longest, step - steps->first[step] + 1);
    if (steps->states && begins && !steps->all->texts)
        return add_zeros(steps, ports, given->pdata[0], error);
    for (guint i = 0; steps->states && i < steps->pairs->len; i++) {
        const QsTensor *state =
            begins ? given->pdata[g_array_index(steps->pairs, QsStatePair, i).input]
                   : before->state->pdata[i];
        if (!qs_state_file_add(steps->states, state, error))
            return false;
    }
    return true;
}

/* Runs fp32 through the steps. */
static bool follow(QsSteps *steps, char *const *shapes, GError **error)
{
    g_autofree QsPort *ports = qs_fit_ports(steps->model, shapes, error);
    g_autoptr(QsStream) stream = ports ? qs_stream_new(error) : NULL;
    if (!stream)
        return false;
    QsRunSpec spec = {.execution = &(QsExecution){.stream = stream}};
    g_autofree int *last_uses = qs_last_uses(steps->model);
    g_auto(QsFeedback) feedback = {.steps = steps};
    steps->first = g_renew(int, steps->first, steps->all->count);
    steps->sequence_count = 0;
    for (int step = 0; step < steps->all->count; step++) {
        if (!steps->states && steps->longest == 1 && step == PROBED_SAMPLES)
            break;
        if (!place_step(steps, &feedback, step, ports, error))
            return false;
        /* A recorded state is taken as it is, so that small differences do not add up. */
        qs_feedback_clear(&feedback);
        g_autoptr(QsTrace) trace = qs_feedback_run(&feedback, step, step, &spec, last_uses, error);
        if (!trace)
            return false;
    }
    return true;
}

static QsDataset *open_without_state(const char *path, const QsSteps *steps,
                                     const QsDatasetOptions *options, GError **error)
{
    g_autofree QsPort *ports = qs_fit_ports(steps->model, options->shapes, error);
    if (!ports)
        return NULL;
    QsModel fed = *steps->model;
    fed.inputs = ports;
    fed.input_count = 0;
    for (int i = 0; i < steps->model->input_count; i++)
        if (qs_state_find_input(steps->pairs, i) == QS_NONE)
            ports[fed.input_count++] = ports[i];
    QsDatasetOptions wanted = *options;
    wanted.shapes = NULL;
    wanted.are_steps = true;
    return qs_dataset_open(path, &fed, &wanted, error);
}

static bool holds_state(const QsDataset *dataset, const QsSteps *steps)
{
    const GPtrArray *files = dataset->source->files;
    for (guint i = 0; i < files->len; i++) {
        const QsSampleFile *file = files->pdata[i];
        for (guint k = 0; file->arrays && k < steps->pairs->len; k++) {
            int input = g_array_index(steps->pairs, QsStatePair, k).input;
            if (qs_arrays_find(file->arrays, steps->model->inputs[input].name))
                return true;
        }
    }
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const QsSample *)a)->name, ((const QsSample *)b)->name);
}

static int compare_steps(const void *a, const void *b)
{
    return ((const QsSample *)a)->step - ((const QsSample *)b)->step;
}

/* A step's figures depend on all before it, so its digest must too. */
static void chain_digests(const QsSteps *steps)
{
    QsSample *samples = steps->all->samples;
    for (int step = 0; step < steps->all->count; step++) {
        g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
        g_checksum_update(sum, (const guchar *)steps->pairs->data,
                          (gssize)(steps->pairs->len * sizeof(QsStatePair)));
        g_checksum_update(sum, (const guchar *)samples[step].digest, -1);
        if (steps->first[step] != step)
            g_checksum_update(sum, (const guchar *)samples[step - 1].digest, -1);
        g_strlcpy(samples[step].digest, g_checksum_get_string(sum), sizeof samples[step].digest);
    }
}

/* Tells each sample which step it is. */
static void attach(QsDataset *dataset, QsSteps *steps)
{
    const QsSample *all = steps->all->samples;
    chain_digests(steps);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (int step = 0; step < steps->all->count; step++)
        g_hash_table_insert(by_name, all[step].name, GINT_TO_POINTER(step));
    QsSample *samples = dataset->samples;
    for (int i = 0; i < dataset->count; i++) {
        samples[i].step = GPOINTER_TO_INT(g_hash_table_lookup(by_name, samples[i].name));
        memcpy(samples[i].digest, all[samples[i].step].digest, sizeof samples[i].digest);
    }
    qsort(samples, (size_t)dataset->count, sizeof *samples, compare_steps);
    int stretch = MAX(steps->all->count / STRETCHES, 1);
    for (int i = 1; i < dataset->count; i++)
        if (samples[i].step / stretch == samples[i - 1].step / stretch &&
            steps->first[samples[i].step] <= samples[i - 1].step)
            samples[i].scene = samples[i - 1].scene;
    qs_dataset_refresh(dataset);
    dataset->steps = steps;
    g_autofree char *reading = dataset->description;
    dataset->description = g_strdup_printf("%s; as steps, from %s", reading,
                                           steps->states ? "a state of zeros" : "recorded states");
}

QsDataset *qs_steps_open(const char *path, const QsModel *model, const char *choice,
                         const QsDatasetOptions *options, GError **error)
{
    GArray *pairs = qs_state_pairs(model, choice, error);
    if (!pairs)
        return NULL;
    g_autoptr(QsSteps) steps = g_new(QsSteps, 1);
    *steps = (QsSteps){.model = model, .pairs = pairs};
    QsDataset *texts;
    if (!qs_texts_open(path, model, pairs, options, &texts, error) || texts)
        return texts;
    if (pairs->len == 0)
        return qs_dataset_open(path, model, options, error);

    QsDatasetOptions everything = *options;
    everything.sample_limit = 0;
    g_autoptr(GError) refusal = NULL;
    g_autoptr(QsDataset) dataset = qs_dataset_open(path, model, options, &refusal);
    if (dataset) {
        steps->all = qs_dataset_open(path, model, &everything, error);
    } else {
        if (!(dataset = open_without_state(path, steps, options, error)))
            return NULL;
        if (holds_state(dataset, steps)) {
            g_propagate_error(error, g_steal_pointer(&refusal));
            return NULL;
        }
        if ((steps->states = qs_state_file_new(error)))
            steps->all = open_without_state(path, steps, &everything, error);
    }
    if (!steps->all)
        return NULL;
    /* A folder lists 10.npz before 2.npz. */
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        qsort(steps->all->samples, (size_t)steps->all->count, sizeof(QsSample), compare_names);
    if (!follow(steps, options->shapes, error))
        return NULL;
    if (steps->longest == 1)
        qs_dataset_note(dataset,
                        "no sample continues the one before it, so the figures are of single steps "
                        "from fp32's state, and miss error that builds up; give consecutive steps");
    if (steps->states || steps->longest > 1)
        attach(dataset, g_steal_pointer(&steps));
    return g_steal_pointer(&dataset);
}

QsSteps *qs_steps_of_texts(const QsDataset *texts, int most_texts, int decoded)
{
    QsSteps *steps = g_new(QsSteps, 1);
    *steps = (QsSteps){.model = texts->texts->model,
                       .pairs = g_array_ref(texts->texts->pairs),
                       .all = qs_texts_cut(texts, most_texts, decoded)};
    steps->first = g_new(int, steps->all->count);
    for (int step = 0; step < steps->all->count; step++) {
        bool begins = steps->all->samples[step].tokens.first == 0;
        steps->first[step] = begins ? step : steps->first[step - 1];
        steps->sequence_count += begins;
        steps->all->samples[step].step = step;
    }
    return steps;
}

bool qs_steps_cut_texts(QsDataset **dataset, char *const *shapes, GError **error)
{
    if (!*dataset || !(*dataset)->texts || !(*dataset)->texts->needs_steps)
        return true;
    g_autoptr(QsSteps) steps = qs_steps_of_texts(*dataset, G_MAXINT, DECODED_TOKENS);
    if (!(steps->states = qs_state_file_new(error)) || !follow(steps, shapes, error))
        return false;
    chain_digests(steps);
    steps->whole_texts = *dataset;
    g_autofree int *every = g_new(int, steps->all->count);
    for (int step = 0; step < steps->all->count; step++)
        every[step] = step;
    *dataset = qs_dataset_subset(steps->all, every, steps->all->count);
    (*dataset)->steps = g_steal_pointer(&steps);
    return true;
}
