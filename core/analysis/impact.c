/* A quick analysis goes in rounds. Every layer is tried on the first few samples; each later round
 * doubles them, for the layers that may still be among the worst.
 *
 * A few samples often hold most of a model's error, so the noisiest in the mixed run go first. A
 * layer's noise on them is scaled to the whole set by the share of the mixed run's noise that they
 * hold. */
#include "core/analysis/impact.h"

#include "core/search/ranking.h"

#include <math.h>

enum { LEADERS = 5, SETTLED_SAMPLES = 8, SHOWN_AT_ONCE = 24 };

typedef struct {
    int layer;
    QsLayerPlan alone;
    QsScore *scores;
    double sqnr_db, error_db;
} Suspect;

typedef struct {
    QsEngine *engine;
    QsResult *result;
    const QsProgress *progress;
    const QsJudge *judge;
    const int *order;
    const QsScore *sample_scores;
    QsScore *mixed_all, *mixed_used;
    Suspect *suspects;
    int count, active; /* the active ones come first */
    int used;          /* samples */
} Inquiry;

static void estimate(const Inquiry *inquiry, Suspect *suspect)
{
    const QsJudge *judge = inquiry->judge;
    g_autofree QsScore *scaled = g_memdup2(suspect->scores, sizeof(QsScore) * (size_t)judge->count);
    for (int i = 0; inquiry->used < inquiry->result->samples && i < judge->count; i++) {
        QsLoss all = inquiry->mixed_all[i].loss, used = inquiry->mixed_used[i].loss;
        if (used.noise > 0 && all.noise < QS_TOTAL_LOSS)
            scaled[i].loss = (QsLoss){scaled[i].loss.noise * (all.noise / used.noise), all.signal};
    }
    int worst = qs_judge_worst(judge, scaled);
    suspect->sqnr_db = qs_loss_sqnr_db(scaled[worst].loss);
    suspect->error_db =
        fmax(2 * qs_score_error_db(&suspect->scores[worst]), 6 / sqrt(inquiry->used));
    inquiry->result->layers[suspect->layer].impact = scaled[worst].loss;
    inquiry->result->layers[suspect->layer].impact_samples = inquiry->used;
}

/* Takes the active suspects up to this many samples. */
static bool run_round(Inquiry *inquiry, int until, GError **error)
{
    const QsProgress *progress = inquiry->progress;
    int width = inquiry->judge->count;
    QsSamples samples = {inquiry->order + inquiry->used, until - inquiry->used};
    for (; inquiry->used < until; inquiry->used++)
        qs_scores_add(inquiry->mixed_used,
                      inquiry->sample_scores + (int64_t)inquiry->order[inquiry->used] * width,
                      width);
    bool shows = progress && progress->partial_result;
    int batch = shows ? SHOWN_AT_ONCE : inquiry->active;
    g_autofree QsTrial *trials = g_new(QsTrial, batch);
    for (int first = 0; first < inquiry->active; first += batch) {
        Suspect *suspects = inquiry->suspects + first;
        QsRound round = {NULL, trials, MIN(batch, inquiry->active - first), samples,
                         .stage = "measuring impact"};
        for (int i = 0; i < round.trial_count; i++)
            trials[i] = (QsTrial){NULL, &suspects[i].alone, suspects[i].layer, suspects[i].scores};
        if (!qs_evaluator_try(inquiry->engine->evaluator, &round, progress, error))
            return false;
        for (int i = 0; i < round.trial_count; i++)
            estimate(inquiry, &suspects[i]);
        g_autoptr(QsResult) partial = shows ? qs_result_copy(inquiry->result) : NULL;
        if (shows)
            progress->partial_result(progress->user, partial);
    }
    return true;
}

static int worse_first(const void *a, const void *b)
{
    const Suspect *first = a, *second = b;
    if (first->sqnr_db == second->sqnr_db)
        return first->layer - second->layer;
    return first->sqnr_db < second->sqnr_db ? -1 : 1;
}

/* Leaves the leaders active, and at most this many that might yet displace one. */
static void narrow(Inquiry *inquiry, int most)
{
    Suspect *suspects = inquiry->suspects;
    qsort(suspects, (size_t)inquiry->active, sizeof *suspects, worse_first);
    int kept = MIN(LEADERS, inquiry->active);
    double bar = suspects[kept - 1].sqnr_db;
    for (int i = kept; i < inquiry->active && kept < most; i++) {
        Suspect suspect = suspects[i];
        if (suspect.sqnr_db - suspect.error_db < bar) {
            suspects[i] = suspects[kept];
            suspects[kept++] = suspect;
        }
    }
    inquiry->active = kept;
}

static bool run_rounds(Inquiry *inquiry, double work, GError **error)
{
    int total = inquiry->result->samples;
    /* On average, half of the model lies downstream of a layer. */
    double trial = qs_inference_work(inquiry->engine->calibration) / 2;
    double affordable = work / (trial * inquiry->count);
    int least = affordable > 0.1 ? 2 : 1;
    if (!run_round(inquiry, (int)fmin(fmax(affordable, least), total), error))
        return false;
    double allowance = fmax(work, trial * inquiry->count * inquiry->used / 2) / 2;
    while (inquiry->used < total) {
        int more = MIN(inquiry->used, total - inquiry->used);
        double room = allowance / (trial * more);
        narrow(inquiry, (int)fmin(fmax(room, LEADERS + 3), inquiry->count));
        bool is_settled = inquiry->active <= LEADERS || room < LEADERS;
        if (is_settled && inquiry->used >= SETTLED_SAMPLES && room < 4 * LEADERS)
            break;
        if (!run_round(inquiry, inquiry->used + more, error))
            return false;
    }
    return true;
}

static bool list_suspects(Inquiry *inquiry, const bool *wanted, QsScore *scores, GError **error)
{
    const QsEngine *engine = inquiry->engine;
    for (int row = 0; row < engine->model->row_count; row++) {
        int layer = engine->model->rows[row];
        if (wanted && !wanted[layer])
            continue;
        Suspect *suspect = &inquiry->suspects[inquiry->count++];
        *suspect = (Suspect){layer, .scores = scores + (int64_t)row * inquiry->judge->count};
        if (!qs_planner_alone(engine->planner, inquiry->result->plan, engine->parts.imported, layer,
                              &suspect->alone, error))
            return false;
        if (suspect->alone.key)
            continue;
        /* Alone, it changes nothing on any sample. */
        qs_layer_plan_clear(&suspect->alone, &engine->model->layers[layer]);
        inquiry->result->layers[layer].impact = (QsLoss){0};
        inquiry->result->layers[layer].impact_samples = inquiry->result->samples;
        inquiry->count--;
    }
    inquiry->active = inquiry->count;
    return true;
}

bool qs_measure_impact(QsEngine *engine, QsResult *result, const QsImpactScope *scope,
                       const QsProgress *progress, GError **error)
{
    const QsScore *sample_scores = scope->sample_scores;
    const QsJudge *judge = engine->evaluator->judge;
    size_t width = (size_t)judge->count, rows = (size_t)engine->model->row_count;
    g_autofree int *order = qs_noisiest_first(judge, sample_scores, result->samples);
    g_autofree QsScore *scores = g_new0(QsScore, (rows + 2) * width);
    g_autofree Suspect *suspects = g_new(Suspect, rows);
    Inquiry inquiry = {engine,        result, progress,       judge,   order,
                       sample_scores, scores, scores + width, suspects};
    for (int i = 0; i < result->samples; i++)
        qs_scores_add(inquiry.mixed_all, sample_scores + i * width, judge->count);
    bool done = list_suspects(&inquiry, scope->wanted, scores + 2 * width, error);
    if (done && inquiry.count > 0)
        done = run_rounds(&inquiry, scope->work, error);
    for (int i = 0; i < inquiry.count; i++)
        qs_layer_plan_clear(&suspects[i].alone, &engine->model->layers[suspects[i].layer]);
    return done;
}

static int higher_impact_first(const void *a, const void *b, void *result)
{
    const QsLayerResult *layers = ((const QsResult *)result)->layers;
    double first = qs_loss_l2(layers[*(const int *)a].impact);
    double second = qs_loss_l2(layers[*(const int *)b].impact);
    return (first < second) - (first > second);
}

GArray *qs_rank_by_impact(const QsResult *result)
{
    GArray *ranked = g_array_new(false, false, sizeof(int));
    for (int i = 0; i < result->plan->model->layer_count; i++)
        if (result->layers[i].impact.noise > 0)
            g_array_append_val(ranked, i);
    g_array_sort_with_data(ranked, higher_impact_first, (void *)result);
    return ranked;
}
