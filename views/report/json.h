/* What the JSON reports share. The views' one home of cJSON. */
#pragma once

#include "core/metrics/result.h"

#include <cJSON.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

/* An object that holds the format's number. */
cJSON *qs_json_new(void);
/* Frees the root. The caller frees the text. */
char *qs_json_finish(cJSON *root);

/* Each adds to an object under the key, or to an array where the key is NULL. */
cJSON *qs_json_object(cJSON *parent, const char *key);
cJSON *qs_json_array(cJSON *parent, const char *key);
void qs_json_bool(cJSON *parent, const char *key, bool value);
/* null for NULL. Bytes that are not UTF-8 are replaced. */
void qs_json_string(cJSON *parent, const char *key, const char *text);
void qs_json_strings(cJSON *parent, const char *key, char *const *texts);
/* null unless it is finite. */
void qs_json_number(cJSON *parent, const char *key, double value);
void qs_json_integer(cJSON *parent, const char *key, int64_t value);
/* With no more digits than a float has. */
void qs_json_float(cJSON *parent, const char *key, float value);
/* The value that a JSON text holds; null if it holds none. */
void qs_json_embed(cJSON *parent, const char *key, const char *json);
/* "key=value,..." as an object, with the types that a config has. */
void qs_json_settings(cJSON *parent, const char *key, const char *assignments);
/* null for a dynamic axis. */
void qs_json_shape(cJSON *parent, const char *key, const QsShape *shape);

/* Adds l2 and sqnr_db to the object, and returns it. */
cJSON *qs_json_loss(cJSON *object, QsLoss loss);
/* Adds name, op and nodes to the object, and returns it. */
cJSON *qs_json_layer(cJSON *object, const QsLayer *layer);
/* Adds "task", and where they are known "agreement", "items" and "accuracy". */
void qs_json_task(cJSON *parent, const QsResult *result);
/* Adds "decoding" and returns it, if the result has such figures; else NULL. */
cJSON *qs_json_decoding(cJSON *parent, const QsResult *result);
/* Add "outputs" and "findings". */
void qs_json_outputs(cJSON *parent, const QsResult *result);
void qs_json_findings(cJSON *parent, const QsResult *result);
/* "model": its name, digest and opset. */
void qs_json_model(cJSON *parent, const QsModel *model);
