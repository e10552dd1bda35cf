#include "app/interface/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
enum { ENDING_COUNT = 4 };

/* A handler has no other way to reach its state. */
static const QsMailbox *_Atomic listener;
static atomic_bool arrived[NSIG];
static struct sigaction previous[G_N_ELEMENTS(numbers)];

static void note(int number)
{
    int saved = errno;
    arrived[number] = true;
    qs_mailbox_wake(listener);
    errno = saved;
}

void qs_signals_catch(const QsMailbox *mailbox)
{
    listener = mailbox;
    struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (sigaction(numbers[i], NULL, &previous[i]) == 0 && previous[i].sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

/* Hang-up is ignored from here on: a closing terminal sends it twice, and the saves must still
 * finish. */
void qs_signals_restore(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaction(numbers[i],
                  numbers[i] == SIGHUP ? &(struct sigaction){.sa_handler = SIG_IGN} : &previous[i],
                  NULL);
}

void qs_signals_fill(sigset_t *set)
{
    sigemptyset(set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(set, numbers[i]);
}

int qs_signals_ending(void)
{
    for (int i = 0; i < ENDING_COUNT; i++)
        if (arrived[numbers[i]])
            return numbers[i];
    return 0;
}

bool qs_signals_take(int number)
{
    return atomic_exchange(&arrived[number], false);
}

void qs_signals_suspend(void)
{
    struct sigaction ours;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    (void)raise(SIGTSTP);
    sigaction(SIGTSTP, &ours, NULL);
}
