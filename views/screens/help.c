/* The keys of the screen that was in view, from the tables that bind them. */
#include "views/screens/page.h"

#define KEYS_WIDTH 15

static void add_entry(QsPage *page, const char *term, const char *meaning)
{
    QsPage same_line = *page;
    QsRect line = qs_page_line(&same_line);
    qs_canvas_write(page->canvas, &line, QS_ACCENT, "  %s", term);
    qs_page_paragraph(page, KEYS_WIDTH, QS_PLAIN, meaning);
}

static void add_group(QsPage *page, const QsKeyGroup *group)
{
    if (group->title)
        qs_page_heading(page, group->title);
    for (const QsBinding *binding = group->bindings; binding->act; binding++) {
        g_autoptr(GString) keys = g_string_new(NULL);
        for (size_t i = 0; i < G_N_ELEMENTS(binding->keys) && binding->keys[i]; i++)
            g_string_append_printf(keys, "%s ", qs_key_label(binding->keys[i]).text);
        add_entry(page, keys->str, binding->help);
    }
}

static void add_screens(QsPage *page)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; qs_screen_numbered(i); i++)
        g_string_append_printf(names, "%s%d %s", i ? ", " : "", i + 1,
                               qs_screen_numbered(i)->title);
    add_entry(page, "digits", names->str);
}

static void add_legend(QsPage *page)
{
    qs_page_heading(page, "Reading the figures: each is an L2 error relative to fp32");
    add_entry(page, "own L2", "This layer alone, on exact inputs: is it hard to quantize?");
    add_entry(page, "total", "At this layer's output: how much has built up by here?");
    add_entry(page, "impact",
              "At the model's output, with only this layer quantized: does it matter?");
    add_entry(page, "~", "Measured before the last edit; a new figure is on its way");
    add_entry(page, "≈", "Estimated from gradients; the worst layers' impacts are measured");
    add_entry(page, "* ● !", "Edited, marked, has a finding");
    add_entry(page, "(fp32)", "Runs in this precision because of its neighbours");
}

static void draw(QsUi *ui, QsCanvas *canvas, QsRect area)
{
    const QsScreen *subject = ui->trail->pdata[ui->trail->len - 2];
    QsPage page = qs_page_begin(ui, canvas, area);
    if (subject->keys[0])
        add_group(&page, subject->keys[0]);
    add_group(&page, &qs_keys_everywhere);
    add_screens(&page);
    if (subject != qs_screen_numbered(0))
        add_group(&page, &qs_keys_back);
    add_legend(&page);
    for (int i = 1; i < QS_MAX_KEY_GROUPS && subject->keys[i]; i++)
        add_group(&page, subject->keys[i]);
    add_group(&page, &qs_keys_moving);
    qs_page_end(ui, &page);
}

static void rewind_page(QsUi *ui)
{
    *(QsScroll *)qs_ui_state(ui, &qs_screen_help) = (QsScroll){0};
}

const QsScreen qs_screen_help = {
    .title = "Help",
    .state_size = sizeof(QsScroll),
    .open = rewind_page,
    .draw = draw,
    .move = qs_page_move,
};
