"""Shows the progress of a cell's long work under the cell."""

from __future__ import annotations

import sys
import time
from html import escape
from typing import Any

from IPython.display import display

from irnb.ir.progress import Progress

_PATIENCE, _INTERVAL = 0.5, 0.15  # seconds before the first report, and between two


class CellProgress:
    """A listener for one cell. Quick work shows nothing, and what was shown goes when the work ends."""

    def __init__(self, is_notebook: bool) -> None:
        self._is_notebook = is_notebook
        self._due: float | None = None
        self._output: Any = None
        self._is_showing = False

    def __call__(self, progress: Progress | None) -> None:
        now = time.monotonic()
        if progress is None:
            if self._is_showing:
                self._show(None)
        elif self._due is None:
            self._due = now + _PATIENCE
        elif now >= self._due:
            self._due = now + _INTERVAL
            self._show(progress)

    def _show(self, progress: Progress | None) -> None:
        self._is_showing = progress is not None
        if not self._is_notebook:
            if sys.stderr.isatty():
                print(f"\r\x1b[K{progress or ''}", end="", file=sys.stderr, flush=True)
            return
        bundle = {"text/plain": "", "text/html": ""}
        if progress:
            amount = f' value="{progress.done}" max="{progress.total}"' * bool(progress.total)
            bundle["text/html"] = f'<div class="ir-working"><progress{amount}></progress> {escape(str(progress))}</div>'
        if self._output is None:
            self._output = display(bundle, raw=True, display_id=True)
        else:
            self._output.update(bundle, raw=True)
