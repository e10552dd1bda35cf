#include "core/ops/arithmetic.h"

#include "core/ops/arguments.h"
#include "core/ops/broadcast.h"

#include <string.h>

enum { RESULT, LEFT, RIGHT };
enum {
    SHORT_ROW = 64, /* elements; rows up to this are joined, to fill the vectors */
    PATTERN = 1024,
};

static float float_modulo(float a, float b)
{
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

QS_INLINE float apply(QsArithmetic operation, float a, float b)
{
    switch (operation) {
    case QS_ADD:
        return a + b;
    case QS_SUBTRACT:
        return a - b;
    case QS_MULTIPLY:
        return a * b;
    case QS_DIVIDE:
        return a / b;
    case QS_MAXIMUM:
        return QS_LARGER(a, b);
    case QS_MINIMUM:
        return QS_SMALLER(a, b);
    case QS_POWER:
        return powf(a, b);
    case QS_REMAINDER:
        return fmodf(a, b);
    case QS_MODULO:
        return float_modulo(a, b);
    case QS_EQUAL:
        return (float)(a == b);
    case QS_LESS:
        return (float)(a < b);
    default:
        return (float)(a <= b);
    }
}

float qs_arithmetic_floats(QsArithmetic operation, float a, float b)
{
    return apply(operation, a, b);
}

static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1)
            result *= square;
    return (int64_t)result;
}

static int64_t integer_division(QsArithmetic operation, int64_t a, int64_t b)
{
    if (b == 0 || b == -1) /* INT64_MIN / -1 traps */
        return operation == QS_DIVIDE ? (int64_t)((uint64_t)a * (uint64_t)b) : 0;
    if (operation == QS_DIVIDE)
        return a / b;
    int64_t rest = a % b;
    return operation == QS_MODULO && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

QS_INLINE int64_t apply_integers(QsArithmetic operation, int64_t a, int64_t b)
{
    uint64_t left = (uint64_t)a, right = (uint64_t)b;
    switch (operation) {
    case QS_ADD:
        return (int64_t)(left + right);
    case QS_SUBTRACT:
        return (int64_t)(left - right);
    case QS_MULTIPLY:
        return (int64_t)(left * right);
    case QS_MAXIMUM:
        return MAX(a, b);
    case QS_MINIMUM:
        return MIN(a, b);
    case QS_POWER:
        return integer_power(a, b);
    case QS_EQUAL:
        return a == b;
    case QS_LESS:
        return a < b;
    case QS_LESS_OR_EQUAL:
        return a <= b;
    case QS_BITS_AND:
        return a & b;
    case QS_BITS_OR:
        return a | b;
    case QS_BITS_XOR:
        return a ^ b;
    case QS_SHIFT_LEFT:
        return right < 64 ? (int64_t)(left << right) : 0;
    case QS_SHIFT_RIGHT:
        return right < 64 ? (int64_t)(left >> right) : 0;
    default:
        return integer_division(operation, a, b);
    }
}

int64_t qs_arithmetic_integers(QsArithmetic operation, int64_t a, int64_t b)
{
    return apply_integers(operation, a, b);
}

typedef struct {
    const float *data;
    int64_t row_stride;
    bool varies; /* along a row */
} Operand;

/* The result's rows are adjacent. */
typedef struct {
    float *result;
    Operand left, right;
    int64_t rows, columns;
    float low, high;
} Plane;

QS_INLINE void apply_rows(QsArithmetic operation, Plane plane, int left_step, int right_step)
{
    for (int64_t row = 0; row < plane.rows; row++) {
        float *restrict result = plane.result + row * plane.columns;
        const float *left = plane.left.data + row * plane.left.row_stride;
        const float *right = plane.right.data + row * plane.right.row_stride;
#pragma omp simd
        for (int64_t i = 0; i < plane.columns; i++) {
            float value = apply(operation, left[i * left_step], right[i * right_step]);
            value = value < plane.low ? plane.low : value;
            result[i] = value > plane.high ? plane.high : value;
        }
    }
}

QS_INLINE void apply_vectors(QsArithmetic operation, Plane plane)
{
    if (!plane.right.varies)
        apply_rows(operation, plane, 1, 0);
    else if (!plane.left.varies)
        apply_rows(operation, plane, 0, 1);
    else
        apply_rows(operation, plane, 1, 1);
}

QS_VECTORIZED static void apply_plane(QsArithmetic operation, const Plane *plane)
{
    if (operation == QS_ADD)
        apply_vectors(QS_ADD, *plane);
    else if (operation == QS_SUBTRACT)
        apply_vectors(QS_SUBTRACT, *plane);
    else if (operation == QS_MULTIPLY)
        apply_vectors(QS_MULTIPLY, *plane);
    else if (operation == QS_DIVIDE)
        apply_vectors(QS_DIVIDE, *plane);
    else if (operation == QS_MAXIMUM)
        apply_vectors(QS_MAXIMUM, *plane);
    else if (operation == QS_MINIMUM)
        apply_vectors(QS_MINIMUM, *plane);
    else if (operation == QS_EQUAL)
        apply_vectors(QS_EQUAL, *plane);
    else if (operation == QS_LESS)
        apply_vectors(QS_LESS, *plane);
    else if (operation == QS_LESS_OR_EQUAL)
        apply_vectors(QS_LESS_OR_EQUAL, *plane);
    else
        apply_rows(operation, *plane, plane->left.varies, plane->right.varies);
}

static bool repeats_under(const Operand *repeated, const Operand *dense, int64_t columns)
{
    return repeated->varies && repeated->row_stride == 0 && dense->varies &&
           dense->row_stride == columns;
}

/* Per-channel numbers on a few channels-last channels: lays them out many times over, so that many
 * short rows become one long one. Leaves in plane the rows that remain. */
static void apply_joined_rows(QsArithmetic operation, Plane *plane, bool left_repeats)
{
    int64_t joined = PATTERN / plane->columns;
    Operand *repeated = left_repeats ? &plane->left : &plane->right;
    Operand *dense = left_repeats ? &plane->right : &plane->left;
    float pattern[PATTERN];
    for (int64_t i = 0; i < joined; i++)
        memcpy(pattern + i * plane->columns, repeated->data, plane->columns * sizeof(float));

    Plane wide = *plane;
    wide.rows /= joined;
    wide.columns *= joined;
    (left_repeats ? &wide.left : &wide.right)->data = pattern;
    (left_repeats ? &wide.right : &wide.left)->row_stride = wide.columns;
    apply_plane(operation, &wide);

    plane->result += wide.rows * wide.columns;
    dense->data += wide.rows * wide.columns;
    plane->rows %= joined;
}

static Operand operand_of(const QsBroadcast *job, int array)
{
    const QsWalk *walk = &job->walk;
    return (Operand){.data =
                         (const float *)job->operands[array - LEFT]->data + walk->offsets[array],
                     .row_stride = walk->strides[1][array],
                     .varies = walk->strides[0][array] != 0};
}

static void run_floats(QsArithmetic operation, QsBroadcast *job, QsClamp clamp)
{
    do {
        Plane plane = {
            .result = (float *)job->result->data + job->walk.offsets[RESULT],
            .left = operand_of(job, LEFT),
            .right = operand_of(job, RIGHT),
            .rows = job->walk.dims[1],
            .columns = job->walk.dims[0],
            .low = clamp.present ? clamp.low : -INFINITY,
            .high = clamp.present ? clamp.high : INFINITY,
        };
        bool left_repeats = repeats_under(&plane.left, &plane.right, plane.columns);
        if (plane.columns <= SHORT_ROW && plane.rows * plane.columns >= 4L * PATTERN &&
            (left_repeats || repeats_under(&plane.right, &plane.left, plane.columns)))
            apply_joined_rows(operation, &plane, left_repeats);
        apply_plane(operation, &plane);
    } while (qs_walk_next(&job->walk));
}

QS_INLINE void apply_integer_plane(QsArithmetic operation, const QsBroadcast *job)
{
    const QsWalk *walk = &job->walk;
    int64_t *result = (int64_t *)job->result->data + walk->offsets[RESULT];
    int64_t columns = walk->dims[0];
    int64_t left_step = walk->strides[0][LEFT], right_step = walk->strides[0][RIGHT];
    for (int64_t row = 0; row < walk->dims[1]; row++, result += columns) {
        const int64_t *left = job->operands[0]->data, *right = job->operands[1]->data;
        left += qs_walk_offset(walk, LEFT, row, 0);
        right += qs_walk_offset(walk, RIGHT, row, 0);
        for (int64_t i = 0; i < columns; i++)
            result[i] = apply_integers(operation, left[i * left_step], right[i * right_step]);
    }
}

/* Masks are the large integer tensors, so the operations that make them get loops of their own. */
static void run_integer_planes(QsArithmetic operation, QsBroadcast *job)
{
    do {
        if (operation == QS_EQUAL)
            apply_integer_plane(QS_EQUAL, job);
        else if (operation == QS_LESS)
            apply_integer_plane(QS_LESS, job);
        else if (operation == QS_LESS_OR_EQUAL)
            apply_integer_plane(QS_LESS_OR_EQUAL, job);
        else if (operation == QS_BITS_AND)
            apply_integer_plane(QS_BITS_AND, job);
        else
            apply_integer_plane(operation, job);
    } while (qs_walk_next(&job->walk));
}

static bool run_integers(QsArithmetic operation, QsBroadcast *job, GError **error)
{
    bool divides = operation == QS_DIVIDE || operation == QS_REMAINDER || operation == QS_MODULO;
    const QsTensor *divisors = job->operands[1];
    for (int64_t i = 0; divides && i < divisors->count; i++)
        if (((const int64_t *)divisors->data)[i] == 0)
            return qs_fail(error, QS_ERROR_INVALID, "an integer is divided by zero");
    run_integer_planes(operation, job);
    return true;
}

QsTensor *qs_arithmetic_tensors(QsArithmetic operation, const QsTensor *a, const QsTensor *b,
                                QsClamp clamp, GError **error)
{
    bool floats = a->type == QS_FLOAT32 || b->type == QS_FLOAT32;
    g_autoptr(QsTensor) left =
        floats ? qs_tensor_cast(a, QS_FLOAT32, error) : qs_tensor_widen(a, error);
    if (!left)
        return NULL;
    g_autoptr(QsTensor) right =
        floats ? qs_tensor_cast(b, QS_FLOAT32, error) : qs_tensor_widen(b, error);
    g_auto(QsBroadcast) job = {0};
    if (!right ||
        !qs_broadcast_start(&job, left->type, (const QsTensor *[]){left, right}, 2, error))
        return NULL;
    if (job.result->count > 0 && floats)
        run_floats(operation, &job, clamp);
    else if (job.result->count > 0 && !run_integers(operation, &job, error))
        return NULL;
    return g_steal_pointer(&job.result);
}
