/* Judges how a language model decodes. After a prompt, it is given the text's own last tokens one
 * at a time, and each run feeds back its own cache. */
#pragma once

#include "core/runtime/judge_file.h"

/* Sets *decoded to a result of the outputs in those steps, or to NULL unless the samples are texts
 * that the model can decode. With a file that is run; with NULL, the plan is simulated. */
bool qs_judge_decoding(const QsEvaluator *evaluator, const QsPlan *plan, const QsFileRun *file,
                       QsResult **decoded, const QsProgress *progress, GError **error);
