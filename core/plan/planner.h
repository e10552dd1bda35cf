/* Resolves configs into plans. It remembers grids and encoded weights, so a plan that differs
 * little from an earlier one costs little. For one thread at a time. */
#pragma once

#include "core/plan/fit.h"
#include "core/quant/imported.h"
#include "core/quant/plan.h"

typedef struct QsPlanner QsPlanner;

/* Borrows fit, which must hold what qs_config_needs_* ask for by the time a config is planned. */
QsPlanner *qs_planner_new(const QsCalibration *calibration, QsFit *fit, int threads);
void qs_planner_free(QsPlanner *planner);

bool qs_config_equalizes(const QsConfig *config, int layer);
bool qs_config_needs_profiles(const QsConfig *config);
bool qs_config_needs_moments(const QsConfig *config, int layer);

/* imported is NULL unless the config names a model to go by. */
QsPlan *qs_planner_plan(QsPlanner *planner, const QsConfig *config, const QsImported *imported,
                        GError **error);

/* The same plan without its weights, biases and keys, so it cannot be run or exported. It costs
 * little, needs no moments, and has the same kernels, int8_mac_share and relative_time. */
QsPlan *qs_planner_sketch(QsPlanner *planner, const QsConfig *config, const QsImported *imported,
                          GError **error);

/* With no samples. The error names the first setting that needs some. */
QsPlan *qs_plan_uncalibrated(const QsConfig *config, int threads, GError **error);

/* The plan of one layer of a model that is otherwise all float, with the kinds and pins that act
 * on its tensors in plan. An input that plan rounds is rounded even so, since that is all it does.
 * The caller clears *alone, also on failure. */
bool qs_planner_alone(QsPlanner *planner, const QsPlan *plan, const QsImported *imported, int index,
                      QsLayerPlan *alone, GError **error);
/* Whether that plan would leave the layer as the model has it. This takes no planning. */
bool qs_planner_leaves_float(QsPlanner *planner, const QsPlan *plan, const QsImported *imported,
                             int index);
