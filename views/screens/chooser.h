/* The choice of an image recipe. It comes before the other screens, which need measurements. */
#pragma once

#include "core/data/recipe.h"
#include "views/term/keys.h"
#include "views/widgets/table.h"

typedef struct {
    const char *model_name;
    const QsCandidates *candidates;
    QsCursor cursor;
    enum { QS_CHOOSING, QS_CHOSEN, QS_DECLINED } state;
} QsChooser;

void qs_chooser_draw(QsChooser *chooser, QsCanvas *canvas);
void qs_chooser_press(QsChooser *chooser, QsInput input);
