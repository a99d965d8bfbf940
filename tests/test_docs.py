import re

import numpy as np

import irnb.rewrite.passes
from irnb.passes import schedule
from tests.conftest import ROOT


def text_of(name):
    return (ROOT / name).read_text()


def test_every_pass_is_documented():
    assert [
        one.definition.name for one in schedule() if f"`{one.definition.name}`" not in text_of("docs/passes.md")
    ] == []


def test_the_example_pass_works():
    names = {}
    try:
        exec(re.findall(r"```python\n(.*?)```", text_of("docs/architecture.md"), re.DOTALL)[-1], names)
        assert irnb.compile(irnb.lower(names["module"], "double-by-shifting")[-1].module)(21) == 42
    finally:
        irnb.rewrite.passes.PASSES.pop("double-by-shifting", None)


def test_the_readme_links_every_page():
    assert set(re.findall(r"\(docs/(\w+\.md)\)", text_of("README.md"))) == {
        path.name for path in ROOT.glob("docs/*.md")
    }


def test_the_readmes_cell_runs():
    text = re.search(r"```mlir\n%%mlir.*?\n(.*?)```", text_of("README.md"), re.DOTALL)[1]
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8)
    np.testing.assert_allclose(irnb.compile(irnb.parse(text))(x), np.exp(x) + x, atol=1e-6)
