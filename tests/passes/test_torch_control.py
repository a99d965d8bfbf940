"""Control flow, calls, lists, mutable tensors and symbolic shapes: interpreted, converted and compiled."""

import re

import numpy as np
import pytest

import irnb
from tests.ir_text import after, iree_opt

CONSTANTS = "\n".join(
    [
        *(f"%c{n} = torch.constant.int {n}" for n in range(6)),
        "%forever = torch.constant.int 9223372036854775807",
        "%true = torch.constant.bool true",
        "%false = torch.constant.bool false",
        "%none = torch.constant.none",
    ]
)
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def spelled(text):
    """V[2,3] is a value tensor and M[2,3] a mutable one; V* and M* leave the shape open."""
    text = re.sub(r"\b([VM])(\[[\d?,]*\]|\*)", lambda m: f"!torch.{'v' * (m[1] == 'V')}tensor<{m[2]},f32>", text)
    text = re.sub(r"\b(INT|BOOL|FLOAT|NONE)\b", lambda m: f"!torch.{m[1].lower()}", text)
    return text.replace("CONSTANTS", CONSTANTS).replace("aten.", "torch.aten.").replace("prim.", "torch.prim.")


@pytest.fixture(params=["interpreted", "converted", "compiled"])
def build(request):
    def build(text):
        module = irnb.parse(spelled(text))
        if request.param == "compiled":
            return irnb.compile(module)
        if request.param == "converted":
            module = irnb.parse(str(irnb.lower(module, "convert-torch-to-linalg")[-1].module))
        return lambda *arguments: irnb.interpret(module, *arguments)

    return build


def check(results, *expected):
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-6)
        assert np.shape(result) == np.shape(wanted)


BRANCHES = """func.func @main(%x: V[2,3], %flag: BOOL) -> (V[?,3], INT, V[?,?]) { CONSTANTS
  %r:3 = prim.If %flag -> (V[?,3], INT, !torch.list<int>) {
    %row = aten.slice.Tensor %x, %c0, %c1, %c2, %c1 : V[2,3], INT, INT, INT, INT -> V[?,3]
    %shape = prim.ListConstruct %c3, %c2 : (INT, INT) -> !torch.list<int>
    prim.If.yield %row, %c1, %shape : V[?,3], INT, !torch.list<int>
  } else {
    %all = aten.neg %x : V[2,3] -> V[?,3]
    %shape = prim.ListConstruct %c1, %c6 : (INT, INT) -> !torch.list<int>
    prim.If.yield %all, %c5, %shape : V[?,3], INT, !torch.list<int>
  }
  %y = aten.view %x, %r#2 : V[2,3], !torch.list<int> -> V[?,?]
  return %r#0, %r#1, %y : V[?,3], INT, V[?,?]
}""".replace("CONSTANTS", "CONSTANTS\n%c6 = torch.constant.int 6")


def test_branches_give_tensors_scalars_and_lists(build):
    run = build(BRANCHES)
    for _ in range(2):
        check(run(X, True), X[1:], 1, X.reshape(3, 2))
        check(run(X, False), -X, 5, X.reshape(1, 6))


def test_a_constant_condition_may_choose_between_none_and_a_tensor(build):
    text = """func.func @main(%x: V[2,3]) -> V[2,3] { CONSTANTS
      %rank = aten.dim %x : V[2,3] -> INT
      %flat = aten.eq.int %rank, %c1 : INT, INT -> BOOL
      %least = prim.If %flat -> (!torch.optional<int>) {
        %n = torch.derefine %none : NONE to !torch.optional<int>
        prim.If.yield %n : !torch.optional<int>
      } else {
        %n = torch.derefine %c1 : INT to !torch.optional<int>
        prim.If.yield %n : !torch.optional<int>
      }
      %y = aten.clamp %x, %least, %c2 : V[2,3], !torch.optional<int>, INT -> V[2,3]
      return %y : V[2,3]
    }"""
    check(build(text)(X), X.clip(1, 2))


def test_a_branch_that_raises(build):
    run = build("""func.func @main(%x: V[2,3], %bad: BOOL) -> V[2,3] { CONSTANTS
      %nothing = prim.Uninitialized : V[2,3]
      %y = prim.If %bad -> (V[2,3]) {
        %template = torch.constant.str "expected {} rows"
        %message = aten.format(%template, %c4) : !torch.str, INT -> !torch.str
        prim.RaiseException %message, %none : !torch.str, NONE
        prim.If.yield %nothing : V[2,3]
      } else {
        prim.If.yield %x : V[2,3]
      }
      return %y : V[2,3]
    }""")
    check(run(X, False), X)
    with pytest.raises(irnb.Error, match="RaiseException: expected 4 rows"):
        run(X, True)


COUNTED = """func.func @main(%x: V[?,3], %n: INT) -> (V[3], INT) { CONSTANTS
  %first = aten.select.int %x, %c0, %c0 : V[?,3], INT, INT -> V[3]
  %r:2 = prim.Loop %n, %true, init(%first, %c0) {
  ^bb0(%i: INT, %sum: V[3], %count: INT):
    %row = aten.select.int %x, %c0, %i : V[?,3], INT, INT -> V[3]
    %next = aten.add.Tensor %sum, %row, %i : V[3], V[3], INT -> V[3]
    %more = aten.add.int %count, %c2 : INT, INT -> INT
    prim.Loop.condition %true, iter(%next, %more : V[3], INT)
  } : (INT, BOOL, V[3], INT) -> (V[3], INT)
  return %r#0, %r#1 : V[3], INT
}"""


def test_a_counted_loop(build):
    run = build(COUNTED)
    check(run(X, 2), X[0] + X[1], 4)
    check(run(X, 0), X[0], 0)
    check(run(X, -1), X[0], 0)
    with pytest.raises(irnb.Error, match="select"):
        run(X, 3)


GROWING = """func.func @main(%x: V[?], %limit: INT, %start: BOOL) -> V[?] { CONSTANTS
  %y = prim.Loop %limit, %start, init(%x) {
  ^bb0(%i: INT, %t: V[?]):
    %both = prim.ListConstruct %t, %x : (V[?], V[?]) -> !torch.list<vtensor>
    %next = aten.cat %both, %c0 : !torch.list<vtensor>, INT -> V[?]
    %total = aten.sum %next, %none : V[?], NONE -> V[]
    %small = aten.lt.Scalar %total, %c5 : V[], INT -> !torch.vtensor<[],i1>
    %again = aten.Bool.Tensor %small : !torch.vtensor<[],i1> -> BOOL
    prim.Loop.condition %again, iter(%next : V[?])
  } : (INT, BOOL, V[?]) -> V[?]
  return %y : V[?]
}"""


def test_a_while_loop_whose_tensor_grows(build):
    run, x = build(GROWING), np.float32([0.25, 0.75])
    check(run(x, 2**63 - 1, True), np.tile(x, 5))
    check(run(x, 2, True), np.tile(x, 3))
    check(run(x, 9, False), x)


LISTS = """func.func @main(%x: V[2,3], %n: INT) -> V[2,3] { CONSTANTS
  %rows = aten.unbind.int %x, %c0 : V[2,3], INT -> !torch.list<vtensor>
  %out = prim.ListConstruct : () -> !torch.list<vtensor>
  %count = aten.len.t %rows : !torch.list<vtensor> -> INT
  %trips = aten.__range_length %c0, %count, %c1 : INT, INT, INT -> INT
  prim.Loop %trips, %true, init() {
  ^bb0(%i: INT):
    %back = torch.constant.int -1
    %j = aten.__derive_index %i, %c1, %back : INT, INT, INT -> INT
    %row = aten.__getitem__.t %rows, %j : !torch.list<vtensor>, INT -> V*
    %same = aten.append.t %out, %row : !torch.list<vtensor>, V* -> !torch.list<vtensor>
    prim.Loop.condition %true, iter()
  } : (INT, BOOL) -> ()
  %y = aten.stack %out, %c0 : !torch.list<vtensor>, INT -> V[2,3]
  return %y : V[2,3]
}"""


def test_a_loop_over_lists(build):
    check(build(LISTS)(X, 0), X[::-1])


def test_a_list_cannot_grow_in_a_loop_of_unknown_length():
    text = LISTS.replace("Loop %trips", "Loop %n").replace("%rows, %j", "%rows, %c0")
    check(irnb.interpret(irnb.parse(spelled(text)), X, 2), X[[0, 0]])
    with pytest.raises(irnb.Error, match="changes a list, which needs a constant condition or trip count"):
        irnb.compile(irnb.parse(spelled(text)))


def test_calls_pass_lists_tuples_and_mutable_tensors(build):
    text = """func.func private @bump(%t: M*, %by: !torch.list<int>, %unused: NONE) -> !torch.tuple<tensor, int> { CONSTANTS
      %n = aten.__getitem__.t %by, %c1 : !torch.list<int>, INT -> INT
      %same = aten.add_.Scalar %t, %n, %c1 : M*, INT, INT -> M*
      %pair = prim.TupleConstruct %same, %n : M*, INT -> !torch.tuple<tensor, int>
      return %pair : !torch.tuple<tensor, int>
    }
    func.func @main(%x: V[2,3]) -> (V[2,3], V[2,3]) { CONSTANTS
      %t = torch.copy.to_tensor %x : M[2,3]
      %open = torch.tensor_static_info_cast %t : M[2,3] to M*
      %by = aten.size %x : V[2,3] -> !torch.list<int>
      %pair = func.call @bump(%open, %by, %none) : (M*, !torch.list<int>, NONE) -> !torch.tuple<tensor, int>
      %same, %n = prim.TupleUnpack %pair : !torch.tuple<tensor, int> -> M*, INT
      %again = aten.mul_.Scalar %same, %n : M*, INT -> M*
      %y = torch.copy.to_vtensor %t : V[2,3]
      return %x, %y : V[2,3], V[2,3]
    }"""
    check(build(text)(X), X, (X + 3) * 3)


VIEWS = {
    "aten.slice.Tensor %t, %c1, %c0, %c3, %c2 : M[2,3], INT, INT, INT, INT -> M*": lambda x: x[:, ::2],
    "aten.select.int %t, %c0, %c1 : M[2,3], INT, INT -> M*": lambda x: x[1],
    "aten.t %t : M[2,3] -> M*": lambda x: x.T,
    "aten.diagonal %t, %c1, %c0, %c1 : M[2,3], INT, INT, INT -> M*": lambda x: x.ravel()[1::4],
    "aten.flatten.using_ints %t, %c0, %c1 : M[2,3], INT, INT -> M*": lambda x: x.ravel(),
    "aten.narrow %t, %c1, %c1, %c2 : M[2,3], INT, INT, INT -> M*": lambda x: x[:, 1:],
    "aten.adjoint %t : M[2,3] -> M*": lambda x: x.T,
    "aten.linalg_diagonal %t, %c1, %c0, %c1 : M[2,3], INT, INT, INT -> M*": lambda x: x.ravel()[1::4],
    "aten.atleast_2d %t : M[2,3] -> M*": lambda x: x,
    "aten.real %t : M[2,3] -> M*": lambda x: x,
    "aten.to.prim_Device %t, %none, %none, %false, %true : M[2,3], NONE, NONE, BOOL, BOOL -> M*": np.copy,
    "aten.to.prim_Device %t, %none, %none, %true, %false : M[2,3], NONE, NONE, BOOL, BOOL -> M*": lambda x: x,
    "aten.clone %t, %none : M[2,3], NONE -> M*": np.copy,
    "aten.relu %t : M[2,3] -> M*": lambda x: x.clip(0),
}


@pytest.mark.parametrize("view", VIEWS, ids=lambda text: text.split()[0])
def test_a_write_goes_through_views_into_the_argument(build, view):
    run = build(f"""func.func @main(%t: M[2,3]) -> (V[2,3], V[]) {{ CONSTANTS
      %before = torch.copy.to_vtensor %t : V[2,3]
      %view = {view}
      %last = aten.select.int %view, %c0, %c1 : M*, INT, INT -> M*
      %0 = aten.add_.Scalar %last, %c5, %c2 : M*, INT, INT -> M*
      %1 = aten.mul_.Scalar %t, %c3 : M[2,3], INT -> M[2,3]
      %sum = aten.sum %view, %none : M*, NONE -> M[]
      %after = torch.copy.to_vtensor %sum : V[]
      return %before, %after : V[2,3], V[]
    }}""")
    x, expected = X.copy(), X.copy()
    for _ in range(3):
        before, part = expected.copy(), VIEWS[view](expected)
        part[1] += 10
        expected *= 3
        check(run(x), before, part.sum())
        check(x, expected)


def test_a_write_goes_through_a_view_of_another_dtype(build):
    x = X.copy()
    build("""func.func @main(%t: M[2,3]) { CONSTANTS
      %bits = aten.view.dtype %t, %c3 : M[2,3], INT -> !torch.tensor
      %0 = aten.add_.Scalar %bits, %c5, %c1 : !torch.tensor, INT, INT -> !torch.tensor
      return
    }""")(x)
    assert np.array_equal(x.view(np.int32), X.view(np.int32) + 5)


@pytest.mark.parametrize(
    "alias",
    [
        """%z = aten.view_as_complex %t : M[3,2] -> !torch.tensor
        %alias = aten.imag %z : !torch.tensor -> M*""",
        """%list = prim.ListConstruct %t : (M[3,2]) -> !torch.list<tensor>
        %all = aten.broadcast_tensors %list : !torch.list<tensor> -> !torch.list<tensor>
        %alias = prim.ListUnpack %all : !torch.list<tensor> -> M*""",
    ],
    ids=["complex", "list"],
)
def test_a_write_that_irnb_cannot_follow_is_not_lost(build, alias):
    with pytest.raises(irnb.Error, match="cannot tell whether the tensor that it writes is an argument"):
        build(f"""func.func @main(%t: M[3,2]) {{ CONSTANTS
          {alias}
          %0 = aten.add_.Scalar %alias, %c5, %c1 : M*, INT, INT -> M*
          return
        }}""")(X.T.copy())


def test_a_write_to_an_argument_is_not_missed_by_what_may_be_its_view(build):
    with pytest.raises(irnb.Error, match="cannot tell whether an earlier write changed this tensor"):
        build("""func.func @main(%t: M[2,3]) -> V[3] { CONSTANTS
          %row = aten.select.int %t, %c0, %c1 : M[2,3], INT, INT -> M[3]
          %same = aten.contiguous %row, %c0 : M[3], INT -> M[3]
          %0 = aten.add_.Scalar %t, %c5, %c1 : M[2,3], INT, INT -> M[2,3]
          %y = torch.copy.to_vtensor %same : V[3]
          return %y : V[3]
        }""")(X.copy())


def test_a_recursion_that_branches_is_refused_at_once():
    call = "func.call @twice(%t) : (M[2]) -> ()"
    functions = (f"func.func {name}(%t: M[2]) {{ {call}\n{call}\nreturn }}" for name in ("private @twice", "@main"))
    with pytest.raises(irnb.Error, match="nest too deeply"):
        irnb.compile(irnb.parse(spelled("\n".join(functions))))


SWAP = """func.func @main(%a: M[?], %b: M[?], %c: M[?]) -> M[?] { CONSTANTS
  %x = torch.copy.to_vtensor %a : V[?]
  %y = torch.copy.to_vtensor %b : V[?]
  torch.overwrite.tensor.contents %y overwrites %a : V[?], M[?]
  torch.overwrite.tensor.contents %x overwrites %b : V[?], M[?]
  %z = aten.add.Tensor %c, %a, %c1 : M[?], M[?], INT -> M[?]
  %0 = aten.neg_ %z : M[?] -> M[?]
  return %z : M[?]
}"""


def test_arguments_swap_and_one_that_is_only_read_may_be_read_only(build):
    run, (a, b) = build(SWAP), X.copy()
    for old, new in (X, X[::-1], X):
        check(run(a, b, np.broadcast_to(np.float32(1), 3)), -1 - new)
        check((a, b), new, old)
    with pytest.raises(irnb.Error, match="must have the shape of the tensor that it overwrites"):
        run(a, b[:2], a.copy())


def test_writes_under_loops_and_branches(build):
    run = build("""func.func @main(%t: M[2,3], %n: INT) -> V[2,3] { CONSTANTS
      %copy = aten.clone %t, %none : M[2,3], NONE -> M[2,3]
      %row = aten.select.int %t, %c0, %c1 : M[2,3], INT, INT -> M[3]
      %r = prim.Loop %n, %true, init(%copy) {
      ^bb0(%i: INT, %sum: M[2,3]):
        %rest = aten.remainder.int %i, %c2 : INT, INT -> INT
        %odd = aten.Bool.int %rest : INT -> BOOL
        prim.If %odd -> () {
          %0 = aten.add_.Scalar %row, %i, %c1 : M[3], INT, INT -> M[3]
          prim.If.yield
        } else {
          prim.If.yield
        }
        %same = aten.add_.Tensor %sum, %t, %c1 : M[2,3], M[2,3], INT -> M[2,3]
        prim.Loop.condition %true, iter(%same : M[2,3])
      } : (INT, BOOL, M[2,3]) -> M[2,3]
      %y = torch.copy.to_vtensor %copy : V[2,3]
      return %y : V[2,3]
    }""")
    x, expected, total = X.copy(), X.copy(), X.copy()
    for i in range(4):
        expected[1] += i * (i % 2)
        total += expected
    check(run(x, 4), total)
    check(x, expected)


@pytest.mark.parametrize(
    ("body", "read"),
    [
        ("%u = aten.t %a : M[2,3] -> M[3,2]\n%v = aten.t %u : M[3,2] -> M[2,3]", "%a"),
        ("%v = aten.neg %a : M[2,3] -> M[2,3]", "%r#1"),
    ],
    ids=["a view of an outer tensor", "one tensor twice"],
)
def test_what_a_loop_yields_may_be_another_tensor(body, read):
    module = irnb.parse(
        spelled(f"""func.func @main(%x: V[2,3], %n: INT) -> V[2,3] {{ CONSTANTS
      %a = torch.copy.to_tensor %x : M[2,3]
      %b = torch.copy.to_tensor %x : M[2,3]
      %c = torch.copy.to_tensor %x : M[2,3]
      %r:2 = prim.Loop %n, %true, init(%b, %c) {{
      ^bb0(%i: INT, %p: M[2,3], %q: M[2,3]):
        {body}
        prim.Loop.condition %true, iter(%v, %v : M[2,3], M[2,3])
      }} : (INT, BOOL, M[2,3], M[2,3]) -> (M[2,3], M[2,3])
      %0 = aten.mul_.Scalar %r#0, %c0 : M[2,3], INT -> M[2,3]
      %y = torch.copy.to_vtensor {read} : V[2,3]
      return %y : V[2,3]
    }}""")
    )
    check(irnb.interpret(module, X, 2), 0 * X)
    with pytest.raises(irnb.Error, match="cannot tell whether an earlier write changed this tensor"):
        irnb.compile(module)


def test_a_write_that_only_the_run_could_place_is_refused():
    text = spelled("""func.func @main(%x: V[2,3], %flag: BOOL) -> V[2,3] { CONSTANTS
      %a = torch.copy.to_tensor %x : M[2,3]
      %b = torch.copy.to_tensor %x : M[2,3]
      %either = prim.If %flag -> (M[2,3]) { prim.If.yield %a : M[2,3] } else { prim.If.yield %b : M[2,3] }
      %0 = aten.neg_ %either : M[2,3] -> M[2,3]
      %y = torch.copy.to_vtensor %a : V[2,3]
      return %y : V[2,3]
    }""")
    check(irnb.interpret(irnb.parse(text), X, True), -X)
    with pytest.raises(irnb.Error, match="cannot tell whether an earlier write changed this tensor"):
        irnb.compile(irnb.parse(text))
    check(irnb.compile(irnb.parse(text.replace("vtensor %a", "vtensor %either")))(X, False), -X)


@pytest.mark.parametrize(
    ("text", "old", "new", "cause"),
    [
        (BRANCHES, "%all, %c5, %shape : V[?,3], INT,", "%all, %shape : V[?,3],", "must have 3 operands"),
        (COUNTED, "%i: INT, %sum", "%i: INT, %extra: INT, %sum", "must have 3 arguments"),
        (GROWING, "prim.Loop.condition %again, iter(%next : V[?])", "prim.If.yield", "ends with torch.prim.Loop.cond"),
    ],
    ids=["yield", "arguments", "terminator"],
)
def test_regions_must_match_their_op(text, old, new, cause):
    with pytest.raises(irnb.Error, match=cause):
        irnb.parse(spelled(text.replace(old, new)))


def test_symbolic_shapes_are_checked(build):
    run = build("""func.func @main(%x: V[?], %y: V[?]) -> INT {
      %s = torch.symbolic_int "s0" {min_val = 3, max_val = 5} : INT
      torch.bind_symbolic_shape %x, [%s], affine_map<()[s0] -> (s0 * 2 + 1)> : V[?]
      torch.bind_symbolic_shape %y, [%s], affine_map<()[s0] -> (s0)> : V[?]
      return %s : INT
    }""")
    assert run(np.zeros(9, "f4"), np.zeros(4, "f4")) == 4
    for sizes, cause in {(5, 2): "at least 3", (13, 6): "at most 5", (8, 3): "%x must", (9, 3): "%y must"}.items():
        with pytest.raises(irnb.Error, match=cause):
            run(*(np.zeros(size, "f4") for size in sizes))


def test_a_constrained_range(build):
    run = build("""func.func @main(%n: INT) -> INT { CONSTANTS
      aten.sym_constrain_range_for_size %n, %none, %c5 : INT, NONE, INT
      return %n : INT
    }""")
    assert run(5) == 5
    for n, cause in ((-1, "at least 0"), (6, "at most 5")):
        with pytest.raises(irnb.Error, match=cause):
            run(n)


@pytest.mark.iree
@pytest.mark.parametrize("text", [BRANCHES, COUNTED, GROWING, LISTS, SWAP], ids=["if", "for", "while", "lists", "swap"])
def test_iree_accepts_what_is_left(text):
    assert "!torch." not in iree_opt(str(after(spelled(text), "convert-torch-to-linalg")))
