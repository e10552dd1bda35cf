#include "core/quant/config.h"

#include <string.h>

static const char *const preprocess_keys[] = {"color", "resize", "pixel-scale", "mean", "std"};

void qs_task_choice_name(QsTaskChoice *choice, const char *task)
{
    choice->task = g_strcmp0(task, "auto") == 0 ? NULL : g_intern_string(task);
}

void qs_task_choice_judge(QsTaskChoice *choice, char **outputs)
{
    g_autofree char *lines = g_strjoinv("\n", outputs);
    choice->judged = *lines ? g_intern_string(lines) : NULL;
}

void qs_task_choice_state(QsTaskChoice *choice, char **pairs)
{
    g_autofree char *lines = g_strjoinv("\n", pairs);
    choice->state = *lines && !g_str_equal(lines, "auto") ? g_intern_string(lines) : NULL;
}

bool qs_task_choice_equal(const QsTaskChoice *a, const QsTaskChoice *b)
{
    return a->task == b->task && a->judged == b->judged && a->postprocess == b->postprocess &&
           a->state == b->state;
}

QsConfig *qs_config_new(const QsModel *model, const QsTarget *target)
{
    QsConfig *config = g_new(QsConfig, 1);
    *config = (QsConfig){
        .model = model,
        .target = target,
        .preprocess = qs_preprocess_default(),
        .shapes = g_new0(char *, 1),
        .skipped = g_new0(char *, 1),
        .defaults = qs_target_defaults(target),
        .layers = g_new(QsSettings, model->layer_count),
    };
    for (int i = 0; i < model->layer_count; i++)
        config->layers[i] = qs_config_unedited(config, i);
    return config;
}

QsConfig *qs_config_copy(const QsConfig *config)
{
    QsConfig *copy = g_memdup2(config, sizeof *config);
    copy->shapes = g_strdupv(config->shapes);
    copy->skipped = g_strdupv(config->skipped);
    copy->against = g_strdup(config->against);
    copy->layers =
        g_memdup2(config->layers, sizeof(QsSettings) * (size_t)config->model->layer_count);
    return copy;
}

void qs_config_free(QsConfig *config)
{
    if (!config)
        return;
    g_strfreev(config->shapes);
    g_strfreev(config->skipped);
    g_free(config->against);
    g_free(config->layers);
    g_free(config);
}

static bool same_strings(char **a, char **b)
{
    return g_strv_equal((const char *const *)a, (const char *const *)b);
}

bool qs_config_equal(const QsConfig *a, const QsConfig *b)
{
    bool same = a->model->layer_count == b->model->layer_count && a->target == b->target &&
                qs_preprocess_equal(&a->preprocess, &b->preprocess) &&
                same_strings(a->shapes, b->shapes) && same_strings(a->skipped, b->skipped) &&
                g_strcmp0(a->against, b->against) == 0 && a->sample_rate == b->sample_rate &&
                qs_task_choice_equal(&a->task, &b->task) &&
                qs_settings_equal(&a->defaults, &b->defaults);
    for (int i = 0; same && i < a->model->layer_count; i++)
        same = qs_settings_equal(&a->layers[i], &b->layers[i]);
    return same;
}

static void digest_entry(GChecksum *checksum, const char *label, const char *text)
{
    g_checksum_update(checksum, (const guchar *)label, (gssize)strlen(label) + 1);
    g_checksum_update(checksum, (const guchar *)text, (gssize)strlen(text) + 1);
}

/* Settings go in as departures from their defaults, so a new key changes no digest. */
char *qs_config_digest(const QsConfig *config)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    digest_entry(checksum, "target", config->target->name);
    for (size_t i = 0; i < G_N_ELEMENTS(preprocess_keys); i++) {
        g_autofree char *text = qs_preprocess_get(&config->preprocess, preprocess_keys[i]);
        digest_entry(checksum, preprocess_keys[i], text);
    }
    for (char **shape = config->shapes; *shape; shape++)
        digest_entry(checksum, "shape", *shape);
    for (char **sample = config->skipped; *sample; sample++)
        digest_entry(checksum, "skip", *sample);
    g_autofree char *rate = g_strdup_printf("%d", config->sample_rate);
    if (config->sample_rate)
        digest_entry(checksum, "sample_rate", rate);
    if (config->against)
        digest_entry(checksum, "against", config->against);
    if (config->task.task)
        digest_entry(checksum, "task", config->task.task);
    if (config->task.judged)
        digest_entry(checksum, "judge", config->task.judged);
    if (config->task.state)
        digest_entry(checksum, "state", config->task.state);
    if (config->task.postprocess)
        digest_entry(checksum, "postprocess", config->task.postprocess);
    QsSettings base = qs_settings_default();
    g_autofree char *defaults = qs_settings_difference(&base, &config->defaults);
    digest_entry(checksum, "defaults", defaults);
    for (int i = 0; i < config->model->row_count; i++) {
        int layer = config->model->rows[i];
        g_autofree char *own = qs_settings_difference(&config->defaults, &config->layers[layer]);
        if (*own)
            digest_entry(checksum, config->model->layers[layer].name, own);
    }
    return g_strdup(g_checksum_get_string(checksum));
}

QsSettings qs_config_unedited(const QsConfig *config, int layer)
{
    QsRole role = config->model->layers[layer].role;
    /* A layer without a row never changes, so that equal choices make equal configs. */
    QsSettings settings = role == QS_ROLE_NONE ? qs_settings_default() : config->defaults;
    if (role == QS_ROLE_NONE || role == QS_ROLE_SCALAR)
        settings.precision = QS_PRECISION_FP32;
    return settings;
}

bool qs_config_is_edited(const QsConfig *config, int layer)
{
    QsSettings unedited = qs_config_unedited(config, layer);
    return !qs_settings_equal(&unedited, &config->layers[layer]);
}

/* Whether every product with weights has them in blocks, and takes its data as floats. */
static bool is_all_in_blocks(const QsConfig *config)
{
    bool found = false;
    for (int i = 0; i < config->model->layer_count; i++) {
        const QsLayer *layer = &config->model->layers[i];
        const QsSettings *settings = &config->layers[i];
        if (layer->role == QS_ROLE_EMBEDDING || settings->precision == QS_PRECISION_FP32 ||
            qs_layer_find_operand(layer, QS_USE_WEIGHTS) == QS_NONE)
            continue;
        if (settings->mode != QS_MODE_WEIGHT_ONLY || !settings->block_size)
            return false;
        found = true;
    }
    return found;
}

/* Static int8 is the default of the other layers so that codes can flow between integer products.
 * With none of those left, it would only cost time and accuracy. */
static void leave_rest_in_float(QsConfig *config)
{
    for (int row = 0; row < config->model->row_count; row++) {
        int layer = config->model->rows[row];
        if (!qs_config_is_edited(config, layer) && config->layers[layer].mode == QS_MODE_STATIC)
            config->layers[layer].precision = QS_PRECISION_FP32;
    }
}

bool qs_config_set(QsConfig *config, const char *edit, GError **error)
{
    const char *colon = strrchr(edit, ':');
    if (!colon || colon == edit || !colon[1])
        return qs_fail(error, QS_ERROR_INVALID,
                       "'%s' is not of the form SELECTOR:key=value, such as '*:kind=l2'", edit);
    g_autofree char *selector = g_strndup(edit, (size_t)(colon - edit));
    g_autoptr(GArray) layers = qs_select_layers(config->model, selector, error);
    if (!layers)
        return false;
    QsSettings defaults = config->defaults;
    if (!qs_settings_apply(&defaults, colon + 1, error)) {
        g_prefix_error(error, "layer '%s': ", selector);
        return false;
    }
    if (strcmp(selector, "*") == 0)
        config->defaults = defaults;
    bool was_in_blocks = is_all_in_blocks(config);
    /* Whether assignments parse does not depend on the settings that they change. */
    for (guint i = 0; i < layers->len; i++)
        qs_settings_apply(&config->layers[g_array_index(layers, int, i)], colon + 1, NULL);
    if (!was_in_blocks && is_all_in_blocks(config))
        leave_rest_in_float(config);
    return true;
}

void qs_config_skip(QsConfig *config, const char *sample)
{
    if (g_strv_contains((const char *const *)config->skipped, sample))
        return;
    guint count = g_strv_length(config->skipped);
    config->skipped = g_renew(char *, config->skipped, count + 2);
    config->skipped[count] = g_strdup(sample);
    config->skipped[count + 1] = NULL;
}

bool qs_config_apply_fix(QsConfig *config, char *const *arguments, GError **error)
{
    for (char *const *pair = arguments; pair && pair[0]; pair += 2) {
        bool skips = strcmp(pair[0], "--skip") == 0;
        if (!pair[1] || (!skips && strcmp(pair[0], "--set") != 0))
            return qs_fail(error, QS_ERROR_INVALID,
                           "a fix is pairs of --set or --skip and a value, but has '%s'", pair[0]);
        if (skips)
            qs_config_skip(config, pair[1]);
        else if (!qs_config_set(config, pair[1], error))
            return false;
    }
    return true;
}

bool qs_config_check(const QsConfig *config, GError **error)
{
    const QsSettings *passed = NULL;
    for (int i = 0; i < config->model->row_count; i++) {
        int layer = config->model->rows[i];
        const QsSettings *settings = &config->layers[layer];
        if (passed && qs_settings_equal(passed, settings))
            continue;
        if (!qs_target_check(config->target, settings, error)) {
            g_prefix_error(error, "layer '%s': ", config->model->layers[layer].name);
            return false;
        }
        passed = settings;
    }
    return true;
}
