"""Skips the suites whose needs are missing, and keeps kernels out of the user's own cache."""

import os
import shutil
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
NEEDS = {
    "browser": (find_spec("playwright") and shutil.which("chromium"), "Playwright, and chromium on PATH"),
    "gguf": (find_spec("gguf"), "gguf"),
    "iree": (find_spec("iree"), "iree-base-compiler and iree-base-runtime"),
    "pretrained": (find_spec("transformers"), "transformers, and the Hugging Face hub"),
    "shared": (SHARED.is_dir(), "the programs in ../shared"),
    "torch": (find_spec("torch") and find_spec("torch_mlir"), "PyTorch and torch-mlir"),
    "transformers": (find_spec("transformers"), "transformers"),
}

os.environ.setdefault("IRNB_CACHE_DIR", str(ROOT / "build" / "kernels"))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and some tests end only by it


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test whose needs are missing")


def pytest_runtest_setup(item):
    for mark, (present, what) in NEEDS.items():
        if item.get_closest_marker(mark) and not present:
            (pytest.fail if item.config.getoption("--no-skips") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared():
    return SHARED
