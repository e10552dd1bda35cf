"""What the screen shows is what the headless commands and ONNX Runtime measure."""

import json
import re
import shlex

import decoders
import onnx
import pytest
import support


def shown_db(text):
    return float(re.search(r"SQNR (-?[\d.]+) dB", text)[1])


def selected(text):
    return re.search(r"^▶[● *]*\d+ (?:▸ )?(\S+)", text, re.MULTILINE)[1]


def edited(text):
    return set(re.findall(r"^..\* +\d+ (\S+)", text, re.MULTILINE))


def find(screen, name):
    screen.type(f"/{name}")
    screen.press("Enter")


def export(screen, path):
    screen.press("e", "C-u")
    screen.type(path)
    screen.press("Enter")


def test_the_sample_exports_the_figure_on_screen(terminal, qscope, tmp_path):
    sample = support.SAMPLES / "fashion.onnx", support.SAMPLES / "calib"
    screen = terminal(*sample)
    start = shown_db(screen.settle())
    screen.press("w", "Space")
    text = screen.settle("precision=fp32")
    assert shown_db(text) != start and "(was " in text
    export(screen, "fixed.json")
    screen.wait("Wrote fixed.json")
    screen.press("Escape")
    screen.quit()
    report = qscope.report(*sample, "--config", "fixed.json", "--db", ":memory:")
    assert report["sqnr_db"] == pytest.approx(shown_db(text), abs=0.051)
    assert support.by_name(report["layers"])[selected(text)]["precision"] == "fp32"


def test_an_fp8_layer_shows_its_levels_and_toggles_back_to_fp8(terminal):
    sample = support.SAMPLES / "fashion.onnx", support.SAMPLES / "calib"
    screen = terminal(*sample, "--samples=8", "--set=*:precision=fp8")
    start = shown_db(screen.settle())
    screen.press("w", "Space")
    assert shown_db(screen.settle("precision=fp32")) != start
    screen.press("Space")
    assert shown_db(screen.settle("precision=fp8")) == start
    screen.press("Enter")
    screen.wait(r"\[input\][\s\S]*levels used \d+/253")


MANY_EDITS = "--set=@Conv:kind=l2,power_of_two=true,weight_bits=7,bias_correction=true"


@pytest.mark.parametrize("start", ["--set=*:kind=l2", "--against=other.onnx", MANY_EDITS])
def test_the_printed_command_repeats_the_export(terminal, faulty, qscope, tmp_path, start):
    qscope.export(*faulty, "--set=stem:kind=l2", "--set=scores:precision=fp32", to="other.onnx")
    screen = terminal(*faulty, start, "--skip", "003.npy")
    screen.settle()
    find(screen, "expand")
    screen.press("Space", "j", "p", "j", "c", "Tab", "Tab", "<")
    text = screen.settle("scale=")
    export(screen, "my model.onnx")
    screen.wait("Wrote my model.onnx")
    screen.press("Escape")
    screen.quit()
    exported = tmp_path / "my model.onnx"
    samples = support.read_samples(tmp_path / "calib")
    measured = support.ort_sqnr_db(tmp_path / faulty[0], exported, samples[:3] + samples[4:])
    assert measured["scores"] == pytest.approx(shown_db(text), abs=0.3)

    first = exported.read_bytes()
    exported.unlink()
    command = re.search(r"^qscope (export .*)", screen.text("-J"), re.MULTILINE)[1]
    assert len(command) < 400
    assert start != MANY_EDITS or "--config" in command
    qscope(*shlex.split(command), "--db", ":memory:")
    assert exported.read_bytes() == first


def test_export_completes_paths_asks_before_replacing_and_survives_failure(
    terminal, faulty, tmp_path
):
    kept = tmp_path / "precious.json"
    kept.write_text("mine")
    screen = terminal(*faulty)
    screen.press("j", "Space")
    screen.settle("stem: precision=fp32")
    export(screen, "nowhere/out.json")
    screen.wait("Not exported.*nowhere")
    screen.press("C-u", "p", "r", "Tab", "Enter")
    screen.wait(r"Path: precious\.json[\s\S]*Replace it")
    screen.press("n")
    screen.until(lambda text: "Replace it" not in text)
    assert kept.read_text() == "mine"
    screen.press("Enter", "y")
    screen.wait("Wrote precious.json")
    assert json.loads(kept.read_text())["layers"]["stem"]["precision"] == "fp32"


def test_undo_and_redo_return_to_the_same_figures(terminal, faulty):
    screen = terminal(*faulty)
    start = shown_db(screen.settle())
    find(screen, "expand")
    screen.press("Space", "j", "Space")
    lifted = shown_db(screen.settle("project: precision=fp32"))
    assert lifted > start + 6
    screen.press("u", "u")
    assert shown_db(screen.settle("undid body.0.expand")) == start
    screen.press("U", "C-r")
    assert shown_db(screen.settle("redid body.0.project")) == lifted


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("j m j m", "stem body.0.project"),
        ("j m j v", "stem body.0.expand body.0.project"),
        ("/ . 1 . Enter *", "body.1.depthwise body.1.add"),
        ("j o", "stem body.0.expand body.0.project body.1.depthwise"),
        ("j j b", "body.0.expand body.0.project"),
        ("j m Escape", "body.0.expand"),
    ],
)
def test_marked_layers_are_edited_together(terminal, faulty, keys, expected):
    screen = terminal(*faulty)
    screen.settle()
    screen.press(*keys.split(), "Space")
    assert edited(screen.settle("precision=fp32")) == set(expected.split())


def test_sorting_and_the_worst_layer_follow_the_report(terminal, faulty, qscope):
    layers = qscope.report(*faulty, analysis="quick")["layers"]
    ranked = [row["name"] for row in sorted(layers, key=lambda row: -row["impact"]["l2"])]
    screen = terminal(*faulty)
    screen.settle()
    for rank in range(3):
        screen.press("w")
        assert selected(screen.settle(f"Number {rank + 1} of")) == ranked[rank]

    def order(text):
        return re.findall(r"^[▶ *]+\d+ (\S+) .*(?:int8|fp32)", text, re.MULTILINE)

    screen.press("s")
    before = order(screen.settle("Sorted by impact"))
    assert before[:3] == ranked[:3]
    screen.press("Space")
    assert order(screen.settle("precision=fp32")) == before


def test_filtering_folding_and_following_the_graph(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    screen.press("j", "]", "}")
    assert selected(screen.settle("reader 2 of 2 of stem")) == "body.1.add"
    screen.press("[")
    assert selected(screen.settle("producer 1 of 2")) == "body.1.depthwise"
    screen.press("Left")
    screen.settle(r"▶.*▸ body\.1\. \(2\)")
    screen.press("Left", "Space")
    screen.settle(r"▶.*▸ body\. \(4\) .*fp32")
    screen.press("z", "&", "p", "r", "o", "Enter")
    screen.settle(r"▶.*body\.0\.project[\s\S]*only 'pro'.*1-1 of 1")
    screen.press("&", "z", "Enter", "Space")
    screen.wait("No layer matches")
    screen.press("Escape")
    assert len(edited(screen.settle("1-9 of 9"))) == 4


def test_search_and_folds_go_by_the_scopes_that_dynamo_records(terminal, faulty, tmp_path):
    model = onnx.load(tmp_path / "net.onnx")
    for index, node in enumerate(model.graph.node):
        if node.name.startswith("body."):
            scopes = ["", node.name.rsplit(".", 1)[0], node.name, node.op_type.lower()]
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scopes))
            node.name = f"node_{index}"
    onnx.save(model, tmp_path / "net.onnx")
    screen = terminal(*faulty)
    screen.settle()
    screen.press("/", *"depthw", "Enter")
    screen.settle(r"▶.*body\.1\.depthwise/conv")
    screen.press("Left")
    screen.settle(r"▶.*▸ body\.1\. \(2\)")
    screen.press("z", "&", *"node_4", "Enter")
    screen.settle(r"▶.*body\.0\.project/conv[\s\S]*1-1 of 1")


def test_a_fix_and_a_point_of_the_curve_repair_the_model(terminal, faulty):
    screen = terminal(*faulty)
    start = shown_db(screen.settle())
    screen.press("4", "f")
    assert shown_db(screen.settle("fix .*--set")) > start + 6
    screen.press("u", "a")
    screen.wait("search finished")
    screen.press("G", "Enter")
    assert shown_db(screen.settle(r"^▶=")) > start + 6


def test_the_fix_in_a_diagnosis_gives_the_error_that_it_promised(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    screen.press("4", "G", "1")
    shown = screen.settle(r"\[1 Layers[\s\S]*^ ! ")
    figure, promised = re.search(r"f applies .*(agreement|output L2) .* → (\S+%)", shown).groups()
    screen.press("f")
    assert f"{figure} {promised} " in screen.settle("^ fix ")


def test_a_what_if_gives_the_error_that_it_promised(terminal, faulty):
    screen = terminal(*faulty, "--samples", "2")
    screen.settle()
    find(screen, "expand")
    screen.press("Enter")
    screen.settle("^▶= ")
    screen.press("j")
    promised = screen.settle(r"on 2 samples[\s\S]*\n =.*\n▶ ")
    own, output = re.search(r"^▶.*? (\S+%) +(\S+%)", promised, re.MULTILINE).groups()
    screen.press("Enter")
    text = screen.settle("body.0.expand: .*=")
    assert f"output L2 {output} " in text and f"own L2 {own} " in text


def test_dragging_the_clip_range_halves_it_in_four_steps(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    screen.press("j", "Enter", "BTab")
    text = screen.settle(r"\[2 Detail\][\s\S]*stem:.*\[output\]")
    scale = float(re.search(r"clip range.* scale (\S+)", text)[1])
    screen.press("<", "<", "<", "<", "L")
    narrowed = re.search(r"clipped (\S+)%  scale (\S+)", screen.settle("linear count"))
    assert float(narrowed[2]) == pytest.approx(scale / 2, rel=2e-3) and float(narrowed[1]) > 0
    screen.press("0", "L")
    assert f"scale {scale:.4g}" in screen.settle("log count")


def test_the_form_sets_values_and_explains_refusals(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    screen.press("j", "=", "Space")
    rows = re.findall(r"^[▶ ][* ] (\w+)  ", screen.settle(r"precision +int16"), re.MULTILINE)
    screen.press("r", *["j"] * (rows.index("weight_bits") - rows.index("precision")))
    screen.press("Enter", "9", "9", "Enter")
    screen.wait(r"weight_bits.*99|99.*weight_bits")
    screen.press("Enter", "4", "Enter")
    screen.settle(r"▶\* weight_bits +4")


def test_history_names_compares_and_restores(terminal, faulty, qscope):
    screen = terminal(*faulty)
    start = shown_db(screen.settle())
    screen.press("j", "j", "Space")
    screen.settle("precision=fp32")
    screen.press("7")
    screen.wait(r"=.*% .*expand: precision=fp32\n.*\d%")
    screen.press("G", "n", "b", "a", "s", "e", "Enter")
    screen.wait(r"▶.* base ")
    screen.press("c")
    screen.wait(r"body\.0\.expand .*→ 0% .*defaults → precision=fp32")
    screen.press("Escape", "Enter")
    assert shown_db(screen.settle("restored run")) == start
    assert "base" in qscope("history", "list", "--db", "net.qscope.db").stdout


def test_identical_blocks_fold_and_are_edited_together(terminal, tmp_path):
    model = decoders.decoder(tmp_path / "decoder.onnx", "genai", blocks=6)
    screen = terminal(model, support.write_samples(tmp_path / "ids", decoders.texts(2, 6)))
    screen.settle(r"▸ \S*\*/qkv \(6\) +MatMul")
    screen.press("&", *"/up", "Enter", "Space")
    screen.settle(r"▶.*▸ \S*\*/up \(6\) .*fp32")
    screen.press("Z")
    assert len(edited(screen.settle(r"5/up .*fp32"))) == 6
    screen.press("Z", "Escape", "Left")
    screen.settle(r"▶.*▸ \S*layers\. \(\d+\)")
