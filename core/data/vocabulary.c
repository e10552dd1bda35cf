/* The characters of a CTC model's classes. */
#include "core/data/annotations.h"
#include "core/data/lines.h"

#include <cJSON.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

/* Tokens such as <pad> or [UNK] say nothing, and SentencePiece has a sign for the space. */
static char *text_of_token(const char *token)
{
    if (g_regex_match_simple("^(</?s>|<.{3,}>|\\[.{3,}\\])$", token, G_REGEX_RAW, 0))
        return g_strdup("");
    g_autofree char *valid = g_utf8_make_valid(token, -1);
    GString *text = g_string_new(valid);
    g_string_replace(text, "▁", " ", 0);
    return g_string_free(text, false);
}

/* As Hugging Face saves it, where "|" is the space. */
static char **words_of_json(const char *text, GError **error)
{
    g_autoptr(cJSON) root = cJSON_Parse(text);
    if (!root) {
        qs_error_set(error, QS_ERROR_INVALID, "it is not valid JSON");
        return NULL;
    }
    int count = cJSON_GetArraySize(root);
    g_auto(GStrv) words = g_new0(char *, count + 1);
    g_autofree const char **tokens = g_new0(const char *, count + 1);
    for (const cJSON *item = root->child; item; item = item->next)
        if (cJSON_IsNumber(item) && item->valueint >= 0 && item->valueint < count)
            tokens[item->valueint] = item->string;
    for (int i = 0; i < count; i++) {
        if (!tokens[i]) {
            qs_error_set(error, QS_ERROR_INVALID, "it gives no text the number %d", i);
            return NULL;
        }
        words[i] = text_of_token(g_str_equal(tokens[i], "|") ? " " : tokens[i]);
    }
    return g_steal_pointer(&words);
}

/* Where the line's own number starts, if it ends in that as the lines of a tokens.txt do. */
static char *own_number(char *line, guint index)
{
    g_autofree char *number = g_strdup_printf("%u", index);
    char *start = line + strlen(line) - MIN(strlen(number), strlen(line));
    return g_str_equal(start, number) && start > line && g_ascii_isspace(start[-1]) ? start : NULL;
}

/* A line with nothing visible is the space, but empty lines at the end are no classes. */
static char **words_of_lines(const char *text)
{
    char **words = g_strsplit(text, "\n", -1);
    guint count = g_strv_length(words);
    for (; count > 0 && !*words[count - 1]; count--)
        g_clear_pointer(&words[count - 1], g_free);
    bool are_numbered = true;
    for (guint i = 0; i < count; i++)
        are_numbered &= own_number(g_strchomp(words[i]), i) != NULL;
    for (guint i = 0; i < count; i++) {
        g_autofree char *line = words[i];
        if (are_numbered)
            *own_number(line, i) = '\0';
        words[i] = text_of_token(*g_strstrip(line) ? line : " ");
    }
    return words;
}

char **qs_vocabulary_read(const char *path, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(path, -1), *text = qs_text_read(path, error);
    char **words = !text                              ? NULL
                   : g_str_has_suffix(lower, ".json") ? words_of_json(text, error)
                                                      : words_of_lines(text);
    if (!words)
        g_prefix_error(error, "vocabulary %s: ", path);
    return words;
}
