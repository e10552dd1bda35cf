#include "core/metrics/task.h"

#include "core/metrics/judge.h"
#include "core/metrics/tasks/metric.h"

#include <string.h>

#define ADDRESS(name) &qs_metric_##name,
static const QsMetric *const metrics[] = {QS_METRICS(ADDRESS)};

static bool check_option(const QsMetric *metric, const char *key, const char *text, GError **error)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    const QsMetricOption *option = metric->options;
    for (; option && option->key && !g_str_equal(option->key, key); option++)
        g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", option->key);
    if (!option || !option->key)
        return qs_fail(error, QS_ERROR_INVALID, "%s has no option '%s'; it takes %s", metric->name,
                       key, keys->len ? keys->str : "none");
    if (!text || !*text)
        return qs_fail(error, QS_ERROR_INVALID, "%s needs a value, as %s=VALUE", key, key);
    if (option->words) {
        g_auto(GStrv) words = g_strsplit(option->words, "|", -1);
        return g_strv_contains((const char **)words, text) ||
               qs_fail(error, QS_ERROR_INVALID, "%s is '%s', but must be one of %s", key, text,
                       option->words);
    }
    char *end;
    double number = g_ascii_strtod(text, &end);
    return option->is_path ||
           (!*end && number >= option->least && number <= option->most &&
            (!option->is_whole || number == floor(number))) ||
           qs_fail(error, QS_ERROR_INVALID, "%s is '%s', but must be a %snumber from %g to %g", key,
                   text, option->is_whole ? "whole " : "", option->least, option->most);
}

static bool parse_choice(QsTask *task, const char *text, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(text, ":", 2);
    const char *names[G_N_ELEMENTS(metrics) + 2] = {"auto"}, *name = *halves ? *halves : "";
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        names[i + 1] = metrics[i]->name;
        if (g_str_equal(metrics[i]->name, name))
            task->metric = metrics[i];
    }
    if (!task->metric) {
        g_autofree char *all = g_strjoinv(", ", (char **)names);
        return qs_fail(error, QS_ERROR_INVALID, "the tasks are %s", all);
    }
    g_auto(GStrv) options = g_strsplit_set(halves[1] ? halves[1] : "", ",", -1);
    for (char **option = options; *option; option++) {
        g_auto(GStrv) pair = g_strsplit(*option, "=", 2);
        if (!*pair)
            continue;
        if (!check_option(task->metric, g_strstrip(pair[0]), pair[1], error))
            return false;
        g_hash_table_insert(task->options, g_strdup(pair[0]), g_strdup(pair[1]));
    }
    return true;
}

/* As qs_value_origin, but a Resize counts, since it is a sign of a mask. */
static const char *ending_of(const QsModel *model, int value)
{
    int producer = model->links[value].producer;
    while (producer != QS_NONE && model->layers[producer].role == QS_ROLE_MOVER &&
           model->layers[producer].operand_count > 0 &&
           !g_str_equal(model->layers[producer].op_type, "Resize"))
        producer = model->links[model->layers[producer].operands[0].value].producer;
    if (producer == QS_NONE)
        return "";
    /* An activation may have been fused into the layer, whose op is then like "Conv+Relu". */
    const char *op = model->layers[producer].op, *plus = strrchr(op, '+');
    return plus ? plus + 1 : op;
}

static bool mixes_units(const QsCalibration *calibration, int value, const QsSelection *selection)
{
    QsParts parts = qs_parts_find(calibration, value, selection);
    bool mixes = false;
    for (int i = 0; i < parts.count; i++)
        mixes |=
            parts.list[i].kind == QS_PART_OF_LEAVES || parts.list[i].kind == QS_PART_OF_CHANNELS;
    qs_parts_clear(&parts);
    return mixes;
}

static void describe_outputs(QsTask *task, const QsCalibration *calibration)
{
    const QsModel *post = task->chosen->postprocessor, *model = post ? post : task->model;
    g_autofree QsSelection *selections = qs_model_selections(model);
    task->output_count = task->chosen->count;
    task->outputs = g_new(QsTaskOutput, task->output_count);
    for (int i = 0; i < task->output_count; i++) {
        int source = task->chosen->list[i].source, value = model->measured[source].value;
        bool is_output = source < model->output_count;
        QsTaskOutput *output = &task->outputs[i];
        *output = (QsTaskOutput){
            .name = task->chosen->list[i].name,
            .example = task->examples->pdata[i],
            .ending = ending_of(model, value),
            .min = INFINITY,
            .max = -INFINITY,
            .type = is_output ? model->outputs[source].type : QS_FLOAT32,
            .is_selected = selections[value].ranker || selections[value].sizer,
            .is_stand_in = !is_output,
        };
        for (int64_t at = 0; at < output->example->count; at++) {
            output->min = fminf(output->min, qs_floats(output->example)[at]);
            output->max = fmaxf(output->max, qs_floats(output->example)[at]);
        }
        const QsDistribution *seen = post ? NULL : &calibration->values[value].distribution;
        if (!qs_chosen_is_derived(task->chosen, i) && seen && seen->count > 0) {
            output->min = seen->min;
            output->max = seen->max;
            output->mixes_units = mixes_units(calibration, value, &selections[value]);
        }
        output->class_axis = output->is_selected
                                 ? QS_NONE
                                 : qs_class_axis(model, value, &output->example->shape,
                                                 output->min >= 0 && output->max <= QS_MOST_SHARE);
    }
}

static void find_image(QsTask *task)
{
    for (guint i = 0; i < task->example_inputs->len && !task->image.height; i++) {
        const QsTensor *input = task->example_inputs->pdata[i];
        int axis = qs_image_channel_axis(&input->shape);
        if (axis == QS_NONE || qs_name_holds(task->model->inputs[i].name, "cache|state|past"))
            continue;
        task->image.channels = input->shape.dims[axis];
        task->image.height = input->shape.dims[axis == 1 ? 2 : 1];
        task->image.width = input->shape.dims[axis == 1 ? 3 : 2];
    }
}

/* Each tensor's shape, then its floats. */
static GBytes *pack_examples(const GPtrArray *examples)
{
    /* Larger ones, such as a language model's logits, would swell the database. */
    const size_t most_bytes = 4 << 20;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (guint i = 0; i < examples->len; i++) {
        const QsTensor *tensor = examples->pdata[i];
        if (bytes->len + qs_tensor_bytes(tensor) > most_bytes)
            return NULL;
        g_byte_array_append(bytes, (const guint8 *)&tensor->shape, sizeof tensor->shape);
        g_byte_array_append(bytes, tensor->data, (guint)qs_tensor_bytes(tensor));
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
}

/* NULL unless the bytes hold so many. */
static GPtrArray *unpack_examples(GBytes *bytes, int count)
{
    g_autoptr(GPtrArray) examples = qs_tensor_list_new();
    for (size_t at = 0; (int)examples->len < count;) {
        QsShape shape;
        const void *stored = g_bytes_get_region(bytes, sizeof shape, at, 1);
        if (!stored)
            return NULL;
        memcpy(&shape, stored, sizeof shape);
        QsTensor *tensor = shape.rank >= 0 && shape.rank <= QS_MAX_RANK
                               ? qs_tensor_new(QS_FLOAT32, &shape, NULL)
                               : NULL;
        g_ptr_array_add(examples, tensor);
        at += sizeof shape;
        if (!tensor || !(stored = g_bytes_get_region(bytes, 1, at, qs_tensor_bytes(tensor))))
            return NULL;
        memcpy(tensor->data, stored, qs_tensor_bytes(tensor));
        at += qs_tensor_bytes(tensor);
    }
    return g_steal_pointer(&examples);
}

static bool run_example(void *user, const QsSampleRun *run, GError **error)
{
    QsTask *task = user;
    QsRunSpec spec = {.execution = &run->execution};
    g_autofree int *last_uses = qs_last_uses(task->model);
    g_autoptr(QsTrace) trace = qs_trace_new_sibling(run->inputs);
    if (!(task->example_inputs = qs_input_floats(trace, error)))
        return false;
    if (task->examples)
        return true;
    if (!qs_trace_run(trace, &spec, last_uses, error) ||
        !(task->examples = qs_measured_floats(trace, &spec, error)))
        return false;
    task->to_store = pack_examples(task->examples);
    return true;
}

static bool check_slices(const QsTask *task, GError **error)
{
    for (int i = 0; i < task->output_count; i++)
        if (task->chosen->list[i].slice_count > 0 && task->outputs[i].example->count == 0 &&
            !task->outputs[i].is_selected) {
            g_autofree char *shape = qs_shape_text(&task->outputs[i].example->shape);
            return qs_fail(error, QS_ERROR_INVALID, "--judge %s selects nothing: that leaves %s",
                           task->outputs[i].name, shape);
        }
    return true;
}

static bool try_metric(QsTask *task, const QsMetric *metric)
{
    task->metric = metric;
    task->score_count = metric->score_count;
    g_free(task->state);
    task->state = g_malloc0(metric->state_size);
    return !metric->applies || metric->applies(task);
}

static bool choose_metric(QsTask *task, GError **error)
{
    if (task->command)
        return try_metric(task, &qs_metric_command);
    for (size_t i = 0; !task->is_named; i++)
        if (try_metric(task, metrics[i]))
            return true;
    if (try_metric(task, task->metric))
        return true;
    g_autofree char *shape = qs_shape_text(&task->outputs->example->shape);
    return qs_fail(error, QS_ERROR_INVALID,
                   "--task %s needs %s, but output '%s' is %s%s; --judge or --postprocess can give "
                   "it other tensors",
                   task->metric->name, task->metric->needs, task->outputs->name, shape,
                   task->output_count > 1 ? " and the others do not fit either" : "");
}

static bool read_labels(QsTask *task, const QsTaskRequest *request, GError **error)
{
    const QsMetric *metric = task->metric;
    if (!request->labels)
        return true;
    if (metric->read_labels &&
        (task->labels = metric->read_labels(task, request->labels, request->labelled, error)))
        return true;
    if (!metric->read_labels)
        qs_error_set(error, QS_ERROR_INVALID,
                     "boxes and masks are for --task detect and segment, but the task is %s",
                     metric->name);
    g_prefix_error(error, "labels %s: ", request->labels);
    return false;
}

bool qs_task_reads_labels(const QsTaskChoice *choice, const char *path)
{
    g_autofree char *lower = path ? g_ascii_strdown(path, -1) : NULL;
    return path && (g_file_test(path, G_FILE_TEST_IS_DIR) || g_str_has_suffix(lower, ".json") ||
                    (choice->task && g_str_has_prefix(choice->task, qs_metric_ctc.name)));
}

QsTask *qs_task_new(const QsTaskRequest *request, GError **error)
{
    const QsTaskChoice *choice = request->choice;
    g_autoptr(QsTask) task = g_new(QsTask, 1);
    *task = (QsTask){
        .model = request->calibration->model,
        .is_named = choice->task != NULL,
        .options = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .command = request->command,
        .steers = true,
    };
    if (choice->task && !parse_choice(task, choice->task, error)) {
        g_prefix_error(error, "--task %s: ", choice->task);
        return NULL;
    }
    if (request->stored)
        task->examples = unpack_examples(request->stored, task->model->measured_count);
    QsPass first = {.samples = {.count = 1}, .run = run_example, .user = task};
    if (!(task->chosen = qs_chosen_new(task->model, choice, error)) ||
        !qs_pass_run(&request->setup, &first, error))
        return NULL;
    g_autoptr(GPtrArray) measured = task->examples;
    if (!(task->examples = qs_chosen_take(task->chosen, (QsTensor **)measured->pdata, error)))
        return NULL;
    describe_outputs(task, request->calibration);
    find_image(task);
    if (!check_slices(task, error) || !choose_metric(task, error) ||
        (task->metric->open && !task->metric->open(task, error)) ||
        !read_labels(task, request, error))
        return NULL;
    const QsModel *post = task->chosen->postprocessor;
    g_autofree char *own = task->digest;
    task->digest = g_strdup_printf("%s %s %" G_GINT64_MODIFIER "x", own ? own : "",
                                   post ? post->digest : "", task->labels ? task->labels->key : 0);
    return g_steal_pointer(&task);
}

void qs_task_free(QsTask *task)
{
    if (!task)
        return;
    if (task->state && task->metric->close)
        task->metric->close(task);
    qs_chosen_free(task->chosen);
    qs_annotations_free(task->labels);
    g_clear_pointer(&task->examples, g_ptr_array_unref);
    g_clear_pointer(&task->example_inputs, g_ptr_array_unref);
    g_bytes_unref(task->to_store);
    g_hash_table_unref(task->options);
    g_free(task->outputs);
    g_free(task->digest);
    g_free(task->state);
    g_free(task->reading);
    g_free(task);
}

/* A branch may give a sample outputs of another rank, which the metric was not fitted to. */
static bool has_usual_ranks(const QsTask *task, QsTensor *const *outputs)
{
    for (int i = 0; task->metric->applies && i < task->output_count; i++)
        if (outputs[i]->shape.rank != task->outputs[i].example->shape.rank)
            return false;
    return true;
}

bool qs_task_score(const QsTask *task, const QsOutputPair *pair, QsScore *scores, void *set,
                   int index, GError **error)
{
    const QsMetric *metric = task->metric;
    if (!has_usual_ranks(task, pair->expected))
        return true;
    /* Outputs that cannot be compared count as zeros, as they do for SQNR. */
    bool bears_shapes = metric->bears_other_lengths && has_usual_ranks(task, pair->actual);
    g_autoptr(GPtrArray) actual = qs_tensor_list_new();
    for (int i = 0; i < task->output_count; i++) {
        const QsShape *shape = &pair->expected[i]->shape;
        g_ptr_array_add(actual, bears_shapes || qs_shape_equal(&pair->actual[i]->shape, shape)
                                    ? qs_tensor_ref(pair->actual[i])
                                    : qs_tensor_from_data(QS_FLOAT32, shape, NULL, error));
        if (!actual->pdata[i])
            return false;
    }
    QsOutputPair fitted = *pair;
    fitted.actual = (QsTensor **)actual->pdata;
    fitted.truth = qs_annotations_find(task->labels, pair->sample);
    return (!metric->accumulate || metric->accumulate(task, &fitted, scores, error)) &&
           (!set || metric->set.add(task, set, &fitted, index, error));
}

GPtrArray *qs_task_probe(const QsTask *task, const QsOutputPair *pair, QsKey key, GError **error)
{
    g_autoptr(GPtrArray) probes = qs_tensor_list_new();
    for (int i = 0; i < task->output_count; i++) {
        g_ptr_array_add(probes,
                        qs_tensor_from_data(QS_FLOAT32, &pair->expected[i]->shape, NULL, error));
        if (!probes->pdata[i])
            return NULL;
    }
    if (has_usual_ranks(task, pair->expected))
        task->metric->probe(task, pair, &key, (QsTensor **)probes->pdata);
    return g_steal_pointer(&probes);
}

QsTaskResult *qs_task_report(const QsTask *task, const QsScore *scores)
{
    const QsMetric *metric = task->metric;
    QsTaskResult *result = qs_task_result_new();
    *result = (QsTaskResult){
        .name = g_strdup(metric->name),
        .recognised = !task->is_named && !task->command,
        .reading = g_strdup(task->reading ? task->reading : ""),
        .measure = g_strdup(metric->measure),
        .agreement = metric->value ? metric->value(task, scores) : NAN,
        .summary = g_strdup(""),
        .accuracy_measure = g_strdup(metric->accuracy_measure ? metric->accuracy_measure : ""),
        .fp32_accuracy = NAN,
        .quantized_accuracy = NAN,
    };
    QsInterval interval =
        isnan(result->agreement) ? (QsInterval){NAN, NAN} : metric->interval(task, scores);
    result->agreement_low = interval.low;
    result->agreement_high = interval.high;
    if (metric->describe)
        metric->describe(task, scores, result);
    return result;
}

bool qs_task_needs_set(const QsTask *task)
{
    return task && task->metric->set.decides_goals;
}

bool qs_task_decode(const QsTask *task, QsTensor *const *outputs, int64_t item, QsAnswer *answer,
                    GError **error)
{
    *answer = (QsAnswer){0};
    return !task->metric->decode || !has_usual_ranks(task, outputs) ||
           task->metric->decode(task, outputs, item, answer, error);
}

void qs_answer_clear(QsAnswer *answer)
{
    g_clear_pointer(&answer->boxes, g_array_unref);
    g_clear_pointer(&answer->mask, qs_tensor_unref);
    g_clear_pointer(&answer->text, g_free);
}
