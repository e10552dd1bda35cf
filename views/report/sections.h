/* The sections of a report for people. Each adds nothing where it has nothing to say. */
#pragma once

#include "views/report/document.h"
#include "views/report/report.h"

/* The most to show of each. */
typedef struct {
    int findings, layers, notes;
    int fix_columns; /* a longer fix of several settings is only summed up */
} QsBrevity;

void qs_section_verdict(QsDocument *document, const QsReport *report);
void qs_section_findings(QsDocument *document, const QsReport *report, const QsBrevity *brevity);
/* The notes and findings of a comparison with a runtime or a device. */
void qs_section_departures(QsDocument *document, const QsResult *result);
/* A language model's figures in its decoding steps, or NULL. The caller frees it. */
char *qs_decoding_text(const QsResult *result);
/* What was measured, and on what. */
void qs_section_facts(QsDocument *document, const QsResult *result, const QsBrevity *brevity);
void qs_section_outputs(QsDocument *document, const QsResult *result);

void qs_section_worst_layers(QsDocument *document, const QsResult *result, int most);
void qs_section_all_layers(QsDocument *document, const QsResult *result);
void qs_section_detail(QsDocument *document, const QsDetail *detail, bool all);
void qs_section_baseline(QsDocument *document, const QsBaseline *baseline, int most);
void qs_section_curve(QsDocument *document, const QsTuning *tuning);

/* Cells: the relative L2 error, and the same in decibels; "-" where it is not known. */
void qs_sheet_l2(QsSheet *table, bool known, QsLoss loss);
void qs_sheet_db(QsSheet *table, double decibels);
void qs_sheet_percent(QsSheet *table, double share);
