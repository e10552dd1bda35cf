/* Resize, and Upsample, which is what it was called before opset 10. */
#include "core/ops/resize.h"

#include "core/ops/floats.h"

#include <inttypes.h>
#include <math.h>

enum { UPSAMPLE, RESIZE };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", NULL};
static const char *const maps[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL,
};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

typedef struct {
    int policy;
    int axis_count;
    int axes[QS_MAX_RANK];
    QsResampling steps[QS_MAX_RANK]; /* one for each of axes */
} Plan;

/* These have only a mode and scales. */
static bool is_early(const QsNode *node)
{
    return node->op->variant == UPSAMPLE || node->opset < 11;
}

static bool read_method(const QsNode *node, QsResampling *how, int *policy, GError **error)
{
    int mode = qs_node_choice(node, "mode", modes, error);
    int map = mode < 0 ? mode : qs_node_choice(node, "coordinate_transformation_mode", maps, error);
    int rounding = map < 0 ? map : qs_node_choice(node, "nearest_mode", roundings, error);
    *policy =
        rounding < 0 ? rounding : qs_node_choice(node, "keep_aspect_ratio_policy", policies, error);
    *how = (QsResampling){
        .mode = mode > QS_RESAMPLE_CUBIC ? QS_RESAMPLE_LINEAR : mode,
        .map = is_early(node) ? QS_MAP_ASYMMETRIC : map,
        .rounding = rounding,
        .antialias = qs_node_int(node, "antialias", 0) != 0,
        .exclude_outside = qs_node_int(node, "exclude_outside", 0) != 0,
        .cubic_coefficient = qs_node_float(node, "cubic_coeff_a", -0.75F),
        .crop_end = 1,
    };
    return *policy != QS_NONE;
}

static bool read_axes(const QsNode *node, const QsShape *shape, Plan *plan, GError **error)
{
    QsResampling method;
    if (!read_method(node, &method, &plan->policy, error))
        return false;
    const QsAttribute *axes = qs_node_attribute(node, "axes", QS_ATTRIBUTE_INTS);
    plan->axis_count = axes ? axes->count : shape->rank;
    bool seen[QS_MAX_RANK] = {0};
    for (int i = 0; i < plan->axis_count; i++) {
        int64_t axis = axes ? axes->ints[i] : i;
        axis += axis < 0 ? shape->rank : 0;
        if (axis < 0 || axis >= shape->rank || seen[axis])
            return qs_fail(error, QS_ERROR_INVALID,
                           "axes must be distinct, and among the input's %d axes", shape->rank);
        seen[axis] = true;
        plan->axes[i] = (int)axis;
        plan->steps[i] = method;
        plan->steps[i].input = shape->dims[axis];
    }
    return true;
}

static bool check_count(const char *name, int64_t count, int wanted, GError **error)
{
    return count == wanted ||
           qs_fail(error, QS_ERROR_INVALID, "%s has %" PRId64 " values, but must have %d", name,
                   count, wanted);
}

static bool set_scale(QsResampling *step, float scale, bool rounds, GError **error)
{
    float length = scale * (float)step->input;
    if (!(scale > 0 && length < (float)QS_MAX_TENSOR_BYTES))
        return qs_fail(error, QS_ERROR_INVALID,
                       "a scale of %g is not positive, or makes too large a tensor", scale);
    step->scale = scale;
    step->output = (int64_t)(rounds ? roundf(length) : length);
    return true;
}

static bool apply_scales(const QsNode *node, const float *scales, Plan *plan, GError **error)
{
    for (int i = 0; i < plan->axis_count; i++) {
        QsResampling *step = &plan->steps[i];
        if (!set_scale(step, scales[i], false, error))
            return false;
        if (is_early(node))
            step->rounding = step->scale < 1 ? QS_NEAREST_CEIL : QS_NEAREST_FLOOR;
    }
    return true;
}

static bool apply_sizes(const QsTensor *sizes, Plan *plan, GError **error)
{
    float common = plan->policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < plan->axis_count; i++) {
        QsResampling *step = &plan->steps[i];
        step->output = qs_tensor_int_at(sizes, i);
        step->scale = step->input ? (float)step->output / (float)step->input : 1;
        common = (plan->policy == NOT_LARGER ? fminf : fmaxf)(common, step->scale);
    }
    for (int i = 0; i < plan->axis_count && plan->policy != STRETCH; i++)
        if (!set_scale(&plan->steps[i], common, true, error))
            return false;
    return true;
}

static bool read_lengths(const QsCall *call, Plan *plan, GError **error)
{
    const QsNode *node = call->node;
    const QsAttribute *listed = qs_node_attribute(node, "scales", QS_ATTRIBUTE_FLOATS);
    if (listed)
        return check_count("scales", listed->count, plan->axis_count, error) &&
               apply_scales(node, listed->floats, plan, error);
    const QsTensor *scales = qs_call_input(call, is_early(node) ? 1 : 2);
    const QsTensor *sizes = qs_call_input(call, 3);
    if (sizes && sizes->count > 0)
        return check_count("sizes", sizes->count, plan->axis_count, error) &&
               apply_sizes(sizes, plan, error);
    if (!scales || scales->type != QS_FLOAT32)
        return qs_fail(error, QS_ERROR_INVALID, "it needs either float scales or sizes");
    return check_count("scales", scales->count, plan->axis_count, error) &&
           apply_scales(node, scales->data, plan, error);
}

static bool read_crop(const QsCall *call, Plan *plan, GError **error)
{
    const QsTensor *box = qs_call_input(call, 1);
    if (plan->axis_count == 0 || plan->steps[0].map != QS_MAP_CROP || !box || box->count == 0)
        return true;
    if (!check_count("roi", box->count, 2 * plan->axis_count, error))
        return false;
    for (int i = 0; i < plan->axis_count; i++) {
        plan->steps[i].crop_start = (float)qs_tensor_float_at(box, i);
        plan->steps[i].crop_end = (float)qs_tensor_float_at(box, plan->axis_count + i);
    }
    return true;
}

static bool changes_axis(const QsResampling *step)
{
    return step->output != step->input || step->scale != 1 || step->crop_start != 0 ||
           step->crop_end != 1;
}

/* Axes that shrink go first, so that no tensor on the way is larger than both ends. */
static QsTensor *resample_axes(const QsTensor *input, const Plan *plan, GError **error)
{
    QsTensor *current = qs_tensor_ref(input);
    for (int growing = 0; growing < 2; growing++) {
        for (int i = plan->axis_count - 1; i >= 0 && current; i--) {
            const QsResampling *step = &plan->steps[i];
            if (!changes_axis(step) || (step->output > step->input) != growing)
                continue;
            g_autoptr(QsTensor) before = current;
            current = qs_resample_axis(before, plan->axes[i], step, error);
        }
    }
    return current;
}

static bool resize_values(const QsCall *call, GError **error)
{
    const QsTensor *input = call->inputs[0];
    Plan plan = {0};
    if (!read_axes(call->node, &input->shape, &plan, error) || !read_lengths(call, &plan, error) ||
        !read_crop(call, &plan, error))
        return false;
    QsShape shape = input->shape;
    bool empty = input->count == 0;
    for (int i = 0; i < plan.axis_count; i++) {
        shape.dims[plan.axes[i]] = plan.steps[i].output;
        empty = empty || plan.steps[i].output <= 0;
    }
    if (empty)
        return (call->outputs[0] = qs_tensor_from_data(input->type, &shape, NULL, error)) != NULL;
    /* As in ONNX Runtime and PyTorch, whatever the scales. */
    if (qs_shape_equal(&shape, &input->shape) && plan.steps[0].map != QS_MAP_CROP)
        return qs_call_return(call, qs_tensor_ref(input));
    if (!(call->outputs[0] = resample_axes(input, &plan, error)))
        return false;
    for (int i = 0; i < plan.axis_count; i++)
        if (plan.steps[i].map == QS_MAP_CROP && changes_axis(&plan.steps[i]))
            qs_resample_extrapolate(call->outputs[0], plan.axes[i], &plan.steps[i],
                                    qs_node_float(call->node, "extrapolation_value", 0));
    return true;
}

bool qs_resize_steps(const QsCall *call, QsResampling *steps, int *axes, int *count, GError **error)
{
    const QsShape *shape = &call->inputs[0]->shape;
    Plan plan = {0};
    if (!read_axes(call->node, shape, &plan, error) || !read_lengths(call, &plan, error))
        return false;
    *count = 0;
    for (int i = 0; i < plan.axis_count && !qs_shape_equal(shape, &call->outputs[0]->shape); i++) {
        steps[*count] = plan.steps[i];
        axes[*count] = plan.axes[i];
        *count += changes_axis(&plan.steps[i]);
    }
    return true;
}

static bool only_selects(const QsResampling *how)
{
    return how->mode == QS_RESAMPLE_NEAREST && how->map != QS_MAP_CROP;
}

/* ONNX Runtime blends codes and drops the fraction, unless it antialiases. The slack keeps a blend
 * of equal codes, which float sums may leave a hair short, from losing a step. */
static void drop_fractions(QsTensor *blend, bool rounds)
{
    float slack = rounds ? 0.5F : 0x1p-12F, *values = blend->data;
    for (int64_t i = 0; i < blend->count; i++)
        values[i] = truncf(values[i] + copysignf(slack, values[i]));
}

static bool resize_run(const QsCall *call, GError **error)
{
    QsResampling how;
    QsType type = call->inputs[0]->type;
    if (!read_method(call->node, &how, &(int){0}, error))
        return false;
    if (type == QS_FLOAT32 || only_selects(&how))
        return resize_values(call, error);
    g_autoptr(QsTensor) floats = qs_tensor_cast(call->inputs[0], QS_FLOAT32, error), blend = NULL;
    QsTensor *inputs[] = {floats, (QsTensor *)qs_call_input(call, 1),
                          (QsTensor *)qs_call_input(call, 2), (QsTensor *)qs_call_input(call, 3)};
    QsCall on_floats = *call;
    on_floats.inputs = inputs;
    on_floats.outputs = &blend;
    if (!floats || !resize_values(&on_floats, error))
        return false;
    drop_fractions(blend, how.antialias);
    return qs_call_return(call, qs_tensor_cast(blend, type, error));
}

static bool resize_check(const QsGraph *graph, const QsNode *node, GError **error)
{
    QsResampling how;
    QsType type = graph->values[node->inputs[0]].type;
    bool is_codes = type == QS_UINT8 || type == QS_INT8;
    return read_method(node, &how, &(int){0}, error) &&
           (only_selects(&how) || (is_codes && how.mode != QS_RESAMPLE_CUBIC) ||
            qs_check_float_data(graph, node, error));
}

/* Runtimes have no cubic kernel for integers. */
static QsRole resize_role(const QsGraph *graph G_GNUC_UNUSED, const QsNode *node)
{
    QsResampling how;
    if (!read_method(node, &how, &(int){0}, NULL) || how.mode == QS_RESAMPLE_CUBIC)
        return QS_ROLE_SCALAR;
    return only_selects(&how) ? QS_ROLE_MOVER : QS_ROLE_STANDARD;
}

const QsOp qs_op_resize = {
    .name = "Resize",
    .min_inputs = 1,
    .max_inputs = 4,
    .role = QS_ROLE_MOVER,
    .role_of = resize_role,
    .any_layout = true,
    .variant = RESIZE,
    .check = resize_check,
    .run = resize_run,
};

const QsOp qs_op_upsample = {
    .name = "Upsample",
    .min_inputs = 1,
    .max_inputs = 2,
    .role = QS_ROLE_MOVER,
    .role_of = resize_role,
    .any_layout = true,
    .variant = UPSAMPLE,
    .check = resize_check,
    .run = resize_run,
};
