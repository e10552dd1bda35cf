#include "core/onnx/prequantized/quantized_ops.h"

#include "core/graph/graph.h"

#define UNARY(name)                                                                                \
    {                                                                                              \
        "QLinear" name, name, QS_RESULT_CODES, 3, 0, 1,                                            \
        {                                                                                          \
            {                                                                                      \
                0, 1, 2                                                                            \
            }                                                                                      \
        }                                                                                          \
    }
#define BINARY(name, bias)                                                                         \
    {                                                                                              \
        "QLinear" name, name, QS_RESULT_CODES, 6, bias, 2,                                         \
        {                                                                                          \
            {0, 1, 2},                                                                             \
            {                                                                                      \
                3, 4, 5                                                                            \
            }                                                                                      \
        }                                                                                          \
    }
#define INTEGER(name)                                                                              \
    {                                                                                              \
        name "Integer", name, QS_RESULT_SUMS, 0, 0, 2,                                             \
        {                                                                                          \
            {0, QS_NONE, 2},                                                                       \
            {                                                                                      \
                1, QS_NONE, 3                                                                      \
            }                                                                                      \
        }                                                                                          \
    }

static const QsQuantizedOp OPS[] = {
    {"QuantizeLinear", NULL, QS_RESULT_CODES, 1},
    {"DequantizeLinear", NULL, QS_RESULT_FLOAT, 0, 0, 1, {{0, 1, 2}}},
    {"QGemm", "Gemm", QS_RESULT_OPTIONAL_CODES, 7, 6, 2, {{0, 1, 2}, {3, 4, 5}}},
    {"QLinearConcat", "Concat", QS_RESULT_CODES, 0, 0, -1, {{2, 3, 4}}},
    {"QLinearWhere", "Where", QS_RESULT_CODES, 7, 0, 2, {{1, 2, 3}, {4, 5, 6}}},
    BINARY("Add", 0),
    BINARY("Conv", 8),
    BINARY("ConvTranspose", 8),
    BINARY("MatMul", 0),
    BINARY("Mul", 0),
    INTEGER("Conv"),
    INTEGER("MatMul"),
    UNARY("AveragePool"),
    UNARY("GlobalAveragePool"),
    UNARY("LeakyRelu"),
    UNARY("ReduceMean"),
    UNARY("Sigmoid"),
    UNARY("Softmax"),
};

const QsQuantizedOp *qs_quantized_op_find(const char *op_type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(OPS); i++)
        if (g_strcmp0(OPS[i].op_type, op_type) == 0)
            return &OPS[i];
    return NULL;
}

bool qs_quantized_op_input(const QsQuantizedOp *op, int input_count, int index, QsCodedInput *input)
{
    if (op->input_count < 0) {
        int codes = op->inputs[0].codes + 3 * index;
        *input = (QsCodedInput){.codes = codes, .scale = codes + 1, .zero_point = codes + 2};
    } else if (index < op->input_count) {
        *input = op->inputs[index];
    } else {
        return false;
    }
    return input->codes < input_count;
}
