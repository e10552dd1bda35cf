#include "views/report/gallery.h"

#include <math.h>

/* Also takes NaN into the picture. */
static double within(float share, int64_t side)
{
    return fmin(fmax(share, 0), 1) * (double)side;
}

static void add_picture(GString *page, const QsAnswerView *answer)
{
    int height = (int)answer->picture->shape.dims[0], width = (int)answer->picture->shape.dims[1];
    g_autofree char *data =
        g_base64_encode(g_bytes_get_data(answer->jpeg, NULL), g_bytes_get_size(answer->jpeg));
    qs_markup_append(page,
                     "<svg viewBox=\"0 0 %d %d\" style=\"max-width:%dpx\" role=\"img\">"
                     "<image width=\"%d\" height=\"%d\" href=\"data:image/jpeg;base64,%s\"/>\n",
                     width, height, width, width, height, data);
    for (guint i = 0; i < answer->boxes->len; i++) {
        const QsShownBox *box = &g_array_index(answer->boxes, QsShownBox, i);
        double x = within(box->left, width), y = within(box->top, height);
        qs_markup_append(page,
                         "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
                         "<title>class %d, score %.2f</title></rect>\n",
                         box->differs ? "box differs" : "box", x, y,
                         fmax(within(box->right, width) - x, 0),
                         fmax(within(box->bottom, height) - y, 0), box->class, box->score);
    }
    g_string_append(page, "</svg>");
}

static void add_input(GString *page, const QsSampleView *view)
{
    g_string_append(page, "<figure><figcaption>input</figcaption>");
    add_picture(page, view->runs);
    g_string_append(page, "</figure>\n");
}

static void add_answer(GString *page, const QsSampleView *view, int run)
{
    const QsAnswerView *answer = &view->runs[run];
    if (view->only_input && view->runs[QS_RUN_FP32].text->len == 0)
        return;
    qs_markup_append(page, "<figure><figcaption>%s</figcaption>", qs_run_name(run));
    if (answer->picture && !view->only_input)
        add_picture(page, answer);
    g_string_append(page, answer->text->len ? "<pre>" : "");
    for (guint i = 0; i < answer->text->len; i++) {
        const QsTextSpan *span = &g_array_index(answer->text, QsTextSpan, i);
        g_autofree char *safe = qs_text_safe(span->text);
        const char *tag = !span->differs ? "span" : run == QS_RUN_FP32 ? "del" : "ins";
        qs_markup_append(page, "<%s>%s</%s>", tag, safe, tag);
    }
    g_string_append(page, answer->text->len ? "</pre></figure>\n" : "</figure>\n");
}

void qs_gallery(QsDocument *document, const GPtrArray *views)
{
    if (!views || views->len == 0)
        return;
    g_autoptr(GString) page = g_string_new(NULL);
    bool has_boxes = false;
    for (guint i = 0; i < views->len; i++) {
        const QsSampleView *view = views->pdata[i];
        g_autofree char *name = qs_text_safe(view->name);
        qs_markup_append(page,
                         "<details%s><summary>%s <small>%s dB%s%s</small></summary>"
                         "<div class=\"runs\">\n",
                         i == 0 ? " open" : "", name, qs_figure_db(view->sqnr_db).text,
                         *view->change ? "; " : "", view->change);
        if (view->only_input)
            add_input(page, view);
        for (int run = 0; run < QS_RUN_COUNT; run++)
            add_answer(page, view, run);
        has_boxes |=
            view->runs[QS_RUN_FP32].boxes->len + view->runs[QS_RUN_QUANTIZED].boxes->len > 0;
        g_string_append(page, "</div></details>\n");
    }
    qs_document_add(document, QS_PART_HEADING, "Worst samples%s",
                    has_boxes ? " (a red box is one that the other run lacks)" : "");
    qs_document_add(document, QS_PART_MARKUP, "%s", page->str);
}
