/* Samples that are token ids alone. What else a language model takes follows from them: the mask,
 * the positions, the lengths and an empty cache. */
#pragma once

#include "core/data/dataset.h"

typedef struct QsTexts {
    const QsModel *model;
    GArray *pairs; /* of QsStatePair; with none, the model cannot decode step by step */
    /* A pass over the whole text would miss part of the model: it has a branch for decoding, or
     * takes one token at a time. */
    bool needs_steps;

    /* Private. Per input of the model. */
    QsPort *ports;
    struct QsTextInput *inputs;
} QsTexts;

/* Opens the samples as texts. It succeeds with *dataset NULL if the model is no language model, or
 * if the samples hold all of its inputs or are single steps. Borrows model for good. */
bool qs_texts_open(const char *path, const QsModel *model, GArray *pairs,
                   const QsDatasetOptions *options, QsDataset **dataset, GError **error);
void qs_texts_free(QsTexts *texts);

/* Fills one tensor per input of the model, for these tokens of what a sample holds. The cache is
 * empty, wherever they begin. */
bool qs_texts_supply(const QsTexts *texts, QsTensor *const *given, QsTokenSpan tokens,
                     QsTensor **inputs, GError **error);

/* So many of the texts, spread evenly. Each becomes a sample for its prompt, and then one for each
 * of its last tokens, of which there are at most decoded unless the model takes no prompt. It
 * borrows dataset, whose samples may have been cut before. */
QsDataset *qs_texts_cut(const QsDataset *dataset, int most_texts, int decoded);
