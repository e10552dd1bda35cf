"""Each format, read back by a parser that is not ours."""

import csv
import io
import json
import re
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from reports import HOSTILE_NAMES, chain, validate

ESCAPED_NAMES = [*HOSTILE_NAMES[:2], r"\x1b[2J\x1b]0;title\x07\x0anext\u202e", HOSTILE_NAMES[3]]


class Page(HTMLParser):
    """The tags of a page, and its tables as lists of rows."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.tables, self.in_cell = [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.tables[-1][-1][-1] += data.replace("\u2060", "")

    def layer_names(self):
        return [row[1] for row in self.tables[-1][1:]]


@pytest.fixture
def hostile(qscope, tmp_path):
    """Gives the whole report, in a format, on a model whose names would do harm if run."""
    study = chain(tmp_path, HOSTILE_NAMES, spread=300)
    return lambda form: qscope("report", *study, "--all", "--format", form).stdout


def test_csv_has_the_figures_of_json(qscope, cnn):
    layers = qscope.report(*cnn, analysis="quick")["layers"]
    rows = csv.DictReader(io.StringIO(qscope("report", *cnn, "--format=csv").stdout))
    for row, layer in zip(rows, layers, strict=True):
        assert (row["name"], row["op"], int(row["macs"])) == (
            layer["name"],
            layer["op"],
            layer["macs"],
        )
        for measure in ("own", "total", "impact"):
            expected = layer[measure]["l2"] if measure in layer else None
            cell = row[f"{measure}_l2"]
            assert (float(cell) if cell else None) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("file", "start"),
    [
        ("r.JSON", "{"),
        ("r.csv", "index,"),
        ("r.md", "## "),
        ("r.html", "<!DOC"),
        ("r", "Agreement with fp32"),
    ],
)
def test_the_extension_chooses_the_format(qscope, cnn, tmp_path, file, start):
    assert qscope("report", *cnn, "--analysis=errors", "-o", file).stdout == ""
    assert re.match(start, (tmp_path / file).read_text())


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "html"])
def test_no_format_holds_a_control_character(hostile, form):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", hostile(form))


def test_json_keeps_names_exactly(hostile):
    report = validate(json.loads(hostile("json")))
    assert [layer["name"] for layer in report["layers"]][1:] == HOSTILE_NAMES


def test_csv_holds_no_formula(hostile):
    names = [row["name"] for row in csv.DictReader(io.StringIO(hostile("csv")))]
    assert names[1:] == ["'" + name if name[0] == "=" else name for name in ESCAPED_NAMES]


def test_markdown_keeps_names_as_text(hostile):
    page = Page(MarkdownIt("commonmark").enable("table").render(hostile("markdown")))
    assert page.layer_names()[1:] == ESCAPED_NAMES
    assert not {tag for tag, _ in page.tags} & {"script", "img", "a", "em"}


def test_html_keeps_names_as_text_and_needs_no_other_file(hostile):
    page = Page(hostile("html"))
    assert page.layer_names()[1:] == ESCAPED_NAMES
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "link")] == ["script"]
    assert not any({"src", "href", "onerror"} & set(attributes) for _, attributes in page.tags)


@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_a_shell_reads_a_printed_fix_as_its_arguments(qscope, tmp_path, name):
    study = chain(tmp_path, [name + str(index) for index in range(4)], spread=300)
    fix = qscope.report(*study, analysis="quick")["findings"][0]["fix"]
    printed = re.search("^   --set .*", qscope("report", *study).stdout, re.MULTILINE)[0]
    words = subprocess.check_output(["bash", "-c", "printf '%s\\0' " + printed], cwd=tmp_path)
    assert words.decode().split("\0")[:-1] == fix
    assert not (tmp_path / "made").exists()
    qscope.report(*study, *fix)


def test_html_draws_the_worst_layer_even_if_it_is_equalized(qscope, tmp_path):
    study = (*chain(tmp_path), "--set=*:equalize=true", "--set=second:weight_bits=2")
    page = qscope("report", *study, "--format=html", "--analysis=errors").stdout
    histograms = page.split('class="gallery"')[1]
    assert re.search("<figcaption>(.*?)</", histograms)[1] == "second: input<br>before equalization"
