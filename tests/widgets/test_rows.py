import html
import random
import re

import pytest

from irnb.trace.diff import Diff, find_changes
from irnb.widgets.highlight import LONGEST_LINE, highlight
from irnb.widgets.rows import FIRST_PAGE, PAGE, Rows


def plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def unfolded(rows, page):
    """All rows, as a browser gets them by opening every gap."""
    opened = (unfolded(rows, rows.stretch(**row["request"])) if isinstance(row, dict) else [row] for row in page)
    return [row for each in opened for row in each]


def diff_rows(old, new):
    return Rows(Diff(old, new, find_changes(old, new)))


def side(page, is_new=True):
    return [plain(row[-1] if is_new else row[2]) for row in page if isinstance(row, list) and row[is_new]]


@pytest.mark.parametrize("language", ["mlir", "python", "assembly"])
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
    rows = Rows.of_text(lines)
    assert side(rows.opening()) == lines[:FIRST_PAGE]
    assert side(unfolded(rows, rows.opening())) == lines


def test_a_huge_line_is_cut_and_says_so():
    assert side(Rows.of_text(["x" * (LONGEST_LINE + 5000)]).opening()) == [
        "x" * LONGEST_LINE + " … 5,000 more characters"
    ]


def test_unchanged_stretches_are_folded():
    old = [f"%{number} = op" for number in range(1000)]
    new = [*old[:500], "%new = op", *old[500:]]
    page = diff_rows(old, new).opening()
    assert side(page) == new[497:504]
    assert [row["label"] for row in page if isinstance(row, dict)] == ["497 unchanged lines"] * 2


@pytest.mark.parametrize("seed", range(6))
def test_every_line_comes_once_and_in_order_wherever_the_rows_open(seed):
    chance, old, new = random.Random(seed), [], []
    for piece in range(12):
        same = [f"%s{piece}_{n} = same" for n in range(chance.choice([0, 1, 5, 7, 9, 150]))]
        old += same + [f"%v{piece}_{n} = old" for n in range(chance.choice([0, 1, 4, 4, 4, 3100]))]
        new += same + [f"%v{piece}_{2 * n} = new" for n in range(chance.choice([0, 1, 3, 300]))]
    rows, line = diff_rows(old, new), chance.randrange(len(new))
    focused = rows.opening(rows.position(line, True))
    assert new[line] in side(focused)
    for page in (rows.opening(), focused):
        whole = unfolded(rows, page)
        assert (side(whole, False), side(whole)) == (old, new)
        assert [row[1] for row in whole if row[1]] == list(range(1, len(new) + 1))


def test_a_changed_operand_is_marked_in_the_line_with_the_same_result():
    gone, changed = diff_rows(["%b = arith.negf %x", "%c = arith.addf %a, %b"], ["%c = arith.addf %a, %a"]).opening()
    assert (gone[:2], changed[:2]) == ([1, None], [2, 1])
    assert [plain(re.search("<mark>(.*?)</mark>", code)[1]) for code in changed[2:]] == ["%b", "%a"]


def test_a_renamed_result_stands_beside_the_same_op():
    old, new = ["%a = math.exp %x : f32"], ["%b = tensor.empty() : tensor<4xf32>", "%c = math.exp %x : f32"]
    assert [row[:2] for row in diff_rows(old, new).opening()] == [[None, 1], [1, 2]]


def test_lines_that_differ_only_in_names_keep_their_own():
    for name in ("%a", "%_", "%b-1#0"):
        line = f'{name} = a.b %%_, "100% {name}<", {name} : !t<{name}> // %'
        assert plain(marked := highlight(line, "mlir")) == line
        assert marked.count(f'<span class="ir-value">{name}</span>') == 2 + (name == "%_")
