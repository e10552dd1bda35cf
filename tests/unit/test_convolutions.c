/* Seeded random convolutions on oneDNN against a plain loop. meson.build runs it under each
 * instruction set. An argument sets the number of cases, for a longer search. */
#include "core/dnn/product.h"
#include "core/integer/sums.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static int case_count = 150;

typedef struct {
    QsConvolution convolution;
    QsIntegerSums how;
    QsTensor *input, *weights; /* steps, row-major */
} Case;

static void case_clear(Case *test)
{
    qs_tensor_unref(test->input);
    qs_tensor_unref(test->weights);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Case, case_clear)

static int pick(GRand *random, const int *choices, int count)
{
    return choices[g_rand_int_range(random, 0, count)];
}
#define PICK(random, ...)                                                                          \
    pick(random, (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

static QsWindowAxis random_axis(GRand *random)
{
    QsWindowAxis axis = {0};
    axis.kernel = PICK(random, 1, 1, 2, 3, 3, 3, 5);
    axis.stride = PICK(random, 1, 1, 1, 2, 3);
    axis.dilation = PICK(random, 1, 1, 2, 3);
    int reach = (int)((axis.kernel - 1) * axis.dilation + 1);
    axis.pad_begin = g_rand_int_range(random, 0, reach);
    axis.pad_end = g_rand_boolean(random) ? axis.pad_begin : g_rand_int_range(random, 0, reach);
    int64_t padding = axis.pad_begin + axis.pad_end;
    axis.input = MAX(reach - padding, 1) + g_rand_int_range(random, 0, 14);
    axis.output = (axis.input + padding - reach) / axis.stride + 1;
    return axis;
}

/* Without VNNI, native sums are exact only for even weights of 7 bits. */
static Case random_case(GRand *random, QsSumMethod method, bool full_range)
{
    Case test = {.how = {.method = method, .weights_signed = true}};
    QsConvolution *c = &test.convolution;
    c->batch = PICK(random, 1, 1, 2);
    c->groups = PICK(random, 1, 1, 1, 1, 2, 3, 17);
    c->inputs = c->groups > 3 ? PICK(random, 1, 1, 4) : PICK(random, 1, 3, 8, 16, 20, 32, 64);
    c->outputs = c->groups > 3 ? PICK(random, 1, 1, 2) : PICK(random, 1, 5, 16, 24, 32, 48);
    c->window.axes[0] = QS_UNIT_AXIS;
    const QsWindowAxis *y = &c->window.axes[1], *x = &c->window.axes[2];
    c->window.axes[1] = random_axis(random);
    c->window.axes[2] = random_axis(random);
    test.how.input_signed = g_rand_boolean(random);
    int lowest = test.how.input_signed ? INT8_MIN : 0;
    test.how.input_zero_point =
        PICK(random, 0, 1, 1) ? lowest + g_rand_int_range(random, 0, 256) : 0;

    test.input = qs_tensor_new(
        QS_FLOAT32, &(QsShape){4, {c->batch, c->groups * c->inputs, y->input, x->input}}, NULL);
    for (int64_t i = 0; i < test.input->count; i++)
        ((float *)test.input->data)[i] =
            (float)(lowest + g_rand_int_range(random, 0, 256) - test.how.input_zero_point);
    test.weights = qs_tensor_new(
        QS_INT8, &(QsShape){4, {c->groups * c->outputs, c->inputs, y->kernel, x->kernel}}, NULL);
    for (int64_t i = 0; i < test.weights->count; i++)
        ((int8_t *)test.weights->data)[i] =
            (int8_t)(full_range ? g_rand_int_range(random, -127, 128)
                                : 2 * g_rand_int_range(random, -31, 32));
    return test;
}

/* index counts the results in row-major order. */
static int64_t plain_sum(const Case *test, int64_t index)
{
    const QsConvolution *c = &test->convolution;
    const QsWindowAxis *y = &c->window.axes[1], *x = &c->window.axes[2];
    int64_t plane = index / (y->output * x->output), channel = plane % (c->groups * c->outputs);
    const float *input =
        (const float *)test->input->data + plane / c->outputs * c->inputs * y->input * x->input;
    const int8_t *weights =
        (const int8_t *)test->weights->data + channel * c->inputs * y->kernel * x->kernel;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < y->kernel * x->kernel; tap++) {
        int64_t row = index / x->output % y->output * y->stride - y->pad_begin +
                      tap / x->kernel * y->dilation;
        int64_t column =
            index % x->output * x->stride - x->pad_begin + tap % x->kernel * x->dilation;
        if (row < 0 || row >= y->input || column < 0 || column >= x->input)
            continue;
        for (int64_t k = 0; k < c->inputs; k++)
            sum += (int64_t)input[(k * y->input + row) * x->input + column] *
                   weights[k * y->kernel * x->kernel + tap];
    }
    return sum;
}

static QsTensor *convolve(QsStream *stream, const Case *test)
{
    const QsWindowAxis *y = &test->convolution.window.axes[1], *x = y + 1;
    QsAttribute attributes[] = {
        {"pads", QS_ATTRIBUTE_INTS, 4,
         .ints = (int64_t[]){y->pad_begin, x->pad_begin, y->pad_end, x->pad_end}},
        {"strides", QS_ATTRIBUTE_INTS, 2, .ints = (int64_t[]){y->stride, x->stride}},
        {"dilations", QS_ATTRIBUTE_INTS, 2, .ints = (int64_t[]){y->dilation, x->dilation}},
        {"group", QS_ATTRIBUTE_INT, 1, .ints = (int64_t[]){test->convolution.groups}},
    };
    QsNode node = {.name = "layer",
                   .op_type = "Conv",
                   .op = qs_op_find(NULL, "Conv"),
                   .input_count = 2,
                   .output_count = 1,
                   .attributes = attributes,
                   .attribute_count = G_N_ELEMENTS(attributes)};
    g_autoptr(QsTensor) output = NULL;
    QsCall call = {.node = &node,
                   .inputs = (QsTensor *[]){test->input, test->weights},
                   .outputs = &output,
                   .stream = stream,
                   .constant_inputs = 0x2};
    /* Small layers would take the float kernels, so the exact int8 ones are asked for outright. */
    assert_true(test->how.method == QS_SUMS_EXACT && qs_dnn_codes_are_exact(stream) &&
                        test->convolution.groups == 1
                    ? qs_integer_native_layer(&call, &test->how, &(float){1}, 1, NULL)
                    : qs_integer_sums(&call, &test->how, NULL, NULL));
    return qs_tensor_row_major(output, NULL);
}

static void print_case(const Case *test, const char *kernel)
{
    const QsConvolution *c = &test->convolution;
    print_error("%s: %d groups of %d to %d, %s codes, zero point %d\n", kernel, (int)c->groups,
                (int)c->inputs, (int)c->outputs, test->how.input_signed ? "signed" : "unsigned",
                test->how.input_zero_point);
    for (const QsWindowAxis *axis = &c->window.axes[1]; axis <= &c->window.axes[2]; axis++)
        print_error("  input %d, kernel %d, stride %d, dilation %d, pads %d and %d\n",
                    (int)axis->input, (int)axis->kernel, (int)axis->stride, (int)axis->dilation,
                    (int)axis->pad_begin, (int)axis->pad_end);
}

static void check_cases(QsSumMethod method)
{
    g_autoptr(QsStream) stream = qs_stream_new(NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(method);
    int wrong_cases = 0;
    for (int i = 0; i < case_count; i++) {
        g_auto(Case) test = random_case(random, method, method == QS_SUMS_EXACT);
        g_autoptr(QsTensor) sums = convolve(stream, &test);
        bool right = true;
        for (int64_t at = 0; right && at < sums->count; at++)
            right = ((const float *)sums->data)[at] == (float)plain_sum(&test, at);
        if (!right)
            print_case(&test, qs_stream_take_kernel(stream));
        wrong_cases += !right;
    }
    assert_int_equal(wrong_cases, 0);
}

static void exact_sums_match_a_plain_loop(G_GNUC_UNUSED void **state)
{
    check_cases(QS_SUMS_EXACT);
}

static void native_sums_match_a_plain_loop(G_GNUC_UNUSED void **state)
{
    check_cases(QS_SUMS_NATIVE);
}

static void the_instruction_set_is_capped(G_GNUC_UNUSED void **state)
{
    const char *used = qs_dnn_description(), *asked = g_getenv("ONEDNN_MAX_CPU_ISA");
    print_message("%s\n", used);
    assert_null(strstr(used, "amx"));
    if (g_strcmp0(asked, "AVX2") == 0)
        assert_true(!strstr(used, "avx512") && !strstr(used, "vnni"));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        case_count = (int)strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_instruction_set_is_capped),
        cmocka_unit_test(exact_sums_match_a_plain_loop),
        cmocka_unit_test(native_sums_match_a_plain_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
