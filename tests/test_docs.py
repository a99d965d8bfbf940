"""The manual is complete, its links lead somewhere, and every example in it runs."""

import re
import tomllib

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from irnb.passes import schedule
from tests import doc_settings
from tests.conftest import ROOT
from tests.kernel import outputs_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS = {
    "logs": [pytest.mark.iree],
    "miscompiles": [pytest.mark.iree],
    "performance": [pytest.mark.iree, pytest.mark.shared, pytest.mark.torch],
    "pytorch": [pytest.mark.torch],
}
# The cell magic for each language of a fence. A fence with none, or with `text`, is no example.
MAGICS = {"python": "", "mlir": "%%mlir\n", "sh": "%%sh -e\n"}
# CI itself runs make, and benchmarks take many minutes, so of these only the arguments are checked.
REHEARSALS = {
    r"^make ": f"make --dry-run -C '{ROOT}' ",
    r"^python benchmarks/run\.py": f"python '{ROOT}/benchmarks/run.py' --list",
}


def examples(page):
    cells = []
    for language, code in re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE):
        if language not in ("", "text"):
            for command, rehearsal in REHEARSALS.items():
                code = re.sub(command, rehearsal, code, flags=re.MULTILINE)
            cells.append(code if code.startswith("%%") else MAGICS[language] + code)
    return cells


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.stem, marks=NEEDS.get(page.stem, ())) for page in PAGES if examples(page)]
)
def test_the_examples_run(page, tmp_path):
    cells = [] if page.stem == "README" else ["%load_ext irnb\nimport irnb, tests.doc_settings"]
    if hasattr(doc_settings, page.stem):
        cells.append(f"globals().update(tests.doc_settings.{page.stem}())")
    outputs_of(new_notebook(cells=list(map(new_code_cell, cells + examples(page)))), tmp_path)


@pytest.mark.parametrize("page", PAGES + sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`[^`\n]+`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_links_every_page():
    assert set(re.findall(r"\(docs/(\w+\.md)\)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}


def test_every_pass_is_documented():
    text = (ROOT / "docs" / "passes.md").read_text()
    assert [one.definition.name for one in schedule() if f"`{one.definition.name}`" not in text] == []


def test_conda_gets_the_same_dependencies_as_pip():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = (ROOT / "environment.yml").read_text().replace("- python-", "- ").split()
    assert {*project["dependencies"], f"python{project['requires-python']}"} <= set(listed)
