/* How the screens look up and print measurements. One that belongs to an earlier config is dim and
 * starts with "~". */
#pragma once

#include "views/report/insight.h"
#include "views/screens/scene.h"
#include "views/widgets/table.h"

#include <inttypes.h>

#define QS_NO_FIGURE "·"

const char *qs_metric_name(QsMetric metric);
const char *qs_stale_mark(bool stale);
/* What goes before an impact that comes from gradients. */
const char *qs_estimate_mark(bool is_estimate);

/* The newest plan, or NULL, and whether it is an earlier config's. */
const QsPlan *qs_scene_plan(const QsScene *scene);
bool qs_scene_is_stale(const QsScene *scene);

/* The L2 error, or -1 while it is unknown. */
double qs_scene_l2(const QsScene *scene, int layer, QsMetric metric);
/* Impact once any is known, else own error. */
QsMetric qs_scene_ranking(const QsScene *scene);
/* Whether the selector of "SELECTOR:key=value" is the layer's name. */
bool qs_edit_names(const char *edit, const QsLayer *layer);
/* The layer's most useful finding, else one whose fix changes it, else NULL. */
const QsFinding *qs_scene_finding(const QsScene *scene, int layer);
/* The result that holds it: the runtime's if that names the layer, else the diagnosed one. */
const QsResult *qs_scene_findings_of(const QsScene *scene, int layer);

QsFigure qs_scene_figure(const QsScene *scene, int layer, QsMetric metric);
QsStyle qs_scene_style(const QsScene *scene, int layer, QsMetric metric);
/* Green, yellow or red. */
QsStyle qs_l2_style(double l2);
