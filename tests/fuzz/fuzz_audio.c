/* Any bytes are either a recording that fills its windows, or an error. */
#include "core/data/audio.h"
#include "tests/fuzz/scratch_file.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const QsPort ports[] = {
        {"whole", .type = QS_FLOAT32, .has_rank = true, .shape = {2, {1, -1}}},
        {"stereo", .type = QS_FLOAT32, .has_rank = true, .shape = {3, {1, 2, 16}}},
    };
    g_autofree char *path = scratch_file("a.wav", bytes, size);
    for (int resampled = 0; resampled < 2; resampled++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GPtrArray) arrays =
            qs_arrays_of_audio(path, &ports[resampled], resampled ? 100 : 0, &error);
        const QsArray *array = arrays ? arrays->pdata[0] : NULL;
        g_autoptr(QsTensor) windows = array ? qs_audio_read(array, &error) : NULL;
        g_assert(!windows != !error);
        g_assert(!windows || qs_shape_equal(&windows->shape, &array->header.shape));
    }
    return 0;
}
