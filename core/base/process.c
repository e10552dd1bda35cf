#include "core/base/process.h"

#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 1 << 20, /* bytes; a fused kernel may list thousands of nodes */
    KEPT_LOG = 300,         /* bytes; enough for the last line of a traceback */
    POLL_MS = 20,           /* between looks at cancellation and at the process */
    GRACE_MS = 1000,        /* for a script to tidy up after its input ends */
};

struct QsProcess {
    GPid pid;
    int input;
    struct pollfd pipes[2]; /* its standard output and error; -1 once they have ended */
    GString *texts[2];      /* what is unread of the first, and the end of the second */
};

/* So that a script's children end with it, and Ctrl-C reaches only qscope. */
static void lead_group(G_GNUC_UNUSED void *user)
{
    (void)setpgid(0, 0);
    (void)signal(SIGPIPE, SIG_DFL);
}

QsProcess *qs_process_start(char **argv, GError **error)
{
    QsProcess process = {.pipes = {{.events = POLLIN}, {.events = POLLIN}}};
    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                                  lead_group, NULL, &process.pid, &process.input,
                                  &process.pipes[0].fd, &process.pipes[1].fd, error))
        return NULL;
    (void)g_unix_set_fd_nonblocking(process.input, true, NULL);
    process.texts[0] = g_string_new(NULL);
    process.texts[1] = g_string_new(NULL);
    return g_memdup2(&process, sizeof process);
}

/* Leaves it unreaped, so that its number still names its group. */
static bool has_ended(const QsProcess *process, siginfo_t *end)
{
    *end = (siginfo_t){0};
    return waitid(P_PID, process->pid, end, WEXITED | WNOHANG | WNOWAIT) != 0 || end->si_pid != 0;
}

/* Returns whether a pipe had anything to tell. */
static bool take_output(QsProcess *process, int wait_ms)
{
    if (poll(process->pipes, G_N_ELEMENTS(process->pipes), wait_ms) <= 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(process->pipes); i++) {
        if (!process->pipes[i].revents)
            continue;
        char bytes[BUFSIZ];
        ssize_t size = read(process->pipes[i].fd, bytes, sizeof bytes);
        if (size > 0) {
            g_string_append_len(process->texts[i], bytes, size);
        } else {
            (void)close(process->pipes[i].fd);
            process->pipes[i].fd = -1;
        }
    }
    GString *log = process->texts[1];
    g_string_erase(log, 0, MAX(0, (gssize)log->len - KEPT_LOG));
    return true;
}

void qs_process_free(QsProcess *process)
{
    if (process->input >= 0)
        (void)close(process->input);
    siginfo_t end;
    gint64 deadline = g_get_monotonic_time() + GRACE_MS * G_TIME_SPAN_MILLISECOND;
    while (!has_ended(process, &end) && g_get_monotonic_time() < deadline) {
        take_output(process, POLL_MS);
        g_string_truncate(process->texts[0], 0);
    }
    (void)kill(-process->pid, SIGKILL);
    (void)waitpid(process->pid, NULL, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(process->pipes); i++) {
        if (process->pipes[i].fd >= 0)
            (void)close(process->pipes[i].fd);
        g_string_free(process->texts[i], true);
    }
    g_free(process);
}

void qs_process_send(QsProcess *process, const char *line)
{
    (void)dprintf(process->input, "%s\n", line);
}

static char *fail_with_log(const QsProcess *process, QsErrorCode code, const char *what,
                           GError **error)
{
    g_autofree char *log = g_strstrip(g_strdup(process->texts[1]->str));
    const char *last_break = strrchr(log, '\n');
    qs_error_set(error, code, "%s%s%s", what, *log ? ", after printing: " : "",
                 last_break ? last_break + 1 : log);
    return NULL;
}

static char *fail_with_end(const QsProcess *process, const siginfo_t *end, GError **error)
{
    g_autofree char *what = end->si_code == CLD_EXITED
                                ? g_strdup_printf("it ended with status %d", end->si_status)
                                : g_strdup_printf("it crashed (%s)", g_strsignal(end->si_status));
    return fail_with_log(process, QS_ERROR_IO, what, error);
}

char *qs_process_last_line(QsProcess *process, const QsProgress *progress, GError **error)
{
    (void)close(process->input);
    process->input = -1;
    GString *printed = process->texts[0];
    while (qs_progress_check(progress, error)) {
        g_string_erase(printed, 0, MAX(0, (gssize)printed->len - KEPT_LOG));
        siginfo_t end;
        bool ended = has_ended(process, &end);
        if (take_output(process, ended ? 0 : POLL_MS) || !ended)
            continue;
        if (end.si_code != CLD_EXITED || end.si_status != 0)
            return fail_with_end(process, &end, error);
        g_autofree char *text = g_strchomp(g_utf8_make_valid(printed->str, (gssize)printed->len));
        const char *last_break = strrchr(text, '\n');
        return g_strchug(g_strdup(last_break ? last_break + 1 : text));
    }
    return NULL;
}

char *qs_process_read(QsProcess *process, gint64 deadline, const QsProgress *progress,
                      GError **error)
{
    GString *unread = process->texts[0];
    while (qs_progress_check(progress, error)) {
        if (g_get_monotonic_time() > deadline)
            return fail_with_log(process, QS_ERROR_LIMIT, "it gave no answer", error);
        const char *line_end = memchr(unread->str, '\n', unread->len);
        if (line_end) {
            char *line = g_strndup(unread->str, line_end - unread->str);
            g_string_erase(unread, 0, line_end + 1 - unread->str);
            return g_strchomp(line);
        }
        if (unread->len > LONGEST_LINE)
            return fail_with_log(process, QS_ERROR_INVALID, "it prints a line without end", error);
        siginfo_t end;
        bool ended = has_ended(process, &end);
        if (!take_output(process, ended ? 0 : POLL_MS) && ended)
            return fail_with_end(process, &end, error);
    }
    return NULL;
}
