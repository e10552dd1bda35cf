#include "app/memory.h"

#include "app/console.h"
#include "core/base/copies.h"
#include "core/base/spill.h"

#include <malloc.h>
#include <unistd.h>

#define DEFAULT_ACTIVATION_BYTES (INT64_C(1) << 30)
/* Copies have a use for this much: the weights packed as floats, dequantized and packed again, and
 * as codes in a few forms. A search on a small model holds many more forms. */
#define USEFUL_COPY_BYTES(weights) ((128 << 20) + 4 * (weights))

static void spill_weights(const GPtrArray *places)
{
    g_autoptr(GError) error = NULL;
    if (!qs_spill((QsTensor ***)places->pdata, (int)places->len, &error))
        qs_console_say("note: the weights stay in memory: %s; set TMPDIR to a folder with room",
                       error->message);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

QsActivationMemory qs_memory_share(QsModel *model, int64_t budget)
{
    g_autoptr(GPtrArray) large = g_ptr_array_new();
    int64_t weights = 0;
    for (int i = 0; i < model->graph->value_count; i++) {
        QsTensor **place = &model->graph->values[i].constant;
        if (*place && qs_tensor_bytes(*place) >= QS_LEAST_SPILLED_BYTES) {
            weights += (int64_t)qs_tensor_bytes(*place);
            g_ptr_array_add(large, place);
        }
    }
    bool is_default = budget == QS_DEFAULT_MEMORY;
    /* The rest of the machine is for activations and other programs. */
    int64_t quarter = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
    int64_t copies = MIN(USEFUL_COPY_BYTES(weights), is_default ? quarter : budget / 2);
    /* Codes and moments have a use for twice the weights: a few forms of each. */
    int64_t held = is_default ? quarter / 2 : MIN(budget / 4, 2 * weights);
    qs_copies_limit(copies);
    qs_spill_limit(held);
    if (weights > (is_default ? quarter : budget / 2))
        spill_weights(large);
    return (QsActivationMemory){
        .budget = is_default ? DEFAULT_ACTIVATION_BYTES : budget - copies - held,
        .running = is_default ? quarter / 2 : 0,
    };
}
