/* Explains why a runtime does worse than the simulation, with fixes that were measured there. */
#pragma once

#include "core/eval/engine.h"
#include "core/runtime/deployed.h"
#include "core/runtime/runtime.h"

/* Adds findings or a note to deployed->result. It runs nothing in the runtime if the two agree. */
bool qs_deployed_explain(QsDeployed *deployed, QsRunner *runner, QsEngine *engine, GError **error);
