/* --runtime: measuring a config's export in the user's runtime, and judging the gates there. */
#pragma once

#include "app/arguments.h"
#include "app/study.h"
#include "core/runtime/deployed.h"

typedef struct {
    const char *runtime; /* or NULL */
    double timeout;      /* seconds, for one answer */
    QsGoals goals;
    bool runs_given; /* the model given with --against runs as it is, where it can */
} QsDeployment;

/* Borrows from the arguments. */
bool qs_read_deployment(const QsArguments *arguments, QsDeployment *deployment, GError **error);

/* Measures the config. Where it does worse than simulated, its result has findings. */
QsDeployed *qs_deploy(QsStudy *study, const QsConfig *config, const QsDeployment *deployment,
                      const QsProgress *progress, GError **error);

/* Measures the search's choice. If that misses a goal there and another point meets them all, that
 * point becomes the choice. If it does worse there than simulated, the search is run again with the
 * fix that mends that. What is still missed joins tuning->missed. */
QsDeployed *qs_deploy_tuning(QsStudy *study, QsTuning *tuning, const QsTuneOptions *options,
                             const QsDeployment *deployment, const QsProgress *progress,
                             GError **error);

/* --tensors: a result without figures, which has a note on what was compared and any finding. */
QsResult *qs_compare_dump(QsStudy *study, const QsConfig *config, const char *folder,
                          const QsProgress *progress, GError **error);

/* As qs_goals_missed, on the runtime's figures. One that it does not tell is missed, and so is all
 * where deployed is NULL. */
char **qs_deployment_missed(const QsDeployment *deployment, const QsDeployed *deployed,
                            GError **error);
