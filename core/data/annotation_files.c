/* YOLO's text files, mask images and transcripts. */
#include "core/data/annotations.h"
#include "core/data/image.h"
#include "core/data/lines.h"
#include "core/data/source.h"

#include <math.h>
#include <string.h>

/* The sample's file in the folder, in the same subfolder or else at the top; or NULL. */
static char *file_of(const char *folder, const QsSample *sample, const char *extension)
{
    g_autofree char *stem = qs_annotation_stem(sample->name), *base = g_path_get_basename(stem);
    g_autofree char *upper = g_ascii_strup(extension, -1);
    for (int form = 0; form < 4; form++) {
        g_autofree char *path =
            g_strconcat(folder, "/", form < 2 ? stem : base, form % 2 ? upper : extension, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* Only a crop or a letterbox depends on it, so otherwise no image is read. */
static bool find_size(const QsDatasetSource *source, const QsSample *sample, QsShape *size,
                      GError **error)
{
    *size = (QsShape){2, {1, 1}};
    if (!source->image.port || source->image.preprocess.resize == QS_RESIZE_STRETCH)
        return true;
    for (guint i = 0; i < source->files->len; i++) {
        const QsSampleFile *file = source->files->pdata[i];
        if (file->arrays || !g_str_equal(file->listed->name, sample->name))
            continue;
        g_autofree char *bytes = NULL;
        size_t length;
        if (!g_file_get_contents(file->listed->path, &bytes, &length, error))
            return false;
        g_autoptr(QsTensor) image = qs_image_decode((uint8_t *)bytes, length, error);
        if (image)
            *size = image->shape;
        return image != NULL;
    }
    return true;
}

/* The least box around the points of an outline. */
static QsBox box_around(const double *points, guint count)
{
    QsBox box = {.left = 1, .top = 1};
    for (const double *point = points; point < points + 2 * (size_t)count; point += 2)
        box = (QsBox){.left = fminf(box.left, (float)point[0]),
                      .top = fminf(box.top, (float)point[1]),
                      .right = fmaxf(box.right, (float)point[0]),
                      .bottom = fmaxf(box.bottom, (float)point[1])};
    return box;
}

static bool parse_yolo_line(const char *line, int classes, QsBox *box, GError **error)
{
    /* Tools round a box's edge to just past the image's. */
    const double most_share = 1.01;
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(double));
    bool valid = true;
    for (char *end = (char *)line; valid && *end;) {
        const char *start = end;
        double number = g_ascii_strtod(start, &end);
        valid =
            end != start && number >= 0 &&
            (numbers->len ? number <= most_share : number <= G_MAXINT && number == floor(number));
        g_array_append_val(numbers, number);
    }
    if (!valid || numbers->len < 5 || numbers->len % 2 == 0)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it must be a class, and a box's centre and size as four shares of the "
                       "image, or the points of an outline");
    const double *fields = (double *)numbers->data;
    *box = numbers->len > 5 ? box_around(fields + 1, numbers->len / 2)
                            : (QsBox){.left = (float)(fields[1] - fields[3] / 2),
                                      .top = (float)(fields[2] - fields[4] / 2),
                                      .right = (float)(fields[1] + fields[3] / 2),
                                      .bottom = (float)(fields[2] + fields[4] / 2)};
    box->class = (int)fields[0];
    return classes == 0 || box->class < classes ||
           qs_fail(error, QS_ERROR_INVALID, "class %d is none of the model's %d; they count from 0",
                   box->class, classes);
}

static bool read_yolo(const char *path, const QsDataset *dataset, const QsSample *sample,
                      int classes, GArray *boxes, GError **error)
{
    QsShape size;
    g_auto(GStrv) lines = qs_lines_read(path, error);
    if (!lines || !find_size(dataset->source, sample, &size, error))
        return false;
    for (int i = 0; lines[i]; i++) {
        QsBox box;
        if (!*lines[i])
            continue;
        if (!parse_yolo_line(lines[i], classes, &box, error)) {
            g_prefix_error(error, "%s, line %d: ", path, i + 1);
            return false;
        }
        if (qs_box_fit(&box, dataset->source, size.dims[0], size.dims[1]))
            g_array_append_val(boxes, box);
    }
    return true;
}

/* As in YOLO's own tools, an image without a file has nothing in it. */
QsAnnotations *qs_annotations_of_yolo(const char *folder, const QsDataset *dataset, int classes,
                                      GError **error)
{
    g_autoptr(QsAnnotations) annotations = qs_annotations_new(dataset, error);
    bool any = false;
    for (int i = 0; annotations && i < dataset->count; i++) {
        const QsSample *sample = &dataset->samples[i];
        g_autofree char *path = file_of(folder, sample, ".txt");
        g_autoptr(GArray) boxes = g_array_new(false, false, sizeof(QsBox));
        if (path && !read_yolo(path, dataset, sample, classes, boxes, error))
            return NULL;
        qs_annotations_put(annotations, sample, (QsAnnotation){.boxes = g_steal_pointer(&boxes)});
        any |= path != NULL;
    }
    if (annotations && !any)
        qs_error_set(error, QS_ERROR_INVALID,
                     "it holds no .txt file that is named like a sample, such as %s",
                     dataset->samples->name);
    return any ? g_steal_pointer(&annotations) : NULL;
}

QsAnnotations *qs_annotations_of_masks(const char *folder, const QsDataset *dataset, GError **error)
{
    g_autoptr(QsAnnotations) annotations = qs_annotations_new(dataset, error);
    for (int i = 0; annotations && i < dataset->count; i++) {
        const QsSample *sample = &dataset->samples[i];
        QsAnnotation mask = {.mask_path = file_of(folder, sample, ".png"),
                             .source = dataset->source};
        if (!mask.mask_path) {
            qs_error_set(error, QS_ERROR_INVALID,
                         "sample %s has no mask; give a folder with a .png named like each sample",
                         sample->name);
            return NULL;
        }
        qs_annotations_put(annotations, sample, mask);
    }
    return g_steal_pointer(&annotations);
}

/* The pixel under the middle of one of count cells, or QS_NONE in the padding. */
static int64_t nearest_pixel(int64_t cell, int64_t count, double start, double span, int64_t pixels)
{
    double share = (((double)cell + 0.5) / (double)count - start) / span;
    return share >= 0 && share < 1 ? (int64_t)(share * (double)pixels) : QS_NONE;
}

static QsTensor *read_mask(const QsAnnotation *annotation, int64_t height, int64_t width, int most,
                           GError **error)
{
    enum { IGNORED = 255 };
    g_autofree char *bytes = NULL;
    size_t size;
    if (!g_file_get_contents(annotation->mask_path, &bytes, &size, error))
        return NULL;
    g_autoptr(QsTensor) image = qs_png_decode_numbers((uint8_t *)bytes, size, error);
    g_autoptr(QsTensor) mask =
        image ? qs_tensor_new(QS_INT32, &(QsShape){2, {height, width}}, error) : NULL;
    if (!mask)
        return NULL;
    const int64_t *dims = image->shape.dims;
    QsImageFit fit = qs_image_input_fit(&annotation->source->image, dims[0], dims[1]);
    /* Of two classes, the second may be saved as white. */
    bool is_black_and_white = most == 1;
    for (int64_t at = 0; is_black_and_white && at < image->count; at++)
        is_black_and_white = qs_tensor_int_at(image, at) != 1;
    for (int64_t i = 0; i < mask->count; i++) {
        int64_t y = nearest_pixel(i / width, height, fit.top, fit.height, dims[0]);
        int64_t x = nearest_pixel(i % width, width, fit.left, fit.width, dims[1]);
        int64_t at = (y * dims[1] + x) * dims[2];
        int64_t class = y == QS_NONE || x == QS_NONE ? QS_NONE : qs_tensor_int_at(image, at);
        for (int channel = 1; class != QS_NONE && channel < dims[2]; channel++)
            if (qs_tensor_int_at(image, at + channel) != class) {
                qs_error_set(error, QS_ERROR_INVALID,
                             "it is in colour; save the classes as gray levels or palette indices");
                return NULL;
            }
        if (class == IGNORED && is_black_and_white)
            class = 1;
        if (class > most && class != IGNORED) {
            qs_error_set(error, QS_ERROR_INVALID, "it has class %d, but the model's last is %d",
                         (int)class, most);
            return NULL;
        }
        ((int32_t *)mask->data)[i] = class > most ? QS_NONE : (int32_t) class;
    }
    return g_steal_pointer(&mask);
}

QsTensor *qs_annotation_mask(const QsAnnotation *annotation, int64_t height, int64_t width,
                             int most, GError **error)
{
    QsTensor *mask = read_mask(annotation, height, width, most, error);
    if (!mask)
        g_prefix_error(error, "mask %s: ", annotation->mask_path);
    return mask;
}

/* Takes off the quotes that a spreadsheet puts round a field. */
static char *unquoted(char *field)
{
    size_t length = strlen(g_strstrip(field));
    if (length < 2 || field[0] != '"' || field[length - 1] != '"')
        return field;
    char *to = field;
    for (size_t from = 1; from < length - 1;
         from += 1 + (field[from] == '"' && field[from + 1] == '"'))
        *to++ = field[from];
    *to = '\0';
    return field;
}

/* How many cells stand between the name and the text: as many as in a header that names the text,
 * or else all but the last, where the separator is none that a text would hold. */
static int cells_before_text(char **lines, char separator)
{
    while (*lines && !strchr(*lines, separator))
        lines++;
    g_auto(GStrv) cells = g_strsplit(*lines ? *lines : "", (char[]){separator, '\0'}, -1);
    int count = (int)g_strv_length(cells);
    for (int i = 1; separator != ' ' && i < count; i++)
        if (g_regex_match_simple("^(text|sentence|transcript(ion)?)$", unquoted(cells[i]),
                                 G_REGEX_CASELESS, 0))
            return i - 1;
    return strchr("\t|", separator) ? MAX(count - 2, 0) : 0;
}

/* rest is what follows the name. */
static char *text_in(char *rest, char separator, int skipped)
{
    for (; skipped > 0 && strchr(rest, separator); skipped--)
        rest = strchr(rest, separator) + 1;
    char *end = strchr("\t|", separator) ? strchr(rest, separator) : NULL;
    if (end)
        *end = '\0';
    return unquoted(rest);
}

/* Each line is a name, a separator and the text. The separator is the first that fits all samples.
 */
QsAnnotations *qs_annotations_of_transcripts(const char *path, const QsDataset *dataset,
                                             GError **error)
{
    g_auto(GStrv) lines = qs_lines_read(path, error);
    int furthest = 0;
    for (const char *separator = "\t|,; "; lines && *separator; separator++) {
        g_auto(GStrv) cut = g_strdupv(lines);
        g_autoptr(GHashTable) texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        int skipped = cells_before_text(lines, *separator);
        for (char **line = cut; *line; line++) {
            char *end = strchr(*line, *separator);
            if (end)
                *end = '\0';
            /* A bare name has an empty text, unless the line is only cut at the wrong place. */
            if (end || !strpbrk(*line, "\t|,; "))
                qs_annotation_enter(texts, unquoted(*line),
                                    end ? text_in(end + 1, *separator, skipped) : "");
        }
        int found = 0;
        while (found < dataset->count && qs_annotation_look_up(texts, &dataset->samples[found]))
            found++;
        furthest = MAX(furthest, found);
        if (found < dataset->count)
            continue;
        QsAnnotations *annotations = qs_annotations_new(dataset, error);
        for (int i = 0; annotations && i < dataset->count; i++)
            qs_annotations_put(annotations, &dataset->samples[i],
                               (QsAnnotation){.text = g_strdup(qs_annotation_look_up(
                                                  texts, &dataset->samples[i]))});
        return annotations;
    }
    if (lines)
        qs_error_set(error, QS_ERROR_INVALID,
                     "sample %s has no transcript, or more than one; give it a line of its name, a "
                     "tab and the text",
                     dataset->samples[furthest].name);
    return NULL;
}
