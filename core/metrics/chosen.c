#include "core/metrics/chosen.h"

#include "core/base/suggest.h"
#include "core/model/state.h"
#include "core/onnx/read/import.h"
#include "core/run/forward.h"

#include <string.h>

GPtrArray *qs_tensor_list_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
}

/* Inputs go by name; or in order, where no name matches and there are as many as outputs. */
static bool open_postprocessor(QsChosen *chosen, const char *path, GError **error)
{
    const QsModel *model = chosen->model,
                  *post = chosen->postprocessor = qs_model_load(path, error);
    if (!post)
        return false;
    chosen->feeds = g_new0(int, post->input_count + 1);
    const char *unmatched = NULL;
    int matched = 0;
    for (int i = 0; i < post->input_count; i++) {
        int output = 0;
        while (output < model->output_count &&
               !g_str_equal(model->outputs[output].name, post->inputs[i].name))
            output++;
        bool found = output < model->output_count;
        chosen->feeds[i] = found ? output : i;
        matched += found;
        unmatched = found ? unmatched : post->inputs[i].name;
    }
    if (post->input_count == 0)
        return qs_fail(error, QS_ERROR_INVALID, "%s has no inputs", path);
    return !unmatched || (matched == 0 && post->input_count == model->output_count) ||
           qs_fail(error, QS_ERROR_INVALID,
                   "input '%s' of %s is no output of the model; name it after one, such as '%s'",
                   unmatched, path, model->outputs[0].name);
}

static bool parse_bound(char *text, int64_t *bound)
{
    gint64 number = *bound;
    bool valid =
        !*g_strstrip(text) || g_ascii_string_to_signed(text, 10, G_MININT, G_MAXINT, &number, NULL);
    *bound = number;
    return valid;
}

static bool parse_slices(const char *text, QsChosenOutput *output)
{
    g_auto(GStrv) axes = g_strsplit(text, ",", -1);
    output->ellipsis = QS_NONE;
    for (char **axis = axes; *axis; axis++) {
        if (g_str_equal(g_strstrip(*axis), "...") && output->ellipsis == QS_NONE) {
            output->ellipsis = output->slice_count;
            continue;
        }
        g_auto(GStrv) ends = g_strsplit(*axis, ":", 2);
        QsAxisSlice slice = {.stop = G_MAXINT};
        if (output->slice_count == QS_MAX_RANK || !ends[0] || !parse_bound(ends[0], &slice.start) ||
            (ends[1] && !parse_bound(ends[1], &slice.stop)))
            return false;
        if (!ends[1] && slice.start != -1)
            slice.stop = slice.start + 1;
        output->slices[output->slice_count++] = slice;
    }
    if (output->ellipsis == QS_NONE)
        output->ellipsis = output->slice_count;
    return output->slice_count > 0;
}

static int find_name(const GPtrArray *names, const char *name)
{
    guint index;
    return g_ptr_array_find_with_equal_func((GPtrArray *)names, name, g_str_equal, &index)
               ? (int)index
               : QS_NONE;
}

static bool parse_output(const GPtrArray *names, const char *text, QsChosenOutput *output,
                         GError **error)
{
    /* An output's own name may end in brackets. */
    const char *bracket = find_name(names, text) == QS_NONE && g_str_has_suffix(text, "]")
                              ? strrchr(text, '[')
                              : NULL;
    g_autofree char *name = bracket ? g_strndup(text, bracket - text) : g_strdup(text);
    if ((output->source = find_name(names, name)) == QS_NONE) {
        g_autofree char *near = qs_suggest(name, (const char **)names->pdata, (int)names->len);
        return qs_fail(error, QS_ERROR_INVALID,
                       "--judge %s: there is no output '%s' (the first is '%s')%s", text, name,
                       (const char *)names->pdata[0], near);
    }
    g_autofree char *slices = bracket ? g_strndup(bracket + 1, strlen(bracket) - 2) : NULL;
    return !slices || parse_slices(slices, output) ||
           qs_fail(error, QS_ERROR_INVALID,
                   "--judge %s: a slice is an index or START:STOP for each axis, as in "
                   "'%s[:,0:4]' or '%s[...,1]'",
                   text, name, name);
}

QsChosen *qs_chosen_new(const QsModel *model, const QsTaskChoice *choice, GError **error)
{
    g_autoptr(QsChosen) chosen = g_new0(QsChosen, 1);
    chosen->model = model;
    chosen->by_user = choice->judged || choice->postprocess;
    if (choice->postprocess && !open_postprocessor(chosen, choice->postprocess, error)) {
        g_prefix_error(error, "--postprocess: ");
        return NULL;
    }
    const QsModel *post = chosen->postprocessor;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int i = 0; i < (post ? post->output_count : model->measured_count); i++)
        g_ptr_array_add(names, post ? post->outputs[i].name : model->measured[i].name);
    g_auto(GStrv) texts = choice->judged ? g_strsplit(choice->judged, "\n", -1) : NULL;
    int count = (int)(texts ? g_strv_length(texts) : names->len);
    chosen->list = g_new0(QsChosenOutput, count);
    if (!(chosen->state = qs_state_pairs(model, choice->state, error)))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!chosen->by_user && qs_state_is_set_aside(model, chosen->state, i, true))
            continue;
        QsChosenOutput *output = &chosen->list[chosen->count++];
        *output =
            (QsChosenOutput){.name = g_strdup(texts ? texts[i] : names->pdata[i]), .source = i};
        if (texts && !parse_output(names, texts[i], output, error))
            return NULL;
        output->measured = post ? chosen->feeds[0] : output->source;
    }
    return g_steal_pointer(&chosen);
}

void qs_chosen_free(QsChosen *chosen)
{
    if (!chosen)
        return;
    for (int i = 0; i < chosen->count; i++)
        g_free(chosen->list[i].name);
    g_clear_pointer(&chosen->postprocessor, qs_model_free);
    g_clear_pointer(&chosen->state, g_array_unref);
    g_free(chosen->feeds);
    g_free(chosen->list);
    g_free(chosen);
}

bool qs_chosen_is_derived(const QsChosen *chosen, int index)
{
    return chosen->postprocessor || chosen->list[index].slice_count > 0;
}

GPtrArray *qs_chosen_feed(const QsChosen *chosen, QsTensor *const *measured, GError **error)
{
    const QsModel *post = chosen->postprocessor;
    g_autoptr(GPtrArray) inputs = qs_tensor_list_new();
    for (int i = 0; i < post->input_count; i++) {
        QsType type = qs_type_is_float(post->inputs[i].type) ? QS_FLOAT32 : post->inputs[i].type;
        g_ptr_array_add(inputs, qs_tensor_cast(measured[chosen->feeds[i]], type, error));
        if (!inputs->pdata[i])
            return NULL;
    }
    return g_steal_pointer(&inputs);
}

static GPtrArray *postprocess(const QsChosen *chosen, QsTensor *const *measured, GError **error)
{
    const QsModel *post = chosen->postprocessor;
    g_autoptr(GPtrArray) inputs = qs_chosen_feed(chosen, measured, error),
                         outputs = qs_tensor_list_new();
    if (!inputs)
        return NULL;
    g_ptr_array_set_size(outputs, post->output_count);
    if (qs_model_run(post, (QsTensor **)inputs->pdata, (QsTensor **)outputs->pdata, NULL, NULL,
                     error))
        return g_steal_pointer(&outputs);
    g_prefix_error(error, "--postprocess %s: ", post->path);
    return NULL;
}

static int64_t place_bound(int64_t bound, int64_t length)
{
    return bound < 0 ? MAX(bound + length, 0) : MIN(bound, length);
}

/* Narrows box from the whole's shape to the slice's, and returns the slice's first element. */
static int64_t place_slice(const QsChosenOutput *output, const QsTensor *whole, QsShape *box)
{
    int64_t first = 0;
    for (int i = 0; i < output->slice_count; i++) {
        int axis = i < output->ellipsis ? i : box->rank - output->slice_count + i;
        int64_t start = place_bound(output->slices[i].start, box->dims[axis]);
        box->dims[axis] = MAX(place_bound(output->slices[i].stop, box->dims[axis]) - start, 0);
        first += start * whole->strides[axis];
    }
    return first;
}

void qs_chosen_put(const QsChosenOutput *output, const QsTensor *part, QsTensor *whole)
{
    QsShape box = whole->shape;
    int64_t first = place_slice(output, whole, &box);
    if (part->count > 0)
        qs_copy_strided((float *)whole->data + first, whole->strides, part->data, part->strides,
                        &box, sizeof(float));
}

static QsTensor *slice(const QsChosenOutput *output, const QsTensor *whole, GError **error)
{
    if (output->slice_count == 0)
        return qs_tensor_ref(whole);
    QsShape box = whole->shape;
    if (output->slice_count > box.rank) {
        qs_error_set(error, QS_ERROR_INVALID, "--judge %s: that output has only %d axes",
                     output->name, box.rank);
        return NULL;
    }
    int64_t first = place_slice(output, whole, &box);
    QsTensor *part = qs_tensor_new(QS_FLOAT32, &box, error);
    if (part && part->count > 0)
        qs_copy_strided(part->data, part->strides, (const float *)whole->data + first,
                        whole->strides, &box, sizeof(float));
    return part;
}

GPtrArray *qs_chosen_take(const QsChosen *chosen, QsTensor *const *measured, GError **error)
{
    g_autoptr(GPtrArray) processed = NULL, taken = qs_tensor_list_new();
    if (chosen->postprocessor && !(processed = postprocess(chosen, measured, error)))
        return NULL;
    for (int i = 0; i < chosen->count; i++) {
        int source = chosen->list[i].source;
        g_autoptr(QsTensor) whole = qs_tensor_cast(
            processed ? processed->pdata[source] : measured[source], QS_FLOAT32, error);
        g_ptr_array_add(taken, whole ? slice(&chosen->list[i], whole, error) : NULL);
        if (!taken->pdata[i])
            return NULL;
    }
    return g_steal_pointer(&taken);
}
