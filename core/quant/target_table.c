/* docs/settings.md gives the source of each target's rules. */
#include "core/quant/target_table.h"

#define RULES(...)                                                                                 \
    .rules = &(const QsTargetRules)                                                                \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define LIMITS(...)                                                                                \
    .limits = (const QsTargetLimit[])                                                              \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            NULL                                                                                   \
        }                                                                                          \
    }

#define NO_FIXED_POINT_ADD                                                                         \
    {                                                                                              \
        "eltwise_bits", "off", "that form of Add is DNNLOWP's"                                     \
    }
#define WIDE_SUMS                                                                                  \
    {                                                                                              \
        "accumulator_bits", "off", "its kernels sum in at least 32 bits"                           \
    }
#define FLOAT_MULTIPLIER                                                                           \
    {                                                                                              \
        "multiplier_bits", "off", "it requantizes in float"                                        \
    }

static const char *const averagers[] = {"AveragePool", "Resize", NULL};
static const char *const concat[] = {"Concat", NULL};
static const char *const tflite_joiners[] = {"Concat", "Max", "Min", NULL};

static const QsFixedGrid onnxruntime_grids[] = {
    {"Softmax", 8, 0x1.0101p-8F, 0}, /* 1/255 rounded down; its kernel takes 1.0F / 255 for 1/254 */
    {"Softmax", 16, 1.0F / 65535, 0},
    {NULL},
};

static const QsFixedGrid tflite_grids[] = {
    {"Sigmoid", 8, 1.0F / 256, 0},
    {"Softmax", 8, 1.0F / 256, 0},
    {"Tanh", 8, 1.0F / 128, 128},
    {"LogSoftmax", 8, 16.0F / 256, 255},
    {"LpNormalization", 8, 1.0F / 128, 128},
    {"Sigmoid", 16, 1.0F / 32768, 32768},
    {"Softmax", 16, 1.0F / 32768, 32768},
    {"Tanh", 16, 1.0F / 32768, 32768},
    {NULL},
};

static const QsFixedGrid qnn_grids[] = {
    {"Sigmoid", 16, 1.0F / 65536, 0},
    {"Softmax", 16, 1.0F / 65536, 0},
    {"Tanh", 16, 1.0F / 32768, 32768},
    {NULL},
};

static const QsFixedGrid one_grids[] = {
    {"Sigmoid", 8, 1.0F / 256, 0},
    {"Softmax", 8, 1.0F / 255, 0},
    {"Tanh", 8, 1.0F / 128, 128},
    {"Sigmoid", 16, 1.0F / 32768, 32768},
    {"Softmax", 16, 1.0F / 32767, 32768},
    {"Tanh", 16, 1.0F / 32768, 32768},
    {NULL},
};

static const QsFixedGrid dnnlowp_grids[] = {
    {"Sigmoid", 8, 1.0F / 254, 0},
    {"Tanh", 8, 1.0F / 127, 128},
    {NULL},
};

#define NO_BLOCKS                                                                                  \
    {                                                                                              \
        "block_size", "off", "qscope does not model its blocks, if it has any"                     \
    }

static const QsTargetLimit qdq_limits[] = {
    FLOAT_MULTIPLIER, NO_FIXED_POINT_ADD,
    WIDE_SUMS,        {"quantize_state", "false", "a QDQ model cannot round inside an LSTM or GRU"},
    {NULL},
};

static const QsTargetLimit one_limits[] = {
    NO_BLOCKS,
    {"precision", "int8, int16, fp32", "ONE quantizes to uint8 and int16 only"},
    {"mode", "static, weight_only", "ONE takes ranges from recorded runs"},
    {"activation_bits", "auto", "the width follows the precision"},
    {"weight_bits", "auto", "the width follows the precision"},
    {"activation_type", "unsigned",
     "ONE's 8-bit activations are uint8, and its int16 ones are signed without it"},
    NO_FIXED_POINT_ADD,
    WIDE_SUMS,
    {NULL},
};

#define ONE_RULES(assignments)                                                                     \
    RULES(.defaults = assignments "activation_kind=sample_percentile,weight_symmetric=false",      \
          .limits = one_limits, .fixed_grids = one_grids, .grid_joiners = concat,                  \
          .centred_from_bits = 16, .centred_weights_from_bits = 16, .narrow_activations = true,    \
          .unsigned_weights = true)

const QsTarget qs_targets[] = {
    {
        .name = "generic",
        .summary =
            "uint8 activations, int8 per-channel weights, for any CPU; every setting is allowed",
        .kernels = QS_KERNELS_ONNXRUNTIME_X86,
        .avoids_saturation = true,
        .allows_channel_mul = true,
        RULES(.defaults = ""),
    },
    {
        .name = "onnxruntime",
        .summary = "ONNX Runtime's QDQ models, for any CPU",
        .kernels = QS_KERNELS_ONNXRUNTIME_X86,
        .avoids_saturation = true,
        .allows_channel_mul = true,
        RULES(.defaults = "", .fixed_grids = onnxruntime_grids, .grid_keepers = averagers,
              .limits = qdq_limits),
    },
    {
        .name = "x86-vnni",
        .summary = "ONNX Runtime on x86 with VNNI, whose exact sums allow full 8-bit weights",
        .kernels = QS_KERNELS_ONNXRUNTIME_X86,
        .allows_channel_mul = true,
        RULES(.defaults = "", .limits = qdq_limits),
    },
    {
        .name = "arm64",
        .summary = "ONNX Runtime on 64-bit Arm, whose exact sums allow full 8-bit weights",
        .kernels = QS_KERNELS_ONNXRUNTIME_ARM,
        .allows_channel_mul = true,
        RULES(.defaults = "", .limits = qdq_limits),
    },
    {
        .name = "x86-avx2",
        .summary = "x86 without VNNI, where pairs of uint8 x int8 products saturate at 16 bits",
        .kernels = QS_KERNELS_ONNXRUNTIME_X86,
        .saturates_pairs = true,
        .allows_channel_mul = true,
        RULES(.defaults = "", LIMITS(FLOAT_MULTIPLIER, NO_FIXED_POINT_ADD, WIDE_SUMS)),
    },
    {
        .name = "tensorrt",
        .summary = "NVIDIA TensorRT: int8 without zero points, and a float bias",
        .plain_qdq = true,
        .allows_channel_mul = true,
        .float_bias = true,
        RULES(.defaults = "activation_type=signed,activation_symmetric=true",
              .centred_from_bits = 2,
              LIMITS({"precision", "int8, fp16, fp32", "TensorRT has no int16"}, NO_BLOCKS,
                     {"mode", "static, weight_only", "its int8 scales are fixed at build time"},
                     {"activation_bits", "auto, 8", "its integer activations are int8"},
                     {"weight_bits", "auto, 4, 8", "its integer weights are int4 or int8"},
                     {"weight_bits", "auto, 8", "its int4 needs mode=weight_only",
                      .spares_weight_only = true},
                     {"activation_type", "signed", "its integer activations are int8"},
                     {"activation_symmetric", "true", "TensorRT has no zero points"},
                     {"weight_symmetric", "true", "TensorRT has no zero points"},
                     {"quantize_state", "false", "its recurrent layers run in float"},
                     FLOAT_MULTIPLIER, NO_FIXED_POINT_ADD, WIDE_SUMS)),
    },
    {
        .name = "tflite",
        .summary = "TensorFlow Lite: int8, or int16 activations with int8 weights (simulated only)",
        .caveat =
            "the target tflite is only simulated: qscope writes no TFLite model, and a converter "
            "that calibrates for itself will not have these scales or figures",
        .allows_channel_mul = true,
        RULES(.defaults = "activation_type=signed,weight_bits=8", .fixed_grids = tflite_grids,
              .grid_keepers = averagers, .grid_joiners = tflite_joiners, .centred_from_bits = 16,
              LIMITS({"activation_bits", "auto, 8, 16", "its activations are int8 or int16"},
                     {"weight_bits", "4, 7, 8", "its weights are int8 or int4, even beside int16"},
                     {"activation_type", "signed", "its activations are int8 or int16"},
                     {"weight_symmetric", "true", "its weights have no zero point"},
                     {"precision", "int8, int16, fp16, fp32", "it has no kernels for other types"},
                     NO_BLOCKS, NO_FIXED_POINT_ADD, WIDE_SUMS)),
    },
    {
        .name = "qnn",
        .summary = "Qualcomm's HTP through QNN: uint8 or uint16 activations, int8 weights",
        .allows_channel_mul = true,
        .plain_qdq = true,
        RULES(.defaults = "weight_bits=8", .fixed_grids = qnn_grids,
              LIMITS({"mode", "static", "its scales are fixed when the graph is compiled"},
                     {"activation_bits", "auto, 8, 16", "its activations are uint8 or uint16"},
                     {"weight_bits", "8", "its weights are int8, even beside uint16"},
                     {"activation_type", "unsigned", "its activations are uint8 or uint16"},
                     {"weight_symmetric", "true", "its weights per channel have no zero point"},
                     {"quantize_state", "false", "a QDQ model cannot round inside an LSTM or GRU"},
                     FLOAT_MULTIPLIER, NO_FIXED_POINT_ADD, WIDE_SUMS)),
    },
    {
        .name = "one-u8",
        .summary = "Samsung ONE: asymmetric uint8, ranges from the samples' extremes",
        .allows_channel_mul = true,
        ONE_RULES(""),
    },
    {
        .name = "one-i16",
        .summary = "Samsung ONE: symmetric int16, with a bias as good as float",
        .allows_channel_mul = true,
        .float_bias = true,
        ONE_RULES("precision=int16,"),
    },
    {
        .name = "dnnlowp",
        .summary = "Caffe2 DNNLOWP: asymmetric weights with one scale per tensor",
        .allows_channel_mul = true,
        RULES(.defaults = "weight_symmetric=false,per_channel=false,percentile=99",
              .fixed_grids = dnnlowp_grids, .sparse_weights = true,
              LIMITS({"precision", "int8, int16, fp32", "DNNLOWP has no fp16 engine"}, NO_BLOCKS,
                     {"mode", "static, dynamic", "its engines always round activations"},
                     {"activation_type", "unsigned", "its activations are unsigned"})),
    },
    {
        .name = "npu-pow2",
        .summary = "Accelerators that rescale by shifting: one power-of-two scale per tensor",
        RULES(.defaults = "power_of_two=true,activation_type=signed,activation_symmetric=true,"
                          "per_channel=false",
              .centred_from_bits = 2,
              LIMITS(
                  {"precision", "int8, int16, fp32", "it has no fp16; fp32 layers run on the host"},
                  {"mode", "static", "its shifts are fixed at build time"},
                  {"power_of_two", "true", "it rescales by shifting"},
                  {"per_channel", "false", "it has one shift per tensor"}, NO_BLOCKS,
                  {"activation_type", "signed", "its activations are signed fixed point"},
                  {"activation_symmetric", "true", "it has no zero points"},
                  {"weight_symmetric", "true", "it has no zero points"},
                  {"multiplier_bits", "off", "it rescales by shifting"}, NO_FIXED_POINT_ADD)),
    },
};

const int qs_targets_length = G_N_ELEMENTS(qs_targets);
