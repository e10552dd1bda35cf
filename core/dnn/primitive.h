/* Streams, primitives and packed weights as the files of core/dnn see them. */
#pragma once

#include "core/dnn/compat.h"

/* The arguments of a primitive. */
typedef enum {
    QS_SLOT_SOURCE,
    QS_SLOT_WEIGHTS,
    QS_SLOT_BIAS,
    QS_SLOT_RESULT,
    QS_SLOT_SCALES,
    QS_SLOT_ZERO_POINT,
    QS_SLOT_SCRATCH,
    QS_SLOT_COUNT,
} QsDnnSlot;

typedef struct {
    QsKey key;
    dnnl_primitive_t handle;
    dnnl_memory_t memories[QS_SLOT_COUNT]; /* without data of their own; NULL where unused */
    const QsDnnLayout *weights;            /* as the kernel wants them */
    const char *kernel;
    size_t scratch_size;
} QsDnnPrimitive;

struct QsStream {
    dnnl_engine_t engine;
    dnnl_stream_t handle;
    GHashTable *primitives; /* by key */
    const char *last_kernel;
    void *scratch;
    size_t scratch_size;
};

/* Call before creating or running anything: the thread count belongs to the calling thread. */
void qs_dnn_stay_on_this_thread(void);
/* Fails if oneDNN would choose kernels that are not known to be right. */
bool qs_dnn_check_instruction_set(GError **error);
bool qs_dnn_check(dnnl_status_t status, const char *action, GError **error);
/* Aligned for any kernel. Release it with free. */
void *qs_dnn_allocate(size_t size, GError **error);

/* Takes the primitive, and may drop the others. */
void qs_stream_keep(QsStream *stream, QsDnnPrimitive *primitive);

QsDnnPrimitive *qs_dnn_primitive_new(QsStream *stream, const QsDnnProblem *problem,
                                     const QsDnnOperands *operands, int channel_mask,
                                     GError **error);
void qs_dnn_primitive_free(QsDnnPrimitive *primitive);
bool qs_dnn_primitive_run(QsStream *stream, const QsDnnPrimitive *primitive, const void *weights,
                          const QsDnnOperands *operands, GError **error);

/* Where the weights lie in their tensor, by the axes that oneDNN gives them. */
typedef struct {
    int rank;
    dnnl_dims_t dims, strides;
} QsDnnWeightAxes;

/* A new reference to the weights' bytes in the wanted layout. */
QsTensor *qs_dnn_pack(QsStream *stream, const QsDnnOperands *operands, const QsDnnWeightAxes *axes,
                      const QsDnnLayout *wanted, GError **error);
