#include "app/interface/command_line.h"

#include "app/output.h"
#include "core/base/file.h"
#include "storage/config_json.h"
#include "views/text.h"

/* Three lines of a terminal. A search can edit every layer, which would fill the screen. */
#define MOST_SPELLED_CHARACTERS 240

static void add_each(GStrvBuilder *words, const char *option, char **values)
{
    for (; *values; values++)
        g_strv_builder_add_many(words, option, *values, NULL);
}

/* lines may be NULL. */
static void add_lines(GStrvBuilder *words, const char *option, const char *lines)
{
    g_auto(GStrv) values = g_strsplit(lines ? lines : "", "\n", -1);
    add_each(words, option, values);
}

/* Also makes the edit, so that the next is spelled from where this one leads. */
static void add_edit(GStrvBuilder *words, QsConfig *reached, const char *selector,
                     const QsSettings *from, const QsSettings *to)
{
    g_autofree char *difference = qs_settings_difference(from, to);
    if (!*difference)
        return;
    g_autofree char *edit = g_strdup_printf("%s:%s", selector, difference);
    g_strv_builder_add_many(words, "--set", edit, NULL);
    qs_config_set(reached, edit, NULL);
}

static void add_config(GStrvBuilder *words, QsStudy *study, const QsConfig *config)
{
    const QsModel *model = config->model;
    if (config->target != qs_target_find(NULL, NULL))
        g_strv_builder_add_many(words, "--target", config->target->name, NULL);
    if (config->preprocess.origin) {
        g_auto(GStrv) recipe = qs_preprocess_options(&config->preprocess);
        g_strv_builder_addv(words, (const char **)recipe);
    }
    add_each(words, "--shape", config->shapes);
    g_autofree char *rate = g_strdup_printf("%d", config->sample_rate);
    if (config->sample_rate)
        g_strv_builder_add_many(words, "--sample-rate", rate, NULL);
    add_each(words, "--skip", config->skipped);
    add_lines(words, "--task", config->task.task);
    add_lines(words, "--judge", config->task.judged);
    add_lines(words, "--postprocess", config->task.postprocess);
    add_lines(words, "--state", config->task.state);
    g_autoptr(QsConfig) reached = qs_config_new(model, config->target);
    if (config->against) {
        g_strv_builder_add_many(words, "--against", config->against, NULL);
        qs_study_adopt(study, reached, config->against, NULL);
    }
    add_edit(words, reached, "*", &reached->defaults, &config->defaults);
    /* Twice, since putting the last product in blocks takes the unedited layers to float. */
    for (int i = 0; i < 2 * model->row_count; i++) {
        int layer = model->rows[i % model->row_count];
        add_edit(words, reached, model->layers[layer].name, &reached->layers[layer],
                 &config->layers[layer]);
    }
}

/* Beside the export, and named by its digest so that it replaces no other config. NULL if it cannot
 * be written. */
static char *write_config(const QsConfig *config, const char *export_path)
{
    g_autofree char *digest = qs_config_digest(config), *json = qs_config_to_json(config, NULL);
    g_autofree char *path = g_strdup_printf("%s.%.8s.json", export_path, digest);
    bool written =
        !qs_output_is_stream(export_path) && qs_file_write(path, json, strlen(json), NULL);
    return written ? g_steal_pointer(&path) : NULL;
}

static void add_choices(GStrvBuilder *words, QsStudy *study, const QsConfig *config,
                        const char *export_path)
{
    g_autoptr(GStrvBuilder) spelling = g_strv_builder_new();
    add_config(spelling, study, config);
    g_auto(GStrv) options = g_strv_builder_end(spelling);
    g_autofree char *text = g_strjoinv(" ", options);
    g_autofree char *path =
        strlen(text) > MOST_SPELLED_CHARACTERS ? write_config(config, export_path) : NULL;
    if (path)
        g_strv_builder_add_many(words, "--config", path, NULL);
    else
        g_strv_builder_addv(words, (const char **)options);
}

char *qs_export_command_line(QsStudy *study, char **study_arguments, const QsConfig *config,
                             const char *format, const char *path, bool lossy)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "qscope", "export", NULL);
    g_strv_builder_addv(words, (const char **)study_arguments);
    add_choices(words, study, config, path);
    g_strv_builder_add_many(words, "--format", format, "-o", path, lossy ? "--lossy" : NULL, NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(words);
    return qs_text_command(arguments);
}
