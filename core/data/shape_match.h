/* How arrays meet a model's inputs: by name, shape and type. */
#pragma once

#include "core/data/array.h"
#include "core/model/model.h"

/* The model's inputs as --shape narrows them. The caller frees the list, whose names are the
 * model's. */
QsPort *qs_fit_ports(const QsModel *model, char *const *shapes, GError **error);

/* The length that the model fixes for its batch axis, or 1. */
int64_t qs_fit_batch(const QsPort *port);

/* The shape of a batch of one that has count elements, if just one does. Count 0 asks for the shape
 * that the input fixes by itself. */
bool qs_fit_item(const QsPort *port, int64_t count, QsShape *shape);

/* Whether an array or column of this name customarily holds the true classes. */
bool qs_is_label_name(const char *name);

/* How the arrays of one file feed the inputs. */
typedef struct {
    QsArray **arrays; /* per input; the caller provides the room */
    bool stacked;     /* each index of axis 0 is an item of its own */
    int64_t rows;     /* the length of axis 0 of the stack, or of the batch */
    bool partial;     /* an item is one row of a fixed batch above 1 */
} QsShapeMatch;

/* Arrays that fit as they are stay whole, unless split_batches and their batch axis is dynamic. */
bool qs_fit_arrays(const QsPort *ports, int port_count, GPtrArray *arrays, bool split_batches,
                   QsShapeMatch *fit, GError **error);

/* One item of an input, with every axis and in the type that the model takes. */
QsTensor *qs_fit_read(const QsPort *port, const QsShapeMatch *fit, int input, int64_t row,
                      GError **error);

/* Floats become FLOAT32 after rounding to the port's type. Integers must be kept exactly. */
QsTensor *qs_fit_type(const QsPort *port, const QsTensor *tensor, GError **error);
