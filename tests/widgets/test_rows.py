import html
import re

import pytest

from irnb.trace.diff import Diff, find_changes
from irnb.widgets.highlight import LONGEST_LINE, highlight
from irnb.widgets.rows import PAGE, DiffRows, TextRows

GAP = re.compile(r'<button [^>]*data-start="(\d+)" data-stop="(\d+)" data-fold="(\d)">[^<]*</button>')


def plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def unfolded(rows):
    """All rows, as a browser gets them by opening every gap."""
    page = rows.page()
    while GAP.search(page):
        page = GAP.sub(lambda gap: rows.page(int(gap[1]), int(gap[2]), gap[3] == "1"), page)
    return page


def diff_rows(old, new, split=False):
    return DiffRows(Diff(old, new, find_changes(old, new)), split=split)


def codes(page, kind=""):
    return [
        plain(code)
        for code in re.findall(rf'<div class="ir-row{kind}[^>]*><span.*?(<span class="ir-code".*?)</div>', page)
    ]


@pytest.mark.parametrize("language", ["mlir", "python"])
@pytest.mark.parametrize(
    "line", ['%0 = "a.b"() {s = "<script>\\22&lt;"} : tensor<?x!t<"<b>">>', "a < b and '<i>' # </span>", '"<']
)
def test_highlighting_keeps_the_text(line, language):
    marked = highlight(line, language, [range(1, 9)])
    assert plain(marked) == line
    assert set(re.findall(r"</?(\w+)", marked)) <= {"span", "mark"}


def test_tokens_get_their_classes():
    marked = highlight("%y = arith.addf %x, @f, 1.0 : tensor<4xf32> // sum", "mlir")
    assert re.findall(r'ir-(\w+)">([^<]*)', marked) == [
        ("value", "%y"), ("op", "arith.addf"), ("value", "%x"), ("symbol", "@f"), ("number", "1.0"),
        ("type", "tensor&lt;4xf32&gt;"), ("comment", "// sum"),
    ]  # fmt: skip


def test_a_text_comes_a_page_at_a_time():
    lines = [f"  line {number}" for number in range(3 * PAGE + 1)]
    rows = TextRows("\n".join(lines))
    assert codes(rows.page()) == lines[:PAGE]
    assert codes(unfolded(rows)) == lines


def test_a_huge_line_is_cut_and_says_so():
    assert codes(TextRows("x" * (LONGEST_LINE + 5000)).page()) == ["x" * LONGEST_LINE + " … 5,000 more characters"]


def test_unchanged_stretches_are_folded_and_can_be_opened():
    old = [f"%{number} = op" for number in range(1000)]
    new = [*old[:500], "%new = op", *old[500:]]
    rows = diff_rows(old, new)
    assert codes(rows.page()) == new[497:504]
    assert re.findall(r"(\d+) unchanged lines", rows.page()) == ["497", "497"]
    assert codes(unfolded(rows)) == new


@pytest.mark.parametrize("split", [False, True])
def test_a_changed_operand_is_marked_in_the_line_with_the_same_result(split):
    old = ["%b = arith.negf %x : f32", "%c = arith.addf %a, %b : f32"]
    page = diff_rows(old, ["%c = arith.addf %a, %a : f32"], split).page()
    assert [plain(mark) for mark in re.findall("<mark>(.*?)</mark>", page)] == ["%b", "%a"]
    assert codes(page, " ir-removed") == old
    assert [plain(sign) for sign in re.findall('<span class="ir-sign">.*?</span>', page)] == ["\N{MINUS SIGN}"] * 2 + [
        "+"
    ]


def test_a_renamed_result_stands_beside_the_same_op():
    old, new = ["%a = math.exp %x : f32"], ["%b = tensor.empty() : tensor<4xf32>", "%c = math.exp %x : f32"]
    page = diff_rows(old, new, split=True).page()
    assert [codes(pair) for pair in page.split("ir-pair")[1:]] == [[new[0]], [old[0], new[1]]]
