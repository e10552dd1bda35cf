#include "core/data/shape_match.h"

#include <string.h>

/* In the order in which they are tried. */
typedef enum { WHOLE, PARTIAL, STACKED_WHOLE, STACKED_PARTIAL } ShapeReading;

static bool parse_shape(const char *text, QsShape *shape)
{
    g_auto(GStrv) parts = g_strsplit_set(text, "xX,", 0);
    for (*shape = (QsShape){0}; parts[shape->rank]; shape->rank++) {
        gint64 length = -1;
        if (shape->rank == QS_MAX_RANK ||
            (strcmp(parts[shape->rank], "?") != 0 &&
             !g_ascii_string_to_signed(parts[shape->rank], 10, 1, G_MAXINT32, &length, NULL)))
            return false;
        shape->dims[shape->rank] = length;
    }
    return shape->rank > 0;
}

static bool narrow_port(QsPort *port, QsShape shape, const char *setting, GError **error)
{
    bool fits = !port->has_rank || port->shape.rank == shape.rank;
    for (int axis = 0; fits && port->has_rank && axis < shape.rank; axis++) {
        int64_t fixed = port->shape.dims[axis];
        fits = fixed < 0 || shape.dims[axis] < 0 || fixed == shape.dims[axis];
        shape.dims[axis] = MAX(fixed, shape.dims[axis]);
    }
    if (!fits) {
        g_autofree char *declared = qs_shape_text(&port->shape);
        return qs_fail(error, QS_ERROR_INVALID, "--shape %s does not fit input '%s', which is %s",
                       setting, port->name, declared);
    }
    port->shape = shape;
    port->has_rank = true;
    return true;
}

static char *port_names(const QsPort *ports, int count)
{
    GString *names = g_string_new("");
    for (int index = 0; index < count; index++)
        g_string_append_printf(names, "%s'%s'", index ? ", " : "", ports[index].name);
    return g_string_free(names, FALSE);
}

static bool apply_shape(QsPort *ports, int count, const char *setting, GError **error)
{
    const char *equals = strrchr(setting, '=');
    QsShape shape;
    if (!parse_shape(equals ? equals + 1 : setting, &shape) || (!equals && count != 1))
        return qs_fail(error, QS_ERROR_INVALID, "--shape %s must look like NAME=1x3x224x224",
                       setting);
    g_autofree char *name = equals ? g_strndup(setting, equals - setting) : NULL;
    for (int index = 0; index < count; index++)
        if (!name || strcmp(ports[index].name, name) == 0)
            return narrow_port(&ports[index], shape, setting, error);
    g_autofree char *names = port_names(ports, count);
    return qs_fail(error, QS_ERROR_INVALID, "--shape %s names no input; the model has %s", setting,
                   names);
}

QsPort *qs_fit_ports(const QsModel *model, char *const *shapes, GError **error)
{
    g_autofree QsPort *ports = g_new0(QsPort, model->input_count + 1);
    for (int index = 0; index < model->input_count; index++)
        ports[index] = model->inputs[index];
    for (; shapes && *shapes; shapes++)
        if (!apply_shape(ports, model->input_count, *shapes, error))
            return NULL;
    return g_steal_pointer(&ports);
}

int64_t qs_fit_batch(const QsPort *port)
{
    return port->has_rank && port->shape.rank > 1 ? MAX(port->shape.dims[0], 1) : 1;
}

bool qs_fit_item(const QsPort *port, int64_t count, QsShape *shape)
{
    *shape = port->has_rank ? port->shape : (QsShape){2, {1, -1}};
    if (shape->rank > 1)
        shape->dims[0] = 1;
    int64_t *open = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] >= 0)
            continue;
        if (open || count == 0)
            return false;
        *(open = &shape->dims[axis]) = 1;
    }
    int64_t fixed = qs_shape_count(shape);
    if (open && fixed > 0)
        *open = count / fixed;
    return count == 0 || qs_shape_count(shape) == count;
}

/* Matches dims[0..rank) to wanted's axes from this one on, and puts in the axes left out. */
static bool align(const int64_t *dims, int rank, const QsShape *wanted, int axis, bool omit_ones,
                  QsShape *shape)
{
    if (axis == wanted->rank)
        return rank == 0;
    int64_t length = wanted->dims[axis];
    if (rank > 0 && (length < 0 || length == *dims) &&
        align(dims + 1, rank - 1, wanted, axis + 1, omit_ones, shape)) {
        shape->dims[axis] = *dims;
        return true;
    }
    shape->dims[axis] = 1;
    bool optional = axis == 0 ? length < 0 || length == 1 : omit_ones && length == 1;
    return optional && align(dims, rank, wanted, axis + 1, omit_ones, shape);
}

/* The shape of one item of the array under this reading, if it has one. */
static bool item_shape(const QsPort *port, const QsShape *array, ShapeReading reading,
                       QsShape *shape)
{
    int skipped = reading >= STACKED_WHOLE;
    if (array->rank < skipped)
        return false;
    QsShape wanted = port->shape;
    if (!port->has_rank) {
        wanted.rank = array->rank - skipped;
        for (int axis = 0; axis < wanted.rank; axis++)
            wanted.dims[axis] = -1;
    }
    if (reading == PARTIAL || reading == STACKED_PARTIAL) {
        if (qs_fit_batch(port) == 1)
            return false;
        wanted.dims[0] = 1;
    }
    /* Next to a dynamic axis there is no telling which axis of length 1 was left out. */
    bool omit_ones = true;
    for (int axis = 1; axis < wanted.rank; axis++)
        omit_ones &= wanted.dims[axis] >= 0;
    *shape = (QsShape){wanted.rank};
    if (wanted.rank == 0 && qs_shape_count(array) == 1)
        return true;
    int rank = array->rank - skipped;
    if (align(array->dims + skipped, rank, &wanted, 0, omit_ones, shape))
        return true;
    /* A gray image lies the same in memory as HW1 and as 1HW. */
    return omit_ones && rank >= 3 && array->dims[array->rank - 1] == 1 && wanted.rank == 4 &&
           wanted.dims[1] == 1 && align(array->dims + skipped, rank - 1, &wanted, 0, true, shape);
}

/* A scalar, such as a sample rate, is shared by all rows of a stack. */
static bool is_shared(const QsArray *array)
{
    return array->header.shape.rank == 0;
}

static bool shape_under(const QsPort *port, const QsArray *array, ShapeReading reading,
                        QsShape *shape)
{
    return item_shape(port, &array->header.shape, is_shared(array) ? WHOLE : reading, shape);
}

static bool try_reading(const QsPort *ports, int count, ShapeReading reading, QsShapeMatch *fit)
{
    fit->stacked = reading >= STACKED_WHOLE;
    fit->partial = reading == PARTIAL || reading == STACKED_PARTIAL;
    fit->rows = -1;
    for (int input = 0; input < count; input++) {
        const QsArray *array = fit->arrays[input];
        QsShape shape;
        if (!shape_under(&ports[input], array, reading, &shape))
            return false;
        if (is_shared(array))
            continue;
        if (fit->partial && qs_fit_batch(&ports[input]) != qs_fit_batch(ports))
            return false;
        int64_t rows = fit->stacked     ? array->header.shape.dims[0]
                       : shape.rank > 1 ? shape.dims[0]
                                        : 1;
        if (fit->rows < 0)
            fit->rows = rows;
        if (fit->stacked && (rows != fit->rows || qs_shape_count(&shape) == 0))
            return false;
    }
    if (fit->rows < 0 && reading == WHOLE)
        fit->rows = 1;
    return fit->rows >= 0;
}

static bool has_dynamic_batch(const QsPort *port)
{
    static const char *const other_axes[] = {"seq", "time", "len", "frame", "step", "token"};
    if (!port->has_rank || port->shape.rank < 1 || port->shape.dims[0] >= 0)
        return false;
    g_autofree char *name = g_ascii_strdown(port->axis_names[0] ? port->axis_names[0] : "", -1);
    for (size_t index = 0; index < G_N_ELEMENTS(other_axes); index++)
        if (strstr(name, other_axes[index]))
            return false;
    return true;
}

/* A vector, such as of lengths, has a batch axis only beside an input that surely has one. */
static bool can_split(const QsPort *ports, int count, const QsShapeMatch *fit)
{
    bool has_rows = false;
    for (int input = 0; input < count; input++) {
        if (!is_shared(fit->arrays[input]) && !has_dynamic_batch(&ports[input]))
            return false;
        QsShape shape;
        has_rows |= shape_under(&ports[input], fit->arrays[input], WHOLE, &shape) &&
                    shape.rank > 1 && shape.dims[0] > 1;
    }
    return has_rows;
}

bool qs_is_label_name(const char *name)
{
    static const char *const names[] = {"y", "label", "labels", "target", "targets", "class", NULL};
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_strv_contains(names, lower);
}

/* Of two arrays such as x and y, the one that is not the labels; else NULL. */
static QsArray *beside_labels(GPtrArray *arrays)
{
    if (arrays->len != 2)
        return NULL;
    QsArray *first = arrays->pdata[0], *second = arrays->pdata[1];
    if (qs_is_label_name(first->name) == qs_is_label_name(second->name))
        return NULL;
    return qs_is_label_name(first->name) ? second : first;
}

/* Whether the arrays have only their order to go by: numpy.savez calls them arr_0, arr_1... */
static bool go_by_order(GPtrArray *arrays, int count)
{
    bool unnamed = (int)arrays->len == count;
    for (guint index = 0; unnamed && count > 1 && index < arrays->len; index++) {
        const char *name = ((QsArray *)arrays->pdata[index])->name;
        unnamed = !*name || g_str_has_prefix(name, "arr_");
    }
    return unnamed;
}

static bool match_names(const QsPort *ports, int count, GPtrArray *arrays, QsShapeMatch *fit,
                        GError **error)
{
    bool by_order = go_by_order(arrays, count);
    for (int input = 0; input < count; input++) {
        fit->arrays[input] =
            by_order ? arrays->pdata[input] : qs_arrays_find(arrays, ports[input].name);
        if (!fit->arrays[input] && count == 1)
            fit->arrays[input] = beside_labels(arrays);
        if (fit->arrays[input])
            continue;
        g_autofree char *names = port_names(ports, count);
        return qs_fail(error, QS_ERROR_INVALID,
                       "it has no array named '%s'; save one for each input (%s) with "
                       "numpy.savez(path, **inputs)",
                       ports[input].name, names);
    }
    return true;
}

/* Advice for an array whose channels are at the other end. */
static const char *layout_advice(const QsShape *array, const QsShape *wanted)
{
    if (array->rank < 3 || wanted->rank != 4)
        return "";
    const int64_t *dims = array->dims + array->rank - 3;
    if (dims[2] == wanted->dims[1] && dims[0] != wanted->dims[1])
        return "; move the channels with numpy.moveaxis(x, -1, -3)";
    if (dims[0] == wanted->dims[3] && dims[2] != wanted->dims[3])
        return "; move the channels with numpy.moveaxis(x, -3, -1)";
    return "";
}

static bool explain_misfit(const QsPort *ports, int count, const QsShapeMatch *fit, GError **error)
{
    /* Blame an array that fits in no way before one that merely differs from the others. */
    int blamed = QS_NONE;
    for (int input = count - 1; input >= 0; input--) {
        QsShapeMatch alone = {.arrays = fit->arrays + input};
        bool fits = false;
        for (ShapeReading reading = WHOLE; reading <= STACKED_PARTIAL; reading++)
            fits |= try_reading(ports + input, 1, reading, &alone);
        if (!fits)
            blamed = input;
    }
    g_autoptr(GString) text = g_string_new("");
    for (int input = 0; input < count; input++) {
        if (blamed != QS_NONE && input != blamed)
            continue;
        const QsShape *shape = &fit->arrays[input]->header.shape;
        g_autofree char *has = qs_shape_text(shape), *takes = qs_shape_text(&ports[input].shape);
        g_string_append_printf(text, "%sits shape is %s where input '%s' takes %s%s",
                               text->len ? ", and " : "", has, ports[input].name, takes,
                               layout_advice(shape, &ports[input].shape));
    }
    return qs_fail(error, QS_ERROR_INVALID, "%s", text->str);
}

bool qs_fit_arrays(const QsPort *ports, int port_count, GPtrArray *arrays, bool split_batches,
                   QsShapeMatch *fit, GError **error)
{
    if (!match_names(ports, port_count, arrays, fit, error))
        return false;
    for (ShapeReading reading = WHOLE; reading <= STACKED_PARTIAL; reading++) {
        if (!try_reading(ports, port_count, reading, fit))
            continue;
        QsShapeMatch split = *fit;
        if (reading == WHOLE && split_batches && can_split(ports, port_count, fit) &&
            try_reading(ports, port_count, STACKED_WHOLE, &split))
            *fit = split;
        return true;
    }
    return explain_misfit(ports, port_count, fit, error);
}

QsTensor *qs_fit_type(const QsPort *port, const QsTensor *tensor, GError **error)
{
    g_autoptr(QsTensor) typed = qs_tensor_cast(tensor, port->type, error);
    if (!typed)
        return NULL;
    if (qs_type_is_float(port->type))
        return qs_tensor_cast(typed, QS_FLOAT32, error);
    for (int64_t at = 0; tensor->type != port->type && at < tensor->count; at++) {
        double number = qs_tensor_float_at(tensor, at);
        if (number == qs_tensor_float_at(typed, at))
            continue;
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        qs_error_set(error, QS_ERROR_INVALID, "it holds %s, but input '%s' takes %s",
                     g_ascii_formatd(digits, sizeof digits, "%g", number), port->name,
                     qs_type_name(port->type));
        return NULL;
    }
    return g_steal_pointer(&typed);
}

QsTensor *qs_fit_read(const QsPort *port, const QsShapeMatch *fit, int input, int64_t row,
                      GError **error)
{
    const QsArray *array = fit->arrays[input];
    QsShape shape = {0};
    shape_under(port, array, (fit->stacked ? STACKED_WHOLE : WHOLE) + fit->partial, &shape);
    g_autoptr(QsTensor) stored =
        qs_array_read(array, fit->stacked && !is_shared(array) ? row : QS_ALL_ROWS, error);
    g_autoptr(QsTensor) shaped = stored ? qs_tensor_reshape(stored, &shape, error) : NULL;
    return shaped ? qs_fit_type(port, shaped, error) : NULL;
}
