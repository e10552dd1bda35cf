/* The report on one evaluation, in each of its formats. */
#pragma once

#include "core/analysis/detail.h"
#include "core/runtime/deployed.h"
#include "core/tune/tuning.h"
#include "views/report/baseline.h"

/* Borrows everything. */
typedef struct {
    const QsResult *result;
    const QsDetail *detail;        /* or NULL */
    const QsTuning *tuning;        /* or NULL */
    const QsDeployed *deployed;    /* or NULL */
    const QsResult *dumped;        /* the notes and findings of --tensors; or NULL */
    const QsBaseline *baseline;    /* or NULL */
    const GPtrArray *sample_views; /* of QsSampleView; or NULL */
    char **missed;                 /* a sentence per gate not met; NULL where none was set */
    char **export_command;         /* that writes the model reported on, unquoted; or NULL */
    int64_t file_bytes;            /* of the ONNX export; 0 where it was not asked for */
    bool all, histograms;
    int width; /* of text, in columns */

    bool lists_weights; /* the float file declares its weights as inputs too */
} QsReport;

typedef struct {
    const char *name;
    const char *extensions[3];              /* with their dots; NULL-terminated */
    char *(*write)(const QsReport *report); /* the caller frees the text */
    bool has_histograms, is_one_table, shows_samples;
} QsReportFormat;

/* NULL past the last. */
const QsReportFormat *qs_report_format_at(int index);

char *qs_report_json(const QsReport *report);
char *qs_report_csv(const QsReport *report);
