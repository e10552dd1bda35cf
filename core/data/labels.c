#include "core/data/labels.h"

#include "core/data/cells.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { UNKNOWN = -1, AMBIGUOUS = -2 };

typedef struct {
    int sample;    /* or UNKNOWN or AMBIGUOUS */
    size_t length; /* of the end of the path that matched */
} SampleMatch;

typedef struct {
    GHashTable *samples; /* by each end of their paths: the index, or AMBIGUOUS */
    char *const *paths;
    size_t shared; /* the length of the folder that all paths begin with */
    char separator;
    int file_column;
} Table;

int qs_label_parse(const char *text)
{
    g_autofree char *digits = g_strdelimit(g_strdup(text), ",", '.');
    char *end = NULL;
    double number = g_ascii_isdigit(*digits) ? g_ascii_strtod(digits, &end) : -1;
    /* 1,000 and 1.000 may mean a thousand. */
    const char *point = strchr(digits, '.');
    if (point && strlen(point + 1) == 3)
        return QS_NO_LABEL;
    return end && !*end && number <= G_MAXINT && number == floor(number) ? (int)number
                                                                         : QS_NO_LABEL;
}

/* Windows writes backslashes, and macOS writes accents as characters of their own. */
static char *normal_path(const char *path)
{
    g_autofree char *valid = g_utf8_make_valid(path, -1);
    return g_strdelimit(g_utf8_normalize(valid, -1, G_NORMALIZE_NFC), "\\", '/');
}

static const char *shorter_end(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static void index_ends(GHashTable *samples, const char *path, int sample, char *const *paths)
{
    for (const char *end = path; end; end = shorter_end(end)) {
        void *known = NULL;
        int owner = g_hash_table_lookup_extended(samples, end, NULL, &known)
                        ? GPOINTER_TO_INT(known)
                        : sample;
        bool shared = owner == AMBIGUOUS || strcmp(paths[owner], paths[sample]) != 0;
        g_hash_table_insert(samples, g_strdup(end), GINT_TO_POINTER(shared ? AMBIGUOUS : owner));
    }
}

static GHashTable *index_samples(char *const *paths, int count)
{
    GHashTable *samples = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int sample = 0; sample < count; sample++) {
        g_autofree char *path = normal_path(paths[sample]);
        index_ends(samples, path, sample, paths);
        char *dot = strrchr(path, '.');
        if (dot && !strpbrk(dot, "/[")) {
            *dot = '\0';
            index_ends(samples, path, sample, paths);
        }
    }
    return samples;
}

static size_t shared_folder_length(char *const *paths, int count)
{
    size_t length = count ? strlen(paths[0]) : 0;
    for (int sample = 1; sample < count; sample++)
        while (strncmp(paths[0], paths[sample], length) != 0)
            length--;
    while (length > 0 && paths[0][length - 1] != '/')
        length--;
    return length;
}

static int count_folders(const char *path)
{
    int count = 0;
    while ((path = shorter_end(path)))
        count++;
    return count;
}

/* A line may be from before the set was moved, but fox/1.jpg is not about the set's cat/1.jpg. */
static bool is_elsewhere(const Table *table, const char *path, const char *end, int sample)
{
    return sample >= 0 && (size_t)(end - path) > strspn(path, "./") &&
           count_folders(end) < count_folders(table->paths[sample] + table->shared);
}

static SampleMatch find_sample(const Table *table, const char *field)
{
    g_autofree char *path = strlen(field) < PATH_MAX ? normal_path(field) : NULL;
    void *sample = NULL;
    for (const char *end = path; end; end = shorter_end(end))
        if (g_hash_table_lookup_extended(table->samples, end, NULL, &sample))
            return is_elsewhere(table, path, end, GPOINTER_TO_INT(sample))
                       ? (SampleMatch){UNKNOWN}
                       : (SampleMatch){GPOINTER_TO_INT(sample), strlen(end)};
    return (SampleMatch){UNKNOWN};
}

/* A space splits only where it last occurs, since names hold spaces too. */
static GPtrArray *split_fields(const char *line, char separator)
{
    g_autofree char *text = g_strdup(line);
    char *last_space = separator == ' ' ? strrchr(text, ' ') : NULL;
    if (last_space)
        *last_space = '\t';
    g_autoptr(GPtrArray) rows =
        qs_cells_split(text, strlen(text), separator == ' ' ? '\t' : separator);
    return rows->len ? g_ptr_array_ref(rows->pdata[0]) : g_ptr_array_new();
}

/* Takes the separator and column under which the lines name the most samples. Whole names count
 * for more than bare numbers, which may be classes or row numbers. */
static bool choose_form(Table *table, char *const *lines, int count)
{
    enum { COLUMNS = 16 };
    int64_t best = 0;
    for (const char *separator = ",;\t| "; *separator; separator++) {
        int64_t scores[COLUMNS] = {0};
        g_autofree guint16 *named_in = g_new0(guint16, count); /* a bit per column */
        for (char *const *line = lines; *line; line++) {
            g_autoptr(GPtrArray) fields =
                strchr(*line, *separator) ? split_fields(*line, *separator) : NULL;
            for (guint column = 0; fields && column < MIN(fields->len, COLUMNS); column++) {
                int sample = find_sample(table, fields->pdata[column]).sample;
                if (sample == UNKNOWN || (sample >= 0 && named_in[sample] >> column & 1))
                    continue;
                if (sample >= 0)
                    named_in[sample] |= 1U << column;
                scores[column] += qs_label_parse(fields->pdata[column]) == QS_NO_LABEL ? 2 : 1;
            }
        }
        for (int column = 0; column < COLUMNS; column++)
            if (scores[column] > best) {
                best = scores[column];
                table->separator = *separator;
                table->file_column = column;
            }
    }
    return best > 0;
}

/* The column that a header line gives to the class, or UNKNOWN. */
static int titled_column(const Table *table, const GPtrArray *header)
{
    static const char *const titles[] = {"label",  "class_id", "class_index",
                                         "target", "class",    "y"};
    for (size_t title = 0; title < G_N_ELEMENTS(titles); title++)
        for (int column = 0; column < (int)header->len; column++)
            if (column != table->file_column &&
                g_ascii_strcasecmp(header->pdata[column], titles[title]) == 0)
                return column;
    return UNKNOWN;
}

static bool read_label(const Table *table, const GPtrArray *fields, int titled, int *label,
                       GError **error)
{
    int numbers = 0;
    const char *shown = "";
    for (int column = 0; column < (int)fields->len; column++) {
        const char *field = fields->pdata[column];
        if (column == table->file_column || (titled != UNKNOWN && column != titled) || !*field)
            continue;
        shown = field;
        if (qs_label_parse(field) != QS_NO_LABEL) {
            *label = qs_label_parse(field);
            numbers++;
        }
    }
    if (numbers > 1)
        return qs_fail(error, QS_ERROR_INVALID,
                       "several numbers could be the class; put 'label' above the right column");
    if (numbers == 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "the label is '%s', but must be the class's position among the model's "
                       "scores, from 0",
                       shown);
    return true;
}

/* The line that names a sample most fully decides. */
typedef struct {
    int label, line;
    size_t length;
    int rival_line; /* one that is as full and disagrees, or 0 */
} Claim;

static bool read_claims(const Table *table, char *const *lines, Claim *claims, GError **error)
{
    int titled = UNKNOWN;
    for (int line = 1; lines[line - 1]; line++) {
        g_autoptr(GPtrArray) fields = split_fields(lines[line - 1], table->separator);
        if ((int)fields->len <= table->file_column)
            continue;
        const char *name = fields->pdata[table->file_column];
        SampleMatch match = find_sample(table, name);
        if (match.sample == UNKNOWN && titled == UNKNOWN)
            titled = titled_column(table, fields);
        if (match.sample == AMBIGUOUS && !strchr(name, '/') && !strchr(name, '\\'))
            return qs_fail(error, QS_ERROR_INVALID,
                           "line %d: several samples are called %s; give its folder and extension",
                           line, name);
        if (match.sample < 0)
            continue;
        int label = QS_NO_LABEL;
        if (!read_label(table, fields, titled, &label, error)) {
            g_prefix_error(error, "line %d: ", line);
            return false;
        }
        Claim *claim = &claims[match.sample];
        if (match.length > claim->length)
            *claim = (Claim){.label = label, .line = line, .length = match.length};
        else if (match.length == claim->length && label != claim->label)
            claim->rival_line = line;
    }
    return true;
}

int *qs_labels_match(char *const *lines, char *const *paths, int count, GError **error)
{
    g_autoptr(GHashTable) samples = index_samples(paths, count);
    Table table = {
        .samples = samples, .paths = paths, .shared = shared_folder_length(paths, count)};
    g_autofree Claim *claims = g_new0(Claim, count);
    if (choose_form(&table, lines, count) && !read_claims(&table, lines, claims, error))
        return NULL;
    g_autofree int *labels = g_new(int, count);
    for (int sample = 0; sample < count; sample++) {
        /* A list may hold one file twice. */
        int first = find_sample(&table, paths[sample]).sample;
        const Claim *claim = &claims[first < 0 ? sample : first];
        if (claim->rival_line) {
            qs_error_set(error, QS_ERROR_INVALID, "lines %d and %d give different labels to %s",
                         claim->line, claim->rival_line, paths[sample]);
            return NULL;
        }
        labels[sample] = claim->line ? claim->label : QS_NO_LABEL;
    }
    return g_steal_pointer(&labels);
}
