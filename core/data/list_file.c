/* A text file as a set: a list of paths, a table of features or Polygraphy's JSON. */
#include "core/data/array_json.h"
#include "core/data/labels.h"
#include "core/data/lines.h"
#include "core/data/listing.h"

#include <string.h>

#define SEPARATORS " \t,;|"
#define PROBE_LINES 32 /* more than any titles take */

static bool exists(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) || qs_is_test_data_set(path);
}

/* Relative to the list's folder, the working folder, or the folder val beside a list val.txt. */
static char *resolve(const char *list, const char *name)
{
    g_autofree char *path = g_strdup(name), *folder = g_path_get_dirname(list);
    g_strstrip(g_strdelimit(g_strdelimit(path, "\\", '/'), "\"", ' '));
    if (g_path_is_absolute(path))
        return g_steal_pointer(&path);
    const char *dot = strrchr(list, '.');
    g_autofree char *stem = g_strndup(list, dot ? (size_t)(dot - list) : strlen(list));
    g_autofree char *beside = g_build_filename(folder, path, NULL);
    g_autofree char *inside = g_build_filename(stem, path, NULL);
    return g_strdup(exists(beside)   ? beside
                    : exists(path)   ? path
                    : exists(inside) ? inside
                                     : beside);
}

static QsListed *listed_path(const char *list, const char *path, const char *name)
{
    g_autofree char *resolved = resolve(list, path);
    return qs_listed_new(resolved, name);
}

static bool names_a_file(const char *list, const char *name)
{
    g_autofree char *path = resolve(list, name);
    return exists(path);
}

static void trim_separators(char *text)
{
    for (char *end = text + strlen(text); end > text && strchr(SEPARATORS, end[-1]);)
        *--end = '\0';
}

/* "cat.jpg 281", as in ImageNet's val.txt; else NULL. */
static QsListed *labelled_line(const char *list, const char *line)
{
    g_autofree char *name = g_strdelimit(g_strdup(line), "\"", ' ');
    trim_separators(name);
    char *last = name + strlen(name);
    while (last > name && !strchr(SEPARATORS, last[-1]))
        last--;
    int label = qs_label_parse(last);
    *last = '\0';
    trim_separators(name);
    if (label == QS_NO_LABEL || !(strchr(g_strchug(name), '.') || names_a_file(list, name)))
        return NULL;
    QsListed *file = listed_path(list, name, name);
    file->label = label;
    return file;
}

/* "a:=a0.raw b:=b0.raw" or "a0.raw b0.raw", as in Qualcomm's input_list.txt; else NULL. */
static QsListed *line_of_parts(const char *list, const char *line)
{
    bool named = strstr(line, ":=") != NULL;
    g_auto(GStrv) words = g_regex_split_simple(named ? "\\s++(?=\\S+:=)" : "\\s+", line, 0, 0);
    if (!named && (g_strv_length(words) < 2 || !names_a_file(list, words[0])))
        return NULL;
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(qs_listed_free);
    for (char **word = words; *word; word++) {
        char *sign = strstr(*word, ":=");
        if (sign)
            *sign = '\0';
        if (!words[1])
            return listed_path(list, sign ? sign + 2 : *word, line);
        g_ptr_array_add(parts, listed_path(list, sign ? sign + 2 : *word, sign ? *word : ""));
    }
    return qs_listed_of_parts(g_steal_pointer(&parts), line);
}

/* NULL for a comment or an empty row. Qualcomm's lists name outputs after # or %. */
static QsListed *read_line(const char *list, const char *line)
{
    if (!line[strspn(line, SEPARATORS)] || *line == '#')
        return NULL;
    if (names_a_file(list, line))
        return listed_path(list, line, line);
    if (*line == '%')
        return NULL;
    QsListed *file = labelled_line(list, line);
    file = file ? file : line_of_parts(list, line);
    return file ? file : listed_path(list, line, line);
}

static bool is_table(const char *path, char *const *lines)
{
    const char *last = "";
    for (int index = 0; lines[index]; index++) {
        QsListed *file = index < PROBE_LINES ? read_line(path, lines[index]) : NULL;
        bool found = file && exists(file->path);
        g_clear_pointer(&file, qs_listed_free);
        if (found)
            return false;
        last = strpbrk(lines[index], "0123456789") ? lines[index] : last;
    }
    return qs_has_extension(path, (const char *[]){"csv", "tsv", NULL}) ||
           (*last && strpbrk(last, SEPARATORS) &&
            !last[strspn(last, SEPARATORS "0123456789+-.eE\"")]);
}

/* Above lines with labels, those that have none and name no file are titles or a header. */
static void drop_titles(GPtrArray *files)
{
    for (guint index = 0; index < files->len; index++) {
        const QsListed *file = files->pdata[index];
        bool labelled = file->label != QS_NO_LABEL;
        if (labelled)
            g_ptr_array_remove_range(files, 0, index);
        if (labelled || exists(file->path))
            return;
    }
}

/* A list in which no line names a file is misplaced, or is a text of sentences. */
static bool check_names_a_file(const GPtrArray *files, const char *path, GError **error)
{
    for (guint index = 0; index < files->len; index++) {
        const char *listed = ((const QsListed *)files->pdata[index])->path;
        if (exists(listed))
            return true;
    }
    if (files->len == 0)
        return true;
    g_autofree char *quoted = g_shell_quote(path);
    return qs_fail(
        error, QS_ERROR_INVALID,
        "no line of %s names a file, beside it or in the working folder; the first is "
        "'%.200s'. If these are sentences, make samples of them with: qscope-prepare "
        "MODEL %s --processor HUGGING_FACE_MODEL -o calib (it comes with the pip install)",
        path, ((const QsListed *)files->pdata[0])->name, quoted);
}

static bool add_entries(QsListing *listing, const char *path, const char *text, GError **error)
{
    g_autoptr(GPtrArray) samples = qs_polygraphy_parse(text, error);
    if (!samples) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    g_autofree char *base = g_path_get_basename(path);
    for (guint index = 0; index < samples->len; index++) {
        g_autofree char *name = g_strdup_printf("%s[%u]", base, index);
        QsListed *entry = qs_listed_new(path, name);
        entry->format = QS_FORMAT_ENTRY;
        entry->arrays = g_ptr_array_ref(samples->pdata[index]);
        g_strlcpy(entry->entry, name + strlen(base), sizeof entry->entry);
        g_ptr_array_add(listing->files, entry);
    }
    return true;
}

bool qs_listing_add_text(QsListing *listing, const char *path, const char *text, GError **error)
{
    listing->form = QS_SET_LIST;
    if (qs_has_extension(path, (const char *[]){"json", NULL}))
        return add_entries(listing, path, text, error);
    g_auto(GStrv) lines = qs_text_lines(text);
    if (is_table(path, lines)) {
        g_autofree char *name = g_path_get_basename(path);
        QsListed *table = qs_listed_new(path, name);
        table->format = QS_FORMAT_TABLE;
        table->text = g_strdup(text);
        g_ptr_array_add(listing->files, table);
        listing->form = QS_SET_FILE;
        return true;
    }
    for (char **line = lines; *line; line++) {
        QsListed *file = read_line(path, *line);
        if (file)
            g_ptr_array_add(listing->files, file);
    }
    if (!check_names_a_file(listing->files, path, error))
        return false;
    drop_titles(listing->files);
    return true;
}
