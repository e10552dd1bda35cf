#include "views/screens/rows.h"

#include "views/screens/figures.h"
#include "views/screens/repeats.h"

#define SEPARATORS "/._"
/* Folding everything goes as deep as leaves about this many rows. */
#define OVERVIEW_ROWS 30
#define LONGEST_COMMON_START 200
/* A model opens with its identical blocks folded if it has several screens of rows, and that leaves
 * a quarter of them at most. */
#define MANY_ROWS 100

static const char *name_of(const QsRows *rows, int layer)
{
    return rows->scene->model->layers[layer].label;
}

/* The length of the name's next prefix after one of this length, or 0. */
static size_t next_prefix(const char *name, size_t length)
{
    length += strspn(name + length, SEPARATORS);
    length += strcspn(name + length, SEPARATORS);
    return name[length] && name[length + 1] ? length + 1 : 0;
}

static const char *outermost_fold(const QsRows *rows, int layer)
{
    const char *name = name_of(rows, layer);
    if (g_hash_table_size(rows->folds) == 0)
        return NULL;
    for (size_t length = next_prefix(name, 0); length > 0; length = next_prefix(name, length)) {
        g_autofree char *prefix = g_strndup(name, length);
        const char *fold = g_hash_table_lookup(rows->folds, prefix);
        if (fold)
            return fold;
    }
    return rows->repeat[layer] ? g_hash_table_lookup(rows->folds, rows->repeat[layer]) : NULL;
}

static void show_layer(QsRows *rows, int layer, GHashTable *first_in_fold)
{
    const char *fold = outermost_fold(rows, layer);
    const int *first = fold ? g_hash_table_lookup(first_in_fold, fold) : NULL;
    rows->next[layer] = QS_NONE;
    rows->row_of[layer] = first ? *first : (int)rows->shown->len;
    if (first) {
        QsRow *row = &g_array_index(rows->shown, QsRow, *first);
        rows->next[row->last] = layer;
        *row = (QsRow){.first = row->first, .last = layer, .count = row->count + 1, .fold = fold};
        return;
    }
    QsRow row = {.first = layer, .last = layer, .count = 1, .fold = NULL};
    g_array_append_val(rows->shown, row);
    if (fold)
        g_hash_table_insert(first_in_fold, (char *)fold, &rows->row_of[layer]);
}

static void arrange(QsRows *rows)
{
    const QsModel *model = rows->scene->model;
    g_autoptr(GHashTable) first_in_fold = g_hash_table_new(NULL, NULL);
    g_array_set_size(rows->shown, 0);
    for (int i = 0; i < model->row_count; i++) {
        int layer = rows->sorted[i];
        rows->row_of[layer] = QS_NONE;
        if (!rows->filter || qs_layer_matches(&model->layers[layer], rows->filter))
            show_layer(rows, layer, first_in_fold);
    }
    if (rows->selected == QS_NONE || rows->row_of[rows->selected] == QS_NONE)
        rows->selected = rows->shown->len > 0 ? qs_rows_at(rows, 0)->first : QS_NONE;
}

/* What most names begin with is also the beginning of the middle one in their order. */
static char *common_start(const QsRows *rows)
{
    int count = rows->scene->model->row_count;
    if (count == 0)
        return g_strdup("");
    g_autofree int *sorted = qs_rows_ranked(rows->scene, QS_ORDER_NAME);
    const char *middle = name_of(rows, sorted[count / 2]);
    size_t length = 0;
    for (; g_ascii_isgraph(middle[length]); length++) {
        int sharing = 0;
        for (int i = 0; i < count; i++)
            sharing += strncmp(name_of(rows, sorted[i]), middle, length + 1) == 0;
        if (sharing <= MAX(count * 3 / 4, 1) || length == LONGEST_COMMON_START)
            break;
    }
    while (length > 0 && g_ascii_isdigit(middle[length - 1]))
        length--;
    return g_strndup(middle, length > 2 ? length : 0);
}

char *qs_rows_brief_name(const QsRows *rows, const char *name)
{
    size_t length = strlen(rows->common_start);
    /* A fold of just that start is followed by a space and its count. */
    return length > 0 && g_str_has_prefix(name, rows->common_start) && name[length] &&
                   name[length] != ' '
               ? g_strconcat("…", name + length, NULL)
               : g_strdup(name);
}

void qs_rows_draw_name(const QsRows *rows, QsCanvas *canvas, QsRect cell, QsStyle style,
                       const char *name)
{
    g_autofree char *brief = qs_rows_brief_name(rows, name);
    qs_canvas_name(canvas, &cell, style, rows->longest_name > cell.width ? brief : name);
}

QsRows *qs_rows_new(const QsScene *scene)
{
    const QsModel *model = scene->model;
    QsRows *rows = g_new(QsRows, 1);
    *rows = (QsRows){
        .scene = scene,
        .shown = g_array_new(false, false, sizeof(QsRow)),
        .selected = QS_NONE,
        .folds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .number = g_new0(int, model->layer_count),
        .row_of = g_new0(int, model->layer_count),
        .next = g_new0(int, model->layer_count),
        .marked = g_new0(bool, model->layer_count),
        .repeat = qs_find_repeats(model),
    };
    for (int i = 0; i < model->row_count; i++) {
        rows->number[model->rows[i]] = i + 1;
        rows->longest_name = MAX(rows->longest_name, (int)strlen(name_of(rows, model->rows[i])));
    }
    rows->common_start = common_start(rows);
    qs_rows_sort(rows, QS_ORDER_GRAPH);
    if (model->row_count >= MANY_ROWS && qs_rows_toggle_repeats(rows) &&
        (int)rows->shown->len > model->row_count / 4)
        qs_rows_toggle_repeats(rows);
    return rows;
}

void qs_rows_free(QsRows *rows)
{
    g_array_unref(rows->shown);
    g_hash_table_unref(rows->folds);
    g_free(rows->filter);
    g_free(rows->search);
    g_free(rows->common_start);
    g_free(rows->sorted);
    g_free(rows->number);
    g_free(rows->row_of);
    g_free(rows->next);
    g_free(rows->marked);
    g_free(rows->repeat);
    g_free(rows);
}

const QsRow *qs_rows_at(const QsRows *rows, int index)
{
    return &g_array_index(rows->shown, QsRow, index);
}

int qs_rows_index(const QsRows *rows)
{
    return rows->selected == QS_NONE ? 0 : rows->row_of[rows->selected];
}

void qs_rows_move(QsRows *rows, int amount)
{
    int index = qs_rows_index(rows) + amount;
    if (rows->selected != QS_NONE)
        rows->selected = qs_rows_at(rows, CLAMP(index, 0, (int)rows->shown->len - 1))->first;
}

void qs_rows_reveal(QsRows *rows, int layer)
{
    if (layer == QS_NONE || rows->number[layer] == 0)
        return;
    rows->selected = layer;
    if (rows->row_of[layer] == QS_NONE)
        g_clear_pointer(&rows->filter, g_free);
    else if (!qs_rows_at(rows, rows->row_of[layer])->fold)
        return;
    for (const char *fold; (fold = outermost_fold(rows, layer));)
        g_hash_table_remove(rows->folds, fold);
    arrange(rows);
}

static int compare_errors(const void *a, const void *b, void *user)
{
    const double *errors = user;
    double first = errors[*(const int *)a], second = errors[*(const int *)b];
    return (first < second) - (first > second);
}

static int compare_names(const void *a, const void *b, void *user)
{
    const QsLayer *layers = user;
    return strverscmp(layers[*(const int *)a].label, layers[*(const int *)b].label);
}

int *qs_rows_ranked(const QsScene *scene, QsOrder order)
{
    const QsModel *model = scene->model;
    GArray *layers = g_array_new(false, false, sizeof(int));
    g_array_append_vals(layers, model->rows, model->row_count);
    if (order == QS_ORDER_NAME) {
        g_array_sort_with_data(layers, compare_names, model->layers);
    } else if (order != QS_ORDER_GRAPH) {
        g_autofree double *errors = g_new(double, model->layer_count);
        for (int layer = 0; layer < model->layer_count; layer++)
            errors[layer] = qs_scene_l2(scene, layer, (QsMetric)order);
        g_array_sort_with_data(layers, compare_errors, errors);
    }
    return (int *)g_array_free(layers, false);
}

void qs_rows_sort(QsRows *rows, QsOrder order)
{
    g_free(rows->sorted);
    rows->sorted = qs_rows_ranked(rows->scene, order);
    rows->order = order;
    arrange(rows);
}

void qs_rows_filter(QsRows *rows, const char *pattern)
{
    g_free(rows->filter);
    rows->filter = *pattern ? g_strdup(pattern) : NULL;
    arrange(rows);
}

bool qs_layer_matches(const QsLayer *layer, const char *pattern)
{
    if (strcasestr(layer->label, pattern) || strcasestr(layer->name, pattern) ||
        strcasestr(layer->op, pattern))
        return true;
    if (pattern[0] == '@')
        return g_ascii_strcasecmp(layer->op_type, pattern + 1) == 0;
    return strpbrk(pattern, "*?") && g_utf8_validate(layer->label, -1, NULL) &&
           (g_pattern_match_simple(pattern, layer->label) ||
            g_pattern_match_simple(pattern, layer->name));
}

char *qs_rows_block(const QsRows *rows)
{
    if (rows->selected == QS_NONE)
        return NULL;
    const char *name = name_of(rows, rows->selected), *repeat = rows->repeat[rows->selected];
    if (repeat && g_strcmp0(qs_rows_at(rows, qs_rows_index(rows))->fold, repeat) == 0) {
        /* All of the blocks together: up to the last separator before their number. */
        size_t end = 0;
        for (size_t length = next_prefix(name, 0); length > 0 && strncmp(name, repeat, length) == 0;
             length = next_prefix(name, length))
            end = length;
        return end > 0 ? g_strndup(name, end) : NULL;
    }
    size_t shared = 0, block = 0;
    for (int index = 0; index < (int)rows->shown->len; index++) {
        const char *other = name_of(rows, qs_rows_at(rows, index)->first);
        size_t length = 0;
        while (index != qs_rows_index(rows) && name[length] && name[length] == other[length])
            length++;
        shared = MAX(shared, other[length] ? length : length - (length > 0));
    }
    for (size_t length = next_prefix(name, 0); length > 0 && length <= shared;
         length = next_prefix(name, length))
        block = length;
    return block > 0 ? g_strndup(name, block) : NULL;
}

bool qs_rows_fold(QsRows *rows)
{
    const char *repeat = rows->selected == QS_NONE ? NULL : rows->repeat[rows->selected];
    char *block = rows->by_repeats && repeat && !outermost_fold(rows, rows->selected)
                      ? g_strdup(repeat)
                      : qs_rows_block(rows);
    if (!block)
        return false;
    g_hash_table_add(rows->folds, block);
    arrange(rows);
    return true;
}

bool qs_rows_unfold(QsRows *rows)
{
    if (rows->selected == QS_NONE || !qs_rows_at(rows, qs_rows_index(rows))->fold)
        return false;
    g_hash_table_remove(rows->folds, qs_rows_at(rows, qs_rows_index(rows))->fold);
    arrange(rows);
    return true;
}

/* Returns whether any name is that deep. */
static bool fold_at_depth(QsRows *rows, int depth)
{
    const QsModel *model = rows->scene->model;
    bool reached = false;
    g_hash_table_remove_all(rows->folds);
    for (int i = 0; i < model->row_count; i++) {
        const char *name = name_of(rows, model->rows[i]);
        size_t length = next_prefix(name, 0);
        for (int level = 1; level < depth && length > 0; level++)
            length = next_prefix(name, length);
        if (length > 0)
            g_hash_table_add(rows->folds, g_strndup(name, length));
        reached |= length > 0;
    }
    arrange(rows);
    return reached;
}

bool qs_rows_toggle_all_folds(QsRows *rows)
{
    guint folded = rows->shown->len;
    rows->by_repeats = false;
    g_hash_table_remove_all(rows->folds);
    arrange(rows);
    guint all = rows->shown->len;
    if (all > folded)
        return true;
    int best = 1;
    for (int depth = 1, best_rows = 0; depth <= OVERVIEW_ROWS && fold_at_depth(rows, depth);
         depth++) {
        int count = (int)rows->shown->len;
        if (count == (int)all || (count > OVERVIEW_ROWS && best_rows > OVERVIEW_ROWS / 4))
            break;
        best = depth;
        best_rows = count;
    }
    fold_at_depth(rows, best);
    return rows->shown->len < all;
}

bool qs_rows_toggle_repeats(QsRows *rows)
{
    bool was_folded = rows->by_repeats;
    g_hash_table_remove_all(rows->folds);
    for (int layer = 0; !was_folded && layer < rows->scene->model->layer_count; layer++)
        if (rows->repeat[layer])
            g_hash_table_add(rows->folds, g_strdup(rows->repeat[layer]));
    rows->by_repeats = g_hash_table_size(rows->folds) > 0;
    arrange(rows);
    return rows->by_repeats || was_folded;
}

void qs_rows_mark(QsRows *rows, int layer, bool marked)
{
    rows->mark_count += marked - rows->marked[layer];
    rows->marked[layer] = marked;
}

GArray *qs_rows_targets(const QsRows *rows)
{
    GArray *targets = g_array_new(false, false, sizeof(int));
    if (rows->mark_count > 0) {
        for (int layer = 0; layer < rows->scene->model->layer_count; layer++)
            if (rows->marked[layer])
                g_array_append_val(targets, layer);
    } else if (rows->selected != QS_NONE) {
        for (int layer = qs_rows_at(rows, qs_rows_index(rows))->first; layer != QS_NONE;
             layer = rows->next[layer])
            g_array_append_val(targets, layer);
    }
    return targets;
}
