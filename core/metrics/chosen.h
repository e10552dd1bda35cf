/* The tensors that count: the model's measured ones but for its state, or what --postprocess and
 * --judge make of them. */
#pragma once

#include "core/model/model.h"
#include "core/quant/config.h"

/* As in Python, with a step of 1. A single index keeps its axis. */
typedef struct {
    int64_t start, stop;
} QsAxisSlice;

typedef struct {
    char *name;
    int source;   /* among the postprocessor's outputs, or without one the measured tensors */
    int measured; /* the measured tensor that it comes from; the first, if several */
    QsAxisSlice slices[QS_MAX_RANK];
    int slice_count;
    int ellipsis; /* how many slices come before "..."; all of them if there is none */
} QsChosenOutput;

typedef struct {
    const QsModel *model;
    QsModel *postprocessor; /* or NULL */
    int *feeds;             /* per input of that: a measured tensor */
    QsChosenOutput *list;
    int count;
    GArray *state; /* of QsStatePair */
    bool by_user;  /* otherwise they are all but the state */
} QsChosen;

QsChosen *qs_chosen_new(const QsModel *model, const QsTaskChoice *choice, GError **error);
void qs_chosen_free(QsChosen *chosen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsChosen, qs_chosen_free)

/* Whether it differs from the measured tensor that it comes from. */
bool qs_chosen_is_derived(const QsChosen *chosen, int index);

/* One tensor per chosen output, from one per measured tensor. All are row-major floats. */
GPtrArray *qs_chosen_take(const QsChosen *chosen, QsTensor *const *measured, GError **error);
/* Its first step: the postprocessor's inputs. */
GPtrArray *qs_chosen_feed(const QsChosen *chosen, QsTensor *const *measured, GError **error);
/* The reverse of its last: writes a tensor shaped like the chosen output into one like its source.
 */
void qs_chosen_put(const QsChosenOutput *output, const QsTensor *part, QsTensor *whole);

/* An empty list that owns its tensors. */
GPtrArray *qs_tensor_list_new(void);
