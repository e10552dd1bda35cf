/* What the export did in a runtime, for people and as JSON. */
#pragma once

#include "core/runtime/deployed.h"
#include "views/report/document.h"

struct cJSON;

/* Its accuracy, speed and share in a sentence or two. The caller frees the text. */
char *qs_deployed_summary(const QsDeployed *deployed);

/* Each adds nothing for NULL. */
void qs_section_deployed(QsDocument *document, const QsDeployed *deployed);
void qs_section_deployed_layers(QsDocument *document, const QsDeployed *deployed);
void qs_json_deployed(struct cJSON *parent, const QsDeployed *deployed);
