#include "app/options.h"

#include "core/quant/target.h"

G_STATIC_ASSERT(QS_OPTION_COUNT < 64);

static const char *target_at(int index)
{
    return index < qs_target_count() ? qs_target_at(index)->name : NULL;
}

static const QsOption options[QS_OPTION_COUNT] = {
    [QS_OPTION_OUTPUT] =
        {"output", "FILE",
         "Write to this file, by default in the format of its extension; - is standard output",
         .letter = 'o', .takes_path = true, .heading = "Output"},
    [QS_OPTION_FORMAT] = {"format", "NAME", "The format"},
    [QS_OPTION_ANALYSIS] = {"analysis", "errors|quick|full",
                            "errors: own and total error. quick (default): also impact and "
                            "findings. full: impact on every sample"},
    [QS_OPTION_REPORT] = {"report", "FILE",
                          "Also write a report to this file, in the format of its extension; that "
                          "of tune is on the chosen config, with the curve",
                          .takes_path = true},
    [QS_OPTION_ALL] = {"all", NULL, "Show everything, not only what fits one screen"},
    [QS_OPTION_LAYER] = {"layer", "NAME",
                         "Look closely at one layer, by name or number: sources of error, "
                         "channels, and what other settings give"},
    [QS_OPTION_HISTOGRAMS] =
        {"histograms", NULL,
         "Add every layer's histograms to JSON or HTML, and per-channel ranges to JSON"},
    [QS_OPTION_FIXES] = {"fixes", "N",
                         "Apply the fixes of the first N findings that report gives with the same "
                         "samples, settings and --analysis"},
    [QS_OPTION_LOSSY] = {"lossy", NULL,
                         "Export even though the format cannot express every setting"},
    [QS_OPTION_TO] = {"to", "uint8|int8", "The type that the 8-bit tensors get"},
    [QS_OPTION_OPERATORS] = {"operators", NULL, "List the supported operators instead"},
    [QS_OPTION_CALIBRATIONS] = {"calibrations", NULL,
                                "Forget the cached calibrations, and keep the runs"},

    [QS_OPTION_MIN_SQNR] = {"min-sqnr", "DB", "Least SQNR of the worst output",
                            .heading = "Gates and goals"},
    [QS_OPTION_MIN_AGREEMENT] = {"min-agreement", "SHARE",
                                 "Least agreement with fp32 at the task, such as 0.99 or 99%"},
    [QS_OPTION_MAX_ACCURACY_DROP] = {"max-accuracy-drop", "POINTS",
                                     "Most accuracy to lose, in percentage points; needs labels"},
    [QS_OPTION_MIN_INT8_SHARE] = {"min-int8-share", "SHARE",
                                  "Least share of multiply-accumulates in int8"},
    [QS_OPTION_MAX_SIZE] = {"max-size", "SIZE",
                            "Largest exported ONNX file, such as 20MB or 64MiB"},
    [QS_OPTION_BASELINE] =
        {"baseline", "REPORT",
         "Compare with this earlier JSON report and name the layers that got worse",
         .takes_path = true},
    [QS_OPTION_MAX_REGRESSION] = {"max-regression", "DB",
                                  "Most SQNR that an output may lose against the baseline"},

    [QS_OPTION_RUNTIME] = {"runtime", "NAME",
                           "Also run the export in onnxruntime[:PROVIDER], openvino[:DEVICE] or a "
                           "command of yours, and judge the gates there",
                           .heading = "Runtime"},
    [QS_OPTION_RUNTIME_TIMEOUT] = {"runtime-timeout", "SECONDS",
                                   "How long to wait for each of its answers; default 120"},
    [QS_OPTION_MIN_SPEEDUP] =
        {"min-speedup", "X",
         "Least speed as a multiple of fp32's: measured with --runtime, else estimated"},
    [QS_OPTION_TENSORS] = {"tensors", "FOLDER",
                           "Find the first layer at which tensors saved on a device, for the first "
                           "sample, are worse than simulated",
                           .takes_path = true},

    [QS_OPTION_PRECISIONS] = {"precisions", "LIST",
                              "The precisions to choose from; default int8,int16,fp16,fp32",
                              .heading = "Search"},
    [QS_OPTION_COST] = {"cost", "macs|latency|size",
                        "What to keep low: the estimated time (latency, the default; macs is the "
                        "same) or the weights' bytes"},
    [QS_OPTION_TIME] = {"time", "SECONDS", "Stop after this long, with the best so far"},

    [QS_OPTION_CONFIG] = {"config", "FILE", "Start from this config", .takes_path = true,
                          .heading = "Quantization"},
    [QS_OPTION_RESUME] = {"resume", NULL, "Start from the last config in the database"},
    [QS_OPTION_TARGET] = {"target", "NAME", "Defaults and limits of a deployment target",
                          .choice_at = target_at},
    [QS_OPTION_AGAINST] = {"against", "MODEL",
                           "Take the quantization from this already quantized model",
                           .takes_path = true},
    [QS_OPTION_SET] =
        {"set", "SELECTOR:KEY=VALUE",
         "Change layers chosen by name, glob or @OpType; more settings may follow after commas",
         .repeats = true},

    [QS_OPTION_TASK] = {"task", "NAME[:KEY=VALUE]",
                        "What the answers are: auto (default), classify, detect, segment, embed, "
                        "tokens, ctc, image, audio, or sqnr for none",
                        .heading = "Task"},
    [QS_OPTION_JUDGE] = {"judge", "OUTPUT[SLICE]",
                         "Count only this output, or a slice of it, as in 'scores[...,1:]'",
                         .repeats = true},
    [QS_OPTION_POSTPROCESS] = {"postprocess", "MODEL",
                               "Run this float model on the outputs, and judge its outputs",
                               .takes_path = true},
    [QS_OPTION_STATE] =
        {"state", "OUTPUT=INPUT",
         "Feed this output back as that input of the next step; or auto (default) or none",
         .repeats = true},
    [QS_OPTION_METRIC] =
        {"metric", "COMMAND",
         "Take the agreement from this command, which gets two folders of outputs"},

    [QS_OPTION_SAMPLES] = {"samples", "N", "Calibrate on N samples, spread evenly over the set",
                           .heading = "Samples"},
    [QS_OPTION_MIN_SAMPLES] = {"min-samples", "N", "Fail with fewer calibration samples than this"},
    [QS_OPTION_SKIP] = {"skip", "NAME", "Leave this sample out", .repeats = true},
    [QS_OPTION_EVAL] = {"eval", "PATH", "Measure on these samples, not on those that calibrated",
                        .takes_path = true},
    [QS_OPTION_LABELS] = {"labels", "FILE",
                          "True classes as lines of file,label; or boxes, masks or transcripts",
                          .takes_path = true},
    [QS_OPTION_SHAPE] = {"shape", "NAME=DIMS",
                         "Fix an input's dynamic axes, as in image=1x3x224x224", .repeats = true},
    [QS_OPTION_SAMPLE_RATE] = {"sample-rate", "HZ",
                               "Resample audio files to the rate that the model takes"},

    [QS_OPTION_PREPROCESS] =
        {"preprocess", "unit|imagenet|raw",
         "A recipe for the options below. Images become (pixel * scale - mean) / std",
         .heading = "Images"},
    [QS_OPTION_COLOR] = {"color", "auto|rgb|bgr|gray", "The channels and their order"},
    [QS_OPTION_RESIZE] = {"resize", "stretch|crop|letterbox",
                          "How an image is fitted to the input"},
    [QS_OPTION_PIXEL_SCALE] = {"pixel-scale", "S", "Multiplies pixel values of 0 to 255"},
    [QS_OPTION_MEAN] = {"mean", "A,B,C", "Is then subtracted, in the order of --color"},
    [QS_OPTION_STD] = {"std", "A,B,C", "Then divides, in the order of --color"},

    [QS_OPTION_DB] = {"db", "FILE",
                      "The database; default <model stem>.qscope.db in the working folder, and "
                      ":memory: keeps nothing",
                      .takes_path = true, .heading = "General"},
    [QS_OPTION_KERNELS] =
        {"kernels", "exact|native",
         "Exact integer arithmetic (default), or this CPU's int8 kernels as they are"},
    [QS_OPTION_THREADS] = {"threads", "N", "Default: the cores that this process may use"},
    [QS_OPTION_MEMORY] = {"memory", "SIZE",
                          "For activations, codes and copies of weights, such as 512M"},
    [QS_OPTION_MOUSE] = {"mouse", NULL, "Take clicks and the wheel in the terminal interface"},
    [QS_OPTION_HELP] = {"help", NULL, "Show the help of a command", .letter = 'h'},
    [QS_OPTION_VERSION] = {"version", NULL, "Show the version"},
};

const QsOption *qs_option_at(QsOptionId id)
{
    return &options[id];
}

const char *qs_option_heading(QsOptionId id)
{
    while (!options[id].heading)
        id--;
    return options[id].heading;
}
