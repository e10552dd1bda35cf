#include "core/tune/tuning.h"

QsTuning *qs_tuning_copy(const QsTuning *tuning)
{
    QsTuning *copy = g_memdup2(tuning, sizeof *tuning);
    copy->points = g_memdup2(tuning->points, sizeof(QsTunePoint) * (size_t)tuning->point_count);
    copy->missed = g_strdupv(tuning->missed);
    for (int i = 0; i < copy->point_count; i++) {
        copy->points[i].config = qs_config_copy(tuning->points[i].config);
        copy->points[i].label = g_strdup(tuning->points[i].label);
    }
    return copy;
}

void qs_tuning_free(QsTuning *tuning)
{
    if (!tuning)
        return;
    for (int i = 0; i < tuning->point_count; i++) {
        qs_config_free(tuning->points[i].config);
        g_free(tuning->points[i].label);
    }
    g_free(tuning->points);
    g_strfreev(tuning->missed);
    g_free(tuning);
}
