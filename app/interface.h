/* The terminal interface. */
#pragma once

#include "app/deployment.h"
#include "core/data/recipe.h"

typedef struct {
    const QsStudyOptions *study;
    /* The arguments that give a headless command the same study, without any of the config's;
     * unquoted and NULL-terminated. */
    char **study_arguments;
    QsGoals goals; /* for the search */
    QsDeployment deployment;
    bool mouse;
} QsInterfaceOptions;

/* Runs until the user quits. An error, such as unreadable samples, is returned once the terminal
 * is restored. */
bool qs_interface_run(QsStudy *study, const QsConfig *start, const QsInterfaceOptions *options,
                      GError **error);

/* Asks which image recipe is right. *chosen is its index, or QS_NONE if the user quits. */
bool qs_interface_choose(const char *model_name, const QsCandidates *candidates, bool mouse,
                         int *chosen, GError **error);
