/* Finds the equalization that was folded into a model given with --against. */
#pragma once

#include "core/quant/imported.h"

/* Sets each layer's tie. */
void qs_imported_find_ties(QsImported *imported);
