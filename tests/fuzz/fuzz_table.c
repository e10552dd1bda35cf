/* Any text is either an error, or a table with as many rows for each input. */
#include "core/data/lines.h"
#include "core/data/table.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const QsPort ports[] = {
        {"x", .type = QS_FLOAT32, .has_rank = true, .shape = {2, {1, 2}}},
        {"n", .type = QS_INT64, .has_rank = true, .shape = {1, {-1}}},
        {"any", .type = QS_FLOAT32},
    };
    static const struct {
        int first, count;
    } models[] = {{0, 1}, {0, 2}, {2, 1}};
    g_autofree char *text = qs_text_decode((const char *)bytes, size, NULL);
    for (size_t index = 0; text && index < G_N_ELEMENTS(models); index++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GPtrArray) arrays = qs_arrays_of_table(
            text, ports + models[index].first, models[index].count, &(QsTitles){0}, notes, &error);
        g_assert(!arrays != !error);
        for (int input = 0; arrays && input < models[index].count; input++) {
            g_autoptr(QsTensor) rows = qs_array_read(arrays->pdata[input], QS_ALL_ROWS, NULL);
            g_assert(rows && rows->shape.dims[0] ==
                                 ((const QsArray *)arrays->pdata[0])->header.shape.dims[0]);
        }
    }
    return 0;
}
