/* Samples that are consecutive steps of a model with state. As a sample, each step has the state
 * that fp32 reached, so calibration and the layers' errors treat it like any other. The outputs are
 * judged on runs that feed back their own. */
#pragma once

#include "core/data/dataset.h"
#include "core/model/state.h"
#include "core/run/trace.h"

/* Immutable; any thread may read it. */
typedef struct QsSteps {
    const QsModel *model;
    GArray *pairs;
    QsDataset *all; /* in the order of time, with the steps that the dataset itself leaves out */
    int *first;     /* per step: the first of its sequence */
    int sequence_count, longest;
    struct QsStateFile *states; /* fp32's; NULL if the samples hold them */
    QsDataset *whole_texts;     /* that the steps were cut from, if it owns them */
} QsSteps;

/* As qs_dataset_open, but the samples may be texts, or leave out the state. If they are steps of
 * sequences, it sets the dataset's steps, which the caller frees after it. choice is as for
 * qs_state_pairs. */
QsDataset *qs_steps_open(const char *path, const QsModel *model, const char *choice,
                         const QsDatasetOptions *options, GError **error);
void qs_steps_free(QsSteps *steps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsSteps, qs_steps_free)

/* The steps of qs_texts_cut. They know no state of fp32's, so only a run from the prompt on will
 * do.
 */
QsSteps *qs_steps_of_texts(const QsDataset *texts, int most_texts, int decoded);
/* Once the set is final: if it has texts that need steps, replaces it by one of those steps. */
bool qs_steps_cut_texts(QsDataset **dataset, char *const *shapes, GError **error);

/* As qs_dataset_load, with fp32's state. */
bool qs_steps_load(const QsSteps *steps, int step, QsTensor **inputs, GError **error);

/* The state that one run has reached. It starts zeroed but for steps. */
typedef struct {
    const QsSteps *steps;
    GPtrArray *state; /* per pair; or NULL */
    int next;         /* the step that it is for */
} QsFeedback;

void qs_feedback_clear(QsFeedback *feedback);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QsFeedback, qs_feedback_clear)

/* The first step that has yet to run on the way to this one. */
int qs_feedback_resume(const QsFeedback *feedback, int step);
/* A trace with nothing computed. It has the run's own state if the run has just reached this step,
 * and otherwise fp32's. */
QsTrace *qs_feedback_trace(const QsFeedback *feedback, int step, GError **error);
/* Takes the state from that trace, once it has run the spec. */
bool qs_feedback_keep(QsFeedback *feedback, int step, const QsTrace *trace, const QsRunSpec *spec,
                      GError **error);
/* Does both for each step from first to last, and returns the last one's finished trace. */
QsTrace *qs_feedback_run(QsFeedback *feedback, int first, int last, const QsRunSpec *spec,
                         const int *last_uses, GError **error);
