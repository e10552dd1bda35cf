#include "core/plan/ties.h"

#include "core/plan/matrix.h"

enum { FITTING_PASSES = 6 }; /* alternating least squares; three for each side settle it */

/* In squared steps. Rounding to nearest leaves 1/12. */
#define ROUNDING_NOISE 0.5
/* Factors must explain this much of a difference; they explain little of retraining's. */
#define EXPLAINED_SHARE 0.75

/* Fits theirs = own * a gain per output channel * a gain per input channel. */
typedef struct {
    QsWeightMatrix matrix;
    const float *own, *theirs;
    double *output_gains, *input_gains;
} WeightComparison;

/* Moves one side's gains to their least-squares values, and returns the squared error left. */
static double fit_side(const WeightComparison *comparison, bool of_inputs)
{
    const QsWeightMatrix *matrix = &comparison->matrix;
    int64_t count = of_inputs ? qs_matrix_inputs(matrix) : qs_matrix_outputs(matrix);
    double *gains = of_inputs ? comparison->input_gains : comparison->output_gains;
    g_autofree double *products = g_new0(double, count), *squares = g_new0(double, count);
    double left = 0;
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++) {
        int64_t first = qs_matrix_first_input(matrix, output), at = qs_matrix_at(matrix, output, 0);
        for (int64_t input = first; input < first + matrix->channels; input++) {
            double other =
                of_inputs ? comparison->output_gains[output] : comparison->input_gains[input];
            for (int64_t tap = at; tap < at + matrix->taps; tap++) {
                double own = comparison->own[tap] * other, theirs = comparison->theirs[tap];
                products[of_inputs ? input : output] += own * theirs;
                squares[of_inputs ? input : output] += own * own;
                left += theirs * theirs;
            }
            at += matrix->channel_stride;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        gains[i] = squares[i] > 0 ? products[i] / squares[i] : 1;
        left -= gains[i] * products[i];
    }
    return left;
}

static double error_after_fitting(WeightComparison comparison)
{
    int64_t inputs = qs_matrix_inputs(&comparison.matrix);
    g_autofree double *gains = g_new(double, inputs + qs_matrix_outputs(&comparison.matrix));
    comparison.input_gains = gains;
    comparison.output_gains = gains + inputs;
    for (int64_t i = 0; i < inputs; i++)
        gains[i] = 1;
    double left = 0;
    for (int pass = 0; pass < FITTING_PASSES; pass++)
        left = fit_side(&comparison, pass % 2);
    return left;
}

/* The squared difference, less what clipping and rounding to the codes, if any, account for. */
static double unexplained_error(const WeightComparison *comparison, const QsWeights *codes)
{
    const QsWeightMatrix *matrix = &comparison->matrix;
    int64_t length = matrix->channels * matrix->taps;
    g_autofree float *own = g_new(float, length), *theirs = g_new(float, length);
    double sum = 0;
    for (int64_t output = 0; output < qs_matrix_outputs(matrix); output++) {
        const QsGrid *grid = codes ? &codes->grids[output % codes->grid_count] : NULL;
        float low = grid ? qs_grid_low(grid) : -G_MAXFLOAT;
        float high = grid ? qs_grid_high(grid) : G_MAXFLOAT;
        qs_matrix_row(matrix, comparison->own, output, own);
        qs_matrix_row(matrix, comparison->theirs, output, theirs);
        for (int64_t i = 0; i < length; i++) {
            double difference = theirs[i] - CLAMP(own[i], low, high);
            sum += difference * difference;
        }
        sum -= grid ? ROUNDING_NOISE * grid->scale * grid->scale * (double)length : 0;
    }
    return sum;
}

static bool has_rescaled_weights(const QsImported *imported, int index)
{
    const QsLayer *layer = &imported->model->layers[index];
    const QsImportedLayer *matched = &imported->layers[index];
    WeightComparison comparison;
    if (!matched->outputs || !qs_layer_matrix(imported->model, layer, &comparison.matrix))
        return false;
    const QsWeights *codes = matched->constants[1];
    g_autoptr(QsTensor) theirs =
        codes ? qs_weights_decode(codes, NULL) : qs_tensor_ref(matched->floats[1]);
    if (!theirs)
        return false;
    comparison.own = imported->model->graph->values[layer->operands[1].value].constant->data;
    comparison.theirs = theirs->data;
    double error = unexplained_error(&comparison, codes);
    return error > 0 && error_after_fitting(comparison) < (1 - EXPLAINED_SHARE) * error;
}

static bool is_altered_norm(const QsImported *imported, int index)
{
    const QsLayer *layer = &imported->model->layers[index];
    bool altered = false;
    for (int i = 0; imported->layers[index].floats && i < layer->operand_count; i++)
        altered |= imported->layers[index].floats[i] != NULL;
    return altered && g_str_has_suffix(layer->op_type, "Normalization");
}

static void join(QsImported *imported, int one, int other)
{
    for (int member = imported->layers[one].tie; member != one;
         member = imported->layers[member].tie)
        if (member == other)
            return;
    int next = imported->layers[one].tie;
    imported->layers[one].tie = imported->layers[other].tie;
    imported->layers[other].tie = next;
}

static bool passes_factors(const QsLayer *layer)
{
    return layer->role == QS_ROLE_MOVER || qs_layer_channel_flow(layer) != QS_FLOW_NONE;
}

void qs_imported_find_ties(QsImported *imported)
{
    const QsModel *model = imported->model;
    /* Per layer: its result may carry factors; and a later layer undoes factors that it reads. */
    g_autofree bool *carries = g_new0(bool, imported->layer_count);
    g_autofree bool *undone = g_new0(bool, imported->layer_count);
    for (int index = 0; index < imported->layer_count; index++) {
        const QsLayer *layer = &model->layers[index];
        bool rescaled = has_rescaled_weights(imported, index);
        imported->layers[index].tie = index;
        undone[index] = rescaled && !imported->layers[index].prescales[0];
        carries[index] = rescaled || is_altered_norm(imported, index);
        for (int i = 0; passes_factors(layer) && i < layer->operand_count; i++) {
            int producer = model->links[layer->operands[i].value].producer;
            carries[index] |= producer != QS_NONE && carries[producer];
        }
    }
    for (int index = imported->layer_count - 1; index >= 0; index--) {
        const QsLayer *layer = &model->layers[index];
        for (int i = 0; undone[index] && i < layer->operand_count; i++) {
            int producer = model->links[layer->operands[i].value].producer;
            if (producer == QS_NONE || !carries[producer])
                continue;
            join(imported, index, producer);
            undone[producer] |= passes_factors(&model->layers[producer]);
        }
    }
}
