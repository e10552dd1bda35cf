#include "core/data/texts.h"

#include "core/data/source.h"
#include "core/model/state.h"

#include <string.h>

/* The samples hold the first two, may hold the next two, and never hold the rest. */
typedef enum {
    OTHER,
    IDS,
    MASK,
    POSITIONS,
    CACHE_POSITIONS,
    LAST_POSITION,
    TOTAL_LENGTH,
    PAST_LENGTH,
    HAS_PAST,
    CACHE,
    UNKNOWN, /* it goes with the tokens, but cannot be made from them */
} InputRole;

typedef struct QsTextInput {
    InputRole role;
    int given; /* among the samples' tensors, or QS_NONE */
} QsTextInput;

/* As Hugging Face's exporters and onnxruntime-genai name them. The first that matches counts. */
static const struct {
    const char *word;
    int rank; /* 0 for any */
    InputRole role;
} NAMES[] = {
    {"encoder", 0, OTHER},
    {"token_type", 0, UNKNOWN},
    {"attention_mask", 2, MASK},
    {"attn_mask", 2, MASK},
    {"mask", 0, UNKNOWN},
    {"position_ids", 2, POSITIONS},
    {"cache_position", 1, CACHE_POSITIONS},
    {"position", 0, UNKNOWN},
    {"seqlens_k", 0, LAST_POSITION},
    {"total_seq", 0, TOTAL_LENGTH},
    {"past_sequence_length", 0, PAST_LENGTH},
    {"use_cache_branch", 0, HAS_PAST},
};

/* Where one model has both halves, the inputs without "decoder" in their name are the encoder's. */
static InputRole role_of(const QsPort *port, bool has_encoder)
{
    if (has_encoder && !strcasestr(port->name, "decoder"))
        return OTHER;
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++)
        if (strcasestr(port->name, NAMES[i].word) &&
            (NAMES[i].rank == 0 || NAMES[i].rank == port->shape.rank))
            return NAMES[i].role;
    return port->shape.rank == 2 && (port->type == QS_INT64 || port->type == QS_INT32) ? IDS
                                                                                       : OTHER;
}

static int find_role(const QsTexts *texts, InputRole role)
{
    for (int i = 0; i < texts->model->input_count; i++)
        if (texts->inputs[i].role == role)
            return i;
    return QS_NONE;
}

static bool takes_one_token(const QsTexts *texts)
{
    return texts->pairs->len > 0 && texts->ports[find_role(texts, IDS)].shape.dims[1] == 1;
}

/* False unless it is a language model with something to supply. */
static bool find_roles(QsTexts *texts)
{
    int count = texts->model->input_count, roles[UNKNOWN + 1] = {0};
    bool has_encoder = false, grows = false;
    for (int i = 0; i < count; i++)
        has_encoder |= strcasestr(texts->ports[i].name, "decoder_input_ids") != NULL;
    for (int i = 0; i < count; i++) {
        const QsPort *port = &texts->ports[i];
        bool is_cache = qs_state_find_input(texts->pairs, i) != QS_NONE;
        roles[texts->inputs[i].role = is_cache ? CACHE : role_of(port, has_encoder)]++;
        grows |= is_cache && qs_state_grows(port);
    }
    if (roles[IDS] != 1 || roles[UNKNOWN] > 0 || roles[OTHER] + 1 == count)
        return false;
    texts->needs_steps = grows && (roles[HAS_PAST] > 0 || takes_one_token(texts));
    return grows || roles[CACHE] == 0;
}

/* With the samples holding the inputs up to this role. */
static QsDataset *open_with(const char *path, const QsTexts *texts, InputRole last,
                            const QsDatasetOptions *options, GError **error)
{
    g_autofree QsPort *ports = g_new0(QsPort, texts->model->input_count + 1);
    QsModel fed = *texts->model;
    fed.inputs = ports;
    fed.input_count = 0;
    for (int i = 0; i < texts->model->input_count; i++) {
        QsTextInput *input = &texts->inputs[i];
        input->given = input->role <= last ? fed.input_count++ : QS_NONE;
        if (input->given == QS_NONE)
            continue;
        ports[input->given] = texts->ports[i];
        if (input->role != OTHER && takes_one_token(texts))
            ports[input->given].shape.dims[1] = -1;
    }
    QsDatasetOptions wanted = *options;
    wanted.shapes = NULL;
    wanted.are_steps = true;
    return qs_dataset_open(path, &fed, &wanted, error);
}

/* An array that was meant for an input, but did not fit it, must not be passed over. */
static bool holds_more(const QsDatasetSource *source, const QsTexts *texts)
{
    for (guint i = 0; i < source->files->len; i++) {
        const QsSampleFile *file = source->files->pdata[i];
        for (int k = 0; k < texts->model->input_count; k++) {
            const QsTextInput *input = &texts->inputs[k];
            for (guint at = 0; input->given == QS_NONE && at < file->arrays->len; at++) {
                const char *name = ((const QsArray *)file->arrays->pdata[at])->name;
                if (g_str_equal(name, texts->ports[k].name) ||
                    (input->role == MASK && strcasestr(name, "mask") &&
                     !strcasestr(name, "encoder")))
                    return true;
            }
        }
    }
    return false;
}

/* The tokens of one sample. */
typedef struct {
    int64_t rows, length;
    const QsTensor *mask; /* or NULL */
    QsTokenSpan span;
} TextRows;

static TextRows rows_of(const QsTexts *texts, QsTensor *const *given)
{
    const QsShape *ids = &given[texts->inputs[find_role(texts, IDS)].given]->shape;
    int mask = find_role(texts, MASK);
    mask = mask == QS_NONE ? QS_NONE : texts->inputs[mask].given;
    return (TextRows){
        .rows = ids->dims[0], .length = ids->dims[1], .mask = mask == QS_NONE ? NULL : given[mask]};
}

static int64_t position_in(const QsTensor *rows, int64_t row, int64_t column)
{
    return row * rows->strides[0] + column * rows->strides[1];
}

static bool is_real(const TextRows *text, int64_t row, int64_t token)
{
    return !text->mask || qs_tensor_float_at(text->mask, position_in(text->mask, row, token)) != 0;
}

/* Sets each sample's length, up to its last token that is no padding. Where the samples are steps
 * of one text, *are_texts is cleared: a mask covers the past too, or none has a second token. */
static bool measure_lengths(QsDataset *dataset, const QsTexts *texts, bool *are_texts,
                            GError **error)
{
    bool has_past = false, has_prompt = texts->pairs->len == 0;
    for (int i = 0; i < dataset->count; i++) {
        g_autoptr(GPtrArray) given = g_ptr_array_new_full(0, (GDestroyNotify)qs_tensor_unref);
        g_ptr_array_set_size(given, dataset->source->port_count);
        if (!qs_dataset_load(dataset, i, (QsTensor **)given->pdata, error))
            return false;
        TextRows text = rows_of(texts, (QsTensor **)given->pdata);
        for (int k = 0; k < texts->model->input_count; k++)
            if (texts->inputs[k].role != OTHER && texts->inputs[k].given != QS_NONE) {
                const QsShape *shape = &((QsTensor *)given->pdata[texts->inputs[k].given])->shape;
                has_past |= shape->dims[0] != text.rows || shape->dims[1] != text.length;
            }
        has_prompt |= text.length > 1;
        for (int64_t at = 0; !has_past && at < text.rows * text.length; at++)
            if (is_real(&text, at % text.rows, at / text.rows))
                dataset->samples[i].text_length = (int)(at / text.rows + 1);
    }
    *are_texts = has_prompt && !has_past;
    return true;
}

static void describe(QsDataset *dataset, const QsTexts *texts)
{
    g_autofree char *reading = dataset->description;
    GString *text = g_string_new(reading);
    const char *joint = "; token ids, for which qscope supplies ";
    for (int i = 0; i < texts->model->input_count; i++)
        if (texts->inputs[i].given == QS_NONE && texts->inputs[i].role != CACHE) {
            g_string_append_printf(text, "%s'%s'", joint, texts->ports[i].name);
            joint = ", ";
        }
    if (texts->pairs->len > 0)
        g_string_append_printf(text, "%san empty cache", *joint == ',' ? " and " : joint);
    dataset->description = g_string_free(text, false);
}

void qs_texts_free(QsTexts *texts)
{
    if (!texts)
        return;
    g_array_unref(texts->pairs);
    g_free(texts->ports);
    g_free(texts->inputs);
    g_free(texts);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsTexts, qs_texts_free)

static bool supplies_any(const QsTexts *texts)
{
    for (int i = 0; i < texts->model->input_count; i++)
        if (texts->inputs[i].given == QS_NONE)
            return true;
    return false;
}

bool qs_texts_open(const char *path, const QsModel *model, GArray *pairs,
                   const QsDatasetOptions *options, QsDataset **dataset, GError **error)
{
    *dataset = NULL;
    g_autoptr(QsTexts) texts = g_new(QsTexts, 1);
    *texts = (QsTexts){.model = model,
                       .pairs = g_array_ref(pairs),
                       .ports = qs_fit_ports(model, options->shapes, error),
                       .inputs = g_new0(QsTextInput, model->input_count + 1)};
    if (!texts->ports || !find_roles(texts))
        return texts->ports != NULL;
    g_autoptr(QsDataset) opened = NULL;
    for (InputRole last = POSITIONS; !opened && last >= IDS; last--)
        opened = open_with(path, texts, last, options, last == IDS ? error : NULL);
    if (!opened)
        return false;
    bool are_texts = supplies_any(texts) && !holds_more(opened->source, texts);
    if (are_texts && !measure_lengths(opened, texts, &are_texts, error))
        return false;
    if (are_texts) {
        describe(opened, texts);
        opened->texts = g_steal_pointer(&texts);
        *dataset = g_steal_pointer(&opened);
    }
    return true;
}

/* The tokens before this one that are no padding. */
static int64_t count_real(const TextRows *text, int64_t row, int64_t end)
{
    int64_t count = text->mask ? 0 : end;
    for (int64_t token = 0; text->mask && token < end; token++)
        count += is_real(text, row, token);
    return count;
}

/* The span's columns of a given tensor. A mask's begin with the text. */
static QsTensor *cut_columns(const QsTensor *whole, int64_t first, int64_t end, GError **error)
{
    QsShape shape = {2, {whole->shape.dims[0], end - first}};
    QsTensor *part = qs_tensor_new(whole->type, &shape, error);
    if (part)
        qs_copy_strided(part->data, part->strides,
                        qs_tensor_address(whole, position_in(whole, 0, first)), whole->strides,
                        &shape, qs_type_size(whole->type));
    return part;
}

static int64_t number_for(InputRole role, const TextRows *text, int64_t at)
{
    int64_t first = text->span.first, count = text->span.count;
    switch (role) {
    case POSITIONS:
        return count_real(text, at / count, first + at % count);
    case CACHE_POSITIONS:
        return first + at;
    case LAST_POSITION:
        return count_real(text, at % text->rows, first + count) - 1;
    case TOTAL_LENGTH:
        return first + count;
    case PAST_LENGTH:
        return first;
    case HAS_PAST:
        return first > 0;
    default:
        return 1;
    }
}

static QsTensor *make_input(const QsPort *port, InputRole role, const TextRows *text,
                            GError **error)
{
    if (role == CACHE)
        return qs_state_zeros(port, text->rows, error);
    QsShape shape = port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = axis == 0 && role != TOTAL_LENGTH ? text->rows : 1;
    if (role == MASK || role == POSITIONS)
        shape = (QsShape){2, {text->rows, text->span.count + (role == MASK) * text->span.first}};
    if (role == CACHE_POSITIONS)
        shape = (QsShape){1, {text->span.count}};
    g_autoptr(QsTensor) numbers = qs_tensor_new(QS_INT64, &shape, error);
    for (int64_t at = 0; numbers && at < numbers->count; at++)
        ((int64_t *)numbers->data)[at] = number_for(role, text, at);
    return numbers ? qs_fit_type(port, numbers, error) : NULL;
}

bool qs_texts_supply(const QsTexts *texts, QsTensor *const *given, QsTokenSpan tokens,
                     QsTensor **inputs, GError **error)
{
    TextRows text = rows_of(texts, given);
    text.span = tokens.count > 0 ? tokens : (QsTokenSpan){.count = (int)text.length};
    for (int i = 0; i < texts->model->input_count; i++) {
        QsTextInput input = texts->inputs[i];
        if (input.given == QS_NONE)
            inputs[i] = make_input(&texts->ports[i], input.role, &text, error);
        else if (input.role == OTHER)
            inputs[i] = qs_tensor_ref(given[input.given]);
        else
            inputs[i] = cut_columns(given[input.given], input.role == MASK ? 0 : text.span.first,
                                    text.span.first + text.span.count, error);
        if (inputs[i])
            continue;
        while (i-- > 0)
            g_clear_pointer(&inputs[i], qs_tensor_unref);
        return false;
    }
    return true;
}

QsDataset *qs_texts_cut(const QsDataset *dataset, int most_texts, int decoded)
{
    g_autoptr(GArray) texts = g_array_new(false, false, sizeof(int)),
                      indices = g_array_new(false, false, sizeof(int)),
                      spans = g_array_new(false, false, sizeof(QsTokenSpan));
    for (int i = 0; i < dataset->count; i++)
        if (dataset->samples[i].tokens.first == 0)
            g_array_append_val(texts, i);
    int64_t count = MIN((int)texts->len, most_texts);
    for (int64_t i = 0; i < count; i++) {
        int index = g_array_index(texts, int, i * texts->len / count);
        int length = MAX(dataset->samples[index].text_length, 1);
        int prompt = takes_one_token(dataset->texts) ? 1 : length - MIN(decoded, length / 2);
        for (QsTokenSpan span = {.count = prompt}; span.first < length;
             span = (QsTokenSpan){.first = span.first + span.count, .count = 1}) {
            g_array_append_val(indices, index);
            g_array_append_val(spans, span);
        }
    }
    QsDataset *cut = qs_dataset_subset(dataset, (int *)indices->data, (int)indices->len);
    cut->steps = NULL;
    for (int i = 0; i < cut->count; i++)
        cut->samples[i].tokens = g_array_index(spans, QsTokenSpan, i);
    return cut;
}
