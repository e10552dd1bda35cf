/* What an evaluation measured. Reference-counted, and immutable once handed over. */
#pragma once

#include "core/metrics/task_result.h"
#include "core/model/state.h"
#include "core/quant/loss.h"
#include "core/quant/plan.h"

typedef enum {
    QS_ANALYSIS_OUTPUTS, /* the outputs alone, without figures per layer */
    QS_ANALYSIS_ERRORS,
    QS_ANALYSIS_QUICK,
    QS_ANALYSIS_FULL,
} QsAnalysis;

typedef enum {
    QS_SOURCE_INPUT_ROUNDING,
    QS_SOURCE_WEIGHT_ROUNDING,
    QS_SOURCE_OUTPUT_ROUNDING,
    QS_SOURCE_CLIPPING,
    QS_SOURCE_COUNT,
} QsErrorSource;

const char *qs_error_source_name(QsErrorSource source); /* such as "input_rounding" */

typedef struct {
    int samples; /* that reached the layer; with 0, own and total are unknown */
    QsLoss own, total;
    int impact_samples;      /* with 0, impact is unknown */
    QsLoss impact;           /* on the output, or part of one, that suffers most */
    bool impact_is_estimate; /* from gradients, and not from a trial */
    QsLoss task_impact;      /* the task's smooth loss, likewise; with no signal there is none */
    bool has_split;
    double split[QS_SOURCE_COUNT]; /* shares of the own error's energy; they sum to 1 */
    bool has_stray;
    QsLoss stray;      /* native or saturating kernels against exact sums, on the same inputs */
    int64_t overflows; /* of fp16's range or a 16-bit accumulator, in the mixed run */
} QsLayerResult;

/* Where the samples leave a task's loss at 0, as pictures of nothing do, the outputs' noise still
 * orders trials and layers. 30 dB down, it decides nothing else. */
#define QS_NOISE_BESIDE_TASK 1e-3

/* The mean of task_impact, or NaN where there is none. */
double qs_layer_task_loss(const QsLayerResult *layer);
/* What layers are ranked by: the impact on the task where there is one, else the outputs' relative
 * noise. 0 if the layer has no impact, or if that is unknown. */
double qs_ranked_impact(const QsLayerResult *layer);

/* One of the unlike things that an output joins. */
typedef struct {
    char *name; /* of the tensor that was joined */
    QsLoss loss;
} QsPartResult;

/* Follows the model's measured tensors, which hold the names and notes. */
typedef struct {
    QsLoss loss;
    double cosine, max_abs_error;
    QsPartResult *parts;
    int part_count;

    int64_t items, agreed; /* top-1 against fp32; items is 0 unless the output is class scores */
    int64_t labelled, fp32_correct, quantized_correct;
} QsOutputResult;

typedef struct {
    char *name;
    double sqnr_db; /* of the worst output, on this sample alone */
} QsSampleResult;

typedef struct {
    char *cause; /* such as "channel_spread" */
    int layer;
    char *message;  /* the cause, in a sentence */
    char *evidence; /* the figures */
    char **fix;     /* arguments to add; NULL-terminated, and empty for a note on the data */
    /* The headline figure with the earlier findings' fixes, and then with this one too. */
    double sqnr_db_before, sqnr_db_after;
    double agreement_before, agreement_after; /* likewise; both 0 where it was not measured */
    int samples;                              /* that those rest on */
    double int8_mac_share;                    /* after */
} QsFinding;

static inline bool qs_finding_has_agreement(const QsFinding *finding)
{
    return finding->agreement_before > 0 || finding->agreement_after > 0;
}

enum { QS_DRIFT_SPANS = 10 };

typedef struct {
    int first, last; /* steps since their sequences began, from 1 */
    int samples;
    QsLoss loss;
} QsDriftSpan;

/* The headline's error over time, where the runs fed back their state. Otherwise it is zero. */
typedef struct {
    int sequences, longest;
    QsDriftSpan spans[QS_DRIFT_SPANS];
    int span_count;
} QsDrift;

typedef struct QsResult {
    QsPlan *plan;
    QsAnalysis analysis; /* how far it has got */
    int samples;         /* fewer than sample_total in a partial result */
    int sample_total;
    bool held_out; /* measured on other samples than calibration used */
    bool native_kernels;

    /* The headline: the worst output, or the worst part of one, with its 95% interval over samples.
     * One sample gives no interval, and both ends equal the figure. */
    double sqnr_db, sqnr_db_low, sqnr_db_high;
    int worst_output;
    int worst_part; /* or QS_NONE */

    QsDrift drift; /* not stored */
    /* Of a language model's decoding steps, which are its samples; or NULL. Stored apart. */
    struct QsResult *decoded;
    QsTaskResult *task; /* NULL where SQNR is all that is measured */
    QsOutputResult *outputs;
    QsLayerResult *layers;         /* per layer of the model */
    QsSampleResult *worst_samples; /* worst first; a few at most */
    int worst_sample_count;
    QsFinding *findings; /* most useful first */
    int finding_count;
    char **notes; /* warnings and remarks for the user; NULL-terminated, never NULL */
} QsResult;

/* With zeroed outputs and layers. Every pointer in a result is freed with it, by GLib. */
QsResult *qs_result_new(const QsPlan *plan);
QsResult *qs_result_copy(const QsResult *result);
QsResult *qs_result_ref(const QsResult *result);
void qs_result_unref(QsResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsResult, qs_result_unref)

/* Takes over what the finding holds, and returns where it now is: at this place in the list. */
QsFinding *qs_result_insert_finding(QsResult *result, int place, const QsFinding *finding);
void qs_result_add_note(QsResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Of QsStatePair: the state under the result's config. The caller frees them. */
GArray *qs_result_state(const QsResult *result);
/* Whether the pooled error of this measured tensor is left out of the headline as a state. */
bool qs_result_is_state(const QsResult *result, int output);

/* The task's agreement with fp32, or NaN. */
double qs_result_agreement(const QsResult *result);
