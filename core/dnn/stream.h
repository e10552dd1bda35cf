/* One thread's oneDNN stream, scratch memory and primitives. It may move between threads, but
 * only one uses it at a time, and its primitives never start threads of their own. */
#pragma once

#include "core/base/error.h"

typedef struct QsStream QsStream;

QsStream *qs_stream_new(GError **error);
void qs_stream_free(QsStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsStream, qs_stream_free)

/* Such as "oneDNN 2.6.3 avx2": with the program's version, all that fp32 results depend on. */
const char *qs_dnn_description(void);

/* oneDNN's name for the last kernel that ran, such as "jit:avx2"; "" if none has since the last
 * call. */
const char *qs_stream_take_kernel(QsStream *stream);
