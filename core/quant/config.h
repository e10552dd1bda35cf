/* All the user's choices; scales are derived from them. A value: copy it to change it. */
#pragma once

#include "core/data/preprocess.h"
#include "core/model/model.h"
#include "core/quant/target.h"

/* How the outputs are judged. Each is an interned string, or NULL for the default. */
typedef struct {
    const char *task;        /* as --task takes it */
    const char *judged;      /* the values of --judge, one a line */
    const char *postprocess; /* a path */
    const char *state;       /* the values of --state, one a line */
} QsTaskChoice;

/* Takes "auto" for NULL. */
void qs_task_choice_name(QsTaskChoice *choice, const char *task);
void qs_task_choice_judge(QsTaskChoice *choice, char **outputs);
void qs_task_choice_state(QsTaskChoice *choice, char **pairs);
bool qs_task_choice_equal(const QsTaskChoice *a, const QsTaskChoice *b);

typedef struct {
    const QsModel *model; /* borrowed */
    const QsTarget *target;
    QsPreprocess preprocess;
    char **shapes;  /* as --shape takes them; NULL-terminated, never NULL */
    char **skipped; /* as --skip takes them; likewise */
    char *against;  /* the quantized model whose scales and weights untouched layers use, or NULL */
    int sample_rate; /* of audio, in Hz; 0 keeps the files' own */
    QsTaskChoice task;

    /* What the selector "*" has set. Where neighbours disagree about a tensor that they share, the
     * one that departs from these wins, so a change to one layer reaches all of its tensors. */
    QsSettings defaults;
    QsSettings *layers; /* per layer of the model; fp32 for those without a row */
} QsConfig;

/* What a standard toolchain ships for the target: its defaults, with SCALAR layers in fp32. */
QsConfig *qs_config_new(const QsModel *model, const QsTarget *target);
QsConfig *qs_config_copy(const QsConfig *config);
void qs_config_free(QsConfig *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsConfig, qs_config_free)

bool qs_config_equal(const QsConfig *a, const QsConfig *b);
/* SHA-256 of every choice, stable across runs and versions. The caller frees it. */
char *qs_config_digest(const QsConfig *config);

/* What the layer would have if nobody had named it: the defaults, in fp32 for a SCALAR layer. */
QsSettings qs_config_unedited(const QsConfig *config, int layer);
bool qs_config_is_edited(const QsConfig *config, int layer);

/* The rows, as ints in order, that a layer or node name, else a glob, or "@OpType" selects.
 * Selecting none is an error that suggests near names. */
GArray *qs_select_layers(const QsModel *model, const char *selector, GError **error);

/* Applies one "SELECTOR:key=value[,key=value]". It leaves the config unchanged on error, and leaves
 * contradictions to qs_config_check, since a later edit may resolve them. */
bool qs_config_set(QsConfig *config, const char *edit, GError **error);
void qs_config_skip(QsConfig *config, const char *sample);
/* Applies a finding's fix: pairs of "--set" or "--skip" and a value. */
bool qs_config_apply_fix(QsConfig *config, char *const *arguments, GError **error);

/* Errors name the layer, the key and the allowed values. */
bool qs_config_check(const QsConfig *config, GError **error);
