"""What the widgets share: their assets, and the requests through which the browser gets all content."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import traitlets

from irnb.ir import Error


@cache
def assets(*names: str) -> str:
    """The files joined into one, because a widget's module cannot import its neighbours."""
    return "\n".join((files(__package__) / "assets" / name).read_text(encoding="utf-8") for name in names)


class View(anywidget.AnyWidget):
    """Answers a request for `x` with its method `answer_x`, so that only small state is synced and saved."""

    # The class of a static view on the same page. That one shows until this has heard from a kernel.
    _stands_in = traitlets.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(self._answer)

    def _answer(self, widget: View, request: dict[str, Any], buffers: object) -> None:
        try:
            self.send({"id": request["id"], "answer": getattr(self, f"answer_{request['for']}")(**request["with"])})
        except Error as error:
            self.send({"id": request["id"], "error": str(error)})
        except Exception as error:  # the view would otherwise wait for ever
            self.send({"id": request["id"], "error": f"irnb failed: {error!r}"})
            raise
