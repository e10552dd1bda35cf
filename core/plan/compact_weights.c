/* The codes of weights that are dequantized before they are used: integers in blocks, and fp8. No
 * integer sum constrains their scales, as it does in weight_codes.c. */
#include "core/plan/blocks.h"
#include "core/plan/constants.h"
#include "core/plan/encode.h"

static QsWeights *encode(const QsConstants *constants, const QsOperand *operand,
                         const QsGridRule *rule, const QsEncoding *encoding, GError **error)
{
    const QsTensor *original = constants->draft->model->graph->values[operand->value].constant;
    g_autoptr(QsTensor) floats = qs_equalize_weights(
        &constants->matrix, original, constants->factors.input, constants->factors.output, error);
    if (!floats)
        return NULL;
    int count = encoding->blocks.size ? qs_block_count(&encoding->blocks, floats)
                                      : qs_grid_count(floats, encoding->axis);
    g_autofree QsGrid *grids = g_new(QsGrid, count);
    if (encoding->blocks.size) {
        qs_choose_block_grids(floats, &encoding->blocks, rule, grids);
    } else {
        qs_choose_grids(floats, encoding->axis, rule, grids);
        for (int i = 0; i < count; i++)
            grids[i] = qs_fp8_quantizer(constants->settings, &grids[i]).grid;
    }
    QsEncoding whole = *encoding;
    whole.floats = floats;
    whole.grids = grids;
    return qs_encode(&whole, error);
}

QsWeights *qs_constants_compact_weights(const QsConstants *constants, int operand, GError **error)
{
    const QsDraft *draft = constants->draft;
    const QsSettings *settings = constants->settings;
    const QsOperand *declared = &constants->layer->operands[operand];
    const QsShape *shape = &draft->model->graph->values[declared->value].constant->shape;
    int block_size = qs_block_size(settings);
    bool compensated = qs_config_needs_moments(draft->config, constants->index);
    QsGridRule rule = block_size ? qs_target_weight_rule(draft->config->target, settings)
                                 : qs_fp8_rule(settings, settings->weight_kind);
    QsEncoding encoding = {
        .axis = settings->per_channel && !block_size ? declared->channel_axis : QS_NONE,
        .matrix = &constants->matrix,
        .moments = compensated ? draft->planner->fit->moments[constants->index] : NULL,
        .input_factors = constants->factors.input ? constants->factors.input->data : NULL,
        .threads = draft->planner->threads,
        .format = qs_number_format(settings->precision),
        .blocks =
            block_size ? qs_blocks_cut(constants->layer, shape, block_size) : (QsWeightBlocks){0},
    };
    int identity[] = {constants->index,      operand,    encoding.axis,
                      compensated,           block_size, settings->precision,
                      settings->power_of_two};
    QsKey key = qs_grid_rule_key(qs_key_bytes('c', identity, sizeof identity), &rule);
    key = qs_factors_key(qs_factors_key(key, constants->factors.input), constants->factors.output);
    const QsWeights *known = qs_memo_get(draft->planner->memo, key);
    if (known)
        return qs_weights_ref(known);
    QsWeights *made = encode(constants, declared, &rule, &encoding, error);
    /* A byte for each code, and a float each for its dequantized and its packed copy. */
    if (made)
        qs_memo_put(draft->planner->memo, key, qs_weights_ref(made),
                    (GDestroyNotify)qs_weights_unref,
                    9 * made->codes->count + made->grid_count * (int64_t)sizeof(QsGrid));
    return made;
}
