import pytest

from tests.widgets.lab import jupyter_lab


@pytest.fixture(scope="package")
def running_lab(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.start()
        yield lab


@pytest.fixture
def lab(running_lab):
    """One server, notebook and kernel serve all tests. Any error in the browser's console fails the test."""
    running_lab.page.set_default_timeout(60_000)
    yield running_lab
    errors, running_lab.errors[:] = list(running_lab.errors), []
    assert errors == []


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=40_000)
    return expect
