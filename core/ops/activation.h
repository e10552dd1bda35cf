/* Functions of one float, for their own operators and for the gates of recurrent layers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct QsActivationFunction {
    void (*apply)(float *to, const float *from, int64_t count, float alpha, float beta);
    float alpha, beta;
} QsActivationFunction;

/* Finds a function by its ONNX name, in any letter case, with its default parameters. Returns how
 * many of alpha and beta it takes, or QS_NONE if there is no such function. */
int qs_activation_find(const char *name, QsActivationFunction *activation);

/* to may be from. */
void qs_activation_apply(const QsActivationFunction *activation, float *to, const float *from,
                         int64_t count);
