#include "core/dnn/primitive.h"

#include <dnnl_debug.h>
#include <stdlib.h>

/* More than the distinct layers of any model, so only ever-changing shapes reach it. */
#define MAX_PRIMITIVES 1024
#define ALIGNMENT 64

/* tbb::global_control, whose layout is part of oneTBB's binary interface. */
typedef struct {
    size_t value;
    intptr_t reserved;
    int parameter; /* 0 is max_allowed_parallelism */
} TbbControl;

/* Weak, so that they bind to whichever threading library oneDNN brought. oneTBB has no C names. */
extern void omp_set_num_threads(int count) __attribute__((weak));
extern void
tbb_apply(TbbControl *control) __asm__("_ZN3tbb6detail2r16createERNS0_2d114global_controlE")
    __attribute__((weak));

void qs_dnn_stay_on_this_thread(void)
{
    if (omp_set_num_threads)
        omp_set_num_threads(1);
    static TbbControl no_workers = {.value = 1};
    static gsize is_applied;
    if (tbb_apply && g_once_init_enter(&is_applied)) {
        tbb_apply(&no_workers);
        g_once_init_leave(&is_applied, 1);
    }
}

bool qs_dnn_check(dnnl_status_t status, const char *action, GError **error)
{
    if (status == dnnl_success)
        return true;
    return qs_fail(error, status == dnnl_out_of_memory ? QS_ERROR_LIMIT : QS_ERROR_UNSUPPORTED,
                   "oneDNN could not %s (%s)", action, dnnl_status2str(status));
}

void *qs_dnn_allocate(size_t size, GError **error)
{
    void *memory = NULL;
    if (size <= QS_MAX_TENSOR_BYTES)
        memory = aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 1) * ALIGNMENT);
    if (!memory)
        qs_error_set(error, QS_ERROR_LIMIT, "out of memory: oneDNN needs %zu bytes", size);
    return memory;
}

QsStream *qs_stream_new(GError **error)
{
    qs_dnn_stay_on_this_thread();
    g_autoptr(QsStream) stream = g_new0(QsStream, 1);
    stream->primitives = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
                                               (GDestroyNotify)qs_dnn_primitive_free);
    if (!qs_dnn_check_instruction_set(error) ||
        !qs_dnn_check(dnnl_engine_create(&stream->engine, dnnl_cpu, 0), "use the CPU", error) ||
        !qs_dnn_check(dnnl_stream_create(&stream->handle, stream->engine, dnnl_stream_in_order),
                      "create a stream", error))
        return NULL;
    return g_steal_pointer(&stream);
}

void qs_stream_free(QsStream *stream)
{
    if (!stream)
        return;
    g_hash_table_destroy(stream->primitives);
    g_clear_pointer(&stream->handle, dnnl_stream_destroy);
    g_clear_pointer(&stream->engine, dnnl_engine_destroy);
    free(stream->scratch);
    g_free(stream);
}

void qs_stream_keep(QsStream *stream, QsDnnPrimitive *primitive)
{
    if (g_hash_table_size(stream->primitives) >= MAX_PRIMITIVES) {
        stream->last_kernel = NULL;
        g_hash_table_remove_all(stream->primitives);
    }
    g_hash_table_insert(stream->primitives, &primitive->key, primitive);
}

const char *qs_stream_take_kernel(QsStream *stream)
{
    return stream->last_kernel ? g_steal_pointer(&stream->last_kernel) : "";
}

const char *qs_dnn_description(void)
{
    const dnnl_version_t *version = dnnl_version();
    const char *isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
    if (g_str_has_prefix(isa, "cpu_isa_"))
        isa += strlen("cpu_isa_");
    g_autofree char *text =
        g_strdup_printf("oneDNN %d.%d.%d %s", version->major, version->minor, version->patch, isa);
    return g_intern_string(text);
}
