/* The event loop: it sleeps until a key, a letter or a signal arrives, and then draws one frame. */
#include "app/console.h"
#include "app/interface/session.h"
#include "app/interface/signals.h"
#include "app/out_of_memory.h"
#include "views/screens/chooser.h"
#include "views/term/terminal.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

/* So that a paste or a held key cannot keep the screen from updating. */
#define MOST_KEYS_PER_FRAME 64

/* Returns whether more may be waiting. */
static bool read_keys(QsSession *session, QsTerminal *terminal)
{
    QsInput input;
    for (int count = 0; count < MOST_KEYS_PER_FRAME; count++) {
        if (session->quitting || !qs_terminal_read(terminal, &input))
            return false;
        if (input.key == QS_CONTROL('L'))
            qs_terminal_release(terminal);
        else
            qs_ui_press(session->ui, input);
    }
    return true;
}

static void obey_signals(QsTerminal *terminal)
{
    if (qs_signals_take(SIGTSTP)) {
        qs_terminal_release(terminal);
        qs_signals_suspend();
    }
    if (qs_signals_take(SIGCONT))
        qs_terminal_release(terminal);
}

static void run_loop(QsSession *session, QsTerminal *terminal)
{
    struct pollfd sources[] = {{qs_terminal_descriptor(terminal), POLLIN},
                               {qs_mailbox_descriptor(session->mailbox), POLLIN}};
    QsWants wants = {.layer = QS_NONE};
    for (bool has_keys = false; !session->quitting && !qs_signals_ending();) {
        /* Before drawing too, so that the work on an edit starts at once. */
        qs_session_schedule(session, (QsWants){.layer = wants.layer,
                                               .detail_first = wants.detail_first,
                                               .sample_views = wants.sample_views});
        g_autoptr(QsCanvas) canvas = qs_terminal_new_canvas(terminal);
        wants = qs_ui_draw(session->ui, canvas);
        qs_terminal_show(terminal, canvas);
        qs_session_schedule(session, wants);

        poll(sources, G_N_ELEMENTS(sources), has_keys ? 0 : -1);
        qs_mailbox_deliver(session->mailbox);
        if (qs_signals_ending() || sources[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            return;
        has_keys = read_keys(session, terminal);
        obey_signals(terminal);
    }
}

static bool run_session(QsSession *session, QsTerminal *terminal, GError **error)
{
    qs_out_of_memory_before((GDestroyNotify)qs_terminal_release, terminal);
    run_loop(session, terminal);
    qs_out_of_memory_before(NULL, NULL);
    qs_terminal_close(terminal);
    qs_signals_restore();
    if (session->scene.export_state == QS_EXPORT_RUNNING)
        qs_console_say("finishing the export");
    qs_session_finish(session);
    for (guint i = 0; i < session->scene.notes->len; i++)
        qs_console_say("note: %s", (char *)session->scene.notes->pdata[i]);
    if (session->scene.export_command)
        printf("To repeat the last export:\n%s\n", session->scene.export_command);
    if (!session->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&session->error));
    return false;
}

/* With the signals caught, and *mailbox for them to ring. */
static QsTerminal *take_terminal(bool mouse, QsMailbox **mailbox, GError **error)
{
    if (!(*mailbox = qs_mailbox_new(error)))
        return NULL;
    qs_signals_catch(*mailbox);
    QsTerminal *terminal = qs_terminal_open(mouse, error);
    if (!terminal) {
        qs_signals_restore();
        qs_mailbox_free(*mailbox);
    }
    return terminal;
}

/* Dying of the signal lets a calling script stop too. */
static void pass_on_ending(void)
{
    if (qs_signals_ending() && signal(qs_signals_ending(), SIG_DFL) != SIG_ERR)
        (void)raise(qs_signals_ending());
}

bool qs_interface_run(QsStudy *study, const QsConfig *start, const QsInterfaceOptions *options,
                      GError **error)
{
    QsMailbox *mailbox;
    QsTerminal *terminal = take_terminal(options->mouse, &mailbox, error);
    if (!terminal)
        return false;
    QsSession *session = qs_session_new(study, start, options, mailbox);
    bool succeeded = run_session(session, terminal, error);
    qs_session_free(session);
    qs_mailbox_free(mailbox);
    pass_on_ending();
    return succeeded;
}

bool qs_interface_choose(const char *model_name, const QsCandidates *candidates, bool mouse,
                         int *chosen, GError **error)
{
    QsMailbox *mailbox;
    QsTerminal *terminal = take_terminal(mouse, &mailbox, error);
    if (!terminal)
        return false;
    struct pollfd sources[] = {{qs_terminal_descriptor(terminal), POLLIN},
                               {qs_mailbox_descriptor(mailbox), POLLIN}};
    QsChooser chooser = {.model_name = model_name, .candidates = candidates};
    while (chooser.state == QS_CHOOSING) {
        g_autoptr(QsCanvas) canvas = qs_terminal_new_canvas(terminal);
        qs_chooser_draw(&chooser, canvas);
        qs_terminal_show(terminal, canvas);
        poll(sources, G_N_ELEMENTS(sources), -1);
        qs_mailbox_deliver(mailbox);
        if (qs_signals_ending() || sources[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            break;
        for (QsInput input; chooser.state == QS_CHOOSING && qs_terminal_read(terminal, &input);)
            qs_chooser_press(&chooser, input);
        obey_signals(terminal);
    }
    qs_terminal_close(terminal);
    qs_signals_restore();
    qs_mailbox_free(mailbox);
    pass_on_ending();
    *chosen = chooser.state == QS_CHOSEN ? chooser.cursor.index : QS_NONE;
    return true;
}
