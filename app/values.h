/* Reads the values of options. Each reader leaves its result alone if the option is absent, and
 * its errors name the option, the value and what is allowed. */
#pragma once

#include "app/arguments.h"
#include "core/tune/tuning.h"

bool qs_read_count(const QsArguments *arguments, QsOptionId option, int most, int *count,
                   GError **error);
bool qs_read_number(const QsArguments *arguments, QsOptionId option, double least, double most,
                    double *number, GError **error);
/* Bytes, or a number with K, M, G or T and an optional B or iB. K stands for kilo, and Ki for 1024.
 */
bool qs_read_size(const QsArguments *arguments, QsOptionId option, int kilo, int64_t *bytes,
                  GError **error);
QsAnalysis qs_read_analysis(const QsArguments *arguments);
bool qs_read_goals(const QsArguments *arguments, QsGoals *goals, GError **error);
