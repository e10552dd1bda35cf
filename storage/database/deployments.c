/* What a run's export did in real runtimes. It is a record and no cache: machines and times vary.
 */
#include "storage/database/database.h"

void qs_store_save_deployed(QsStore *store, const QsDeployed *deployed)
{
    QsSql *sql = store->sql;
    const QsResult *result = deployed->result;
    const QsModel *model = result->plan->model;
    qs_sql_begin(sql, QS_SQL_WRITE);
    int64_t run = qs_history_run_of(store, result->plan->config);
    qs_sql_run(sql, "DELETE FROM deployments WHERE run_id = ? AND runtime = ?", "ls", run,
               deployed->runtime);
    qs_sql_run(sql,
               "INSERT INTO deployments (run_id, runtime, version, sqnr_db, fp32_seconds, seconds,"
               " int8_mac_share) VALUES (?, ?, ?, ?, ?, ?, ?)",
               "lssdddd", run, deployed->runtime, deployed->version, result->sqnr_db,
               deployed->fp32_seconds, deployed->int8_seconds, deployed->int8_mac_share);
    int64_t id = qs_sql_inserted_id(sql);
    for (int row = 0; row < model->row_count; row++) {
        const QsDeployedLayer *layer = &deployed->layers[model->rows[row]];
        if (layer->kernel)
            qs_sql_run(sql, "INSERT INTO deployed_layers VALUES (?, ?, ?, ?, ?, ?)", "lissid", id,
                       row, model->layers[model->rows[row]].name, layer->kernel, layer->int8,
                       layer->seconds);
    }
    qs_store_end_quietly(store, "save the runtime's figures");
}

static void clear_deployment(void *element)
{
    QsHistoryDeployment *deployment = element;
    g_free(deployment->runtime);
    g_free(deployment->version);
}

GArray *qs_deployments_of_run(QsSql *sql, int64_t run)
{
    GArray *deployments = g_array_new(false, false, sizeof(QsHistoryDeployment));
    g_array_set_clear_func(deployments, clear_deployment);
    QsQuery *query = qs_sql_query(sql,
                                  "SELECT runtime, version, sqnr_db, fp32_seconds / seconds,"
                                  " int8_mac_share FROM deployments WHERE run_id = ? ORDER BY id",
                                  "l", run);
    while (qs_sql_next(sql, query)) {
        QsHistoryDeployment deployment = {
            .runtime = g_strdup(qs_query_text(query, 0)),
            .version = g_strdup(qs_query_text(query, 1)),
            .sqnr_db = qs_query_real(query, 2),
            .speedup = qs_query_real(query, 3),
            .int8_mac_share = qs_query_real(query, 4),
        };
        g_array_append_val(deployments, deployment);
    }
    return deployments;
}
