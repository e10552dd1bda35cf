#include "core/metrics/task_result.h"

QsTaskResult *qs_task_result_new(void)
{
    return g_atomic_rc_box_new0(QsTaskResult);
}

QsTaskResult *qs_task_result_ref(QsTaskResult *result)
{
    return result ? g_atomic_rc_box_acquire(result) : NULL;
}

static void clear_result(void *memory)
{
    QsTaskResult *result = memory;
    for (int i = 0; i < result->measure_count; i++)
        g_free(result->measures[i].name);
    g_free(result->measures);
    g_free(result->name);
    g_free(result->reading);
    g_free(result->measure);
    g_free(result->summary);
    g_free(result->accuracy_measure);
}

void qs_task_result_unref(QsTaskResult *result)
{
    if (result)
        g_atomic_rc_box_release_full(result, clear_result);
}

void qs_task_result_add(QsTaskResult *result, const char *name, double value)
{
    result->measures = g_renew(QsTaskMeasure, result->measures, result->measure_count + 1);
    result->measures[result->measure_count++] = (QsTaskMeasure){g_strdup(name), value};
}

void qs_task_result_say(QsTaskResult *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *more = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *earlier = result->summary;
    result->summary = g_strconcat(earlier, more, NULL);
}
