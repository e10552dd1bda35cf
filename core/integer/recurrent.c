#include "core/integer/recurrent.h"

#include "core/integer/variant.h"
#include "core/ops/recurrent.h"

QS_VECTORIZED static void round_to_grid(float *values, int64_t count, const void *context)
{
    QsGrid grid = *(const QsGrid *)context;
    for (int64_t i = 0; i < count; i++)
        values[i] = qs_grid_step(grid, values[i]) * grid.scale;
}

static bool recur(const QsCall *call, void *grid, GError **error)
{
    return qs_recurrent_run(call, &(QsStateRounding){round_to_grid, grid}, error);
}

bool qs_integer_recur(const QsCall *call, const QsGrid *grid, GError **error)
{
    return qs_call_run_variant(call, recur, (void *)grid, error);
}
