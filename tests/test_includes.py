"""Includes point one way, and each third-party header has one home."""

import re
from collections import Counter
from fnmatch import fnmatch

import pytest
from support import ROOT

# The parts of the tree that each may include, besides itself.
USES = {
    "app": {"core", "storage", "views"},
    "storage": {"core"},
    "views": {"core"},
    "core": set(),
}

# The headers of core that views and storage may include: value types, and no engine.
VALUE_HEADERS = [
    "core/analysis/detail.h",
    "core/tune/tuning.h",
    "core/base/*",
    "core/data/lines.h",
    "core/data/preprocess.h",
    "core/data/recipe.h",
    "core/metrics/history.h",
    "core/metrics/result.h",
    "core/metrics/sample_view.h",
    "core/metrics/task_result.h",
    "core/graph/graph.h",
    "core/model/copies.h",
    "core/model/model.h",
    "core/model/state.h",
    "core/onnx/write/float_export.h",
    "core/plan/fit.h",
    "core/quant/*",
    "core/runtime/deployed.h",
]

# Views and storage never see each other, so each has its own home for JSON. The history, which
# needs both, is put together in app.
HOMES = {
    "cJSON.h": ["core/data/*", "storage/*", "views/report/*", "app/history_json.c"],
    "csv.h": ["core/data/cells.c"],
    "*curses.h": ["views/term/*"],
    "dnnl*.h": ["core/dnn/*"],
    "jerror.h": ["core/data/image_jpeg.c"],
    "jpeglib.h": ["core/data/image_jpeg.c"],
    "libexif/*": ["core/data/*"],
    "openssl/*": ["core/base/sha256.c"],
    "png.h": ["core/data/image_png.c"],
    "protobuf-c/*": ["core/protobuf/*", "core/onnx/*"],
    "core/protobuf/onnx.pb-c.h": ["core/protobuf/*", "core/onnx/*"],
    "sndfile.h": ["core/data/audio.c"],
    "soxr.h": ["core/data/audio.c"],
    "sqlite3.h": ["storage/database/*"],
    "stb_*.h": ["core/data/*"],
    "tiffio.h": ["core/data/image_tiff.c"],
    "webp/*": ["core/data/image_webp.c"],
    "xxhash.h": ["core/base/key.c"],
    "zip.h": ["core/data/*"],
}

# GLib, C, POSIX and the compiler's headers may be used anywhere.
COMMON = re.compile(
    r"(glib(/\w+|-unix)?|sanitizer/\w+|sys/\w+|std\w+|assert|complex|ctype|dirent|dlfcn|errno|fcntl|fenv"
    r"|float|glob|inttypes|langinfo|limits|locale|malloc|math|poll|pthread|sched|setjmp|signal"
    r"|strings?|termios|time|unistd|wchar|wctype)\.h"
)


def matches(path, patterns):
    return any(fnmatch(path, pattern) for pattern in patterns)


def part(path):
    return path.split("/")[0]


@pytest.fixture(scope="module")
def includes():
    """What each source file names in its #include lines."""
    files = [file for folder in USES for file in (ROOT / folder).rglob("*.[ch]")]
    assert files
    return {
        str(file.relative_to(ROOT)): re.findall(r'^# *include [<"](.+)[>"]', file.read_text(), re.M)
        for file in files
    }


def reached(includes, file):
    """What a file includes, directly or through our headers."""
    seen, pending = set(), [file]
    while pending:
        fresh = set(includes.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return seen


def test_every_header_is_ours_common_or_has_a_home(includes):
    assert not [
        (file, header)
        for file, headers in includes.items()
        for header in headers
        if header not in includes and not COMMON.fullmatch(header) and not matches(header, HOMES)
    ]


def test_includes_point_one_way(includes):
    assert not [
        (file, header)
        for file, headers in includes.items()
        for header in headers
        if header in includes and part(header) not in {part(file), *USES[part(file)]}
    ]


def test_core_includes_only_the_layers_below(includes):
    layers = re.findall(r"^  '(.+)',$", (ROOT / "core/meson.build").read_text(), re.M)

    def level(path):
        return next(i for i, layer in enumerate(layers) if path.startswith(f"core/{layer}/"))

    assert not [
        (file, header)
        for file, headers in includes.items()
        if part(file) == "core"
        for header in headers
        if part(header) == "core" and level(header) > level(file)
    ]


def test_a_type_name_has_one_meaning(includes):
    names = Counter(
        name
        for file in includes
        for name in re.findall(r"^(?:}|typedef .*}) (\w+);$", (ROOT / file).read_text(), re.M)
    )
    assert names
    assert not [name for name, count in names.items() if count > 1]


def test_only_operators_know_the_products_by_name(includes):
    # ONNX's readers and writers deal in the names that files hold.
    assert not [
        file
        for file in includes
        if not matches(file, ["core/ops/*", "core/onnx/*"])
        and re.search(r'"(Conv|ConvTranspose|Gemm|MatMul)"', (ROOT / file).read_text())
    ]


def test_views_and_storage_see_only_value_types(includes):
    assert not [
        (file, header)
        for file, headers in includes.items()
        if part(file) in ("views", "storage")
        for header in headers
        if part(header) == "core" and not matches(header, VALUE_HEADERS)
    ]


@pytest.mark.parametrize("library", HOMES)
def test_a_third_party_header_stays_in_its_home(includes, library):
    users = [file for file in includes if any(fnmatch(h, library) for h in reached(includes, file))]
    assert users
    assert not [file for file in users if not matches(file, HOMES[library])]
