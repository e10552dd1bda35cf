#include "app/console.h"
#include "app/output.h"
#include "app/recipe.h"
#include "app/values.h"
#include "core/data/dataset.h"
#include "core/data/npz.h"
#include "core/data/texts.h"
#include "core/model/state.h"
#include "core/onnx/read/import.h"
#include "core/run/forward.h"

static GPtrArray *empty_tensors(int count)
{
    GPtrArray *tensors = g_ptr_array_new_full(count + 1, (GDestroyNotify)qs_tensor_unref);
    g_ptr_array_set_size(tensors, count);
    return tensors;
}

static QsDataset *open_sample(const QsArguments *arguments, const QsModel *model, GError **error)
{
    g_auto(GStrv) shapes = g_strdupv(arguments->values[QS_OPTION_SHAPE]);
    QsRecipeQuestion question = {
        .arguments = arguments, .model = model, .sets = {arguments->operands[1]}};
    QsDatasetOptions options = {
        .preprocess = qs_preprocess_default(),
        .threads = 1,
        .keep_batches = true,
    };
    if (!qs_read_count(arguments, QS_OPTION_SAMPLE_RATE, QS_MAX_SAMPLE_RATE, &options.sample_rate,
                       error) ||
        !qs_settle_recipe(&question, &options.preprocess, &shapes, error))
        return NULL;
    options.shapes = shapes;
    g_autoptr(GArray) pairs = qs_state_pairs(model, NULL, NULL);
    g_autoptr(QsDataset) dataset = NULL;
    const char *path = arguments->operands[1];
    if (!qs_texts_open(path, model, pairs, &options, &dataset, error) ||
        (!dataset && !(dataset = qs_dataset_open(path, model, &options, error))))
        return NULL;
    if (dataset->count != 1) {
        qs_error_set(error, QS_ERROR_INVALID, "%s holds %d samples, but run takes one",
                     dataset->path, dataset->count);
        return NULL;
    }
    qs_console_say_all("note", dataset->notes);
    if (dataset->has_images)
        qs_console_say("note: %s; recipe from %s", dataset->description, options.preprocess.origin);
    if (dataset->texts)
        qs_console_say("note: %s", dataset->description);
    return g_steal_pointer(&dataset);
}

static bool write_outputs(const char *path, const QsModel *model, QsTensor *const *outputs,
                          GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) tensors = empty_tensors(0);
    for (int index = 0; index < model->output_count; index++) {
        const QsPort *port = &model->outputs[index];
        if (g_ptr_array_find_with_equal_func(names, port->name, g_str_equal, NULL))
            continue;
        /* NumPy has no bfloat16, and float32 holds every one. */
        bool keeps_type = !qs_type_is_float(port->type) || port->type == QS_BFLOAT16;
        QsTensor *tensor =
            qs_tensor_cast(outputs[index], keeps_type ? outputs[index]->type : port->type, error);
        if (!tensor)
            return false;
        g_ptr_array_add(names, port->name);
        g_ptr_array_add(tensors, tensor);
    }
    return qs_npz_write(path, (const char *const *)names->pdata, (QsTensor **)tensors->pdata,
                        (int)tensors->len, error);
}

static QsExit run_sample(const QsArguments *arguments, GError **error)
{
    const char *path = qs_arguments_text(arguments, QS_OPTION_OUTPUT);
    if (!qs_output_check(path, error) ||
        !qs_output_spares_samples(path, arguments->operands[1], error))
        return QS_EXIT_FAILED;
    g_autoptr(QsModel) model = qs_model_load(arguments->operands[0], error);
    if (!model || !qs_output_spares_model(path, model, error))
        return QS_EXIT_FAILED;
    g_autoptr(QsDataset) dataset = open_sample(arguments, model, error);
    g_autoptr(GPtrArray) input_list = empty_tensors(model->input_count);
    g_autoptr(GPtrArray) output_list = empty_tensors(model->output_count);
    QsTensor **inputs = (QsTensor **)input_list->pdata, **outputs = (QsTensor **)output_list->pdata;
    bool done = dataset && qs_dataset_load(dataset, 0, inputs, error) &&
                qs_model_run(model, inputs, outputs, NULL, NULL, error) &&
                write_outputs(path, model, outputs, error);
    return done ? QS_EXIT_DONE : QS_EXIT_FAILED;
}

const QsCommand qs_command_run = {
    .name = "run",
    .operands = "MODEL SAMPLE",
    .summary = "Run a model as it is on one sample",
    .details = "The model may be float or quantized. Its outputs go to a NumPy .npz archive, each "
               "under its name and in its own type.\n"
               "  qscope run model.onnx cat.jpg --preprocess imagenet -o outputs.npz",
    .min_operands = 2,
    .max_operands = 2,
    .options = QS_ONE_OPTION(OUTPUT) | QS_OPTION_RANGE(SHAPE, SAMPLE_RATE) | QS_IMAGE_OPTIONS,
    .required = QS_ONE_OPTION(OUTPUT),
    .run = run_sample,
};
