"""The config file: what is written, and what is read back."""

import json
import re

import jsonschema
import numpy as np
import onnx
import pytest
from support import ROOT, small_cnn

EDITS = (
    "--set=*:kind=l2",
    "--set=depthwise:precision=int16,power_of_two=true",
    "--set=pointwise:scale=0.0371,zero_point=90,weight_bits=5,per_channel=false",
    "--set=pool:precision=fp16",
    "--set=scores:mode=dynamic",
)
SCHEMA = json.loads((ROOT / "docs" / "schemas" / "config.schema.json").read_text())


def written(qscope, paths, *options, to="config.json"):
    return json.loads(qscope.export(*paths, *options, to=to).read_text())


def from_text(qscope, text):
    (qscope.folder / "edited.json").write_text(text)
    return "--config=edited.json"


def test_a_round_trip_changes_nothing(qscope, cnn):
    first = qscope.export(*cnn, *EDITS, to="first.json")
    assert qscope.export(*cnn, "--config", first, to="second.json").read_text() == first.read_text()
    model = qscope.export(*cnn, *EDITS).read_bytes()
    assert qscope.export(*cnn, "--config", first).read_bytes() == model
    assert qscope.export(*cnn).read_bytes() != model


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_windows_editor_changes_nothing(qscope, cnn, encoding):
    path = qscope.export(*cnn, *EDITS, to="config.json")
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True) + "\n\n"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    model = qscope.export(*cnn, *EDITS).read_bytes()
    assert qscope.export(*cnn, "--config", path).read_bytes() == model


def test_resolved_scales_are_those_of_the_exported_model(qscope, cnn):
    constants = onnx.load(qscope.export(*cnn)).graph.initializer
    exported = {onnx.numpy_helper.to_array(tensor).tobytes() for tensor in constants}
    layers = written(qscope, cnn)["layers"]
    assert list(layers)[:3] == ["image", "stem", "depthwise"]
    for name in ("stem", "depthwise", "pointwise", "scores"):
        for group in ("inputs", "weights", "outputs"):
            (grid,) = layers[name]["resolved"][group].values()
            assert np.float32(grid["scale"]).tobytes() in exported


def test_it_carries_over_to_retrained_weights(qscope, cnn):
    retrained = small_cnn(qscope.folder / "retrained.onnx", seed=1), cnn[1]
    old = written(qscope, cnn, *EDITS, to="old.json")
    new = written(qscope, retrained, "--config=old.json")
    assert new == written(qscope, retrained, *EDITS)
    assert new["layers"]["stem"]["resolved"] != old["layers"]["stem"]["resolved"]


def test_anything_may_be_left_out(qscope, cnn):
    assert written(qscope, cnn, from_text(qscope, "{}")) == written(qscope, cnn)
    partial = '{"defaults": {"kind": "kl"}, "layers": {"stem": {"precision": "fp32"}}}'
    edits = "--set=*:kind=kl", "--set=stem:precision=fp32"
    assert written(qscope, cnn, from_text(qscope, partial)) == written(qscope, cnn, *edits)


def test_options_go_on_top(qscope, cnn):
    config = from_text(qscope, '{"target": "tflite", "layers": {"stem": {"precision": "fp32"}}}')
    result = written(qscope, cnn, config, "--target=tensorrt", "--set=stem:precision=fp16")
    assert (result["target"], result["layers"]["stem"]["precision"]) == ("tensorrt", "fp16")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"layer": {}}, ["'layer'", "layers"]),
        ({"defaults": {"per_chanel": True}}, ["per_chanel", "per_channel"]),
        ({"layers": {"stem": {"weight_bits": 1}}}, ["stem", "weight_bits", "2 to 16"]),
        ({"layers": {"stem": {"precision": None}}}, ["stem", "precision", "fp32"]),
        ({"layers": {"stem": "fp32"}}, ["stem", "object"]),
        ({"preprocess": {"means": [0]}}, ["means"]),
        ({"target": "tpu"}, ["tpu", "tflite"]),
        ({"format": 2}, ["format is 2"]),
    ],
)
def test_the_program_and_the_schema_refuse_alike(qscope, cnn, config, words):
    message = qscope.refuses("report", *cnn, from_text(qscope, json.dumps(config)))
    assert all(word in message for word in ("edited.json", *words)), message
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config, SCHEMA)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"format": 1,\n}', "comma after a last item"),
        ('{"defaults": {"kind": "l2",},\n"format": 1}', "comma after a last item"),
        ('{\n"format": 1,', "cut short at line 2"),
    ],
)
def test_bad_json_names_the_cause(qscope, cnn, text, cause):
    assert cause in qscope.refuses("report", *cnn, from_text(qscope, text))


def test_an_unknown_layer_is_named(qscope, cnn):
    message = qscope.refuses("report", *cnn, from_text(qscope, '{"layers": {"steam": {}}}'))
    assert "'steam'" in message
    assert "'stem'" in message


def test_written_configs_fit_the_schema(qscope, cnn):
    jsonschema.validate(written(qscope, cnn, *EDITS, "--skip=001.npy"), SCHEMA)
    for target in SCHEMA["properties"]["target"]["enum"]:
        jsonschema.validate(written(qscope, cnn, f"--target={target}"), SCHEMA)


def test_the_schema_and_the_manual_list_every_setting_and_target(qscope, cnn):
    def listed(option, lead):
        return qscope.refuses("report", *cnn, option).split(lead)[1].replace(",", " ").split()

    keys = listed("--set=*:#=1", "the settings are")
    targets = listed("--target=#", "one of")
    assert sorted(keys) == sorted(SCHEMA["$defs"]["settings"]["properties"])
    assert targets == SCHEMA["properties"]["target"]["enum"]
    manual = re.findall(r"`([\w-]+)`", (ROOT / "docs" / "settings.md").read_text())
    assert {*keys, *targets} <= set(manual)
    for key, rule in SCHEMA["$defs"]["settings"]["properties"].items():
        if "enum" in rule:
            allowed = qscope.refuses("report", *cnn, f"--set=*:{key}=#").split("allowed:")[1]
            assert set(re.findall(r"\w+", allowed)) - {"or"} == {
                str(value).lower() for value in rule["enum"]
            }
