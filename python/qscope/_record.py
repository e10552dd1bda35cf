"""Saves what an application feeds its model."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._samples import PathLike, SampleFolder


class Recorder:
    """Stands in for an InferenceSession, and saves the feeds of the runs that succeed."""

    def __init__(self, session: Any, folder: SampleFolder) -> None:
        self._session = session
        self._folder = folder
        self._lock = threading.Lock()  # a session may be run from many threads

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_session"), name)

    def _keep(self, feed: Mapping[str, Any]) -> None:
        with self._lock:
            self._folder.add(feed)

    def run(self, output_names: Any, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        outputs = self._session.run(output_names, input_feed, run_options)
        self._keep(input_feed)
        return outputs

    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> Any:
        outputs = self._session.run_with_ort_values(
            output_names, input_dict_ort_values, run_options
        )
        self._keep(input_dict_ort_values)
        return outputs


def record(session: Any, folder: PathLike, samples: int = 256) -> Recorder:
    """Wraps an InferenceSession. The folder then holds up to `samples` of the feeds it is run on.

    They are spread over all runs so far, and the folder is complete at every moment. The default
    is enough to calibrate on and to hold a part out.
    """
    return Recorder(session, SampleFolder(Path(folder), samples))
