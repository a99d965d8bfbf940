"""Drives a real JupyterLab, on loopback and with its own settings, in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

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


class Lab:
    def __init__(self, page, url, token):
        self.page, self._url, self._token = page, url, token
        self.errors = []  # those of irnb's widgets, whose modules are loaded from blob: addresses
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: message.type == "error" and self._note(f"{message.text} {message.location}"))
        page.on("pageerror", lambda error: self._note(f"{error.message} {error.stack}"))

    def _note(self, text):
        if any(sign in text for sign in ("blob:", "anywidget", "irnb")):
            self.errors.append(text)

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
            yield Lab(browser.new_page(viewport=LAPTOP, **page_options), url, token)
    finally:
        server.terminate()
        server.wait()


def _address(server, home):
    path, deadline = home / "runtime" / f"jpserver-{server.pid}.json", time.monotonic() + PATIENCE / 1000
    while not (path.exists() and path.read_text().endswith("}")):
        assert server.poll() is None and time.monotonic() < deadline, (home / "server.log").read_text()
        time.sleep(0.1)
    return json.loads(path.read_text())["url"]
