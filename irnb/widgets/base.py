"""What the widgets share: their assets, and the requests through which the browser gets all content."""

from __future__ import annotations

import re
from functools import cache, partial
from importlib.resources import files
from itertools import count
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display

from irnb.ir import Error
from irnb.widgets.jobs import Job

_outputs: dict[str, tuple[str, list[View]]] = {}  # for each cell, the request that last ran it and the views it showed


@cache
def assets(*names: str) -> str:
    """The files joined into one, because a widget's module cannot import its neighbours.

    Each widget carries its own, so indents and whole-line comments are left out.
    """
    texts = ((files(__package__) / "assets" / name).read_text(encoding="utf-8") for name in names)
    return re.sub(r"^ *(?://.*\n|/\*.*\*/\n|\n)|^ +", "", "\n".join(texts), flags=re.MULTILINE)


def script(*names: str) -> str:
    """A widget's module. The last file defines `widget`."""
    return assets("requests.js", "view.js", "rows.js", *names) + "export default widget;\n"


def bind(stem: str, value: object) -> str:
    """Gives a value a name in the notebook that nothing has yet."""
    if not (shell := get_ipython()):
        raise Error("there is no notebook to keep it in")
    name = next(
        name for number in count(1) if (name := f"{stem}_{number}" if number > 1 else stem) not in shell.user_ns
    )
    shell.user_ns[name] = value
    return name


class View(anywidget.AnyWidget):
    """Answers a request for `x` with its method `answer_x`, so that only small state is synced and saved.

    An answer that takes long first comes back as progress, and the browser asks for it to go on or to stop.
    """

    # The class of a static view on the same page. That one shows until this has heard from a kernel.
    _stands_in = traitlets.Unicode().tag(sync=True)
    _revision = traitlets.Int().tag(sync=True)
    _is_offline = traitlets.Bool(help="It only answers for a saved page, so no front end hears of it")

    def __init__(self, **traits: Any) -> None:
        self._jobs: dict[str, Job] = {}
        super().__init__(**traits)
        self.on_msg(self._answer)

    def open(self) -> None:
        if not self._is_offline:
            super().open()

    def close(self) -> None:
        for job in vars(self).get("_jobs", {}).values():  # ipywidgets also closes a widget whose constructor failed
            job.stop()
        super().close()

    def display_as_output(self) -> None:
        """ipywidgets keeps every widget until it is closed, so this closes those of the cell's previous run."""
        request = getattr(get_ipython(), "parent_header", {})
        if cell := request.get("metadata", {}).get("cellId"):
            run = request["header"]["msg_id"]
            last_run, views = _outputs.get(cell, (run, []))
            while views and last_run != run:
                view = views.pop()
                view.close()
                view.layout.close()
            _outputs[cell] = run, [*views, self]
        bundle, metadata = self._repr_mimebundle_()  # type: ignore[misc]
        display(bundle | {"text/plain": ""}, metadata=metadata, raw=True)

    def refresh(self) -> None:
        """Has the browser ask again for all that it shows."""
        self._revision += 1

    def _answer(self, widget: View, request: dict[str, Any], buffers: object) -> None:
        id = request["id"]
        if "for" not in request and id not in self._jobs:  # a view that closed has stopped what had just ended
            return
        try:
            job = self._jobs.pop(id, None) or Job(partial(getattr(self, f"answer_{request['for']}"), **request["with"]))
            if request.get("stop"):
                job.stop()
            if progress := job.advance():
                self._jobs[id] = job
                self.send({"id": id, "progress": [str(progress), progress.done, progress.total]})
            else:
                self.send({"id": id, "answer": job.result()})
        except Error as error:
            self.send({"id": id, "error": str(error)})
        except Exception as error:  # the view would otherwise wait for ever
            self.send({"id": id, "error": f"irnb failed: {error!r}"})
            raise
