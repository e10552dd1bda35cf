#include "views/screens/screen.h"

/* Farther than any list is long, yet safe to add to an index. */
#define TO_THE_END (INT_MAX / 2)

static void move(QsUi *ui, int rows)
{
    qs_ui_screen(ui)->move(ui, rows);
}

static void turn_page(QsUi *ui, int direction)
{
    move(ui, direction * MAX(ui->cursor ? ui->cursor->area.height - 1 : 10, 1));
}

static const QsBinding moving[] = {
    {{QS_KEY_DOWN, 'j'}, NULL, "Next row", move, 1},
    {{QS_KEY_UP, 'k'}, NULL, "Previous row", move, -1},
    {{QS_KEY_PAGE_DOWN, QS_CONTROL('F')}, NULL, "Next page", turn_page, 1},
    {{QS_KEY_PAGE_UP, QS_CONTROL('B')}, NULL, "Previous page", turn_page, -1},
    {{QS_KEY_HOME, 'g'}, NULL, "First row", move, -TO_THE_END},
    {{QS_KEY_END, 'G'}, NULL, "Last row", move, TO_THE_END},
    {{0}},
};

const QsKeyGroup qs_keys_moving = {"Moving", moving};

static void undo(QsUi *ui, int redo)
{
    ui->requests.undo(ui->requests.user, redo);
}

static void start_search(QsUi *ui, int unused G_GNUC_UNUSED)
{
    qs_ui_open(ui, &qs_screen_search);
    if (!ui->scene->searching)
        ui->requests.search(ui->requests.user, true);
}

static void deploy(QsUi *ui, int unused G_GNUC_UNUSED)
{
    ui->requests.deploy(ui->requests.user);
}

static void enter_target(QsUi *ui, const char *name)
{
    g_autoptr(GError) error = NULL;
    const QsTarget *target = qs_target_find(name, &error);
    if (!target)
        qs_ui_say(ui, QS_BAD, "%s", error->message);
    else if (target != ui->scene->config->target)
        ui->requests.retarget(ui->requests.user, target);
}

static void ask_target(QsUi *ui, int unused G_GNUC_UNUSED)
{
    static const QsPrompt prompt = {.label = "Target: ", .entered = enter_target};
    qs_ui_ask(ui, &prompt, "");
}

static void open_export(QsUi *ui, int unused G_GNUC_UNUSED)
{
    qs_ui_open(ui, &qs_screen_export);
}

static void go_back(QsUi *ui, int unused G_GNUC_UNUSED)
{
    qs_ui_back(ui);
}

static const QsBinding back[] = {
    {{QS_KEY_ESCAPE}, "Back", "Go back to the screen before", go_back, .urgency = QS_MOST_URGENT},
    {{0}},
};

const QsKeyGroup qs_keys_back = {NULL, back};

static void toggle_help(QsUi *ui, int unused G_GNUC_UNUSED)
{
    if (qs_ui_screen(ui) == &qs_screen_help)
        qs_ui_back(ui);
    else
        qs_ui_open(ui, &qs_screen_help);
}

static void quit(QsUi *ui, int unused G_GNUC_UNUSED)
{
    ui->requests.quit(ui->requests.user);
}

static const QsBinding everywhere[] = {
    {{'a'},
     "Auto",
     "Search for the best trade-offs of accuracy against cost",
     start_search,
     .urgency = 2},
    {{'u'}, "Undo", "Undo the last edit", undo, false, .urgency = 1},
    {{'U', QS_CONTROL('R')}, NULL, "Redo", undo, true},
    {{'D'}, NULL, "Run the export in the real runtime, for its accuracy and speed", deploy},
    {{'T'}, NULL, "Switch to another target, keeping the edits", ask_target},
    {{'e'}, "Export", "Export the config or the quantized model", open_export, .urgency = 2},
    {{'?'}, NULL, "Show or hide this help", toggle_help},
    {{'q'}, NULL, "Quit; the next start resumes here", quit},
    {{0}},
};

const QsKeyGroup qs_keys_everywhere = {"Everywhere", everywhere};
