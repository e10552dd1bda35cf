/* The notation in which expansions are written:
 *
 *     qs_script(s, "scores = MatMul(q, Transpose(k, perm=[0,1,3,2]));"
 *                  "y = Softmax(Mul(scores, 0.125), axis=%d);", -1);
 *
 * A statement binds one or more names, which may be bound again. Its node is named after the fused
 * node and the first of them, as in "attention/scores"; after a leading '*' it takes the fused
 * node's own name. An operator is of opset 17 unless it says otherwise, as in Gelu-20, and
 * "ms." puts it in ONNX Runtime's domain.
 *
 * An input is a name, a call, 1 (int64), 1.0 or -inf (float), [1,2] (int64), or '_' to omit it; a
 * name that is not bound omits it too. An attribute is key=1, key=1.0, key=[1,2], key='text', or
 * key=NAME for a float constant. @key copies the fused node's attribute if it has it, and a lone @
 * copies them all. */
#pragma once

#include "core/model/expand/expand.h"

#include <inttypes.h>

#define QS_MICROSOFT "com.microsoft"

/* The QsExpansion of a standard operator with one output, "y". */
#define QS_FUNCTION(text, signature, function)                                                     \
    {                                                                                              \
        .domain = "", .name = (text), .inputs = (signature), .outputs = "y", .write = (function),  \
        .is_function = true                                                                        \
    }

struct QsScript {
    QsNode node; /* a shallow copy of the fused node, since the table moves */
    QsGraph *graph;
    int origin;
    const int *ranks;
    int ranked_count; /* values from here on are new, and have no entry in ranks */
    QsExpansionNames *names;
    GHashTable *bindings; /* name to value */
    GError *error;        /* the first refusal, after which nothing more is written */
};

void qs_script(QsScript *script, const char *format, ...) G_GNUC_PRINTF(2, 3);

void qs_script_bind(QsScript *script, const char *name, int value);
/* Takes ownership of the tensor. NULL passes on a failure that is already in script->error. */
void qs_script_bind_tensor(QsScript *script, const char *name, QsTensor *tensor);
void qs_script_bind_float(QsScript *script, const char *name, float number);

int qs_script_value(const QsScript *script, const char *name); /* QS_NONE unless bound */
bool qs_script_has(const QsScript *script, const char *name);
/* These know only about the fused node's inputs and bound tensors. */
QsType qs_script_type(const QsScript *script, const char *name);
int qs_script_rank(const QsScript *script, const char *name);                 /* or QS_NONE */
const QsTensor *qs_script_constant(const QsScript *script, const char *name); /* or NULL */
bool qs_script_wants(const QsScript *script, int output);

/* Refuses the node unless the condition holds. False after any refusal. */
bool qs_script_require(QsScript *script, bool condition, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* An integer attribute from 1 to INT_MAX; any other is refused, and reads as 1. */
int qs_script_count(QsScript *script, const char *attribute, int fallback);
/* Refuses an integer attribute that is not 0. */
void qs_script_forbid(QsScript *script, const char *attribute);
