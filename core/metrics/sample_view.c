#include "core/metrics/sample_view.h"

#include <string.h>

/* Characters or words that are shown. The comparison takes their square in memory. */
enum { LONGEST_TEXT = 2000 };

const char *qs_run_name(int run)
{
    return run == QS_RUN_FP32 ? "fp32" : "quantized";
}

static void clear_span(void *span)
{
    g_free(((QsTextSpan *)span)->text);
}

QsSampleView *qs_sample_view_new(const char *name, double sqnr_db)
{
    QsSampleView *view = g_new(QsSampleView, 1);
    *view = (QsSampleView){.name = g_strdup(name), .sqnr_db = sqnr_db, .change = g_strdup("")};
    for (QsAnswerView *run = view->runs; run < view->runs + QS_RUN_COUNT; run++) {
        run->boxes = g_array_new(false, false, sizeof(QsShownBox));
        run->text = g_array_new(false, false, sizeof(QsTextSpan));
        g_array_set_clear_func(run->text, clear_span);
    }
    return view;
}

void qs_sample_view_free(QsSampleView *view)
{
    if (!view)
        return;
    for (QsAnswerView *run = view->runs; run < view->runs + QS_RUN_COUNT; run++) {
        qs_tensor_unref(run->picture);
        g_clear_pointer(&run->jpeg, g_bytes_unref);
        g_array_unref(run->boxes);
        g_array_unref(run->text);
    }
    g_free(view->name);
    g_free(view->change);
    g_free(view);
}

/* A word keeps the space after it. */
static GPtrArray *cut(const char *text, bool by_words)
{
    GPtrArray *units = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    const char *at = valid;
    while (*at && units->len < LONGEST_TEXT) {
        int length = (int)(by_words ? strcspn(at, " ") : (size_t)(g_utf8_next_char(at) - at));
        g_ptr_array_add(units, g_strdup_printf("%.*s%s", length, at, by_words ? " " : ""));
        at += length + (by_words && at[length]);
    }
    if (*at)
        g_ptr_array_add(units, g_strdup("..."));
    return units;
}

static void append(GArray *spans, const char *text, bool differs)
{
    QsTextSpan *last = spans->len ? &g_array_index(spans, QsTextSpan, spans->len - 1) : NULL;
    if (!last || last->differs != differs) {
        g_array_append_vals(spans, &(QsTextSpan){.text = g_strdup(text), .differs = differs}, 1);
        return;
    }
    g_autofree char *start = last->text;
    last->text = g_strconcat(start, text, NULL);
}

void qs_sample_view_compare_texts(QsSampleView *view, const char *const texts[QS_RUN_COUNT],
                                  bool by_words)
{
    g_autoptr(GPtrArray) a = cut(texts[QS_RUN_FP32], by_words),
                         b = cut(texts[QS_RUN_QUANTIZED], by_words);
    /* The length of the longest common subsequence of what follows each pair of places. */
    size_t width = b->len + 1;
    g_autofree uint16_t *common = g_new0(uint16_t, (a->len + 1) * width);
    for (size_t i = a->len; i-- > 0;)
        for (size_t k = b->len; k-- > 0;) {
            uint16_t *cell = &common[i * width + k];
            *cell = g_str_equal(a->pdata[i], b->pdata[k]) ? cell[width + 1] + 1
                                                          : MAX(cell[width], cell[1]);
        }
    GArray *expected = view->runs[QS_RUN_FP32].text, *actual = view->runs[QS_RUN_QUANTIZED].text;
    for (size_t i = 0, k = 0; i < a->len || k < b->len;) {
        const uint16_t *cell = &common[i * width + k];
        if (i < a->len && k < b->len && g_str_equal(a->pdata[i], b->pdata[k])) {
            append(expected, a->pdata[i++], false);
            append(actual, b->pdata[k++], false);
        } else if (k == b->len || (i < a->len && cell[width] >= cell[1])) {
            append(expected, a->pdata[i++], true);
        } else {
            append(actual, b->pdata[k++], true);
        }
    }
}
