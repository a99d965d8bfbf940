import contextlib
import gzip
import random
import tarfile

import pytest

import irnb
from irnb.trace import dumps
from tests.trace.logs import DEAD, F_CLEANED, G_SWAPPED, LAST, LOG, F, G, dump, function, module, use_every_step


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return irnb.load_log(path)

    return load


def edits(step):
    return [line[0] + line[1:].strip() for line in step.diff.splitlines() if line[0] in "+-"]


def facts(trace):
    return [(step.name, step.changed, step.status, step.text, step.diff) for step in trace]


def test_each_dump_is_compared_with_the_same_function(load):
    trace = load(LOG)
    assert [(step.name, step.scope, step.changed) for step in trace] == [
        ("inline", "builtin.module", True),
        ("cse", "func.func @f", False),
        ("cse", "func.func @g", False),
        ("swap", "func.func @g", True),
        ("canonicalize", "func.func @f", True),
        ("symbol-dce", "builtin.module", False),
    ]
    assert edits(trace["canonicalize"]) == [f"-{DEAD}"]
    assert edits(trace["swap"]) == ["-%0 = arith.subi %arg0, %arg1 : index", "+%0 = arith.subi %arg1, %arg0 : index"]


def test_each_step_has_the_whole_module_in_any_order_of_reading(load):
    trace = load(LOG)
    assert str(trace[4].module) == str(irnb.parse(LAST))
    assert [irnb.interpret(trace[n].module, 5, 3, entry="g") for n in (3, 2, 4, 0)] == [-2, 2, -2, 2]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("// *** IR Dump After CSE ***", ("CSE", "after", "ok")),
        ("*** IR Dump Before CSE *** ('func' operation: @f)", ("CSE", "before", "ok")),
        ("// *** IR Dump After CSE Failed ***", ("CSE", "after", "failed")),
        ("// -----// IR Dump After mlir::iree::(anonymous namespace)::A //----- //", ("mlir::iree::(anonymous namespace)::A", "after", "ok")),
        ("// -----// IR Dump Before CSE (cse) //----- //", ("cse", "before", "ok")),
        ("// -----// IR Dump After CSE Failed (cse) ('func.func' operation: @f) //----- //", ("cse", "after", "failed")),
        ("// -----// IR Dump After a::B: b{x={1,2} y=f(g)} ('builtin.module' operation) //----- //", ("b", "after", "ok")),
        ("// -----// IR Dump After B Failed: b{x=1} //----- //", ("b", "after", "failed")),
        ("[3/9] Compiling // -----// IR Dump After B: b //----- //", ("b", "after", "ok")),
    ],
)  # fmt: skip
def test_header_forms(load, header, expected):
    (step,) = load(f"{header}\n{module(G)}")
    assert (step.name, step.when, step.status) == expected
    assert step.text == module(G)


def test_a_scoped_log_tells_the_function(load):
    header = "// -----// IR Dump After A (a) ('func.func' operation: @g) //----- //\n"
    trace = load(header + module(F, G) + header + module(F, G_SWAPPED))
    assert (trace[1].scope, trace[1].added, trace[1].removed) == ("func.func @g", 1, 1)


def test_a_log_of_functions_alone_gathers_them(load):
    trace = load(dump("a", F) + dump("a", G) + dump("b", F_CLEANED))
    assert [step.has_diff for step in trace] == [False, False, True]
    assert [step.text for step in trace] == [module(F), module(F, G), module(F_CLEANED, G)]


def test_unnamed_ops_are_told_apart_by_content(load):
    def initializer(name, *more):
        lines = ["%c1 = arith.constant 1 : i32", *more, f"util.global.store %c1, @{name} : i32", "util.return"]
        return "\n".join(["util.initializer {", *(f"  {line}" for line in lines), "}"])

    dead = "%c2 = arith.constant 2 : i32"
    trace = load(dump("a", module(initializer("x", dead), initializer("y", dead))) + dump("b", initializer("y")))
    assert trace[1].text == module(initializer("x", dead), initializer("y"))


def test_an_inner_module_is_not_taken_for_the_whole(load):
    def whole(f, g):
        return module(*(f"my.executable @{name} {{\n  builtin." + module(one).strip().replace("\n", "\n  ") + "\n}" for name, one in (("a", f), ("b", g))))  # fmt: skip

    trace = load(dump("a", whole(F, G)) + dump("b", module(G_SWAPPED).strip()) + dump("c", F_CLEANED))
    assert (trace[1].added, trace[1].removed) == (1, 1)
    assert trace[2].text == whole(F_CLEANED, G_SWAPPED)


def test_a_failed_pass_has_its_diagnostics_and_its_generic_form(load):
    generic = '"func.func"() <{function_type = () -> (), sym_name = "g"}> ({\n  "my.op"() : () -> ()\n}) : () -> ()'
    error = "in.mlir:3:1: error: no good\n  %0 = arith.subi\n  ^"
    trace = load(
        f"$ opt in.mlir\n{dump('a', module(F, G))}{error}\n{dump('b', generic, failed=' Failed')}make: Error 1\n"
    )
    assert [step.message for step in trace] == ["$ opt in.mlir", f"{error}\nmake: Error 1"]
    assert (trace[0].text, trace[1].text, trace[1].status) == (module(F, G), module(F, generic), "failed")


def test_a_line_from_elsewhere_inside_a_dump_is_no_part_of_it(load):
    step = load(dump("a", module(G)) + dump("b", G.replace("  return", "[2/9] Linking\n  return")))[1]
    assert (step.changed, step.message) == (False, "[2/9] Linking")


def test_a_log_may_be_cut_anywhere_in_a_dump(load):
    whole = dump("a", module(F, G))
    last = dump("b", F).rstrip()
    for length in range(last.index("Some"), len(last)):
        step = load(whole + last[:length])[1]
        assert (step.status, step.diff if step.has_diff else "") == ("cut short", ""), length
    with pytest.raises(irnb.Error, match="cut short"):
        step.module  # noqa: B018


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-16")),
        lambda text: text.encode("utf-16-be"),
        lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: f"My log:\n```mlir\n{text}```\n",
        lambda text: text.replace("\n\n\n", "\n").replace("\n\n", "\n"),
    ],
)
def test_a_log_as_people_save_it(load, saved):
    assert facts(load(saved(LOG))) == facts(load(LOG))


def test_a_gzip_that_is_cut_short_gives_what_it_has(load):
    trace = load(gzip.compress(LOG.encode(), compresslevel=0)[:-60])
    assert [step.status for step in trace] == ["ok"] * 5 + ["cut short"]


def test_headers_across_the_ends_of_chunks(load, monkeypatch):
    expected = facts(load(LOG))
    for size in (7, 64, 200):
        monkeypatch.setattr(dumps, "_CHUNK", size)
        assert facts(load(LOG)) == expected


def test_aliases_that_multiply_are_not_spelled_out(load):
    aliases = "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(80))
    first = module(function("f", "my.op #a80"), aliases=aliases)
    step = load(dump("a", first) + dump("b", first.replace("[1]", "[2]")))[1]
    assert step.changed and len(step.diff) < 10_000_000


def test_what_is_not_a_log_says_so(load, tmp_path):
    with pytest.raises(irnb.Error, match="has no IR dumps"):
        load(G)
    with pytest.raises(irnb.Error, match="No such file"):
        irnb.load_log(tmp_path / "absent")
    with tarfile.open(tmp_path / "tree.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "0.log")
    with pytest.raises(irnb.Error, match="unpack it"):
        irnb.load_log(tmp_path / "tree.tar.gz")


def test_an_overwritten_log_is_noticed(load, tmp_path):
    trace = load(LOG * 100)
    (tmp_path / "0.log").write_text("\n" + LOG * 100)
    with pytest.raises(irnb.Error, match="overwritten"):
        trace[300].text  # noqa: B018


def test_a_directory_of_phases(tmp_path):
    for name, text in {"m.10.hal": G_SWAPPED, "m.2.abi": G, "m.1.input": G}.items():
        (tmp_path / f"{name}.mlir").write_text(module(text))
    assert [(step.name, step.changed) for step in irnb.load_log(tmp_path)] == [
        ("input", True),
        ("abi", False),
        ("hal", True),
    ]


def test_mutated_logs_give_a_trace_or_an_error(load):
    rng = random.Random(0)
    pieces = [b"\n", b"}", b"{", b"%", b"#map", b"\xff", b"  ", b"module {\n", b"{-#\n", b"// -----// IR Dump After "]
    for _ in range(400):
        data = bytearray(LOG.encode())
        for _ in range(rng.randint(1, 6)):
            at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 40])] = rng.choice([b"", rng.choice(pieces), data[other : other + 150]])
        with contextlib.suppress(irnb.Error):
            trace = load(bytes(data))
            use_every_step(trace)
            rng.choice(trace).module  # noqa: B018


@pytest.mark.shared
def test_the_view_dump(shared):
    trace = irnb.load_log(shared / "programs" / "view_dump.log.gz")
    assert [step.status for step in trace] == ["ok"] * 422 + ["cut short"]
    assert sum(step.changed for step in trace) == 30
    assert trace["convert-torch-to-linalg"].changed and not trace["torch-reduce-op-variants"].changed
    assert all(step.module.walk()[0].name == "builtin.module" for step in trace if step.changed)


@pytest.mark.shared
def test_the_state_that_is_put_together_is_what_iree_prints_next(shared):
    """A dump before a pass must agree with all the dumps after earlier ones, however they are nested."""
    trace = irnb.load_log(shared / "dumps" / "before_all_after_change.log.gz")
    for step in trace[1:]:
        if step.when == "before" and step.changed:
            # IREE itself changes these between passes, or prints out of order.
            assert "iree.fixedpoint" in step.diff or "+module attributes {llvm.data_layout" in step.diff, step


@pytest.mark.shared
def test_a_tree_directory_agrees_with_the_log(shared, tmp_path):
    with tarfile.open(shared / "dumps" / "tree.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    tree, log = irnb.load_log(tmp_path), irnb.load_log(shared / "dumps" / "after_all.log.gz")
    assert len(tree) == len(list(tmp_path.rglob("*.mlir")))
    changes = [[(step.name, step.scope, step.diff) for step in trace if step.changed] for trace in (tree, log)]
    assert sorted(changes[0]) == sorted(changes[1][: len(changes[0])])
