import difflib
import random

import pytest

from irnb.trace.diff import Diff, differences, find_changes


def diff_of(old, new):
    return Diff(old, new, find_changes(old, new))


@pytest.mark.parametrize("alphabet", [2, 5, 1000])
def test_changes_turn_the_old_sequence_into_the_new(alphabet):
    rng = random.Random(alphabet)
    for _ in range(300):
        old, new = ([rng.randrange(alphabet) for _ in range(rng.randrange(30))] for _ in range(2))
        patched = list(old)
        for change in reversed(differences(old, new)):
            assert change.old or change.new
            patched[change.old.start : change.old.stop] = new[change.new.start : change.new.stop]
        assert patched == new


def test_unified_form_is_difflibs():
    old = [f"line {number}" for number in range(40)]
    new = [*old[:4], "a", "b", *old[6:9], *old[11:30], "c", "d", *old[30:]]
    assert diff_of(old, new).unified().splitlines() == list(difflib.unified_diff(old, new, lineterm=""))[2:]


def test_equal_texts_have_no_diff():
    assert diff_of(["a"], ["a"]).unified() == ""


def test_a_new_text_is_all_added():
    assert diff_of([], ["a", "b"]).unified() == "@@ -0,0 +1,2 @@\n+a\n+b\n"


def test_wrapping_lines_in_a_region_adds_only_the_region():
    unified = diff_of(["a", "b"], ["region {", "  a", "  b", "}"]).unified()
    assert unified.splitlines()[1:] == ["+region {", "   a", "   b", "+}"]


def test_a_large_repetitive_module_gets_a_minimal_diff():
    def module(changed):
        body = ["^bb0(%in: f32):", "%x = arith.negf %in : f32", "linalg.yield %x : f32", "}"]
        return [line for n in range(10_000) for line in [f"%{n} = generic {n % 3 == 0 and changed}", *body]]

    changes = find_changes(module(False), module(True))
    assert changes == [(range(n * 5, n * 5 + 1),) * 2 for n in range(0, 10_000, 3)]


def test_few_edits_among_few_kinds_of_line_stay_few():
    old = random.Random(0).choices("abcd", k=5000)
    new = [*old[:100], *old[101:3000], "a", *old[3000:]]
    assert sum(len(change.old) + len(change.new) for change in differences(old, new)) == 2
