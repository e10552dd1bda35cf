/* What the export did in a runtime, for people and as JSON. */
#pragma once

#include "core/runtime/deployed.h"
#include "views/report/document.h"

struct cJSON;

/* Its accuracy, speed, share and findings. The caller frees the text. */
char *qs_deployed_text(const QsDeployed *deployed, int width);

/* Each adds nothing for NULL. */
void qs_section_deployed(QsDocument *document, const QsDeployed *deployed);
void qs_section_deployed_layers(QsDocument *document, const QsDeployed *deployed);
void qs_json_deployed(struct cJSON *parent, const QsDeployed *deployed);
