#include "storage/config_json.h"
#include "tests/unit/chain_model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static QsConfig *new_config(const QsModel *model, const char *target)
{
    return qs_config_new(model, qs_target_find(target, NULL));
}

static QsConfig *from_text(const QsModel *model, const char *text, GError **error)
{
    return qs_config_from_json(text, strlen(text), "my.json", model, NULL, error);
}

static void assert_says(const GError *error, const char *words)
{
    if (!error || !strstr(error->message, words))
        fail_msg("wanted \"%s\" in \"%s\"", words, error ? error->message : "no error");
}

static void selectors_are_names_then_globs(void **state)
{
    const char *const cases[][2] = {
        {"*", "01234"},   {"input:0", "0"},   {"/stem/Relu", "1"}, {"*Relu", "1"},
        {"/head/*", "4"}, {"/hea?/*", "234"}, {"@MatMul", "3"},    {"@conv", "1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GArray) layers = qs_select_layers(*state, cases[i][0], NULL);
        char found[CHAIN_LENGTH + 1] = "";
        for (guint k = 0; k < layers->len; k++)
            found[k] = (char)('0' + g_array_index(layers, int, k));
        assert_string_equal(found, cases[i][1]);
    }
}

static void a_bad_edit_is_named_and_changes_nothing(void **state)
{
    const char *const cases[][2] = {
        {"/stem/Cnov:kind=l2", "did you mean '/stem/Conv'"},
        {"@Gemm:kind=l2", "@Input, @Conv, @Div, @MatMul, @Add"},
        {"size:precision=fp32", "has no settings"},
        {"precision=fp32", "SELECTOR:key=value"},
        {"*:", "SELECTOR:key=value"},
        {"*:kind=l2,fp32", "key=value"},
        {"*:kind=l2,presicion=fp32", "did you mean 'precision'"},
        {"*:kind=best", "allowed: min_max, l2, l2_approx"},
        {"input:0:weight_bits=17",
         "layer 'input:0': weight_bits cannot be '17'; allowed: auto, or 2 to 16"},
        {"*:weight_bits=4.5", "2 to 16"},
        {"*:percentile=50", "above 50"},
        {"*:scale=0", "scale cannot be"},
        {"*:scale=nan", "scale cannot be"},
        {"*:accumulator_bits=24", "16 or 32"},
    };
    g_autoptr(QsConfig) fresh = new_config(*state, NULL), config = qs_config_copy(fresh);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_false(qs_config_set(config, cases[i][0], &error));
        assert_says(error, cases[i][1]);
        assert_true(qs_config_equal(config, fresh));
    }
}

static void contradictions_name_layer_key_and_values(void **state)
{
    const char *const cases[][3] = {
        {"generic", "zero_point=3", "zero_point=3 needs a scale"},
        {"generic", "scale=0.1,zero_point=-1", "allowed: auto, or 0 to 255"},
        {"generic", "scale=0.1,zero_point=16,activation_bits=4", "0 to 15"},
        {"generic", "scale=0.1,power_of_two=true", "such as 0.125"},
        {"generic", "scale=0.1,mode=dynamic", "mode=static"},
        {"generic", "outlier_bits=7", "accumulator_bits=16"},
        {"tensorrt", "precision=int16", "(TensorRT has no int16); allowed: int8, fp16, fp32"},
        {"tensorrt", "scale=1,zero_point=3", "allowed: auto or 0"},
        {"npu-pow2", "per_channel=true", "per_channel cannot be true on target npu-pow2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(QsConfig) config = new_config(*state, cases[i][0]);
        g_autoptr(GError) error = NULL;
        assert_true(qs_settings_apply(&config->layers[CHAIN_CONV], cases[i][1], NULL));
        assert_false(qs_config_check(config, &error));
        assert_says(error, "layer '/stem/Conv'");
        assert_says(error, cases[i][2]);
        assert_true(qs_config_set(config, "/stem/Conv:precision=fp32", NULL));
        assert_true(qs_config_check(config, NULL));
    }
}

static void targets_give_their_vendors_codes(void **state)
{
    /* The lowest and highest code and the zero point on [-1, 3], of activations and of weights. */
    const char *const cases[][3] = {
        {"generic", "", "0 255 64, -127 127 0"},
        {"onnxruntime", "", "0 255 64, -127 127 0"},
        {"x86-avx2", "weight_bits=7", "0 255 64, -63 63 0"},
        {"tensorrt", "", "-128 127 0, -127 127 0"},
        {"tflite", "", "-128 127 -64, -127 127 0"},
        {"tflite", "precision=int16", "-32768 32767 0, -127 127 0"},
        {"one-u8", "", "0 255 64, 0 255 64"},
        {"one-u8", "mode=weight_only", "0 255 64, -127 127 0"},
        {"one-i16", "", "-32767 32767 0, -32767 32767 0"},
        {"dnnlowp", "", "0 255 64, -128 127 -64"},
        {"dnnlowp", "weight_symmetric=true", "0 255 64, -128 127 0"},
        {"npu-pow2", "", "-128 127 0, -127 127 0"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(QsConfig) config = new_config(*state, cases[i][0]);
        QsSettings *settings = &config->layers[CHAIN_CONV];
        assert_true(qs_settings_apply(settings, cases[i][1], NULL));
        assert_true(qs_config_check(config, NULL));
        QsGridRule data_rule = qs_target_activation_rule(config->target, settings);
        QsGridRule weight_rule = qs_target_weight_rule(config->target, settings);
        QsGrid data = qs_grid_from_range(-1, 3, &data_rule);
        QsGrid weights = qs_grid_from_range(-1, 3, &weight_rule);
        g_autofree char *found =
            g_strdup_printf("%d %d %d, %d %d %d", data.lowest, data.highest, data.zero_point,
                            weights.lowest, weights.highest, weights.zero_point);
        assert_string_equal(found, cases[i][2]);
    }
    QsGrid fixed;
    const QsGridRule int8 = {.bits = 8, .is_signed = true};
    assert_true(qs_target_fixed_grid(qs_target_find("tflite", NULL), "Sigmoid", &int8, &fixed));
    assert_true(fixed.scale == 1.0F / 256 && fixed.zero_point == -128);
    assert_false(qs_target_fixed_grid(qs_target_find(NULL, NULL), "Sigmoid", &int8, &fixed));
}

static void edit_at_random(QsConfig *config, GRand *random)
{
    const QsSettingKey *key =
        qs_setting_key_at(g_rand_int_range(random, 0, qs_setting_key_count()));
    int layer = g_rand_int_range(random, -2, CHAIN_SHAPE);
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_dtostr(number, sizeof number,
                   g_rand_boolean(random) ? g_rand_double(random)
                                          : g_rand_int_range(random, -2, 18));
    int choice_count = key->choices ? (int)g_strv_length((char **)key->choices) : 0;
    g_autofree char *edit = g_strdup_printf(
        "%s:%s=%s", layer < 0 ? "*" : config->model->layers[layer].name, key->name,
        choice_count ? key->choices[g_rand_int_range(random, 0, choice_count)] : number);
    assert_true(qs_config_set(config, edit, NULL) || !key->choices);
}

static void any_config_survives_its_file(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(11);
    for (int target = 0; target < qs_target_count(); target++) {
        g_autoptr(QsConfig) config = qs_config_new(*state, qs_target_at(target));
        config->against = g_strdup("C:\\models\\int8.onnx");
        config->preprocess.mean[1] = g_rand_double(random);
        config->preprocess.origin = "the options";
        assert_true(qs_config_apply_fix(config, (char *[]){"--skip", "a\n.png", NULL}, NULL));
        for (int step = 0; step < 150; step++) {
            g_autoptr(QsConfig) before = qs_config_copy(config);
            edit_at_random(config, random);
            g_autofree char *text = qs_config_to_json(config, NULL);
            g_autoptr(QsConfig) read = from_text(*state, text, NULL);
            assert_true(read && qs_config_equal(read, config));
            g_autofree char *old_digest = qs_config_digest(before),
                            *digest = qs_config_digest(read);
            assert_int_equal(strcmp(old_digest, digest) == 0, qs_config_equal(before, config));
        }
    }
}

static void a_file_may_be_partial_and_saved_on_windows(void **state)
{
    const char *text = "\xef\xbb\xbf{\r\n\"layers\": {\"/stem/Relu\": {\"weight_kind\": \"KL\", "
                       "\"kind\": \"l1\"}},\r\n\"defaults\": {\"percentile\": 0.999}}\r\n\r\n";
    g_autoptr(QsConfig) wanted = new_config(*state, NULL);
    g_autoptr(QsConfig) empty = from_text(*state, "{}", NULL);
    assert_true(qs_config_equal(empty, wanted));
    assert_int_equal(empty->layers[CHAIN_DIV].precision, QS_PRECISION_FP32);
    qs_config_set(wanted, "*:percentile=99.9", NULL);
    qs_config_set(wanted, "/stem/Conv:activation_kind=l1,weight_kind=kl", NULL);
    for (const char *const *encoding = (const char *const[]){"UTF-8", "UTF-16LE", "UTF-16BE", NULL};
         *encoding; encoding++) {
        gsize size;
        g_autofree char *bytes = g_convert(text, -1, *encoding, "UTF-8", NULL, &size, NULL);
        g_autoptr(QsConfig) read = qs_config_from_json(bytes, size, "my.json", *state, NULL, NULL);
        assert_true(read && qs_config_equal(read, wanted));
    }
}

static void a_bad_file_names_the_cause(void **state)
{
    const char *const cases[][2] = {
        {"", "empty"},
        {"[]", "must be an object"},
        {"{\n'target': 'tflite',\n}", "JSON"},
        {"{}\n{}", "line 2"},
        {"{'format': 2, 'novel': 1}", "format is 2"},
        {"{'layer': {}}", "no key 'layer'"},
        {"{'target': 'gpu'}", "no target 'gpu'"},
        {"{'skip': 'a.png'}", "skip: it must be a list"},
        {"{'preprocess': {'std': [1, 0, 1]}}", "above 0"},
        {"{'defaults': {'kind': 'l2', 'kind': 'l1'}}", "'kind' is given twice"},
        {"{'defaults': {'per_channel': null}}", "false or true"},
        {"{'layers': {'/stem/conv': {}}}", "no layer '/stem/conv'; did you mean '/stem/Conv'"},
        {"{'layers': {'/stem/Conv': {}, '/stem/Relu': {}}}", "are one layer"},
        {"{'layers': {'/stem/Conv': {'bits': 4}}}", "'/stem/Conv': there is no setting 'bits'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(cases[i][0]), "'", '"');
        g_autoptr(GError) error = NULL;
        assert_null(from_text(*state, text, &error));
        assert_says(error, "my.json");
        assert_says(error, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selectors_are_names_then_globs),
        cmocka_unit_test(a_bad_edit_is_named_and_changes_nothing),
        cmocka_unit_test(contradictions_name_layer_key_and_values),
        cmocka_unit_test(targets_give_their_vendors_codes),
        cmocka_unit_test(any_config_survives_its_file),
        cmocka_unit_test(a_file_may_be_partial_and_saved_on_windows),
        cmocka_unit_test(a_bad_file_names_the_cause),
    };
    return cmocka_run_group_tests(tests, set_up_chain, tear_down_chain);
}
