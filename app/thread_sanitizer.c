/* Only in a -Db_sanitize=thread build. The system's GLib and oneDNN are not instrumented, so the
 * sanitizer cannot see the order that their atomics impose. This tells it. */
#include <dlfcn.h>
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define IN_GLIB(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const char *__tsan_default_suppressions(void);

/* Each library makes locks of its own on first use, and publishes them by an atomic. */
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libdnnl.so\n"
           "race:g_rw_lock_reader_lock\n"
           "race:g_slice_alloc\n";
}

static _Thread_local GDestroyNotify next_clear;

static void acquire_and_clear(void *box)
{
    __tsan_acquire(box);
    if (next_clear)
        next_clear(box);
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    __tsan_release(mem_block);
    next_clear = clear_func;
    IN_GLIB(g_atomic_rc_box_release_full)(mem_block, acquire_and_clear);
}

void g_mutex_lock(GMutex *mutex)
{
    IN_GLIB(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    IN_GLIB(g_mutex_unlock)(mutex);
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    __tsan_release(queue);
    IN_GLIB(g_async_queue_push)(queue, data);
}

gpointer g_async_queue_pop(GAsyncQueue *queue)
{
    gpointer data = IN_GLIB(g_async_queue_pop)(queue);
    __tsan_acquire(queue);
    return data;
}

gboolean(g_once_init_enter)(volatile void *location)
{
    gboolean is_first = IN_GLIB(g_once_init_enter)(location);
    __tsan_acquire((void *)location);
    return is_first;
}

void(g_once_init_leave)(volatile void *location, gsize result)
{
    __tsan_release((void *)location);
    IN_GLIB(g_once_init_leave)(location, result);
}
