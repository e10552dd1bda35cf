/* Every option of the command line. This one table drives parsing, --help, the manual page and the
 * shells' completions. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

/* In the order of the help. Those of one heading are adjacent. */
typedef enum {
    QS_OPTION_OUTPUT,
    QS_OPTION_FORMAT,
    QS_OPTION_ANALYSIS,
    QS_OPTION_REPORT,
    QS_OPTION_ALL,
    QS_OPTION_LAYER,
    QS_OPTION_HISTOGRAMS,
    QS_OPTION_FIXES,
    QS_OPTION_LOSSY,
    QS_OPTION_TO,
    QS_OPTION_OPERATORS,
    QS_OPTION_CALIBRATIONS,

    QS_OPTION_MIN_SQNR,
    QS_OPTION_MIN_AGREEMENT,
    QS_OPTION_MAX_ACCURACY_DROP,
    QS_OPTION_MIN_INT8_SHARE,
    QS_OPTION_MAX_SIZE,
    QS_OPTION_BASELINE,
    QS_OPTION_MAX_REGRESSION,

    QS_OPTION_RUNTIME,
    QS_OPTION_RUNTIME_TIMEOUT,
    QS_OPTION_MIN_SPEEDUP,
    QS_OPTION_TENSORS,

    QS_OPTION_PRECISIONS,
    QS_OPTION_COST,
    QS_OPTION_TIME,

    QS_OPTION_CONFIG,
    QS_OPTION_RESUME,
    QS_OPTION_TARGET,
    QS_OPTION_AGAINST,
    QS_OPTION_SET,

    QS_OPTION_TASK,
    QS_OPTION_JUDGE,
    QS_OPTION_POSTPROCESS,
    QS_OPTION_STATE,
    QS_OPTION_METRIC,

    QS_OPTION_SAMPLES,
    QS_OPTION_MIN_SAMPLES,
    QS_OPTION_SKIP,
    QS_OPTION_EVAL,
    QS_OPTION_LABELS,
    QS_OPTION_SHAPE,
    QS_OPTION_SAMPLE_RATE,

    QS_OPTION_PREPROCESS,
    QS_OPTION_COLOR,
    QS_OPTION_RESIZE,
    QS_OPTION_PIXEL_SCALE,
    QS_OPTION_MEAN,
    QS_OPTION_STD,

    QS_OPTION_DB,
    QS_OPTION_KERNELS,
    QS_OPTION_THREADS,
    QS_OPTION_MEMORY,
    QS_OPTION_MOUSE,
    QS_OPTION_HELP,
    QS_OPTION_VERSION,
    QS_OPTION_COUNT,
} QsOptionId;

typedef uint64_t QsOptionSet;

#define QS_OPTION_BIT(id) ((QsOptionSet)1 << (id))
#define QS_ONE_OPTION(name) QS_OPTION_BIT(QS_OPTION_##name)
#define QS_OPTION_RANGE(first, last) (2 * QS_ONE_OPTION(last) - QS_ONE_OPTION(first))

#define QS_IMAGE_OPTIONS QS_OPTION_RANGE(PREPROCESS, STD)
#define QS_GOAL_OPTIONS QS_OPTION_RANGE(MIN_SQNR, MAX_SIZE)
#define QS_RUNTIME_OPTIONS QS_OPTION_RANGE(RUNTIME, MIN_SPEEDUP)
/* Those of every command that takes MODEL and CALIB. */
#define QS_STUDY_OPTIONS QS_OPTION_RANGE(CONFIG, MEMORY)

/* The name at an index, or NULL past the last. */
typedef const char *(*QsNameAt)(int index);

typedef struct {
    const char *name;
    const char *value; /* a placeholder, or the choices as "a|b"; NULL for a flag */
    const char *help;
    const char *heading; /* on the first option under it */
    QsNameAt choice_at;  /* where another table holds the choices */
    char letter;
    bool takes_path;
    bool repeats; /* every value counts; otherwise the last does */
} QsOption;

const QsOption *qs_option_at(QsOptionId id);
const char *qs_option_heading(QsOptionId id);
