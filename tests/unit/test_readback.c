/* The check that an exported model behaves like the plan, given a file that does not. */
#include "core/eval/engine.h"
#include "core/onnx/prequantized/against.h"
#include "core/onnx/read/import.h"
#include "core/onnx/write/export.h"
#include "core/runtime/imported_run.h"
#include "core/runtime/readback.h"

#include <glib/gstdio.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static QsPlan *plan_with(QsEngine *engine, const QsModel *model, const char *edit)
{
    g_autoptr(QsConfig) config = qs_config_new(model, qs_target_find(NULL, NULL));
    assert_true(qs_config_set(config, edit, NULL));
    return qs_engine_plan(engine, config, NULL, NULL);
}

static QsModel *read_back(const QsPlan *plan)
{
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    assert_true(qs_onnx_export(plan, path, NULL));
    QsModel *model = qs_model_load(path, NULL);
    return model;
}

/* What shows ties to be the cause of a gap, so it must hold for any faithful file. */
static int first_departure(const QsEvaluator *evaluator, const QsPlan *plan, const QsModel *file)
{
    const QsModel *model = plan->model;
    g_autoptr(QsImported) imported = qs_imported_load(model, file->path, NULL);
    g_autofree QsLayerGap *gaps = g_new0(QsLayerGap, model->layer_count);
    g_autoptr(QsResult) result = qs_judge_imported(evaluator, imported, plan, 1, gaps, NULL, NULL);
    assert_non_null(result);
    return qs_next_departure(model, gaps, 0, 90);
}

static void only_the_plans_own_file_passes_in_silence(G_GNUC_UNUSED void **state)
{
    g_autoptr(QsModel) model = qs_model_load(SOURCE_ROOT "/samples/fashion.onnx", NULL);
    QsDatasetOptions options = {qs_preprocess_default(), .sample_limit = 4, .threads = 1};
    QsDataset *dataset = qs_dataset_open(SOURCE_ROOT "/samples/calib", model, &options, NULL);
    QsStreamPool *pool = qs_stream_pool_new(1, false, NULL);
    QsPassSetup setup = {pool, model, dataset};
    g_autoptr(QsCalibration) calibration = qs_calibrate(&setup, NULL, NULL);
    QsEngine *engine = qs_engine_new(&(QsEngineParts){pool, dataset, dataset}, calibration);
    g_autoptr(QsPlan) fine = plan_with(engine, model, "*:precision=int16");
    g_autoptr(QsPlan) coarse = plan_with(engine, model, "*:weight_bits=4");
    g_autoptr(QsModel) fine_file = read_back(fine), coarse_file = read_back(coarse);

    assert_int_equal(first_departure(engine->evaluator, fine, fine_file), QS_NONE);
    assert_int_equal(first_departure(engine->evaluator, coarse, coarse_file), QS_NONE);
    assert_int_not_equal(first_departure(engine->evaluator, fine, coarse_file), QS_NONE);

    g_autofree char *note = NULL;
    g_autoptr(GError) error = NULL;
    assert_true(qs_check_exported(engine->evaluator, coarse, coarse_file, &note, NULL, NULL));
    assert_null(note);
    assert_true(qs_check_exported(engine->evaluator, coarse, fine_file, &note, NULL, NULL));
    assert_non_null(strstr(note, "first differ in layer"));
    assert_null(strstr(note, "ties"));
    g_clear_pointer(&note, g_free);
    assert_false(qs_check_exported(engine->evaluator, fine, coarse_file, &note, NULL, &error));
    assert_non_null(strstr(error->message, model->outputs[0].name));

    assert_int_equal(g_remove(fine_file->path), 0);
    assert_int_equal(g_remove(coarse_file->path), 0);
    qs_engine_free(engine);
    qs_stream_pool_free(pool);
    qs_dataset_free(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_plans_own_file_passes_in_silence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
