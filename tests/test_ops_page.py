from docs.ops import page
from tests.conftest import ROOT


def test_the_page_of_ops_is_current():
    assert (ROOT / "docs" / "ops.md").read_text(encoding="utf-8") == page(), "run make ops"
