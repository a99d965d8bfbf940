"""Runs a notebook as a user would, in a kernel of its own."""

import os
import sysconfig

from nbclient import NotebookClient

from tests.conftest import ROOT


def outputs_of(notebook, folder):
    """Fills in the notebook's outputs, and gives them. An error or a warning in any cell fails the test."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder / ".ipython")}
    NotebookClient(notebook, timeout=600).execute(cwd=folder, env=environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    return outputs
