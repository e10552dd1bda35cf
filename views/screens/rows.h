/* The list of layers as the user has arranged it: sorted, filtered, folded and marked. The
 * selection is a layer, so it survives all of these. New figures never rearrange the list. */
#pragma once

#include "views/screens/scene.h"
#include "views/term/canvas.h"

typedef enum {
    QS_ORDER_IMPACT = QS_METRIC_IMPACT,
    QS_ORDER_OWN = QS_METRIC_OWN,
    QS_ORDER_TOTAL = QS_METRIC_TOTAL,
    QS_ORDER_NAME,
    QS_ORDER_GRAPH,
    QS_ORDER_COUNT,
} QsOrder;

/* One layer, or a fold of those whose names share a prefix, or of its like in identical blocks. */
typedef struct {
    int first; /* layer; QsRows.next leads to the others */
    int last, count;
    const char *fold; /* the prefix or the repeat, or NULL */
} QsRow;

typedef struct {
    const QsScene *scene;
    GArray *shown; /* QsRow */
    int selected;  /* a layer that is in a shown row; QS_NONE when there is none */
    QsOrder order;
    char *filter, *search; /* patterns, or NULL */
    GHashTable *folds;     /* a set of prefixes and repeats */
    bool by_repeats;       /* the user looks at the model that way */
    int *sorted;           /* the model's rows */
    char *common_start;    /* of most names; may be empty */
    int longest_name;      /* in bytes */
    int mark_count;

    /* Per layer. */
    int *number; /* in graph order, from 1 */
    int *row_of; /* QS_NONE where it is filtered out */
    int *next;   /* in its row, or QS_NONE */
    bool *marked;
    const char **repeat; /* as qs_find_repeats gives it */
} QsRows;

QsRows *qs_rows_new(const QsScene *scene);
void qs_rows_free(QsRows *rows);

/* The name with an ellipsis for the start that most names share. The caller frees it. */
char *qs_rows_brief_name(const QsRows *rows, const char *name);
/* In a column too narrow for some, names lose that start first, and then their middle. */
void qs_rows_draw_name(const QsRows *rows, QsCanvas *canvas, QsRect cell, QsStyle style,
                       const char *name);

const QsRow *qs_rows_at(const QsRows *rows, int index);
int qs_rows_index(const QsRows *rows); /* of the selection; 0 when there is none */
void qs_rows_move(QsRows *rows, int amount);
/* Selects the layer, lifting any filter or fold that hides it. */
void qs_rows_reveal(QsRows *rows, int layer);

/* The model's rows by falling error, or as the order says. The caller frees them. */
int *qs_rows_ranked(const QsScene *scene, QsOrder order);
void qs_rows_sort(QsRows *rows, QsOrder order);
void qs_rows_filter(QsRows *rows, const char *pattern);
/* A pattern is part of a name or operator in any letter case, a glob, or "@OpType". */
bool qs_layer_matches(const QsLayer *layer, const char *pattern);

/* The innermost prefix that the selected row shares with another, or NULL. The caller frees it. */
char *qs_rows_block(const QsRows *rows);
/* These return false when there is nothing to do. */
bool qs_rows_fold(QsRows *rows);
bool qs_rows_unfold(QsRows *rows);
bool qs_rows_toggle_all_folds(QsRows *rows);
bool qs_rows_toggle_repeats(QsRows *rows);

void qs_rows_mark(QsRows *rows, int layer, bool marked);
/* The layers that an edit applies to, as ints: those marked, else those of the selected row. */
GArray *qs_rows_targets(const QsRows *rows);
