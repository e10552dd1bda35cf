"""What the functions return: the program's JSON, as it is."""

import html
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._program import Error
from ._samples import PathLike


class Report:
    """Each field of the JSON report is an attribute. `json` has them all, and `html` the page."""

    sqnr_db: float
    sqnr_db_low: float
    sqnr_db_high: float
    int8_mac_share: float
    samples: int
    outputs: list[dict[str, Any]]
    findings: list[dict[str, Any]]
    layers: list[dict[str, Any]]
    notes: list[str]

    def __init__(self, fields: dict[str, Any], page: str) -> None:
        vars(self).update(fields)
        self.json = fields
        self.html = page

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this report has no '{name}'; what was not measured is absent")

    def __repr__(self) -> str:
        counts = f"findings: {len(self.findings)}, layers: {len(self.layers)}"
        return f"<qscope.Report {self.sqnr_db:.1f} dB, {counts}>"

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and script leave the notebook alone.
        return (
            '<iframe title="qscope report" sandbox="allow-scripts" '
            f'style="width:100%;height:40em;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Config(dict[str, Any]):
    """The contents of a config file. `tuning` is the outcome of the search that chose it."""

    def __init__(self, fields: Mapping[str, Any], tuning: dict[str, Any]) -> None:
        super().__init__(fields)
        self.tuning = tuning

    def save(self, path: PathLike) -> None:
        """Writes the file that `--config` reads."""
        Path(path).write_text(json.dumps(self, indent=2, ensure_ascii=False) + "\n", "utf-8")


class GoalNotMet(Error):
    """A gate or goal was not met. `result` is the Report, the best Config or the export's path."""

    def __init__(self, missed: list[str], result: Any) -> None:
        super().__init__(missed, result)  # both, so that it can be pickled
        self.missed = missed
        self.result = result

    def __str__(self) -> str:
        return "\n".join(self.missed)
