/* What a search found: its trade-off curve and its choice. */
#pragma once

#include "core/runtime/deployed.h"
#include "core/tune/tuning.h"

struct cJSON;

/* next_command, unquoted, writes the tuned model. deployed may be NULL. The caller frees the text.
 */
char *qs_tuning_text(const QsTuning *tuning, const QsDeployed *deployed, bool has_goals,
                     char *const *next_command, int width);
char *qs_tuning_json(const QsTuning *tuning, const QsDeployed *deployed);
/* Adds the same members to an object. */
void qs_json_tuning(struct cJSON *object, const QsTuning *tuning);

/* Such as "weight bytes". */
const char *qs_cost_words(QsCostKind cost);
