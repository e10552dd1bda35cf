#include "core/onnx/requantize/requantize.h"
#include "app/arguments.h"
#include "app/console.h"
#include "app/output.h"

static QsExit requantize(const QsArguments *arguments, GError **error)
{
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    QsType type = qs_arguments_choice(arguments, QS_OPTION_TO, 0) == 0 ? QS_UINT8 : QS_INT8;
    g_auto(GStrv) warnings = NULL;
    if (!qs_output_check(path, error) ||
        !qs_output_spares_model_file(path, arguments->operands[0], error) ||
        !qs_onnx_requantize(arguments->operands[0], type, path, &warnings, error))
        return QS_EXIT_FAILED;
    qs_console_say_all("warning", warnings);
    return QS_EXIT_DONE;
}

const QsCommand qs_command_requantize = {
    .name = "requantize",
    .operands = "MODEL",
    .summary = "Change the signedness of a quantized model",
    .details = "Codes and zero points move by 128 together, so the model computes the same.\n"
               "  qscope requantize model.int8.onnx --to uint8 -o model.uint8.onnx",
    .min_operands = 1,
    .max_operands = 1,
    .options = QS_ONE_OPTION(OUTPUT) | QS_ONE_OPTION(TO),
    .required = QS_ONE_OPTION(OUTPUT) | QS_ONE_OPTION(TO),
    .run = requantize,
};
