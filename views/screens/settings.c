/* A form with every setting of the layers being edited. A change applies at once. */
#include "views/screens/editing.h"

static QsCursor *cursor_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_settings);
}

static const QsSettingKey *chosen_key(QsUi *ui)
{
    return qs_setting_key_at(cursor_of(ui)->index);
}

/* NULL where the layers disagree. */
static char *shared_value(const QsConfig *config, const GArray *layers, const char *key)
{
    const QsSettings *first = &config->layers[g_array_index(layers, int, 0)], *previous = first;
    g_autofree char *value = qs_settings_get(first, key);
    for (guint i = 1; i < layers->len; i++) {
        const QsSettings *settings = &config->layers[g_array_index(layers, int, i)];
        if (qs_settings_equal(settings, previous))
            continue;
        g_autofree char *other = qs_settings_get(settings, key);
        if (!g_str_equal(value, other))
            return NULL;
        previous = settings;
    }
    return g_steal_pointer(&value);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    enum { EDITED, KEY, VALUE, HELP, COUNT };
    static const QsColumn columns[COUNT] = {
        {"", 1}, {"setting", 20}, {"value", 17}, {"", 20, 200, 1}};
    const QsConfig *config = ui->scene->config;
    g_autoptr(GArray) layers = qs_rows_targets(ui->rows);
    if (layers->len == 0)
        return;
    g_autofree char *subject = qs_edit_subject_name(ui);
    QsRect title = qs_rect_inset(qs_rect_take_top(&area, 1), 1);
    qs_canvas_offer(canvas, &title, QS_PLAIN, "Settings of ");
    qs_canvas_name(canvas, &title, QS_BOLD, subject);

    QsRect about = qs_rect_take_bottom(&area, area.height > 8 ? 4 : 0);
    qs_canvas_rule(canvas, &about);
    about = qs_rect_inset(about, 1);
    qs_canvas_paragraph(canvas, &about, QS_PLAIN, chosen_key(ui)->help);
    qs_canvas_paragraph(canvas, &about, QS_ACCENT, chosen_key(ui)->allowed);

    QsSettings unedited = qs_config_unedited(config, g_array_index(layers, int, 0));
    QsTable table =
        qs_ui_table(ui, canvas, area, columns, COUNT, cursor_of(ui), qs_setting_key_count());
    for (int row = table.first; row < table.end; row++) {
        const QsSettingKey *key = qs_setting_key_at(row);
        g_autofree char *value = shared_value(config, layers, key->name);
        g_autofree char *usual = qs_settings_get(&unedited, key->name);
        bool edited = g_strcmp0(value, usual) != 0;
        qs_table_text(&table, row, EDITED, QS_MARKED | QS_BOLD, edited ? "*" : "");
        qs_table_text(&table, row, KEY, QS_PLAIN, key->name);
        qs_table_text(&table, row, VALUE, edited ? QS_BOLD : QS_PLAIN, value ? value : "(mixed)");
        QsRect help = qs_table_cell(&table, row, HELP);
        qs_canvas_write(canvas, &help, QS_DIM, "%s", key->help);
    }
    qs_table_finish(&table, VALUE);
}

static void move(QsUi *ui, int rows)
{
    qs_cursor_move(cursor_of(ui), rows, qs_setting_key_count());
}

static void set_value(QsUi *ui, const char *text)
{
    g_autofree char *assignment = g_strdup_printf("%s=%s", chosen_key(ui)->name, text);
    qs_edit_targets(ui, assignment);
}

static void ask_for_value(QsUi *ui, int unused G_GNUC_UNUSED)
{
    static const QsPrompt prompt = {.label = "New value: ", .changed = NULL, .entered = set_value};
    qs_ui_ask(ui, &prompt, "");
}

static void step_value(QsUi *ui, int direction)
{
    if (chosen_key(ui)->choices)
        qs_edit_cycle(ui, chosen_key(ui), direction);
    else
        ask_for_value(ui, 0);
}

static void reset_value(QsUi *ui, int unused G_GNUC_UNUSED)
{
    int layer = qs_edit_subject(ui);
    if (layer == QS_NONE)
        return;
    QsSettings unedited = qs_config_unedited(ui->scene->config, layer);
    g_autofree char *usual = qs_settings_get(&unedited, chosen_key(ui)->name);
    set_value(ui, usual);
}

static const QsBinding bindings[] = {
    {{' ', QS_KEY_RIGHT, 'l'}, "Change", "Next value", step_value, 1},
    {{QS_KEY_LEFT, 'h'}, NULL, "Previous value", step_value, -1},
    {{QS_KEY_ENTER}, "Type", "Type a value", ask_for_value},
    {{'r'}, "Reset", "Reset this setting to its default", reset_value},
    {{0}},
};

static const QsKeyGroup keys = {"Settings", bindings};

const QsScreen qs_screen_settings = {
    .title = "Settings",
    .state_size = sizeof(QsCursor),
    .draw = draw,
    .move = move,
    .keys = {&keys},
};
