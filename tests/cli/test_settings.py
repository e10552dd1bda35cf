"""Every setting and target that ONNX can express acts, and is exported as reported."""

import json

import numpy as np
import pytest
from support import (
    Graph,
    Qscope,
    by_name,
    ort_run,
    random_samples,
    small_cnn,
    sqnr_db,
    write_samples,
)

KINDS = ["l2", "l2_approx", "l1", "kl", "percentile"]
SETTINGS = [
    *(f"activation_kind={kind}" for kind in [*KINDS, "sample_percentile"]),
    *(f"weight_kind={kind}" for kind in KINDS),
    *(f"power_of_two=true,kind={kind}" for kind in ["min_max", "l2", "kl"]),
    *(f"precision={precision}" for precision in ["int16", "fp16", "fp32"]),
    *(f"activation_bits={bits}" for bits in [2, 6, 12]),
    *(f"weight_bits={bits}" for bits in [2, 7, 16]),
    "kind=percentile,percentile=99",
    "output_kind=l1",
    "mode=weight_only",
    "mode=dynamic",
    "mode=dynamic,activation_symmetric=true,activation_bits=10,power_of_two=true",
    "activation_symmetric=true",
    "activation_symmetric=true,activation_type=signed,activation_bits=5",
    "weight_symmetric=false",
    "per_channel=false",
    "followed_by=tanh",
    "scale=0.07",
    "scale=0.07,zero_point=100",
]
TARGETS = ["onnxruntime", "tensorrt", "tflite", "one-u8", "one-i16", "dnnlowp", "npu-pow2"]


class Case:
    """A model with its samples, in a folder whose database all its tests share."""

    def __init__(self, folder, model, samples):
        self.qscope, self.samples = Qscope(folder), samples
        self.paths = model, write_samples(folder / "calib", samples)
        (self.reference,) = ort_run(model, samples).values()

    def reported_db(self, *options):
        return self.qscope.report(*self.paths, *options)["outputs"][0]["sqnr_db"]

    def exported_db(self, *options):
        exported = self.qscope.export(*self.paths, *options)
        (actual,) = ort_run(exported, self.samples).values()
        return sqnr_db(self.reference, actual)

    def resolved(self, *options):
        path = self.qscope.export(*self.paths, *options, to="config.json")
        return {name: x["resolved"] for name, x in json.loads(path.read_text())["layers"].items()}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Heavy tails give every range kind something to clip."""
    folder, graph = tmp_path_factory.mktemp("chain"), Graph()
    x = graph.conv(graph.input("image", (1, 3, 12, 12)), 3, 64, name="first")
    weights = (graph.random.standard_t(3, (8, 64, 5, 5)) / 40).astype(np.float32)
    x = graph.node("Conv", graph.node("LeakyRelu", x, alpha=0.5), weights, name="middle")
    graph.conv(x, 8, 8, name="last")
    samples = graph.random.laplace(0.3, 1, (8, 1, 3, 12, 12)).astype(np.float32)
    case = Case(folder, graph.save(folder / "chain.onnx"), list(samples))
    case.default_db = case.reported_db()
    return case


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_of_one_layer_acts_and_ships(chain, setting):
    reported = chain.reported_db(f"--set=middle:{setting}")
    assert reported != chain.default_db
    assert chain.exported_db(f"--set=middle:{setting}") == pytest.approx(reported, abs=0.1)


def test_signed_codes_stand_for_the_same_values(chain):
    option = "--set=*:activation_type=signed"
    assert chain.resolved(option)["middle"]["outputs"]["middle"]["type"] == "int8"
    assert chain.reported_db(option) == chain.default_db
    assert chain.exported_db(option) == pytest.approx(chain.default_db, abs=0.1)


def test_dequantize_output(chain):
    def db(*edits):
        options = [f"--set={edit}" for edit in edits]
        reported = chain.reported_db(*options)
        assert chain.exported_db(*options) == pytest.approx(reported, abs=0.1)
        return reported

    assert db("last:dequantize_output=true") > chain.default_db
    lifted = "last:precision=fp32"
    assert db(lifted) > db(lifted, "middle:dequantize_output=false")


@pytest.mark.parametrize("kind", ["min_max", *KINDS, "sample_percentile"])
def test_every_scale_is_a_power_of_two(chain, kind):
    for layer in chain.resolved(f"--set=*:power_of_two=true,kind={kind}").values():
        for group in ("inputs", "weights", "outputs"):
            for grid in layer.get(group, {}).values():
                assert np.all(np.frexp(np.float32(grid["scale"]))[0] == 0.5)


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("branches"), Graph()
    x = graph.input("image", (1, 4, 12, 12))
    small = graph.node("Conv", x, graph.weights(4, 4, 1, 1, spread=0.1), name="small")
    large = graph.conv(x, 4, 4, name="large")
    x = graph.node("Concat", graph.node("Transpose", small, perm=[0, 1, 3, 2]), large, axis=1)
    x = graph.node("AveragePool", graph.conv(x, 8, 8, name="mix"), kernel_shape=[2, 2], name="pool")
    graph.node("Sigmoid", x, name="sigmoid")
    return Case(folder, graph.save(folder / "branches.onnx"), random_samples((1, 4, 12, 12)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_ships_as_reported(branches, target):
    reported = branches.reported_db(f"--target={target}")
    assert reported != branches.reported_db()
    assert branches.exported_db(f"--target={target}") == pytest.approx(reported, abs=0.1)


def test_tensorrt_has_int4_for_weights_alone(branches):
    grids = branches.resolved("--target=tensorrt", "--set=mix:weight_bits=4,mode=weight_only")
    assert [grid["type"] for grid in grids["mix"]["weights"].values()] == ["int4"]


def test_tflite_shares_and_fixes_grids(branches):
    def grids(*options):
        return {name: x["outputs"][name] for name, x in branches.resolved(*options).items()}

    free, bound = grids(), grids("--target=tflite")
    assert free["small"] != free["large"]
    assert free["pool"] != free["mix"]
    assert bound["small"] == bound["large"]
    assert bound["pool"] == bound["mix"]
    assert bound["sigmoid"] == {"type": "int8", "scale": 1 / 256, "zero_point": -128}
    edited = grids("--target=tflite", "--set=small:activation_kind=l2")
    assert edited["small"]["scale"] < edited["large"]["scale"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--set=stem:weight_bits=17"], ["weight_bits", "2 to 16"]),
        (["--set=stem:zero_point=3"], ["zero_point", "scale"]),
        (["--set=stem:scale=0.1,zero_point=256"], ["zero_point", "0 to 255"]),
        (["--set=stem:scale=0.1,mode=dynamic"], ["mode=static", "scale=auto"]),
        (["--set=stem:scale=0.1,power_of_two=true"], ["scale", "0.125"]),
        (["--set=stem:scale=0.1,dequantize_output=true"], ["dequantize_output", "scale=auto"]),
        (["--set=stem:outlier_bits=7"], ["outlier_bits", "accumulator_bits=16"]),
        (["--set=stem:multiplier_bits=16,mode=dynamic"], ["multiplier_bits", "mode=static"]),
        (["--target=tensorrt", "--set=stem:precision=int16"], ["precision", "int8, fp16, fp32"]),
        (["--target=tensorrt", "--set=stem:weight_bits=4"], ["weight_bits", "weight_only"]),
        (["--target=npu-pow2", "--set=stem:per_channel=true"], ["per_channel", "one shift"]),
    ],
)
def test_a_contradiction_names_layer_key_and_values(qscope, cnn, options, words):
    message = qscope.refuses("report", *cnn, *options)
    assert all(word in message for word in ("'stem'", "allowed", *words)), message


def test_a_setting_that_cannot_act_says_so(qscope, cnn):
    layers = by_name(qscope.report(*cnn, "--set=stem:eltwise_bits=8")["layers"])
    assert "Add and Sum" in layers["stem"]["note"]


def test_fp16_overflow_is_counted(qscope, tmp_path):
    graph = Graph()
    x = graph.node("Mul", graph.input("x", (1, 4)), np.float32(1000), name="grow")
    graph.node("Add", x, np.float32([0, 0, -1e9, -1e9]), name="mask")
    calib = write_samples(tmp_path / "calib", [np.float32([[1, 66, 65, 2]])])
    report = qscope.report(graph.save(tmp_path / "m.onnx"), calib, "--set=*:precision=fp16")
    assert [layer["overflows"] for layer in report["layers"]] == [0, 1, 2]
    assert any("grow" in note and "65504" in note for note in report["notes"])
    assert report["sqnr_db"] <= 0


def test_readiness(qscope, tmp_path):
    model = small_cnn(tmp_path / "cnn.onnx")
    steady = random_samples((1, 3, 16, 16), 64)
    growing = [sample * 3**index for index, sample in enumerate(steady[:8])]

    def readiness(name, samples):
        return qscope.report(model, write_samples(tmp_path / name, samples))["calibration"]

    assert readiness("steady", steady)["ready"]
    assert not readiness("few", steady[:3])["ready"]
    assert readiness("growing", growing)["range_growth"] > 0.25
    qscope("report", model, "few", "--min-samples=3")
    assert "--min-samples" in qscope.refuses("report", model, "few", "--min-samples=4")


@pytest.mark.parametrize(("name", "measured_db"), [("mnist", 16.3), ("squeezenet", 7.5)])
def test_x86_avx2_loses_what_a_cpu_without_vnni_loses(qscope, shared, name, measured_db):
    """The figures are of ONNX Runtime's fused kernels on such a CPU."""
    about = json.loads((shared / "zoo" / name / "about.json").read_text())
    images = sorted((shared / "images" / about["images"]).glob("*.[jp][pn]g"))
    for part, paths in ("calib.txt", images[:32]), ("eval.txt", images[-32:]):
        (qscope.folder / part).write_text("".join(f"{path}\n" for path in paths))
    recipe = about["preprocess"]
    options = [
        *(f"--{key}={recipe[key]}" for key in ("color", "resize")),
        *(f"--{key}={','.join(map(str, recipe[key]))}" for key in ("mean", "std")),
        f"--pixel-scale={recipe['scale']}",
        "--eval=eval.txt",
        "--target=x86-avx2",
    ]
    report = qscope.report(shared / "zoo" / name / "model.onnx", "calib.txt", *options)
    assert report["sqnr_db"] == pytest.approx(measured_db, abs=1.5)
