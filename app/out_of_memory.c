#include "app/out_of_memory.h"

#include "app/command.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* What glibc maps to give a thread one more heap. With less to spare, any allocation can fail. */
#define HEAP_STEP_BYTES (128 << 20)

/* A signal handler has no other way to reach its state. */
static void (*_Atomic clean_up_first)(void *user);
static void *_Atomic clean_up_user;

G_GNUC_NORETURN static void refuse(void)
{
    static const char message[] =
        "qscope: out of memory; lower --threads or --memory, or raise the limit (ulimit -v)\n";
    static atomic_flag is_said = ATOMIC_FLAG_INIT;
    /* Threads tend to run out together. The first ends the process. */
    while (atomic_flag_test_and_set(&is_said))
        pause();
    void (*clean_up)(void *) = clean_up_first;
    if (clean_up)
        clean_up(clean_up_user);
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(QS_EXIT_FAILED);
}

/* With memory to spare the crash is a bug, and takes its course. */
static void on_crash(int number)
{
    if (mmap(NULL, HEAP_STEP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
        MAP_FAILED)
        refuse();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message, void *user)
{
    if (strstr(message, "failed to allocate"))
        refuse();
    g_log_default_handler(domain, level, message, user);
}

void qs_out_of_memory_catch(void)
{
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGTRAP};
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++) {
        /* A sanitizer's own handler stays. */
        struct sigaction old;
        if (sigaction(crashes[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash}, NULL);
    }
}

void qs_out_of_memory_before(void (*clean_up)(void *user), void *user)
{
    clean_up_first = NULL;
    clean_up_user = user;
    clean_up_first = clean_up;
}
