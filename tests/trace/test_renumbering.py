import random
import re

import pytest

from irnb.trace.renumbering import find_real_changes

HEAD = "func.func @f(%x: f32, %y: f32) {"


def changed(old, new):
    """The lines that went and came. Each text is written with `;` between its lines."""
    old, new = ([HEAD, *(f"  {line}" for line in text.split("; "))] for text in (old, new))
    changes = find_real_changes(old, new)
    return [old[n].strip() for c in changes for n in c.old], [new[n].strip() for c in changes for n in c.new]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%0 = a %x; %1 = b %0", "%7 = a %x; %0 = b %7"),
        ("%0:2 = a; b %0#1", "%5:2 = a; b %5#1"),
        ("%p, %q = a; b %q, %p", "%q, %p = a; b %p, %q"),
        ("scf.forall (%i, %j) in (4, 4) {; b %i, %j; }", "scf.forall (%k, %i) in (4, 4) {; b %k, %i; }"),
        ("%0 = for %i = %x iter_args(%a = %x, %b = %y) {; b %a, %i; }", "%1 = for %j = %x iter_args(%c = %x, %d = %y) {; b %c, %j; }"),
        ("a layout(#hal.layout<1>)", "a layout(<1>)"),
    ],
)  # fmt: skip
def test_renaming_is_no_change(old, new):
    assert changed(old, new) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "gone", "come"),
    [
        ("%0 = a %x, %y", "%0 = a %y, %x", ["%0 = a %x, %y"], ["%0 = a %y, %x"]),
        ("%0:2 = a; b %0#1", "%0:2 = a; b %0#0", ["b %0#1"], ["b %0#0"]),
        ("%0 = a; %1 = b; c %0", "%1 = a; %0 = b; c %0", ["c %0"], ["c %0"]),
        ("%0 = a %x; %1 = a %x; %2 = b %0, %1; c %2", "%0 = a %x; %1 = b %0, %0; c %1", ["%1 = a %x", "%2 = b %0, %1"], ["%1 = b %0, %0"]),
        ("%0 = a; %1 = b %0", "%0 = z; %1 = b %0", ["%0 = a"], ["%0 = z"]),
        ("%0 = a; %1 = b; c %0, %1", "%0 = p; %1 = q; c %1, %0", ["%0 = a", "%1 = b", "c %0, %1"], ["%0 = p", "%1 = q", "c %1, %0"]),
        ("%0 = a %x; %1 = a %y; %2 = a %0; r %2", "%0 = a %x; %1 = a %0; r %1", ["%1 = a %y"], []),
    ],
)  # fmt: skip
def test_only_real_changes_show(old, new, gone, come):
    assert changed(old, new) == (gone, come)


def test_one_new_operand_in_a_renumbered_function_is_the_only_change():
    rng = random.Random(0)
    for _ in range(100):
        ops = [(rng.choice("ab"), rng.randrange(n)) for n in range(1, 60)]
        place = rng.randrange(2, len(ops))
        edited = [*ops[:place], (ops[place][0], (ops[place][1] + 1) % (place + 1)), *ops[place + 1 :]]
        old, new = ("; ".join(["%0 = z", *(f"%{n} = {op} %{used}" for n, (op, used) in enumerate(each, 1))]) for each in (ops, edited))  # fmt: skip
        names = rng.sample(range(60), 60)
        new = re.sub(r"\d+", lambda number, names=names: str(names[int(number[0])]), new)
        assert changed(old, new) == ([old.split("; ")[place + 1]], [new.split("; ")[place + 1]])
