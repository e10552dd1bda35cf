"""Exports loaded by AIMET, models made by NNCF, and an export past protobuf's 2 GB."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from peers import upgraded, zoo_samples
from support import Graph, ort_run, ort_sqnr_db, random_samples, sqnr_db, write_samples

pytestmark = pytest.mark.large


def real_model(qscope, shared, name):
    model = shared / "zoo" / name / "model.onnx"
    samples = zoo_samples(model.parent, 16)
    return model, samples, write_samples(qscope.folder / "calib", samples)


@pytest.mark.parametrize(
    "name, edit",
    [
        ("mnist", "*:weight_bits=4,activation_bits=6,weight_rounding=compensated"),
        ("ultraface_rfb", "*:precision=int8"),
        ("fastestdet", "*:equalize=true"),
    ],
)
def test_aimet_simulates_the_encodings(qscope, shared, name, edit):
    from aimet_onnx.quantsim import QuantizationSimModel, load_encodings_to_sim

    model, samples, calib = real_model(qscope, shared, name)
    encodings = qscope.export(model, calib, f"--set={edit}", to="model.encodings")
    simulation = QuantizationSimModel(onnx.load(f"{encodings}.onnx"))
    load_encodings_to_sim(simulation, str(encodings), strict=False)
    session, reference = simulation.session, ort_run(model, samples)
    for index, output in enumerate(qscope.report(model, calib, f"--set={edit}")["outputs"]):
        feeds = ({session.get_inputs()[0].name: sample} for sample in samples)
        simulated = [session.run(None, feed)[index] for feed in feeds]
        actual = sqnr_db(reference[output["name"]], simulated)
        print(name, output["sqnr_db"], actual)
        assert output["sqnr_db"] == pytest.approx(actual, abs=1)


@pytest.mark.parametrize("name", ["mnist", "fastestdet", "ultraface_rfb"])
def test_against_nncf(qscope, shared, name):
    import nncf

    model, samples, calib = real_model(qscope, shared, name)
    proto, quantized = upgraded(model), qscope.folder / "int8.onnx"
    feeds = nncf.Dataset([{proto.graph.input[0].name: sample} for sample in samples])
    onnx.save(nncf.quantize(proto, feeds, subset_size=len(samples)), quantized)
    report = qscope.report(model, calib, "--against", quantized)
    actual = ort_sqnr_db(model, quantized, samples)
    assert {row["name"]: row["sqnr_db"] for row in report["outputs"]} == pytest.approx(
        actual, abs=1
    )
    assert report["int8_mac_share"] == 1
    # NNCF corrects biases, and the report names those layers.
    remarks = [note for note in report["notes"] if quantized.name in note]
    assert not [note for note in remarks if "has another bias" not in note]


def test_past_2_gb_the_weights_go_beside_the_model(qscope):
    """Two float tables, of which only the first and last rows are not zero."""
    rows, width = 270_000, 1024
    graph = Graph()
    ends = graph.weights(2, width, spread=1)
    with open(qscope.folder / "tables.bin", "wb") as file:
        file.write(ends[0].tobytes())
        file.seek((rows - 1) * width * 4)
        file.write(ends[1].tobytes())
    x, ids = graph.input("x", (2, width)), graph.input("ids", (2,), np.int64)
    for name in ("first", "second"):
        table = TensorProto(name=name, dims=(rows, width), data_type=TensorProto.FLOAT)
        table.data_location = TensorProto.EXTERNAL
        table.external_data.add(key="location", value="tables.bin")
        graph.constants.append(table)
        x = graph.node("Add", x, graph.node("Gather", name, ids), name=f"plus_{name}")
    model = graph.save(qscope.folder / "model.onnx")
    samples = [{"x": x, "ids": np.int64([0, rows - 1])} for x in random_samples((2, width), 2)]
    calib = write_samples(qscope.folder / "calib", samples)

    exported = qscope.export(model, calib, "--set=@Gather:precision=fp32")
    data = qscope.folder / "exported.onnx.data"
    assert exported.stat().st_size < 1 << 20 and data.stat().st_size > 1 << 31
    onnx.checker.check_model(exported)
    expected = [sample["x"] + 2 * ends for sample in samples]
    assert 30 < sqnr_db(expected, ort_run(exported, samples)["plus_second"]) < 60
    data.unlink()
