/* The steps that the attention operators share. Heads are [batch, heads, tokens, head size]. */
#pragma once

#include "core/model/expand/script.h"

/* Rebinds name from [batch, tokens, heads * head size] to heads, and back. */
void qs_heads_split(QsScript *s, const char *name, int heads);
void qs_heads_merge(QsScript *s, const char *name);

/* Binds "token" to 0, 1, ... as a column, one for each of q's, and "key" likewise as a row for k.
 */
void qs_heads_number(QsScript *s);
/* Hides the keys where the expression, of booleans, is false. Calls add up. */
void qs_heads_allow(QsScript *s, const char *expression);

/* From heads q, k and v to heads y, by way of "scaled", "capped", "masked" and "weights". Reads the
 * attributes scale and softcap, and where they are bound, "score_bias" and "sink", a further logit
 * for each head. If grouped, k and v may have fewer heads than q. */
void qs_heads_attend(QsScript *s, bool grouped);

/* Turns "cos" and "sin", [batch, 1, tokens, pairs], into tables for heads of the size of these. */
void qs_rotary_prepare(QsScript *s, const char *heads, bool interleaved);
/* First picks their rows for "positions", which has one for each token of each batch. */
void qs_rotary_look_up(QsScript *s, const char *heads, bool interleaved);
void qs_rotary_apply(QsScript *s, const char *heads);
