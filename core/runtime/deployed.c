#include "core/runtime/deployed.h"

#include <math.h>

QsDeployed *qs_deployed_new(const char *runtime, const char *version, QsResult *result)
{
    int count = result->plan->model->layer_count;
    QsDeployed *deployed = g_new(QsDeployed, 1);
    *deployed = (QsDeployed){
        .runtime = g_strdup(runtime),
        .version = g_strdup(version),
        .result = result,
        .fp32_seconds = NAN,
        .int8_seconds = NAN,
        .fp32_step_seconds = NAN,
        .step_seconds = NAN,
        .int8_mac_share = NAN,
        .layers = g_new(QsDeployedLayer, count),
    };
    for (int i = 0; i < count; i++)
        deployed->layers[i] = (QsDeployedLayer){.seconds = NAN};
    return deployed;
}

void qs_deployed_free(QsDeployed *deployed)
{
    if (!deployed)
        return;
    for (int i = 0; i < deployed->result->plan->model->layer_count; i++)
        g_free(deployed->layers[i].kernel);
    g_free(deployed->layers);
    qs_result_unref(deployed->result);
    g_free(deployed->runtime);
    g_free(deployed->version);
    g_free(deployed);
}
