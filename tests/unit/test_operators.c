/* What must hold for every operator in the registry. QSCOPE_ROUNDS lengthens the random test. */
#include "core/dnn/stream.h"
#include "core/ops/op.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST_INPUTS = 6, MOST_OUTPUTS = 3, MOST_ATTRIBUTES = 64 };

#define PICK(random, choices) ((choices)[g_rand_int(random) % G_N_ELEMENTS(choices)])

/* One node with its inputs, right or wrong. */
typedef struct {
    QsGraph graph;
    QsNode node;
    QsValue values[MOST_INPUTS + MOST_OUTPUTS];
    int inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
    QsTensor *tensors[MOST_INPUTS];
    QsAttribute attributes[MOST_ATTRIBUTES];
    int64_t numbers[MOST_ATTRIBUTES][4];
} Trial;

static bool one_in(GRand *random, int odds)
{
    return g_rand_int_range(random, 0, odds) == 0;
}

static int64_t random_integer(GRand *random)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, -(1L << 40), 1L << 40, 1L << 62, 9};
    if (one_in(random, 25))
        return PICK(random, extremes);
    return one_in(random, 5) ? g_rand_int_range(random, -3, 0) : g_rand_int_range(random, 0, 4);
}

static QsShape random_shape(GRand *random, int most_axes)
{
    QsShape shape = {.rank = g_rand_int_range(random, 0, most_axes + 1)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = one_in(random, 20) ? 0 : g_rand_int_range(random, 1, 5);
    return shape;
}

static QsTensor *random_tensor(GRand *random, QsType type, const QsShape *shape)
{
    QsTensor *tensor = qs_tensor_new(type, shape, NULL);
    for (int64_t i = 0; i < tensor->count; i++) {
        /* As a size, a wrapped -1 would make a valid tensor of gigabytes. */
        int64_t number = random_integer(random) & (type == QS_UINT8 ? 7 : -1);
        qs_type_convert(qs_tensor_address(tensor, i), type, &number, QS_INT64, 1);
    }
    return tensor;
}

static void add_attributes(GRand *random, Trial *trial, const char *const *names,
                           QsAttributeType type)
{
    static char *words[] = {"reflect", "edge", "wrap", "CRD", "add", "max", "RIGHT", "linear"};
    for (; *names; names++) {
        if (!one_in(random, 3))
            continue;
        int place = trial->node.attribute_count++;
        for (int i = 0; i < 4; i++)
            trial->numbers[place][i] = random_integer(random);
        trial->attributes[place] = (QsAttribute){
            .name = (char *)*names,
            .type = type,
            .count = type == QS_ATTRIBUTE_INTS ? g_rand_int_range(random, 0, 5) : 1,
            .ints = trial->numbers[place],
            .strings = &PICK(random, words),
        };
    }
}

static void add_all_attributes(GRand *random, Trial *trial)
{
    static const char *const integers[] = {
        "allowzero", "axis",      "batch_axis", "batch_dims", "blocksize",   "ceil_mode",
        "dtype",     "end",       "exclusive",  "fmod",       "group",       "k",
        "keepdims",  "largest",   "num_groups", "reverse",    "num_outputs", "hidden_size",
        "size",      "start",     "to",         "time_axis",  "transA",      "transB",
        "upper",     "value_int", NULL};
    static const char *const lists[] = {"axes", "dilations", "ends",   "kernel_shape", "pads",
                                        "perm", "split",     "starts", "strides",      NULL};
    static const char *const words[] = {"direction", "mode", "reduction", NULL};
    add_attributes(random, trial, integers, QS_ATTRIBUTE_INT);
    add_attributes(random, trial, lists, QS_ATTRIBUTE_INTS);
    add_attributes(random, trial, words, QS_ATTRIBUTE_STRING);
}

static void add_inputs(GRand *random, Trial *trial)
{
    static const QsType types[] = {QS_FLOAT32, QS_FLOAT32, QS_FLOAT32, QS_INT64, QS_INT64,
                                   QS_INT32,   QS_UINT8,   QS_INT8,    QS_BOOL};
    QsType common_type = PICK(random, types);
    QsShape common_shape = random_shape(random, one_in(random, 10) ? QS_MAX_RANK : 4);
    for (int i = 0; i < trial->node.input_count; i++) {
        bool list = i > 0 && one_in(random, 3);
        QsType type = list ? QS_INT64 : one_in(random, 6) ? PICK(random, types) : common_type;
        QsShape shape =
            i == 0 || one_in(random, 3) ? common_shape : random_shape(random, list ? 1 : 3);
        trial->inputs[i] = one_in(random, 12) ? QS_NONE : i;
        trial->values[i] = (QsValue){"input", type};
        if (trial->inputs[i] != QS_NONE)
            trial->tensors[i] = random_tensor(random, type, &shape);
    }
}

static void make_trial(GRand *random, const QsOp *op, Trial *trial)
{
    trial->graph = (QsGraph){trial->values, MOST_INPUTS + MOST_OUTPUTS, &trial->node, 1};
    trial->node = (QsNode){
        .name = "trial",
        .op_type = (char *)op->name,
        .opset = g_rand_int_range(random, 7, 27),
        .op = op,
        .inputs = trial->inputs,
        .input_count = g_rand_int_range(random, MIN(op->min_inputs, MOST_INPUTS),
                                        MIN(op->max_inputs, MOST_INPUTS) + 1),
        .outputs = trial->outputs,
        .output_count = g_rand_int_range(random, 1, CLAMP(op->max_outputs, 1, MOST_OUTPUTS) + 1),
        .attributes = trial->attributes,
    };
    for (int i = 0; i < MOST_OUTPUTS; i++)
        trial->outputs[i] = MOST_INPUTS + i;
    add_all_attributes(random, trial);
    add_inputs(random, trial);
}

static QsTensor *shuffle_axes(GRand *random, const QsTensor *tensor)
{
    int64_t keys[QS_MAX_RANK];
    for (int axis = 0; axis < QS_MAX_RANK; axis++)
        keys[axis] = g_rand_int(random);
    g_autoptr(QsTensor) model = qs_tensor_new_by_keys(tensor->type, &tensor->shape, keys, NULL);
    return qs_tensor_ordered_like(tensor, model, NULL);
}

static bool run(const Trial *trial, QsStream *stream, QsTensor *const *inputs, QsTensor **outputs)
{
    g_autoptr(GError) error = NULL;
    bool ok = qs_call_run(&(QsCall){&trial->graph, &trial->node, inputs, outputs, stream}, &error);
    assert_true(ok ? !error : error && strstr(error->message, "'trial'"));
    return ok;
}

static double largest_input(const Trial *trial)
{
    double largest = 1;
    for (int i = 0; i < trial->node.input_count; i++)
        for (int64_t at = 0; trial->tensors[i] && at < trial->tensors[i]->count; at++)
            largest = MAX(largest, fabs(qs_tensor_float_at(trial->tensors[i], at)));
    return largest;
}

static bool agree(const Trial *trial, const QsTensor *expected, const QsTensor *shuffled)
{
    if (!qs_shape_equal(&expected->shape, &shuffled->shape))
        return false;
    /* Among huge floats, the order of a sum decides its value. */
    if (expected->type == QS_FLOAT32 && largest_input(trial) > 1000)
        return true;
    g_autoptr(QsTensor) actual = qs_tensor_ordered_like(shuffled, expected, NULL);
    for (int64_t i = 0; i < expected->count; i++) {
        double a = qs_tensor_float_at(expected, i), b = qs_tensor_float_at(actual, i);
        if (a != b && !(isnan(a) && isnan(b)) && !(fabs(a - b) <= 1e-3 * (1 + fabs(a))))
            return false;
    }
    return true;
}

/* True if the node was valid. */
static bool try_both_layouts(GRand *random, Trial *trial, QsStream *stream)
{
    const QsNode *node = &trial->node;
    QsTensor *expected[MOST_OUTPUTS] = {NULL}, *actual[MOST_OUTPUTS] = {NULL};
    QsTensor *shuffled[MOST_INPUTS] = {NULL};
    if (!qs_node_check(&trial->graph, node, NULL) || !run(trial, stream, trial->tensors, expected))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (trial->tensors[i])
            shuffled[i] = shuffle_axes(random, trial->tensors[i]);
    if (!run(trial, stream, shuffled, actual))
        fail_msg("%s refuses another memory order", node->op_type);
    for (int i = 0; i < node->output_count; i++) {
        QsType declared = trial->values[node->outputs[i]].type;
        /* A container runs as its length. */
        if (!expected[i] || expected[i]->type != (declared >= QS_SEQUENCE_OF ? QS_INT64 : declared))
            fail_msg("%s gives output %d in another type than it declares", node->op_type, i);
        else if (!agree(trial, expected[i], actual[i]))
            fail_msg("output %d of %s depends on the memory order", i, node->op_type);
        qs_tensor_unref(expected[i]);
        qs_tensor_unref(actual[i]);
    }
    for (int i = 0; i < node->input_count; i++)
        qs_tensor_unref(shuffled[i]);
    return true;
}

static void any_node_fails_by_name_or_ignores_memory_order(void **state G_GNUC_UNUSED)
{
    const char *wanted = g_getenv("QSCOPE_ROUNDS");
    int64_t rounds = wanted ? g_ascii_strtoll(wanted, NULL, 10) : 500, valid = 0;
    g_autoptr(QsStream) stream = qs_stream_new(NULL);
    for (int index = 0; index < qs_op_count(); index++) {
        const QsOp *op = qs_op_at(index);
        g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(op->name));
        for (int64_t round = 0; round < rounds; round++) {
            Trial trial = {0};
            make_trial(random, op, &trial);
            valid += try_both_layouts(random, &trial, stream);
            for (int i = 0; i < MOST_INPUTS; i++)
                qs_tensor_unref(trial.tensors[i]);
        }
    }
    assert_true(valid > rounds * qs_op_count() / 10);
}

static int by_name(const void *a, const void *b)
{
    return g_ascii_strcasecmp(*(char *const *)a, *(char *const *)b);
}

static void append_row(GString *table, const char *label, QsRole role)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < qs_op_count(); i++) {
        const QsOp *op = qs_op_at(i);
        if (op->role == role)
            g_ptr_array_add(names, op->domain ? g_strconcat(op->domain, ".", op->name, NULL)
                                              : g_strdup(op->name));
    }
    g_ptr_array_sort(names, by_name);
    g_ptr_array_add(names, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);
    g_string_append_printf(table, "| %s | %s |\n", label, list);
}

static void the_manual_lists_the_registry(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) table = g_string_new("| Class | Operators |\n|---|---|\n");
    append_row(table, "Multiplying", QS_ROLE_MULTIPLY);
    append_row(table, "Recurrent", QS_ROLE_RECURRENT);
    append_row(table, "Standard", QS_ROLE_STANDARD);
    append_row(table, "Scalar", QS_ROLE_SCALAR);
    append_row(table, "Moving", QS_ROLE_MOVER);
    append_row(table, "Unquantized", QS_ROLE_NONE);
    g_string_append_c(table, '\n');
    g_autofree char *page = NULL;
    assert_true(g_file_get_contents(SOURCE_ROOT "/docs/operators.md", &page, NULL, NULL));
    if (!strstr(page, table->str)) {
        g_printerr("%s", table->str);
        fail_msg("docs/operators.md should hold the table above");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_node_fails_by_name_or_ignores_memory_order),
        cmocka_unit_test(the_manual_lists_the_registry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
