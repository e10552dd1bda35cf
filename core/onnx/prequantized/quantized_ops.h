/* Where the operators of quantized models take their codes, scales and zero points. */
#pragma once

#include <stdbool.h>

/* Positions among a node's inputs; each is QS_NONE where there is no such input. */
typedef struct {
    int codes, scale, zero_point;
} QsCodedInput;

typedef enum {
    QS_RESULT_FLOAT,
    QS_RESULT_CODES,
    QS_RESULT_OPTIONAL_CODES, /* floats if the output's scale is omitted */
    QS_RESULT_SUMS,           /* int32 */
} QsCodedResult;

typedef struct {
    const char *op_type;
    const char *float_op_type; /* that it stands for; NULL for Quantize- and DequantizeLinear */
    QsCodedResult result;
    int output_scale; /* its position; the zero point follows it */
    int bias;         /* the position of int32 codes at the product of both scales, or 0 */
    int input_count;  /* -1: any number of them, three positions apart */
    QsCodedInput inputs[2];
} QsQuantizedOp;

/* NULL for any other operator. */
const QsQuantizedOp *qs_quantized_op_find(const char *op_type);

/* For a node with input_count inputs in all: false past the last input that holds codes. */
bool qs_quantized_op_input(const QsQuantizedOp *op, int input_count, int index,
                           QsCodedInput *input);
