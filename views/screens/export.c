/* Choosing a format and a path, and what came of it. */
#include "views/screens/screen.h"

typedef struct {
    QsCursor cursor;
    QsLineEditor path;
    char *completions; /* or NULL */
    bool lossy;
    bool confirming; /* that an existing file may be replaced */
    bool sent;       /* the scene's last export is of this format and path */
} ExportScreen;

static ExportScreen *state_of(QsUi *ui)
{
    return qs_ui_state(ui, &qs_screen_export);
}

static void clear(void *state)
{
    qs_line_editor_clear(&((ExportScreen *)state)->path);
    g_free(((ExportScreen *)state)->completions);
}

static void forget_answers(ExportScreen *state)
{
    state->confirming = state->sent = false;
    g_clear_pointer(&state->completions, g_free);
}

static void open_dialog(QsUi *ui)
{
    ExportScreen *state = state_of(ui);
    bool is_news = state->sent && ui->scene->export_state != QS_EXPORT_DONE;
    forget_answers(state);
    state->sent = is_news;
    if (state->path.text)
        return;
    const char *name = ui->scene->model->name, *dot = strrchr(name, '.');
    g_autofree char *path = g_strdup_printf("%.*s.int8%s", (int)(dot ? dot - name : INT_MAX), name,
                                            ui->scene->formats[0].extension);
    qs_line_editor_set(&state->path, path);
}

static void draw_outcome(const QsScene *scene, QsCanvas *canvas, QsRect area)
{
    if (scene->export_state == QS_EXPORT_RUNNING) {
        qs_canvas_paragraph(canvas, &area, QS_ACCENT, "Exporting… Esc goes back meanwhile.");
        return;
    }
    bool done = scene->export_state == QS_EXPORT_DONE;
    qs_canvas_paragraph(canvas, &area, done ? QS_GOOD : QS_BAD, scene->export_outcome);
    if (!done)
        return;
    /* A command that was cut would still run, and export something else. */
    g_auto(GStrv) lines = qs_text_wrap(scene->export_command, area.width);
    bool fits = (int)g_strv_length(lines) + 2 <= area.height;
    for (char **line = lines; *line; line++)
        fits &= qs_canvas_measure(canvas, *line) <= area.width;
    if (!fits) {
        qs_canvas_paragraph(canvas, &area, QS_DIM,
                            "The command that repeats it is printed on quitting.");
        return;
    }
    qs_canvas_paragraph(canvas, &area, QS_DIM,
                        "Without the interface (printed again on quitting):");
    qs_canvas_paragraph(canvas, &area, QS_PLAIN, scene->export_command);
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    static const QsColumn columns[] = {{"format", 9}, {"", 20, 200}};
    const QsScene *scene = ui->scene;
    ExportScreen *state = state_of(ui);
    int rows = state->sent && area.height < 16 ? 1 : MIN(scene->format_count + 1, area.height - 4);
    QsTable table = qs_ui_table(ui, canvas, qs_rect_take_top(&area, MAX(rows, 1)), columns,
                                G_N_ELEMENTS(columns), &state->cursor, scene->format_count);
    for (int row = table.first; row < table.end; row++) {
        qs_table_text(&table, row, 0, QS_PLAIN, scene->formats[row].name);
        QsRect summary = qs_table_cell(&table, row, 1);
        qs_canvas_write(canvas, &summary, QS_DIM, "%s", scene->formats[row].summary);
    }
    qs_table_finish(&table, 0);

    QsRect rule = qs_canvas_rule(canvas, &area);
    if (state->lossy)
        qs_canvas_write(canvas, &rule, QS_WARN, " lossy: drops what the format cannot express ");
    area = qs_rect_inset(area, 1);
    QsRect line = qs_rect_take_top(&area, 1);
    qs_canvas_write(canvas, &line, QS_BOLD, "Path: ");
    qs_line_editor_draw(&state->path, canvas, line);
    qs_rect_take_top(&area, area.height > 8);
    if (state->confirming)
        qs_canvas_paragraph(canvas, &area, QS_WARN | QS_BOLD,
                            "That file exists. Replace it? y replaces; any other key keeps it.");
    else if (state->completions)
        qs_canvas_paragraph(canvas, &area, QS_DIM, state->completions);
    else if (state->sent)
        draw_outcome(scene, canvas, area);
}

/* The path's extension follows the format. */
static void move(QsUi *ui, int rows)
{
    ExportScreen *state = state_of(ui);
    const char *old = ui->scene->formats[state->cursor.index].extension;
    qs_cursor_move(&state->cursor, rows, ui->scene->format_count);
    forget_answers(state);
    const GString *text = state->path.text;
    if (!g_str_has_suffix(text->str, old))
        return;
    g_autofree char *path = g_strdup_printf("%.*s%s", (int)(text->len - strlen(old)), text->str,
                                            ui->scene->formats[state->cursor.index].extension);
    qs_line_editor_set(&state->path, path);
}

/* And the format follows a typed extension, so that a .onnx file never gets JSON by oversight. */
static void follow_extension(QsUi *ui)
{
    ExportScreen *state = state_of(ui);
    const QsFormatChoice *formats = ui->scene->formats;
    g_autofree char *path = g_ascii_strdown(state->path.text->str, -1);
    for (int i = 0; i < ui->scene->format_count; i++)
        if (!g_str_has_suffix(path, formats[state->cursor.index].extension) &&
            g_str_has_suffix(path, formats[i].extension))
            state->cursor.index = i;
}

static void send(QsUi *ui, int replace)
{
    ExportScreen *state = state_of(ui);
    g_autofree char *path = qs_path_expand_home(state->path.text->str);
    if (ui->scene->export_state == QS_EXPORT_RUNNING) {
        qs_ui_say(ui, QS_WARN, "An export is still running");
        return;
    }
    bool was_confirming = state->confirming;
    forget_answers(state);
    if (!*path || g_str_equal(path, "-") || g_file_test(path, G_FILE_TEST_IS_DIR)) {
        qs_ui_say(ui, QS_WARN, "Type the name of a file");
    } else if (!replace && g_file_test(path, G_FILE_TEST_EXISTS)) {
        state->confirming = !was_confirming;
    } else {
        state->sent = true;
        ui->requests.export(ui->requests.user, ui->scene->formats[state->cursor.index].name, path,
                            state->lossy);
    }
}

static void type(QsUi *ui, int key)
{
    ExportScreen *state = state_of(ui);
    if (state->confirming && (key == 'y' || key == 'Y')) {
        send(ui, true);
        return;
    }
    if (!state->confirming)
        qs_line_editor_press(&state->path, key);
    forget_answers(state);
    follow_extension(ui);
}

static void complete(QsUi *ui, int unused G_GNUC_UNUSED)
{
    forget_answers(state_of(ui));
    state_of(ui)->completions = qs_line_editor_complete_path(&state_of(ui)->path);
    follow_extension(ui);
}

static void toggle_lossy(QsUi *ui, int unused G_GNUC_UNUSED)
{
    state_of(ui)->lossy = !state_of(ui)->lossy;
}

static const QsBinding bindings[] = {
    {{QS_KEY_ENTER}, "Export", "Write the file", send, false},
    {{QS_KEY_DOWN}, "Format", "Next format", move, 1},
    {{QS_KEY_UP}, NULL, "Previous format", move, -1},
    {{QS_KEY_TAB}, "Complete", "Complete the path", complete},
    {{QS_CONTROL('X')}, "Lossy", "Allow the format to drop settings", toggle_lossy},
    {{0}},
};

static const QsKeyGroup keys = {"Export", bindings};

const QsScreen qs_screen_export = {
    .title = "Export",
    .state_size = sizeof(ExportScreen),
    .clear = clear,
    .open = open_dialog,
    .draw = draw,
    .move = move,
    .keys = {&keys},
    .type = type,
};
