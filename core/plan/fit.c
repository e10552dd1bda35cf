#include "core/plan/fit.h"

#include "core/base/spill.h"

/* Wider blocks cancel little more error, and cost memory and time in proportion. */
enum { MAX_BLOCK = 768 };

QsFit *qs_fit_new(const QsModel *model)
{
    QsFit *fit = g_new0(QsFit, 1);
    fit->value_count = model->graph->value_count;
    fit->layer_count = model->layer_count;
    fit->moments = g_new0(QsMoments *, model->layer_count);
    return fit;
}

void qs_profiles_free(QsProfile *profiles, int count)
{
    for (int i = 0; profiles && i < count; i++)
        g_free(profiles[i].sums); /* the other arrays follow it */
    g_free(profiles);
}

void qs_fit_free(QsFit *fit)
{
    if (!fit)
        return;
    for (int i = 0; i < fit->layer_count; i++)
        qs_moments_free(fit->moments[i]);
    qs_profiles_free(fit->profiles, fit->value_count);
    g_free(fit->moments);
    g_free(fit);
}

QsMoments *qs_moments_new(const QsWeightMatrix *matrix, GError **error)
{
    QsMoments *moments = g_new0(QsMoments, 1);
    moments->groups = matrix->groups;
    moments->columns = matrix->channels * matrix->taps;
    moments->block_count = (moments->columns + MAX_BLOCK - 1) / MAX_BLOCK;
    moments->block = (moments->columns + moments->block_count - 1) / moments->block_count;
    moments->block_count = (moments->columns + moments->block - 1) / moments->block;
    QsShape shape = {3, {moments->groups * moments->block_count, moments->block, moments->block}};
    moments->storage = qs_spill_hold(qs_tensor_from_data(QS_FLOAT32, &shape, NULL, error));
    if (!moments->storage) {
        g_free(moments);
        return NULL;
    }
    moments->squares = moments->storage->data;
    return moments;
}

void qs_moments_free(QsMoments *moments)
{
    if (!moments)
        return;
    qs_tensor_unref(moments->storage);
    g_free(moments->order);
    g_free(moments);
}
