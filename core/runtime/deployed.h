/* What an exported model did in a runtime. */
#pragma once

#include "core/metrics/result.h"

typedef struct {
    char *kernel;   /* the types of its kernels, slowest first, joined by "+"; or NULL */
    bool int8;      /* it multiplies on an integer kernel */
    double seconds; /* NaN if not told */
} QsDeployedLayer;

/* A figure that the runtime does not tell is NaN. */
typedef struct {
    char *runtime, *version;
    QsResult *result; /* the outputs, judged as the simulation's are */
    double fp32_seconds, int8_seconds;
    double fp32_step_seconds, step_seconds; /* of a language model, for one decoded token */
    double int8_mac_share;
    QsDeployedLayer *layers; /* per layer of the model */
} QsDeployed;

/* Takes the result. Nothing else is known yet. */
QsDeployed *qs_deployed_new(const char *runtime, const char *version, QsResult *result);
void qs_deployed_free(QsDeployed *deployed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsDeployed, qs_deployed_free)

static inline double qs_deployed_speedup(const QsDeployed *deployed)
{
    return deployed->fp32_seconds / deployed->int8_seconds;
}
