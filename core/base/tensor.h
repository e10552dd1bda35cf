/* Reference-counted arrays. A tensor is written only by whoever made it, before it is shared;
 * after that any thread may read it.
 *
 * Elements are always dense, but the axes may lie in memory in any order. So a convolution can
 * leave its result channels-last, a transpose copies nothing, and a loop that does not care about
 * position runs over data[0..count). */
#pragma once

#include "core/base/error.h"
#include "core/base/key.h"
#include "core/base/limits.h"

#include <stdatomic.h>

/* ONNX's numbers. Inside a graph every float is FLOAT32: the other float types exist only in
 * files and at a model's ports. A BOOL is one byte, 0 or 1. */
typedef enum {
    QS_TYPE_UNKNOWN = 0,
    QS_FLOAT32 = 1,
    QS_UINT8 = 2,
    QS_INT8 = 3,
    QS_UINT16 = 4,
    QS_INT16 = 5,
    QS_INT32 = 6,
    QS_INT64 = 7,
    QS_BOOL = 9,
    QS_FLOAT16 = 10,
    QS_FLOAT64 = 11,
    QS_UINT32 = 12,
    QS_UINT64 = 13,
    QS_BFLOAT16 = 16,
    /* The narrow types hold codes, and do not count as floats. In memory each element takes a byte:
     * an integer's value, or a float's bits. Files pack those of 4 and 2 bits. */
    QS_FLOAT8_E4M3 = 17,
    QS_FLOAT8_E4M3_UZ = 18,
    QS_FLOAT8_E5M2 = 19,
    QS_FLOAT8_E5M2_UZ = 20,
    QS_UINT4 = 21,
    QS_INT4 = 22,
    QS_FLOAT4_E2M1 = 23,
    QS_UINT2 = 25,
    QS_INT2 = 26,
    /* Flags on an element type, for the containers of core/ops/sequence.c. */
    QS_SEQUENCE_OF = 0x100,
    QS_OPTIONAL_OF = 0x200,
} QsType;

size_t qs_type_size(QsType type);      /* 0 for a number that is none of the above */
const char *qs_type_name(QsType type); /* as NumPy spells it */
bool qs_type_is_float(QsType type);
int qs_type_bits(QsType type); /* of an element in a file */
bool qs_type_is_narrow(QsType type);
bool qs_type_is_minifloat(QsType type); /* a float of 8 or 4 bits */

/* Ties go to even. Without saturation, too large a value becomes infinite, or NaN in a type that
 * has no infinity. */
uint8_t qs_minifloat_from_float(QsType type, float number, bool saturate);
float qs_minifloat_to_float(QsType type, uint8_t bits);

/* IEEE half precision, ties to even; too large a value becomes infinite. */
uint16_t qs_half_from_float(float number);
float qs_half_to_float(uint16_t half);
uint16_t qs_bfloat_from_float(float number);
float qs_bfloat_to_float(uint16_t bfloat);

/* Floats are truncated to int64, where NaN is 0 and the ends saturate. Integers wrap, and
 * minifloats saturate. */
void qs_type_convert(void *to, QsType to_type, const void *from, QsType from_type, int64_t count);

typedef struct {
    int rank;
    int64_t dims[QS_MAX_RANK];
} QsShape;

int64_t qs_shape_count(const QsShape *shape); /* INT64_MAX if it overflows */
bool qs_shape_equal(const QsShape *a, const QsShape *b);
/* "1x3x224x224", with "?" for a negative dimension and "scalar" for rank 0. The caller frees it. */
char *qs_shape_text(const QsShape *shape);

typedef struct QsTensor {
    QsType type;
    QsShape shape;
    int64_t strides[QS_MAX_RANK]; /* in elements; meaningless for an axis of length 1 */
    int64_t count;
    void *data;

    atomic_int references;
    struct QsTensor *owner; /* of the data, for a view */
    struct QsAttachment *_Atomic attachments;
} QsTensor;

/* Row-major and uninitialized. A negative dimension, a size past the limit and lack of memory are
 * errors. */
QsTensor *qs_tensor_new(QsType type, const QsShape *shape, GError **error);
/* Uninitialized, with the axes in the same memory order as model's, which has the same rank. */
QsTensor *qs_tensor_new_ordered(QsType type, const QsShape *shape, const QsTensor *model,
                                GError **error);
/* Uninitialized, with axis 1 innermost. */
QsTensor *qs_tensor_new_channels_last(QsType type, const QsShape *shape, GError **error);
/* Uninitialized. order lists the axes from outermost to innermost; NULL is row-major. */
QsTensor *qs_tensor_new_in_order(QsType type, const QsShape *shape, const int *order,
                                 GError **error);
/* Uninitialized, with the axes of larger keys further out. Another tensor's strides will do. */
QsTensor *qs_tensor_new_by_keys(QsType type, const QsShape *shape, const int64_t *keys,
                                GError **error);
/* The same elements under another shape, whose strides must cover each of them once. */
QsTensor *qs_tensor_view(const QsTensor *tensor, const QsShape *shape, const int64_t *strides);
/* A row-major copy of data, or zeros when it is NULL. */
QsTensor *qs_tensor_from_data(QsType type, const QsShape *shape, const void *data, GError **error);

/* Sets every element to a copy of one. */
void qs_tensor_fill(QsTensor *tensor, const void *element);

/* Makes this thread refuse new tensors of more bytes, and returns the limit that it had. */
int64_t qs_tensor_limit_thread(int64_t bytes);

/* Both accept NULL. */
QsTensor *qs_tensor_ref(const QsTensor *tensor);
void qs_tensor_unref(QsTensor *tensor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsTensor, qs_tensor_unref)

size_t qs_tensor_bytes(const QsTensor *tensor);
void qs_tensor_order(const QsTensor *tensor, int *order); /* its axes, outermost first */
bool qs_tensor_is_row_major(const QsTensor *tensor);
bool qs_tensor_same_layout(const QsTensor *a, const QsTensor *b); /* same shape and order */

/* Each returns a new reference, and copies only where the data is not already as wanted. */
QsTensor *qs_tensor_row_major(const QsTensor *tensor, GError **error);
QsTensor *qs_tensor_channels_last(const QsTensor *tensor, GError **error);
QsTensor *qs_tensor_ordered_like(const QsTensor *tensor, const QsTensor *model, GError **error);
QsTensor *qs_tensor_reshape(const QsTensor *tensor, const QsShape *shape, GError **error);
QsTensor *qs_tensor_transpose(const QsTensor *tensor, const int *permutation); /* never copies */
QsTensor *qs_tensor_cast(const QsTensor *tensor, QsType type, GError **error); /* keeps the order */

/* The element at a position in memory, whatever its type. Not for hot loops. */
void *qs_tensor_address(const QsTensor *tensor, int64_t position);
double qs_tensor_float_at(const QsTensor *tensor, int64_t position);
int64_t qs_tensor_int_at(const QsTensor *tensor, int64_t position);

/* Copies a box of elements between two strided arrays. Strides are in elements, and the source's
 * may be zero or negative. */
void qs_copy_strided(void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, const QsShape *box, size_t element_size);

/* Things derived from a constant tensor, such as packed weights, live as long as it does and are
 * shared by all threads. attach takes ownership and returns what is now under the key, which is
 * another thread's equal object if that came first. */
void *qs_tensor_attachment(const QsTensor *tensor, QsKey key);
void *qs_tensor_attach(const QsTensor *tensor, QsKey key, void *object, GDestroyNotify destroy);
