#include "app/arguments.h"

#include "app/output.h"
#include "core/base/suggest.h"

void qs_arguments_free(QsArguments *arguments)
{
    if (!arguments)
        return;
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++)
        g_strfreev(arguments->values[id]);
    g_strfreev(arguments->operands);
    g_free(arguments);
}

bool qs_arguments_has(const QsArguments *arguments, QsOptionId option)
{
    return arguments->flags[option] || arguments->values[option];
}

bool qs_arguments_has_any(const QsArguments *arguments, QsOptionSet options)
{
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++)
        if ((options & QS_OPTION_BIT(id)) && qs_arguments_has(arguments, id))
            return true;
    return false;
}

bool qs_arguments_need(const QsArguments *arguments, QsOptionId option, bool is_met,
                       const char *condition, GError **error)
{
    return is_met || !qs_arguments_has(arguments, option) ||
           qs_fail(error, QS_ERROR_INVALID, "--%s needs %s", qs_option_at(option)->name, condition);
}

const char *qs_arguments_text(const QsArguments *arguments, QsOptionId option)
{
    char **values = arguments->values[option];
    return values ? values[g_strv_length(values) - 1] : NULL;
}

int qs_arguments_choice(const QsArguments *arguments, QsOptionId option, int fallback)
{
    const char *text = qs_arguments_text(arguments, option);
    g_auto(GStrv) choices = qs_command_choices(arguments->command, option);
    for (int index = 0; text && choices[index]; index++)
        if (g_ascii_strcasecmp(text, choices[index]) == 0)
            return index;
    return fallback;
}

bool qs_arguments_want_json(const QsArguments *arguments)
{
    const char *output = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    return qs_arguments_choice(arguments, QS_OPTION_FORMAT,
                               output && qs_output_has_extension(output, ".json"));
}

/* GOption would take "--lossy=false" for "--lossy". */
static bool check_flags_are_bare(char *const *words, GError **error)
{
    for (; *words && !g_str_equal(*words, "--"); words++) {
        for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++) {
            g_autofree char *prefix = g_strdup_printf("--%s=", qs_option_at(id)->name);
            if (!qs_option_at(id)->value && g_str_has_prefix(*words, prefix))
                return qs_fail(error, QS_ERROR_INVALID, "--%s takes no value",
                               qs_option_at(id)->name);
        }
    }
    return true;
}

/* Removes the known options from words. Values are taken as file names, since GOption then leaves
 * their bytes alone in every locale. */
static bool take_options(QsArguments *arguments, char ***words, GError **error)
{
    GOptionEntry entries[QS_OPTION_COUNT + 1] = {0};
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++) {
        const QsOption *option = qs_option_at(id);
        entries[id] = (GOptionEntry){
            .long_name = option->name,
            .short_name = option->letter,
            .arg = option->value ? G_OPTION_ARG_FILENAME_ARRAY : G_OPTION_ARG_NONE,
            .arg_data = option->value ? (void *)&arguments->values[id] : &arguments->flags[id],
        };
    }
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_ignore_unknown_options(context, true);
    g_option_context_add_main_entries(context, entries, NULL);
    return g_option_context_parse_strv(context, words, error);
}

/* Returns the first unknown option among the words, or NULL. */
static const char *take_operands(QsArguments *arguments, char *const *words)
{
    const char *unknown = NULL;
    arguments->command = qs_command_at(0);
    for (int index = 1; *words && qs_command_at(index); index++)
        if (g_str_equal(*words, qs_command_at(index)->name))
            arguments->command = qs_command_at(index);
    words += *arguments->command->name != '\0';

    g_autoptr(GStrvBuilder) operands = g_strv_builder_new();
    for (bool past_options = false; *words; words++) {
        if (past_options || (*words)[0] != '-' || (*words)[1] == '\0')
            g_strv_builder_add(operands, *words);
        else if (g_str_equal(*words, "--"))
            past_options = true;
        else if (!unknown)
            unknown = *words;
    }
    arguments->operands = g_strv_builder_end(operands);
    arguments->operand_count = (int)g_strv_length(arguments->operands);
    return unknown;
}

static bool refuse_unknown_option(const QsCommand *command, const char *word, GError **error)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++)
        if (qs_command_takes(command, id))
            g_ptr_array_add(known, g_strconcat("--", qs_option_at(id)->name, NULL));
    g_autofree char *hint = qs_suggest(name, (const char *const *)known->pdata, (int)known->len);
    return qs_fail(error, QS_ERROR_INVALID, "unknown option %s%s", name,
                   *hint ? hint : "; --help lists the options");
}

static bool refuse_foreign_option(const QsCommand *command, QsOptionId option, GError **error)
{
    g_autoptr(GString) owners = g_string_new(NULL);
    for (int index = 0; qs_command_at(index); index++)
        if (qs_command_takes(qs_command_at(index), option))
            g_string_append_printf(owners, "%s%s", owners->len ? ", " : "",
                                   index ? qs_command_at(index)->name : "the terminal interface");
    return qs_fail(error, QS_ERROR_INVALID, "--%s is not an option of %s, only of %s",
                   qs_option_at(option)->name,
                   *command->name ? command->name : "the terminal interface", owners->str);
}

static bool check_option(const QsArguments *arguments, QsOptionId id, GError **error)
{
    const QsCommand *command = arguments->command;
    const QsOption *option = qs_option_at(id);
    if (!qs_arguments_has(arguments, id))
        return !(command->required & QS_OPTION_BIT(id)) ||
               qs_fail(error, QS_ERROR_INVALID, "%s needs --%s %s", command->name, option->name,
                       option->value);
    if (!qs_command_takes(command, id))
        return refuse_foreign_option(command, id, error);
    for (char **value = arguments->values[id]; value && *value; value++)
        if (**value == '\0')
            return qs_fail(error, QS_ERROR_INVALID, "--%s needs a value", option->name);

    g_auto(GStrv) choices = qs_command_choices(command, id);
    if (!choices)
        return true;
    int choice = qs_arguments_choice(arguments, id, -1);
    if (choice < 0) {
        g_autofree char *allowed = g_strjoinv(", ", choices);
        return qs_fail(error, QS_ERROR_INVALID, "--%s is '%s', but must be one of %s", option->name,
                       qs_arguments_text(arguments, id), allowed);
    }
    /* From here on the value is spelt as in the table. */
    char *value = arguments->values[id][g_strv_length(arguments->values[id]) - 1];
    g_strlcpy(value, choices[choice], strlen(value) + 1);
    return true;
}

/* A first word that is no file and looks like no path was probably meant as a command. */
static bool check_command(const QsArguments *arguments, GError **error)
{
    const char *word = arguments->operands[0];
    if (*arguments->command->name || !word || strpbrk(word, "./") ||
        g_file_test(word, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (int index = 1; qs_command_at(index); index++)
        g_ptr_array_add(known, (void *)qs_command_at(index)->name);
    g_autofree char *hint = qs_suggest(word, (const char *const *)known->pdata, (int)known->len);
    return qs_fail(error, QS_ERROR_INVALID, "'%s' is neither a command nor a file%s", word,
                   *hint ? hint : "; qscope --help lists the commands");
}

static bool check_operands(const QsArguments *arguments, GError **error)
{
    const QsCommand *command = arguments->command;
    g_autofree char *usage = qs_command_usage(command);
    if (arguments->operand_count < command->min_operands)
        return qs_fail(error, QS_ERROR_INVALID, "too few arguments; usage: %s (see --help)", usage);
    bool takes_set = qs_command_takes(command, QS_OPTION_SAMPLES);
    if (arguments->operand_count > command->max_operands) {
        const char *extra = arguments->operands[command->max_operands];
        bool is_sample = takes_set && g_file_test(extra, G_FILE_TEST_IS_REGULAR);
        return qs_fail(error, QS_ERROR_INVALID, "unexpected argument '%s'%s; usage: %s", extra,
                       is_sample ? " (CALIB is one path, such as the samples' folder)" : "", usage);
    }
    if (takes_set && arguments->operands[1] &&
        qs_output_has_extension(arguments->operands[1], ".onnx") &&
        !qs_output_has_extension(arguments->operands[0], ".onnx"))
        return qs_fail(error, QS_ERROR_INVALID, "the model comes first; usage: %s", usage);
    return true;
}

static bool check_arguments(const QsArguments *arguments, const char *unknown, GError **error)
{
    if (arguments->flags[QS_OPTION_HELP] || arguments->flags[QS_OPTION_VERSION])
        return check_command(arguments, error);
    if (unknown)
        return refuse_unknown_option(arguments->command, unknown, error);
    if (!check_command(arguments, error))
        return false;
    for (QsOptionId id = 0; id < QS_OPTION_COUNT; id++)
        if (!check_option(arguments, id, error))
            return false;
    return check_operands(arguments, error);
}

QsArguments *qs_arguments_parse(char *const *argv, GError **error)
{
    g_autoptr(QsArguments) arguments = g_new0(QsArguments, 1);
    g_auto(GStrv) words = g_strdupv((char **)argv);
    if (!check_flags_are_bare(words, error) || !take_options(arguments, &words, error))
        return NULL;
    const char *unknown = take_operands(arguments, words + 1);
    return check_arguments(arguments, unknown, error) ? g_steal_pointer(&arguments) : NULL;
}
