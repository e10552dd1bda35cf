#include "views/screens/editing.h"

#include "views/screens/figures.h"
#include "views/screens/panes.h"

static bool commit(QsUi *ui, const QsConfig *config, const char *change, GError *failure)
{
    g_autoptr(GError) error = failure;
    if (error || !qs_config_check(config, &error)) {
        qs_ui_say(ui, QS_BAD, "%s", error->message);
        return false;
    }
    g_clear_pointer(&ui->message, g_free);
    if (qs_config_equal(config, ui->scene->config))
        qs_ui_say(ui, QS_PLAIN, "Already so: %s", change);
    else
        ui->requests.edit(ui->requests.user, config, change);
    return true;
}

void qs_edit_replace(QsUi *ui, const QsConfig *config, const char *change)
{
    commit(ui, config, change, NULL);
}

int qs_edit_subject(const QsUi *ui)
{
    g_autoptr(GArray) targets = qs_rows_targets(ui->rows);
    return targets->len > 0 ? g_array_index(targets, int, 0) : QS_NONE;
}

static char *name_layers(const QsModel *model, const int *layers, int count)
{
    return count == 1 ? g_strdup(model->layers[layers[0]].label)
                      : g_strdup_printf("%d layers", count);
}

char *qs_edit_subject_name(const QsUi *ui)
{
    g_autoptr(GArray) targets = qs_rows_targets(ui->rows);
    return name_layers(ui->scene->model, (const int *)targets->data, (int)targets->len);
}

/* Without assignments, the layers go back to the defaults. */
static bool edit_layers(QsUi *ui, const int *layers, int count, const char *assignments)
{
    g_autoptr(QsConfig) config = qs_config_copy(ui->scene->config);
    GError *error = NULL;
    for (int i = 0; i < count && !error; i++) {
        if (assignments)
            qs_settings_apply(&config->layers[layers[i]], assignments, &error);
        else
            config->layers[layers[i]] = qs_config_unedited(config, layers[i]);
    }
    g_autofree char *subject = name_layers(config->model, layers, count);
    g_autofree char *change =
        g_strdup_printf("%s: %s", subject, assignments ? assignments : "defaults");
    return commit(ui, config, change, error);
}

bool qs_edit_targets(QsUi *ui, const char *assignments)
{
    g_autoptr(GArray) targets = qs_rows_targets(ui->rows);
    return edit_layers(ui, (const int *)targets->data, (int)targets->len, assignments);
}

bool qs_edit_layer(QsUi *ui, int layer, const char *assignments)
{
    return edit_layers(ui, &layer, 1, assignments);
}

static const QsSettings *subject_settings(QsUi *ui)
{
    int layer = qs_edit_subject(ui);
    if (layer == QS_NONE)
        qs_ui_say(ui, QS_WARN, "No layer is selected");
    return layer == QS_NONE ? NULL : &ui->scene->config->layers[layer];
}

void qs_edit_cycle(QsUi *ui, const QsSettingKey *key, int direction)
{
    const QsSettings *settings = subject_settings(ui);
    if (!settings)
        return;
    g_autofree char *value = qs_settings_get(settings, key->name);
    int count = (int)g_strv_length((char **)key->choices), at = 0;
    while (at < count && !g_str_equal(key->choices[at], value))
        at++;
    for (int step = 1; step < count; step++) {
        const char *choice = key->choices[(at + count + step * direction) % count];
        g_autofree char *assignment = g_strdup_printf("%s=%s", key->name, choice);
        if (qs_edit_targets(ui, assignment))
            return;
    }
}

void qs_edit_apply_fixes(QsUi *ui, const QsFinding *first, const QsFinding *last)
{
    g_autoptr(QsConfig) config = qs_config_copy(ui->scene->config);
    g_autoptr(GString) causes = g_string_new(NULL), arguments = g_string_new(NULL);
    GError *error = NULL;
    for (const QsFinding *finding = first; finding <= last && !error; finding++) {
        if (!finding->fix[0])
            continue;
        qs_config_apply_fix(config, finding->fix, &error);
        g_autofree char *words = qs_text_command(finding->fix);
        g_string_append_printf(causes, "%s%s", causes->len ? ", " : "", finding->cause);
        g_string_append_printf(arguments, " %s", words);
    }
    g_autofree char *change = g_strdup_printf("fix %s:%s", causes->str, arguments->str);
    if (causes->len == 0)
        qs_ui_say(ui, QS_WARN, "This is about the data; no setting fixes it");
    else
        commit(ui, config, change, error);
}

static void toggle_precision(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const QsSettings *settings = subject_settings(ui);
    if (!settings)
        return;
    /* In a model that is in fp8, that is the type to go back to. */
    QsPrecision usual = ui->scene->config->defaults.precision;
    QsPrecision narrow = qs_precision_is_fp8(usual) ? usual : QS_PRECISION_INT8;
    g_autofree char *edit = g_strconcat(
        "precision=", qs_precision_name(settings->precision == narrow ? QS_PRECISION_FP32 : narrow),
        NULL);
    qs_edit_targets(ui, edit);
}

static const QsSettings *integer_settings(QsUi *ui)
{
    const QsSettings *settings = subject_settings(ui);
    if (!settings || qs_precision_is_scaled(settings->precision) || ui->rows->mark_count > 0)
        return settings;
    qs_ui_say(ui, QS_WARN, "A layer in %s has no range or scale; Space makes it int8",
              qs_precision_name(settings->precision));
    return NULL;
}

static void toggle_kind(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const QsSettings *settings = integer_settings(ui);
    if (settings)
        qs_edit_targets(ui,
                        settings->activation_kind == QS_KIND_MIN_MAX ? "kind=l2" : "kind=min_max");
}

static void cycle_kind(QsUi *ui, int unused G_GNUC_UNUSED)
{
    for (int i = 0; i < qs_setting_key_count(); i++)
        if (g_str_equal(qs_setting_key_at(i)->name, "activation_kind") && integer_settings(ui))
            qs_edit_cycle(ui, qs_setting_key_at(i), 1);
}

static void toggle_power_of_two(QsUi *ui, int unused G_GNUC_UNUSED)
{
    const QsSettings *settings = integer_settings(ui);
    if (settings)
        qs_edit_targets(ui, settings->power_of_two ? "power_of_two=false" : "power_of_two=true");
}

static void fix(QsUi *ui, int unused G_GNUC_UNUSED)
{
    int layer = ui->rows->selected;
    const QsFinding *finding = layer == QS_NONE ? NULL : qs_scene_finding(ui->scene, layer);
    const QsWhatIf *best = qs_best_what_if(qs_pane_detail(ui));
    if (finding && finding->fix[0])
        qs_edit_apply_fixes(ui, qs_scene_findings_of(ui->scene, layer)->findings, finding);
    else if (best)
        qs_edit_layer(ui, layer, best->assignments);
    else
        qs_ui_say(ui, QS_WARN, "No fix is known for this layer; a searches the whole model");
}

static void reset(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (subject_settings(ui))
        qs_edit_targets(ui, NULL);
}

static void open_settings(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (subject_settings(ui))
        qs_ui_open(ui, &qs_screen_settings);
}

static void set_by_selector(QsUi *ui, const char *text)
{
    g_autoptr(QsConfig) config = qs_config_copy(ui->scene->config);
    GError *error = NULL;
    qs_config_set(config, text, &error);
    commit(ui, config, text, error);
}

static void ask_for_edit(QsUi *ui, int unused G_GNUC_UNUSED)
{
    static const QsPrompt prompt = {
        .label = "SELECTOR:key=value  ", .changed = NULL, .entered = set_by_selector};
    qs_ui_ask(ui, &prompt, "");
}

static const QsBinding bindings[] = {
    {{' '}, "int8/fp32", "Switch between int8 and fp32", toggle_precision, .urgency = 3},
    {{'c'}, "Kind", "Switch all its ranges between min_max and l2", toggle_kind, .urgency = 2},
    {{'C'}, NULL, "Step its activations through every kind of range", cycle_kind},
    {{'p'}, "2^n", "Switch power-of-two scales on or off", toggle_power_of_two, .urgency = 2},
    {{'f'}, "Fix", "Apply the fix that this layer's diagnosis offers", fix, .urgency = 1},
    {{'='}, "Form", "Open the form with every setting", open_settings},
    {{'r'}, NULL, "Reset to the defaults", reset},
    {{':'}, NULL, "Type an edit as for --set, such as @Conv:kind=l2", ask_for_edit},
    {{0}},
};

const QsKeyGroup qs_keys_editing = {"Editing the marked layers, or else the selected row",
                                    bindings};
