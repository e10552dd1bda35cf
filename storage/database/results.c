/* Results, as a row of figures for each layer, output and finding. */
#include "storage/database/database.h"

#include <math.h>

/* Those that no run of the history shows, such as the early stages of an analysis. They only spare
 * a repeated command its work, so the latest few commands' are enough. */
#define KEPT_SPARE_RESULTS 16

typedef struct {
    QsResult figures;
    const char *key;
    double agreement, int8_mac_share;
    int64_t weight_bytes;
} ResultRow;

static const QsSqlTable results = {
    .name = "results",
    .owner = "config_id",
    .row_size = sizeof(ResultRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(ResultRow, key, "key"),
            QS_SHOWN_COLUMN(ResultRow, agreement, "agreement"),
            QS_SHOWN_COLUMN(ResultRow, int8_mac_share, "int8_mac_share"),
            QS_SHOWN_COLUMN(ResultRow, weight_bytes, "weight_bytes"),
            QS_COLUMN(ResultRow, figures.analysis, "analysis"),
            QS_COLUMN(ResultRow, figures.samples, "samples"),
            QS_COLUMN(ResultRow, figures.sample_total, "sample_total"),
            QS_COLUMN(ResultRow, figures.held_out, "held_out"),
            QS_COLUMN(ResultRow, figures.native_kernels, "native_kernels"),
            QS_COLUMN(ResultRow, figures.sqnr_db, "sqnr_db"),
            QS_COLUMN(ResultRow, figures.sqnr_db_low, "sqnr_db_low"),
            QS_COLUMN(ResultRow, figures.sqnr_db_high, "sqnr_db_high"),
            QS_COLUMN(ResultRow, figures.worst_output, "worst_output"),
            QS_COLUMN(ResultRow, figures.worst_part, "worst_part"),
            QS_COLUMN(ResultRow, figures.worst_sample_count, "worst_samples"),
            QS_COLUMN(ResultRow, figures.finding_count, "findings"),
            QS_COLUMN(ResultRow, figures.notes, "notes"),
            {0},
        },
};

typedef struct {
    QsLayerResult figures;
    const char *layer, *op, *precision;
    double own_l2, total_l2, impact_l2;
} LayerRow;

static const QsSqlTable layer_errors = {
    .name = "layer_errors",
    .owner = "result_id",
    .row_size = sizeof(LayerRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(LayerRow, layer, "layer"),
            QS_SHOWN_COLUMN(LayerRow, op, "op"),
            QS_SHOWN_COLUMN(LayerRow, precision, "precision"),
            QS_SHOWN_COLUMN(LayerRow, own_l2, "own_l2"),
            QS_SHOWN_COLUMN(LayerRow, total_l2, "total_l2"),
            QS_SHOWN_COLUMN(LayerRow, impact_l2, "impact_l2"),
            QS_COLUMN(LayerRow, figures.samples, "samples"),
            QS_COLUMN(LayerRow, figures.own.noise, "own_noise"),
            QS_COLUMN(LayerRow, figures.own.signal, "own_signal"),
            QS_COLUMN(LayerRow, figures.total.noise, "total_noise"),
            QS_COLUMN(LayerRow, figures.total.signal, "total_signal"),
            QS_COLUMN(LayerRow, figures.impact_samples, "impact_samples"),
            QS_COLUMN(LayerRow, figures.impact.noise, "impact_noise"),
            QS_COLUMN(LayerRow, figures.impact.signal, "impact_signal"),
            QS_ADDED_FLAG(LayerRow, figures.impact_is_estimate, "impact_is_estimate"),
            QS_ADDED_REAL(LayerRow, figures.task_impact.noise, "task_impact_noise"),
            QS_ADDED_REAL(LayerRow, figures.task_impact.signal, "task_impact_signal"),
            QS_COLUMN(LayerRow, figures.has_split, "has_split"),
            QS_COLUMN(LayerRow, figures.split[QS_SOURCE_INPUT_ROUNDING], "input_rounding"),
            QS_COLUMN(LayerRow, figures.split[QS_SOURCE_WEIGHT_ROUNDING], "weight_rounding"),
            QS_COLUMN(LayerRow, figures.split[QS_SOURCE_OUTPUT_ROUNDING], "output_rounding"),
            QS_COLUMN(LayerRow, figures.split[QS_SOURCE_CLIPPING], "clipping"),
            QS_COLUMN(LayerRow, figures.has_stray, "has_stray"),
            QS_COLUMN(LayerRow, figures.stray.noise, "stray_noise"),
            QS_COLUMN(LayerRow, figures.stray.signal, "stray_signal"),
            QS_COLUMN(LayerRow, figures.overflows, "overflows"),
            {0},
        },
};

typedef struct {
    QsOutputResult figures;
    const char *output;
    double l2;
} OutputRow;

static const QsSqlTable output_errors = {
    .name = "output_errors",
    .owner = "result_id",
    .row_size = sizeof(OutputRow),
    .columns =
        (const QsSqlColumn[]){
            QS_SHOWN_COLUMN(OutputRow, output, "output"),
            QS_SHOWN_COLUMN(OutputRow, l2, "l2"),
            QS_COLUMN(OutputRow, figures.loss.noise, "noise"),
            QS_COLUMN(OutputRow, figures.loss.signal, "signal"),
            QS_COLUMN(OutputRow, figures.cosine, "cosine"),
            QS_COLUMN(OutputRow, figures.max_abs_error, "max_abs_error"),
            QS_COLUMN(OutputRow, figures.part_count, "parts"),
            QS_COLUMN(OutputRow, figures.items, "items"),
            QS_COLUMN(OutputRow, figures.agreed, "agreed"),
            QS_COLUMN(OutputRow, figures.labelled, "labelled"),
            QS_COLUMN(OutputRow, figures.fp32_correct, "fp32_correct"),
            QS_COLUMN(OutputRow, figures.quantized_correct, "quantized_correct"),
            {0},
        },
};

/* The parts of all outputs, one output after another. */
static const QsSqlTable part_errors = {
    .name = "part_errors",
    .owner = "result_id",
    .row_size = sizeof(QsPartResult),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(QsPartResult, name, "part"),
            QS_COLUMN(QsPartResult, loss.noise, "noise"),
            QS_COLUMN(QsPartResult, loss.signal, "signal"),
            {0},
        },
};

static const QsSqlTable worst_samples = {
    .name = "worst_samples",
    .owner = "result_id",
    .row_size = sizeof(QsSampleResult),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(QsSampleResult, name, "sample"),
            QS_COLUMN(QsSampleResult, sqnr_db, "sqnr_db"),
            {0},
        },
};

static const QsSqlTable findings = {
    .name = "findings",
    .owner = "result_id",
    .row_size = sizeof(QsFinding),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(QsFinding, cause, "cause"),
            QS_COLUMN(QsFinding, layer, "layer_position"),
            QS_COLUMN(QsFinding, message, "message"),
            QS_COLUMN(QsFinding, evidence, "evidence"),
            QS_COLUMN(QsFinding, fix, "fix"),
            QS_COLUMN(QsFinding, sqnr_db_before, "sqnr_db_before"),
            QS_COLUMN(QsFinding, sqnr_db_after, "sqnr_db_after"),
            QS_ADDED_REAL(QsFinding, agreement_before, "agreement_before"),
            QS_ADDED_REAL(QsFinding, agreement_after, "agreement_after"),
            QS_COLUMN(QsFinding, samples, "samples"),
            QS_COLUMN(QsFinding, int8_mac_share, "int8_mac_share"),
            {0},
        },
};

/* One row, or none where SQNR is all that is measured. */
static const QsSqlTable tasks = {
    .name = "tasks",
    .owner = "result_id",
    .row_size = sizeof(QsTaskResult),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(QsTaskResult, name, "task"),
            QS_COLUMN(QsTaskResult, recognised, "recognised"),
            QS_COLUMN(QsTaskResult, reading, "reading"),
            QS_COLUMN(QsTaskResult, measure, "measure"),
            QS_COLUMN(QsTaskResult, agreement, "agreement"),
            QS_COLUMN(QsTaskResult, agreement_low, "agreement_low"),
            QS_COLUMN(QsTaskResult, agreement_high, "agreement_high"),
            QS_COLUMN(QsTaskResult, items, "items"),
            QS_COLUMN(QsTaskResult, summary, "summary"),
            QS_COLUMN(QsTaskResult, measure_count, "measures"),
            QS_COLUMN(QsTaskResult, accuracy_measure, "accuracy_measure"),
            QS_COLUMN(QsTaskResult, labelled, "labelled"),
            QS_COLUMN(QsTaskResult, fp32_accuracy, "fp32_accuracy"),
            QS_COLUMN(QsTaskResult, quantized_accuracy, "quantized_accuracy"),
            QS_COLUMN(QsTaskResult, classes, "classes"),
            {0},
        },
};

static const QsSqlTable task_measures = {
    .name = "task_measures",
    .owner = "result_id",
    .row_size = sizeof(QsTaskMeasure),
    .columns =
        (const QsSqlColumn[]){
            QS_COLUMN(QsTaskMeasure, name, "measure"),
            QS_COLUMN(QsTaskMeasure, value, "value"),
            {0},
        },
};

static bool load_task(QsSql *sql, int64_t id, QsResult *result)
{
    int count;
    g_autofree QsTaskResult *rows = qs_rows_load(sql, &tasks, id, &count);
    for (int i = 0; i < count; i++) {
        qs_task_result_unref(result->task);
        QsTaskResult *task = result->task = qs_task_result_new();
        *task = rows[i];
        task->measures = qs_rows_load(sql, &task_measures, id, &task->measure_count);
    }
    /* Only a task has an agreement, so that column tells whether its row has been deleted. */
    return count == 0
               ? !qs_sql_run(sql, "SELECT agreement IS NOT NULL FROM results WHERE id = ?", "l", id)
               : count == 1 && result->task->measure_count == rows->measure_count;
}

static void save_layers(QsSql *sql, int64_t id, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autofree LayerRow *rows = g_new(LayerRow, model->layer_count);
    for (int i = 0; i < model->layer_count; i++) {
        const QsLayerResult *layer = &result->layers[i];
        rows[i] = (LayerRow){
            .figures = *layer,
            .layer = model->layers[i].name,
            .op = model->layers[i].op,
            .precision = qs_precision_name(result->plan->layers[i].precision),
            .own_l2 = layer->samples ? qs_loss_l2(layer->own) : NAN,
            .total_l2 = layer->samples ? qs_loss_l2(layer->total) : NAN,
            .impact_l2 = layer->impact_samples ? qs_loss_l2(layer->impact) : NAN,
        };
    }
    qs_rows_save(sql, &layer_errors, id, rows, model->layer_count);
}

static bool load_layers(QsSql *sql, int64_t id, QsResult *result)
{
    int count;
    g_autofree LayerRow *rows = qs_rows_load(sql, &layer_errors, id, &count);
    if (count != result->plan->model->layer_count)
        return false;
    for (int i = 0; i < count; i++)
        result->layers[i] = rows[i].figures;
    return true;
}

static void save_outputs(QsSql *sql, int64_t id, const QsResult *result)
{
    const QsModel *model = result->plan->model;
    g_autofree OutputRow *rows = g_new(OutputRow, model->measured_count);
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(QsPartResult));
    for (int i = 0; i < model->measured_count; i++) {
        const QsOutputResult *output = &result->outputs[i];
        rows[i] = (OutputRow){
            .figures = *output, .output = model->measured[i].name, .l2 = qs_loss_l2(output->loss)};
        g_array_append_vals(parts, output->parts, (guint)output->part_count);
    }
    qs_rows_save(sql, &output_errors, id, rows, model->measured_count);
    qs_rows_save(sql, &part_errors, id, parts->data, (int)parts->len);
}

static bool load_outputs(QsSql *sql, int64_t id, QsResult *result)
{
    int count, part_count, taken = 0;
    g_autofree OutputRow *rows = qs_rows_load(sql, &output_errors, id, &count);
    g_autofree QsPartResult *parts = qs_rows_load(sql, &part_errors, id, &part_count);
    bool whole = count == result->plan->model->measured_count;
    for (int i = 0; whole && i < count; i++) {
        QsOutputResult output = rows[i].figures;
        whole = output.part_count >= 0 && output.part_count <= part_count - taken;
        if (whole && output.part_count > 0) {
            output.parts = g_memdup2(&parts[taken], sizeof *parts * (size_t)output.part_count);
            taken += output.part_count;
        }
        if (whole)
            result->outputs[i] = output;
    }
    for (; taken < part_count; taken++)
        g_free(parts[taken].name);
    return whole;
}

void qs_store_save_result(QsStore *store, const char *key, const QsResult *result)
{
    const QsPlan *plan = result->plan;
    ResultRow row = {.figures = *result,
                     .key = key,
                     .agreement = qs_result_agreement(result),
                     .int8_mac_share = plan->int8_mac_share,
                     .weight_bytes = plan->weight_bytes};
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_WRITE);
    qs_sql_run(sql, "DELETE FROM results WHERE key = ?", "s", key);
    int64_t id = qs_row_save(sql, &results, qs_config_row(sql, plan->config), &row);
    save_layers(sql, id, result);
    save_outputs(sql, id, result);
    if (result->task) {
        qs_rows_save(sql, &tasks, id, result->task, 1);
        qs_rows_save(sql, &task_measures, id, result->task->measures, result->task->measure_count);
    }
    qs_rows_save(sql, &worst_samples, id, result->worst_samples, result->worst_sample_count);
    qs_rows_save(sql, &findings, id, result->findings, result->finding_count);
    qs_history_attach(store, key, result);
    qs_sql_run(sql,
               "DELETE FROM results WHERE id IN (SELECT id FROM results WHERE id NOT IN"
               " (SELECT result_id FROM history WHERE result_id IS NOT NULL)"
               " ORDER BY id DESC LIMIT -1 OFFSET ?)",
               "i", KEPT_SPARE_RESULTS);
    qs_store_end_quietly(store, "save the result");
}

/* The tables are open to their users, so nothing read is trusted as an index. */
static bool indices_fit(const QsResult *result)
{
    const QsModel *model = result->plan->model;
    for (int i = 0; i < result->finding_count; i++)
        if (result->findings[i].layer < QS_NONE || result->findings[i].layer >= model->layer_count)
            return false;
    if (result->analysis > QS_ANALYSIS_FULL)
        return false;
    if (model->measured_count == 0)
        return true;
    return result->worst_output >= 0 && result->worst_output < model->measured_count &&
           result->worst_part >= QS_NONE &&
           result->worst_part < result->outputs[result->worst_output].part_count;
}

static bool load(QsSql *sql, int64_t id, QsResult *result)
{
    ResultRow row = {.figures = *result};
    if (!qs_row_load(sql, &results, id, &row))
        return false;
    g_strfreev(result->notes);
    *result = row.figures;
    result->worst_samples = qs_rows_load(sql, &worst_samples, id, &result->worst_sample_count);
    result->findings = qs_rows_load(sql, &findings, id, &result->finding_count);
    return result->worst_sample_count == row.figures.worst_sample_count &&
           result->finding_count == row.figures.finding_count && load_layers(sql, id, result) &&
           load_outputs(sql, id, result) && load_task(sql, id, result) && indices_fit(result);
}

QsResult *qs_store_load_result(QsStore *store, const char *key, const QsPlan *plan)
{
    QsSql *sql = store->sql;
    qs_sql_begin(sql, QS_SQL_READ);
    int64_t id = qs_sql_run(sql, "SELECT id FROM results WHERE key = ?", "s", key);
    g_autoptr(QsResult) result = id ? qs_result_new(plan) : NULL;
    if (result && !load(sql, id, result))
        qs_sql_fail(sql, "its rows were changed, so it is measured again");
    bool unrecorded = result && qs_history_lacks(store, key, result);
    if (!qs_store_end_quietly(store, "read the result"))
        return NULL;
    if (unrecorded) {
        qs_sql_begin(sql, QS_SQL_WRITE);
        qs_history_attach(store, key, result);
        qs_store_end_quietly(store, "add to the history");
    }
    return g_steal_pointer(&result);
}
