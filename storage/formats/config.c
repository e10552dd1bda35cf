/* qscope's own config. */
#include "storage/config_json.h"
#include "storage/formats/format.h"

static char *text(const QsPlan *plan, const QsFloatExport *float_export G_GNUC_UNUSED)
{
    return qs_config_to_json(plan->config, plan);
}

const QsFormat qs_format_config = {
    .name = "config",
    .extension = ".json",
    .summary = "qscope's config: every setting, scale and zero point",
    .text = text,
};
