/* Finds the layers that a runtime's kernels stand for. */
#pragma once

#include "core/runtime/deployed.h"
#include "core/runtime/runtime.h"

/* Profiles the file, and sets the layers and the int8 share. */
bool qs_deployed_profile(QsDeployed *deployed, QsRunner *runner, const char *path, GError **error);
