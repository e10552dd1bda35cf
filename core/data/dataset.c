#include "core/data/dataset.h"

#include "core/base/parallel.h"
#include "core/data/audio.h"
#include "core/data/classes.h"
#include "core/data/scenes.h"
#include "core/data/source.h"
#include "core/data/texts.h"

#include <string.h>

/* The items of one sample. */
typedef struct QsSampleItems {
    int count;
    QsItem items[];
} QsSampleItems;

/* Items first to first + count - 1, repeated as needed to fill a batch. */
typedef struct {
    guint first, count;
    int64_t batch;
} Run;

/* Cuts the items into samples. Those that cannot fill a last batch are left out, since repeating
 * them would count them twice. */
static GArray *form_runs(const QsDatasetSource *source, const GArray *items, GPtrArray *notes)
{
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(Run));
    guint left_out = 0;
    for (Run run = {0}; run.first < items->len; run.first += run.count) {
        const QsItem *item = &g_array_index(items, QsItem, run.first);
        run.batch = qs_item_batch(source, *item);
        run.count = 1;
        while (run.count < run.batch && run.first + run.count < items->len &&
               item[run.count].file->fit.partial)
            run.count++;
        if (run.count == run.batch || run.count == items->len)
            g_array_append_val(runs, run);
        else
            left_out += run.count;
        if (run.count < run.batch && run.count == items->len)
            g_ptr_array_add(notes, g_strdup_printf("repeated the samples to fill the model's batch "
                                                   "of %" G_GINT64_FORMAT,
                                                   (gint64)run.batch));
    }
    if (left_out)
        g_ptr_array_add(notes,
                        g_strdup_printf("left out %u of %u samples, too few to fill another "
                                        "batch of %" G_GINT64_FORMAT,
                                        left_out, items->len, (gint64)qs_fit_batch(source->ports)));
    return runs;
}

static bool add_sample(QsDataset *dataset, const GArray *items, Run run, const QsClasses *classes,
                       GError **error)
{
    if (run.batch > QS_MAX_SAMPLES)
        return qs_fail(error, QS_ERROR_LIMIT, "the batch is longer than the limit of %d samples",
                       QS_MAX_SAMPLES);
    QsSample *sample = &dataset->samples[dataset->count++];
    sample->name = qs_item_name(g_array_index(items, QsItem, run.first));
    sample->items = g_malloc(sizeof(QsSampleItems) + run.batch * sizeof(QsItem));
    sample->items->count = (int)run.batch;
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(int));
    for (guint index = 0; index < run.batch; index++) {
        QsItem item = g_array_index(items, QsItem, run.first + index % run.count);
        sample->items->items[index] = item;
        if (classes && !qs_classes_append(classes, item, labels, error))
            return false;
    }
    sample->label_count = (int)labels->len;
    sample->labels = g_memdup2(labels->data, labels->len * sizeof(int));
    return true;
}

static bool choose_samples(QsDataset *dataset, const QsModel *model, const GArray *items,
                           const QsDatasetOptions *options, GPtrArray *notes, GError **error)
{
    g_autoptr(QsClasses) classes = NULL;
    if (!options->labels)
        classes = qs_classes_of_source(dataset->source, model, notes);
    else if (!(classes = qs_classes_of_file(options->labels, dataset->source, model, error)))
        return false;
    dataset->has_labels = classes != NULL;
    g_autoptr(GArray) runs = form_runs(dataset->source, items, notes);
    int64_t count =
        options->sample_limit > 0 ? MIN((guint)options->sample_limit, runs->len) : runs->len;
    dataset->samples = g_new0(QsSample, count);
    for (int64_t index = 0; index < count; index++)
        if (!add_sample(dataset, items, g_array_index(runs, Run, index * runs->len / count),
                        classes, error))
            return false;
    return true;
}

static QsSketch *sketch_sample(const QsDataset *dataset, int index, GError **error)
{
    int count = dataset->source->port_count;
    g_autofree QsTensor **inputs = g_new(QsTensor *, count);
    if (!qs_dataset_load(dataset, index, inputs, error))
        return NULL;
    QsSketch *sketch = qs_sketch_new(inputs, count, error);
    for (int input = 0; input < count; input++)
        qs_tensor_unref(inputs[input]);
    return sketch;
}

static bool digest_sample(void *user, int worker G_GNUC_UNUSED, int index,
                          void **record G_GNUC_UNUSED, GError **error)
{
    const QsDataset *dataset = user;
    QsSample *sample = &dataset->samples[index];
    uint64_t digest[2] = {0};
    for (int at = 0; at < sample->items->count; at++)
        if (!qs_item_digest(dataset->source, sample->items->items[at], digest, error))
            return false;
    g_snprintf(sample->digest, sizeof sample->digest,
               "%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", (guint64)digest[1],
               (guint64)digest[0]);
    sample->sketch = sketch_sample(dataset, index, error);
    return sample->sketch != NULL;
}

/* Of the first set's samples, and then of the second's unless it is NULL. */
static int *find_scenes(const QsDataset *first, const QsDataset *second)
{
    int count = first->count + (second ? second->count : 0);
    g_autofree const QsSketch **sketches = g_new(const QsSketch *, count);
    for (int index = 0; index < first->count; index++)
        sketches[index] = first->samples[index].sketch;
    for (int index = first->count; index < count; index++)
        sketches[index] = second->samples[index - first->count].sketch;
    return qs_find_scenes(sketches, count);
}

/* Closes the gaps in the numbers, which are below scene_count, once samples have been left out. */
static void renumber_scenes(QsDataset *dataset)
{
    g_autofree int *numbers = g_new0(int, dataset->scene_count); /* from 1 */
    dataset->scene_count = 0;
    for (QsSample *sample = dataset->samples; sample < dataset->samples + dataset->count;
         sample++) {
        if (!numbers[sample->scene])
            numbers[sample->scene] = ++dataset->scene_count;
        sample->scene = numbers[sample->scene] - 1;
    }
}

static void group_samples(QsDataset *dataset, GPtrArray *notes)
{
    g_autofree int *scenes = find_scenes(dataset, NULL);
    for (int index = 0; index < dataset->count; index++) {
        dataset->samples[index].scene = scenes[index];
        dataset->scene_count = MAX(dataset->scene_count, scenes[index] + 1);
    }
    if (dataset->scene_count < dataset->count)
        g_ptr_array_add(notes,
                        g_strdup_printf("the %d samples of %s count as %d, since the rest "
                                        "are copies or near-copies",
                                        dataset->count, dataset->path, dataset->scene_count));
}

static void digest_set(QsDataset *dataset)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (int index = 0; index < dataset->count; index++) {
        const QsSample *sample = &dataset->samples[index];
        g_checksum_update(sum, (const guchar *)sample->name, (gssize)strlen(sample->name) + 1);
        g_checksum_update(sum, (const guchar *)sample->digest, -1);
        g_checksum_update(sum, (const guchar *)sample->labels,
                          (gssize)(sample->label_count * sizeof(int)));
    }
    g_strlcpy(dataset->digest, g_checksum_get_string(sum), sizeof dataset->digest);
}

/* Finds the one rate of the set's audio. */
static bool check_audio(QsDataset *dataset, GPtrArray *notes, GError **error)
{
    const QsDatasetSource *source = dataset->source;
    const char *first = NULL;
    int padded = 0;
    for (guint index = 0; index < source->files->len; index++) {
        const QsSampleFile *file = source->files->pdata[index];
        for (int input = 0; file->arrays && input < source->port_count; input++) {
            const QsArray *array = file->fit.arrays[input];
            if (!array->waveform)
                continue;
            if (first && array->waveform->rate != dataset->sample_rate)
                return qs_fail(
                    error, QS_ERROR_INVALID,
                    "%s is at %d Hz and %s at %d Hz; give the model's rate with --sample-rate",
                    first, dataset->sample_rate, array->path, array->waveform->rate);
            first = array->path;
            dataset->sample_rate = array->waveform->rate;
            padded += array->waveform->length < array->waveform->window;
        }
    }
    if (padded)
        g_ptr_array_add(
            notes, g_strdup_printf("recordings shorter than the input were padded with silence: %d",
                                   padded));
    return true;
}

/* Nothing in a raw file tells whether it was laid out for a device that wants channels last. */
static void note_raw_layout(const QsDatasetSource *source, GPtrArray *notes)
{
    const QsListed *listed = ((const QsSampleFile *)source->files->pdata[0])->listed;
    bool is_raw = (listed->parts ? (const QsListed *)listed->parts->pdata[0] : listed)->format ==
                  QS_FORMAT_RAW;
    for (const QsPort *port = source->ports; is_raw && port < source->ports + source->port_count;
         port++)
        if (port->shape.rank >= 4 && port->shape.dims[1] > 1 &&
            port->shape.dims[1] < port->shape.dims[port->shape.rank - 1])
            g_ptr_array_add(
                notes,
                g_strdup_printf("raw files are read with the channels first, as input '%s' has "
                                "them; transpose any that were saved channels-last for a device",
                                port->name));
}

static char *describe(const QsDataset *dataset)
{
    const QsDatasetSource *source = dataset->source;
    bool has_arrays = false, has_stacks = false, has_batches = false;
    for (guint index = 0; index < source->files->len; index++) {
        const QsSampleFile *file = source->files->pdata[index];
        has_arrays |= file->arrays != NULL;
        has_stacks |= file->fit.stacked;
        has_batches |= file->fit.partial;
    }
    GString *text = g_string_new("");
    if (source->image.port) {
        g_autofree char *images = qs_image_input_describe(&source->image);
        g_string_append_printf(text, "%s%s", images, has_arrays ? "; " : "");
    }
    if (dataset->sample_rate)
        g_string_append_printf(text, "audio at %d Hz%s", dataset->sample_rate,
                               has_stacks ? ", cut into windows" : "");
    else if (has_arrays)
        g_string_append(text, has_stacks ? "arrays as they are, split along their first axis"
                                         : "arrays as they are");
    if (has_batches)
        g_string_append_printf(text, ", in batches of %" G_GINT64_FORMAT,
                               (gint64)qs_fit_batch(source->ports));
    return g_string_free(text, FALSE);
}

QsDataset *qs_dataset_open(const char *path, const QsModel *model, const QsDatasetOptions *options,
                           GError **error)
{
    g_autoptr(QsDataset) dataset = g_new0(QsDataset, 1);
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(QsItem));
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    dataset->path = g_strdup(path);
    dataset->source = qs_source_open(path, model, options, items, notes, error);
    if (!dataset->source || !check_audio(dataset, notes, error) ||
        !choose_samples(dataset, model, items, options, notes, error))
        return NULL;
    QsJob digesting = {.count = dataset->count,
                       .workers = MAX(options->threads, 1),
                       .work = digest_sample,
                       .user = dataset};
    if (!qs_job_run(&digesting, error))
        return NULL;
    digest_set(dataset);
    group_samples(dataset, notes);
    dataset->skipped = dataset->source->skipped;
    dataset->has_images = dataset->source->image.port != NULL;
    dataset->description = describe(dataset);
    note_raw_layout(dataset->source, notes);
    if (options->sample_rate && !dataset->sample_rate)
        g_ptr_array_add(notes, g_strdup("--sample-rate applies to audio files only"));
    if (!dataset->has_images && !qs_preprocess_is_unit(&options->preprocess))
        g_ptr_array_add(notes, g_strdup("the preprocessing applies to images only, not to arrays"));
    g_ptr_array_add(notes, NULL);
    dataset->notes = (char **)g_ptr_array_steal(notes, NULL);
    return g_steal_pointer(&dataset);
}

bool qs_dataset_image_channels(const char *path, const QsModel *model,
                               const QsDatasetOptions *options, int *channels, GError **error)
{
    /* Images feed only a model with one input, and the samples of another may lack its state. */
    *channels = 0;
    if (model->input_count > 1)
        return true;
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(QsItem));
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    QsDatasetSource *source = qs_source_open(path, model, options, items, notes, error);
    if (!source)
        return false;
    *channels = source->image.channels;
    qs_source_free(source);
    return true;
}

void qs_dataset_refresh(QsDataset *dataset)
{
    renumber_scenes(dataset);
    digest_set(dataset);
}

QsDataset *qs_dataset_subset(const QsDataset *dataset, const int *indices, int count)
{
    QsDataset *subset = g_memdup2(dataset, sizeof *dataset);
    subset->borrowed = true;
    subset->samples = g_new(QsSample, count);
    subset->count = count;
    for (int index = 0; index < count; index++)
        subset->samples[index] = dataset->samples[indices[index]];
    qs_dataset_refresh(subset);
    return subset;
}

static void clear_sample(QsSample *sample)
{
    g_free(sample->name);
    g_free(sample->labels);
    g_free(sample->sketch);
    g_free(sample->items);
}

void qs_dataset_note(QsDataset *dataset, const char *format, ...)
{
    guint count = g_strv_length(dataset->notes);
    dataset->notes = g_renew(char *, dataset->notes, count + 2);
    va_list arguments;
    va_start(arguments, format);
    dataset->notes[count] = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    dataset->notes[count + 1] = NULL;
}

void qs_dataset_hold_out(QsDataset *evaluation, const QsDataset *calibration)
{
    g_autofree int *scenes = find_scenes(calibration, evaluation);
    const int *own = scenes + calibration->count;
    int last_seen = 0, seen = 0, total = evaluation->count;
    for (int index = 0; index < calibration->count; index++)
        last_seen = MAX(last_seen, scenes[index]);
    for (int index = 0; index < total; index++)
        seen += own[index] <= last_seen;
    if (seen == 0)
        return;
    if (seen == total) {
        evaluation->is_seen = true;
        qs_dataset_note(evaluation, "no --eval sample is held out: calibration saw each, or a "
                                    "near-copy of it");
        return;
    }
    evaluation->count = 0;
    for (int index = 0; index < total; index++) {
        if (own[index] <= last_seen)
            clear_sample(&evaluation->samples[index]);
        else
            evaluation->samples[evaluation->count++] = evaluation->samples[index];
    }
    qs_dataset_refresh(evaluation);
    qs_dataset_note(evaluation,
                    "left out %d of the %d --eval samples: calibration saw "
                    "them, or near-copies of them",
                    seen, total);
}

void qs_dataset_free(QsDataset *dataset)
{
    if (!dataset)
        return;
    if (!dataset->borrowed) {
        for (int index = 0; index < dataset->count; index++)
            clear_sample(&dataset->samples[index]);
        g_free(dataset->path);
        g_free(dataset->description);
        g_strfreev(dataset->notes);
        qs_source_free(dataset->source);
        qs_texts_free(dataset->texts);
    }
    g_free(dataset->samples);
    g_free(dataset);
}

/* Copies a batch of one into its row of *batch, which the first row creates. */
static bool put_row(QsTensor **batch, const QsTensor *item, int row, int rows, GError **error)
{
    if (item->shape.rank < 2) {
        if (row == 0)
            *batch = qs_tensor_ref(item);
        return true;
    }
    QsShape shape = item->shape;
    shape.dims[0] = rows;
    if (row == 0 && !(*batch = qs_tensor_new(item->type, &shape, error)))
        return false;
    if (!qs_shape_equal(&shape, &(*batch)->shape))
        return qs_fail(error, QS_ERROR_INVALID,
                       "its size differs from the rest of its batch; set one with --shape");
    qs_copy_strided(qs_tensor_address(*batch, row * item->count), (*batch)->strides, item->data,
                    item->strides, &item->shape, qs_type_size(item->type));
    return true;
}

static bool load_given(const QsDataset *dataset, int index, QsTensor **inputs, GError **error)
{
    const QsDatasetSource *source = dataset->source;
    const QsSampleItems *batch = dataset->samples[index].items;
    for (int input = 0; input < source->port_count; input++)
        inputs[input] = NULL;
    if (batch->count == 1)
        return qs_item_load(source, batch->items[0], inputs, error);
    g_autofree QsTensor **parts = g_new0(QsTensor *, source->port_count);
    bool loaded = true;
    for (int row = 0; loaded && row < batch->count; row++) {
        loaded = qs_item_load(source, batch->items[row], parts, error);
        for (int input = 0; input < source->port_count; input++) {
            g_autoptr(QsTensor) part = g_steal_pointer(&parts[input]);
            if (loaded && !put_row(&inputs[input], part, row, batch->count, error))
                loaded = qs_item_blame(source, batch->items[row], error);
        }
    }
    for (int input = 0; !loaded && input < source->port_count; input++)
        g_clear_pointer(&inputs[input], qs_tensor_unref);
    return loaded;
}

bool qs_dataset_load(const QsDataset *dataset, int index, QsTensor **inputs, GError **error)
{
    if (!dataset->texts)
        return load_given(dataset, index, inputs, error);
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(list, dataset->source->port_count);
    QsTensor **given = (QsTensor **)list->pdata;
    return load_given(dataset, index, given, error) &&
           qs_texts_supply(dataset->texts, given, dataset->samples[index].tokens, inputs, error);
}
