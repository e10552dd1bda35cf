/* Any program that speaks the protocol. */
#include "core/runtime/protocol.h"

/* The words are split as a shell would, but none runs. */
static bool open_command(QsRunner *runner, const char *command, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (g_file_test(command, G_FILE_TEST_IS_REGULAR)) {
        words = g_new0(char *, 2);
        words[0] = g_canonicalize_filename(command, NULL);
    } else if (!g_shell_parse_argv(command, NULL, &words, error)) {
        return false;
    }
    if (qs_protocol_open(runner, words, error))
        return true;
    if (error && (*error)->domain == G_SPAWN_ERROR)
        g_prefix_error(error, "it is not onnxruntime, openvino or a command that can be run: ");
    return false;
}

const QsRuntime qs_runtime_command = {.open = open_command, QS_PROTOCOL_FUNCTIONS};
