#include "app/arguments.h"
#include "app/console.h"
#include "app/help.h"
#include "app/out_of_memory.h"
#include "app/output.h"

#include <locale.h>
#include <malloc.h>
#include <signal.h>

/* Activations are freed and allocated again for every layer. Left alone, glibc would map each big
 * one afresh and fault its pages in again. */
static void recycle_big_blocks(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 512 << 20);
    mallopt(M_TOP_PAD, 64 << 20); /* the size of a thread's heaps, which are then never unmapped */
#endif
}

static QsExit dispatch(char *const *argv, GError **error)
{
    g_autoptr(QsArguments) arguments = qs_arguments_parse(argv, error);
    if (!arguments)
        return QS_EXIT_FAILED;
    if (arguments->flags[QS_OPTION_HELP])
        return qs_output_take_text(NULL, qs_help_text(arguments->command), error);
    if (arguments->flags[QS_OPTION_VERSION])
        return qs_output_take_text(NULL, g_strdup("qscope " QS_VERSION "\n"), error);
    return arguments->command->run(arguments, error);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    recycle_big_blocks();
    qs_out_of_memory_catch();
    /* The character set alone: numbers have a point in every locale. */
    (void)setlocale(LC_CTYPE, "");
    /* A closed pipe or a file past its size limit is then an ordinary failed write. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    g_autoptr(GError) error = NULL;
    QsExit status = dispatch(argv, &error);
    if (error) {
        qs_console_say("%s", error->message);
        qs_console_pass_on_interruption();
    }
    return (int)status;
}
