#include "app/arguments.h"
#include "app/output.h"
#include "core/onnx/read/import.h"
#include "core/run/forward.h"
#include "views/report/inspection.h"

static bool read_dims(const char *text, QsShape *shape)
{
    g_auto(GStrv) dims = g_strsplit_set(text, "xX,", -1);
    QsShape declared = *shape;
    for (shape->rank = 0; dims[shape->rank]; shape->rank++) {
        int axis = shape->rank;
        if (axis == QS_MAX_RANK ||
            !g_ascii_string_to_signed(dims[axis], 10, 1, G_MAXINT, &shape->dims[axis], NULL) ||
            (axis < declared.rank && declared.dims[axis] >= 0 &&
             declared.dims[axis] != shape->dims[axis]))
            return false;
    }
    return declared.rank < 0 || declared.rank == shape->rank;
}

/* Per input: as declared, or as --shape fixes it. The rank is -1 where nothing says. */
static QsShape *input_shapes(const QsModel *model, char *const *options, GError **error)
{
    g_autofree QsShape *shapes = g_new0(QsShape, model->input_count + 1);
    for (int input = 0; input < model->input_count; input++)
        shapes[input] = model->inputs[input].has_rank ? model->inputs[input].shape : (QsShape){-1};
    for (; options && *options; options++) {
        const char *equals = strrchr(*options, '=');
        g_autofree char *name = g_strndup(*options, equals ? equals - *options : 0);
        int input = 0;
        while (input < model->input_count && !g_str_equal(model->inputs[input].name, name))
            input++;
        if (!equals || input == model->input_count || !read_dims(equals + 1, &shapes[input])) {
            qs_error_set(error, QS_ERROR_INVALID,
                         "--shape %s fits no input; it takes NAME=1x3x224x224, and inspect "
                         "without it lists the inputs",
                         *options);
            return NULL;
        }
    }
    return g_steal_pointer(&shapes);
}

static QsTensor *zero_input(const QsPort *port, QsShape *shape, GError **error)
{
    bool is_fixed = shape->rank >= 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool is_batch =
            axis == 0 || (port->axis_names[axis] && strcasestr(port->axis_names[axis], "batch"));
        if (shape->dims[axis] < 0 && is_batch)
            shape->dims[axis] = 1;
        is_fixed &= shape->dims[axis] >= 0;
    }
    if (is_fixed)
        return qs_tensor_from_data(qs_type_is_float(port->type) ? QS_FLOAT32 : port->type, shape,
                                   NULL, error);
    qs_error_set(error, QS_ERROR_INVALID, "input '%s' has dynamic axes; fix them with --shape",
                 port->name);
    return NULL;
}

static void note_size(void *user, int layer, QsTensor *const *outputs, int64_t macs)
{
    QsLayerSize *size = (QsLayerSize *)user + layer;
    size->macs += macs;
    if (!size->ran && outputs[0]) {
        size->ran = true;
        size->shape = outputs[0]->shape;
    }
}

/* Shapes may depend on values, so only a run can tell them. Appends those of the inputs to basis.
 */
static QsLayerSize *run_on_zeros(const QsModel *model, QsShape *shapes, GString *basis,
                                 GError **error)
{
    g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(tensors, model->input_count + model->output_count);
    QsTensor **inputs = (QsTensor **)tensors->pdata;
    for (int input = 0; input < model->input_count; input++) {
        inputs[input] = zero_input(&model->inputs[input], &shapes[input], error);
        if (!inputs[input])
            return NULL;
        g_autofree char *shape = qs_shape_text(&shapes[input]);
        g_string_append_printf(basis, "%s %s=%s", input ? "," : " of", model->inputs[input].name,
                               shape);
    }
    g_autofree QsLayerSize *sizes = g_new0(QsLayerSize, model->layer_count + 1);
    if (qs_model_run(model, inputs, inputs + model->input_count, note_size, sizes, error))
        return g_steal_pointer(&sizes);
    g_prefix_error(error, "the model does not run on zeros: ");
    return NULL;
}

/* A script that asked for JSON gets the refusal as JSON too, and not the file of an earlier run. */
static QsModel *load_or_refuse(const QsArguments *arguments, const char *path, GError **error)
{
    GError *refusal = NULL;
    QsModel *model = qs_model_load(arguments->operands[0], &refusal);
    if (model)
        return model;
    if (qs_arguments_want_json(arguments))
        qs_output_take_text(path, qs_refusal_json(refusal), NULL);
    g_propagate_error(error, refusal);
    return NULL;
}

static char *describe_model(const QsArguments *arguments, const char *path, GError **error)
{
    if (arguments->operand_count == 0) {
        qs_error_set(error, QS_ERROR_INVALID, "inspect needs a MODEL, or --operators");
        return NULL;
    }
    g_autoptr(QsModel) model = load_or_refuse(arguments, path, error);
    if (!model || !qs_output_spares_model(path, model, error))
        return NULL;
    g_autofree QsShape *shapes = input_shapes(model, arguments->values[QS_OPTION_SHAPE], error);
    if (!shapes)
        return NULL;
    g_autoptr(GString) basis = g_string_new("for one run on zeros");
    g_autoptr(GError) obstacle = NULL;
    g_autofree QsLayerSize *sizes = run_on_zeros(model, shapes, basis, &obstacle);
    QsInspection inspection = {
        .model = model, .sizes = sizes, .basis = obstacle ? obstacle->message : basis->str};
    return qs_arguments_want_json(arguments)
               ? qs_inspection_json(&inspection)
               : qs_inspection_text(&inspection, arguments->flags[QS_OPTION_ALL],
                                    qs_output_width(path));
}

static QsExit inspect(const QsArguments *arguments, GError **error)
{
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    if (!qs_arguments_need(arguments, QS_OPTION_SHAPE, arguments->operand_count > 0, "a MODEL",
                           error) ||
        !qs_arguments_need(arguments, QS_OPTION_OPERATORS, arguments->operand_count == 0,
                           "no MODEL", error) ||
        !qs_output_spares(path, arguments->operands[0], "an input model", error))
        return QS_EXIT_FAILED;
    char *text = !arguments->flags[QS_OPTION_OPERATORS] ? describe_model(arguments, path, error)
                 : qs_arguments_want_json(arguments)    ? qs_operators_json()
                                                        : qs_operators_text(qs_output_width(path));
    return text ? qs_output_take_text(path, text, error) : QS_EXIT_FAILED;
}

const QsCommand qs_command_inspect = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Show a model's inputs, outputs and layers",
    .details = "It needs no data. A model with unsupported operators gets one message that lists "
               "them all.\n"
               "  qscope inspect model.onnx --shape image=1x3x224x224 --all",
    .max_operands = 1,
    .options = QS_OPTION_RANGE(OUTPUT, FORMAT) | QS_ONE_OPTION(ALL) | QS_ONE_OPTION(OPERATORS) |
               QS_ONE_OPTION(SHAPE),
    .format_at = qs_text_or_json_at,
    .run = inspect,
};
