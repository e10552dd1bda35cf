/* JSON as people save it. */
#pragma once

#include "storage/json.h"

/* Of the lines that core/data/lines.h gives. An error says where the syntax breaks. */
cJSON *qs_json_parse(char **lines, GError **error);

/* A value, or a list of them, as it would be typed on the command line. The caller frees it. */
char *qs_json_option_text(const cJSON *item);
