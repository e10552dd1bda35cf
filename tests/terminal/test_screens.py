"""Every screen, at every size and in every locale."""

import re

import pytest
import support

SIZES = [(120, 36), (80, 24), (50, 16)]
COLOUR = re.compile(r"\x1b\[(\d+;)*3[1-7](;\d+)*m")

# The keys that lead on from the screen before, the title, and something that only it shows.
TOUR = [
    (["/", "e", "x", "p", "Enter"], "1 Layers", r"^[▶>].*expand .*int8 .*\d%"),
    (["Enter"], "2 Detail", r"what if[\s\S]*min_max.*\d%"),
    (["3"], "3 Channels", r"8 channels[\s\S]*levels"),
    (["4"], "4 Findings", r"cause[\s\S]*body\.0"),
    (["5"], "5 Outputs", r"dB +scores[\s\S]*cosine"),
    (["a"], "6 Search", r"search finished[\s\S]*time"),
    (["1", "Space", "7"], "7 History", r"=.*\d%.*fp32"),
    (["G", "c"], "Comparison", r"differ in 1 of 9"),
    (["1", "="], "Settings", r"precision +fp32"),
    (["?"], "Help", r"Space.*Next value"),
    (["e"], "Export", r"Path: net\.int8\.onnx"),
]


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_screen_shows_its_subject(terminal, faulty, size, locale):
    screen = terminal(*faulty, size=size, LC_ALL=locale)
    screen.settle()
    for keys, title, subject in TOUR:
        screen.press(*keys)
        last_line = "" if title == "Export" else r"\? Help  q Quit\n\Z"
        text = screen.wait(rf"\A.*\[{title}\][\s\S]*{subject}[\s\S]*{last_line}").string
        assert re.search(r"output L2 ~?\d", text.splitlines()[1]), text
        assert "\\u" not in text and "\\x" not in text, text
        assert locale != "C" or text.isascii(), text


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_follows_no_color(terminal, faulty, no_color):
    screen = terminal(*faulty, NO_COLOR=no_color)
    screen.settle()
    for digit in "1234567":
        screen.press(digit)
        screen.wait(rf"\[{digit} ")
        assert bool(COLOUR.search(screen.text("-e"))) == (not no_color)


def test_resizing_drops_columns_and_panes_and_keeps_the_selection(terminal, faulty):
    screen = terminal(*faulty)
    screen.press("G")
    wide = screen.settle(r"^▶.*scores.*Gemm[\s\S]*what if.*now")
    screen.resize(50, 16)
    screen.until(lambda text: "what if" not in text and re.search(r"▶.*scores +int8", text))
    for size in [(20, 5), (2, 2), (300, 100), (120, 36)]:
        screen.resize(*size)
    screen.until(lambda text: text == wide, wide)


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_names_stay_text_and_columns_stay_aligned(terminal, tmp_path, locale):
    graph = support.Graph()
    x = graph.dense(graph.input("x", (1, 4)), 4, 4, name="卷积层")
    graph.dense(x, 4, 4, name="a\x1b[2J%s%n\n")
    graph.save(tmp_path / "names.onnx")
    support.write_samples(tmp_path / "calib", support.random_samples((1, 4)))
    text = terminal("names.onnx", "calib", LC_ALL=locale).settle()
    assert r"a\x1b[2J%s%n\x0a" in text
    assert ("卷积层" if locale != "C" else r"\u5377\u79ef\u5c42") in text
    rows = [re.sub("[卷积层]", "..", line) for line in text.splitlines() if " Gemm " in line]
    assert len(rows) == 2 and rows[0].index("int8") == rows[1].index("int8")


def test_an_unbound_key_says_so_and_escape_never_quits(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    screen.press("Escape", "Escape", "Y")
    screen.wait("Y does nothing here")
    screen.quit()


def test_a_click_selects_a_row_only_with_the_mouse_option(terminal, faulty):
    screen = terminal(*faulty)
    screen.settle()
    assert screen.show("mouse_any_flag") == "0"
    screen = terminal(*faulty, "--mouse", TERM="xterm")
    row = next(i for i, line in enumerate(screen.settle().splitlines()) if " pool " in line)
    screen.type(f"\x1b[<0;20;{row + 1}M\x1b[<0;20;{row + 1}m")
    screen.wait(r"^▶.* pool ")
