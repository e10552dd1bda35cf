#include "views/screens/figures.h"

#define NOTABLE_L2 0.03
#define SERIOUS_L2 0.10

const char *qs_metric_name(QsMetric metric)
{
    static const char *const names[] = {"impact", "own L2", "total L2"};
    return names[metric];
}

const char *qs_stale_mark(bool stale)
{
    return stale ? "~" : "";
}

const char *qs_estimate_mark(bool is_estimate)
{
    return is_estimate ? "≈" : "";
}

const QsPlan *qs_scene_plan(const QsScene *scene)
{
    return scene->latest.result ? scene->latest.result->plan : NULL;
}

bool qs_scene_is_stale(const QsScene *scene)
{
    return scene->latest.generation != scene->generation;
}

double qs_scene_l2(const QsScene *scene, int layer, QsMetric metric)
{
    const QsReading *reading = &scene->readings[layer].of[metric];
    if (reading->samples == 0)
        return -1;
    return reading->loss.noise > 0 ? qs_loss_l2(reading->loss) : 0;
}

QsMetric qs_scene_ranking(const QsScene *scene)
{
    for (int layer = 0; layer < scene->model->layer_count; layer++)
        if (qs_scene_l2(scene, layer, QS_METRIC_IMPACT) > 0)
            return QS_METRIC_IMPACT;
    return QS_METRIC_OWN;
}

bool qs_edit_names(const char *edit, const QsLayer *layer)
{
    return g_str_has_prefix(edit, layer->name) && edit + strlen(layer->name) == strrchr(edit, ':');
}

const QsResult *qs_scene_findings_of(const QsScene *scene, int layer)
{
    bool is_current = scene->deployed && scene->deployed_generation == scene->generation;
    const QsResult *ran = is_current ? scene->deployed->result : NULL;
    for (int i = 0; ran && i < ran->finding_count; i++)
        if (ran->findings[i].layer == layer)
            return ran;
    return scene->diagnosed.result;
}

const QsFinding *qs_scene_finding(const QsScene *scene, int layer)
{
    const QsResult *result = qs_scene_findings_of(scene, layer);
    for (int i = 0; result && i < result->finding_count; i++)
        if (result->findings[i].layer == layer)
            return &result->findings[i];
    for (int i = 0; result && i < result->finding_count; i++)
        for (char **word = result->findings[i].fix; *word; word++)
            if (qs_edit_names(*word, &scene->model->layers[layer]))
                return &result->findings[i];
    return NULL;
}

static bool is_stale(const QsScene *scene, int layer, QsMetric metric)
{
    return scene->readings[layer].of[metric].generation != scene->generation;
}

QsFigure qs_scene_figure(const QsScene *scene, int layer, QsMetric metric)
{
    QsFigure figure = {QS_NO_FIGURE};
    double l2 = qs_scene_l2(scene, layer, metric);
    if (l2 >= 0)
        g_snprintf(figure.text, sizeof figure.text, "%s%s%s",
                   qs_stale_mark(is_stale(scene, layer, metric)),
                   qs_estimate_mark(scene->readings[layer].of[metric].is_estimate),
                   qs_figure_percent(l2).text);
    return figure;
}

QsStyle qs_scene_style(const QsScene *scene, int layer, QsMetric metric)
{
    double l2 = qs_scene_l2(scene, layer, metric);
    return l2 <= 0 || is_stale(scene, layer, metric) ? QS_DIM : qs_l2_style(l2);
}

QsStyle qs_l2_style(double l2)
{
    return l2 >= SERIOUS_L2 ? QS_BAD : l2 >= NOTABLE_L2 ? QS_WARN : QS_GOOD;
}
