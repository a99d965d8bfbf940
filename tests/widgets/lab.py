"""Drives a real JupyterLab, on loopback and with its own settings, in Chromium."""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
LAPTOP = {"width": 1366, "height": 768}
PATIENCE = 180_000  # milliseconds
OPTIONS = [
    "--no-browser",
    "--expose-app-in-browser",
    "--ServerApp.allow_root=True",
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.port=0",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
}


EVALUATE = """async (code) => {
  const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
  const { content } = await kernel.requestExecute({ code, silent: true, user_expressions: { value: "_value" } }).done;
  return content;
}"""
REPLACE_CELLS = """(sources) => {
  const notebook = jupyterapp.shell.currentWidget.content;
  const { sharedModel } = notebook.model;
  const old = sharedModel.cells.length;
  sharedModel.insertCells(old, sources.map((source) => ({ cell_type: "code", source, metadata: { trusted: true } })));
  notebook.activeCellIndex = old;
  sharedModel.deleteCellRange(0, old);
}"""


def watch(page):
    """The list that every error of a page is added to."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(f"{message.text} {message.location}"))
    page.on("pageerror", lambda error: errors.append(f"{error.message} {error.stack}"))
    return errors


class Lab:
    def __init__(self, page, url, token, folder):
        self.page, self._url, self._token, self.folder = page, url, token, folder
        self.errors = watch(page)
        page.set_default_timeout(PATIENCE)

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, given]) => void await jupyterapp.commands.execute(name, given)", [name, arguments]
        )

    def open(self, notebook):
        self.page.goto(f"{self._url}lab/tree/{notebook}?reset&token={self._token}")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def start(self):
        """Opens a new notebook that has loaded irnb."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=KERNEL)
        nbformat.write(notebook, self.folder / "a.ipynb")
        self.open("a.ipynb")
        self.run("%load_ext irnb\nimport irnb, irnb.widgets, ipywidgets, numpy as np")

    def run(self, *cells, wait=True):
        """Runs the cells in place of those that were there."""
        self.page.evaluate(REPLACE_CELLS, list(cells))
        self.page.evaluate(f"async () => {{ {'await' * wait} jupyterapp.commands.execute('notebook:run-all-cells') }}")

    def python(self, expression):
        """Its value in the kernel, which must have a literal."""
        reply = self.page.evaluate(EVALUATE, f"_value = ascii({expression})")
        assert reply["status"] == "ok", reply
        return ast.literal_eval(ast.literal_eval(reply["user_expressions"]["value"]["data"]["text/plain"]))

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f'body[data-jp-theme-name="JupyterLab {name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


@contextmanager
def jupyter_lab(folder, **page_options):
    """Serves the notebooks in `folder`."""
    from playwright.sync_api import sync_playwright

    home, token = folder / ".home", secrets.token_hex()
    for name, values in SETTINGS.items():
        path = home / "config" / "lab" / "user-settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
    environment = os.environ | places | {"IPYTHONDIR": str(home / "ipython"), "JUPYTER_TOKEN": token}
    with (home / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        url = _address(server, home)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            yield Lab(browser.new_context(viewport=LAPTOP, **page_options).new_page(), url, token, folder)
    finally:
        server.terminate()
        server.wait()


def _address(server, home):
    path, deadline = home / "runtime" / f"jpserver-{server.pid}.json", time.monotonic() + PATIENCE / 1000
    while not (path.exists() and path.read_text().endswith("}")):
        assert server.poll() is None and time.monotonic() < deadline, (home / "server.log").read_text()
        time.sleep(0.1)
    return json.loads(path.read_text())["url"]
