#include "app/export.h"

#include "app/output.h"
#include "core/base/file.h"
#include "core/onnx/write/export.h"

#include <glib/gstdio.h>

typedef struct {
    QsStudy *study;
    const QsConfig *config;
    const QsFormat *format;
    const char *path;
    const QsProgress *progress;
    QsPlan *plan;
    GStrvBuilder *notes;
} Export;

G_GNUC_PRINTF(2, 3) static void add_note(const Export *export, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strv_builder_add(export->notes, note);
}

static bool may_write(const Export *export, const char *path, GError **error)
{
    return qs_output_check(path, error) &&
           qs_output_spares_model(path, export->config->model, error) &&
           qs_output_spares_model_file(path, export->config->against, error) &&
           qs_output_spares_model_file(path, export->config->task.postprocess, error) &&
           qs_output_spares(path, qs_store_path(qs_study_store(export->study)), "the database",
                            error);
}

/* Whether the format can express this model with its target's defaults. */
static bool target_would_do(const Export *export)
{
    g_autoptr(QsConfig) config = qs_config_copy(export->config);
    config->target = qs_target_find(export->format->target, NULL);
    config->defaults = qs_target_defaults(config->target);
    g_clear_pointer(&config->against, g_free);
    for (int i = 0; i < config->model->layer_count; i++)
        config->layers[i] = qs_config_unedited(config, i);
    g_autoptr(QsPlan) plan = qs_study_plan(export->study, config, export->progress, NULL);
    g_auto(GStrv) losses = plan ? qs_format_losses(export->format, plan) : NULL;
    return losses && !*losses;
}

static bool refuse_losses(const Export *export, char **losses, GError **error)
{
    guint others = g_strv_length(losses) - 1;
    g_autofree char *more = others ? g_strdup_printf(" and %u more", others) : g_strdup("");
    return qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "the %s format cannot express %s%s, so nothing was written; %s --target %s, or "
                   "pass --lossy to write the nearest that it can hold",
                   export->format->name, losses[0], more,
                   target_would_do(export) ? "start from the defaults of" : "change that on top of",
                   export->format->target);
}

static bool copy_file(const char *from, const char *to, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(from, false, error);
    return file && qs_file_write(to, g_mapped_file_get_contents(file),
                                 g_mapped_file_get_length(file), error);
}

static bool publish_data(const Export *export, const char *draft, const char *path, GError **error)
{
    if (!g_file_test(draft, G_FILE_TEST_EXISTS))
        return true;
    if (qs_output_is_stream(path))
        return qs_fail(error, QS_ERROR_LIMIT,
                       "a model past 2 GB needs a data file beside it; name a file with -o");
    g_autofree char *data = g_strconcat(path, ".data", NULL);
    add_note(export, "the model passes 2 GB, so its weights are in %s", data);
    return may_write(export, data, error) && copy_file(draft, data, error);
}

static bool read_back(const Export *export, const char *draft, GError **error)
{
    g_autofree char *note = NULL;
    if (!qs_study_check_export(export->study, export->plan, draft, &note, export->progress, error))
        return false;
    if (note)
        add_note(export, "%s", note);
    return true;
}

/* Writes the plan's model, or its float export if that is asked for, by way of a draft. So nothing
 * takes the final name before it is checked. The draft has the same name, which a data file goes
 * by. */
static bool write_model(const Export *export, const char *path, bool verify,
                        QsFloatExport **float_export, GError **error)
{
    g_autofree char *folder = g_dir_make_tmp("qscope-XXXXXX", error);
    if (!folder)
        return false;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *draft = g_build_filename(folder, name, NULL);
    g_autofree char *draft_data = g_strconcat(draft, ".data", NULL);
    bool done = float_export ? (*float_export =
                                    qs_onnx_export_float_export(export->plan, draft, error)) != NULL
                             : qs_onnx_export(export->plan, draft, error);
    done = done && (!verify || read_back(export, draft, error)) &&
           publish_data(export, draft_data, path, error) && copy_file(draft, path, error);
    (void)g_remove(draft_data);
    (void)g_remove(draft);
    (void)g_rmdir(folder);
    return done;
}

static QsFloatExport *write_float_export(const Export *export, GError **error)
{
    if (qs_output_is_stream(export->path)) {
        add_note(export, "the names are those of a folded float model, which is written only "
                         "beside a file; name one with -o");
        return qs_onnx_export_float_export(export->plan, NULL, error);
    }
    g_autofree char *path = g_strconcat(export->path, ".onnx", NULL);
    g_autoptr(QsFloatExport) float_export = NULL;
    if (!may_write(export, path, error) || !write_model(export, path, false, &float_export, error))
        return NULL;
    add_note(export, "also wrote %s, the folded float model to apply it to", path);
    return g_steal_pointer(&float_export);
}

static bool write_text(const Export *export, GError **error)
{
    g_autoptr(QsFloatExport) float_export = NULL;
    if (export->format->has_float_export && !(float_export = write_float_export(export, error)))
        return false;
    g_autofree char *text = export->format->text(export->plan, float_export);
    return qs_file_write(export->path, text, strlen(text), error);
}

bool qs_export(QsStudy *study, const QsConfig *config, const char *format, const char *path,
               bool lossy, char ***notes, const QsProgress *progress, GError **error)
{
    g_autoptr(GStrvBuilder) gathered = g_strv_builder_new();
    Export export = {.study = study,
                     .config = config,
                     .format = qs_format_choose(format, path, error),
                     .path = path,
                     .progress = progress,
                     .notes = gathered};
    if (!export.format || !may_write(&export, path, error))
        return false;
    g_autoptr(QsPlan) plan = export.plan = qs_study_plan(study, config, progress, error);
    if (!plan)
        return false;

    g_auto(GStrv) losses = qs_format_losses(export.format, plan);
    if (*losses && !lossy) {
        *notes = losses[1] ? g_strdupv(losses) : NULL;
        return refuse_losses(&export, losses, error);
    }
    for (char **loss = losses; *loss; loss++)
        add_note(&export, "not exported: %s", *loss);
    if (*losses)
        add_note(&export, "the export will not behave as measured");
    if (export.format->text ? !write_text(&export, error)
                            : !write_model(&export, path, !*losses, NULL, error))
        return false;
    g_auto(GStrv) on_files = qs_study_notes(study, config);
    g_strv_builder_addv(gathered, (const char **)on_files);
    if (export.format->usage)
        add_note(&export, "%s", export.format->usage);
    *notes = g_strv_builder_end(gathered);
    return true;
}
