"""Lowers `torch.prim.If` and `torch.prim.Loop`: to scf ops, or to plain code where the way through is known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from irnb.aten import scalars
from irnb.aten.complex import Complex
from irnb.aten.mutation import Reference, Storage, contents
from irnb.aten.registry import from_builtin, to_builtin
from irnb.aten.scalars import Symbol
from irnb.aten.statements import UNINITIALIZED
from irnb.aten.tensor import Tensor
from irnb.dialects import tensor, torch
from irnb.dialects.func import CALLS
from irnb.dialects.torch import name_of
from irnb.ir import Block, Builder, Error, Op, OpaqueType, TensorType, Type, Value
from irnb.ir.types import i1, i64, index

if TYPE_CHECKING:
    from irnb.passes.torch_to_linalg import Conversion

_MOST_UNROLLED = 1024
_SCALARS = {builtin: type for type, builtin in torch.SCALARS.items()}


@dataclass
class _Carried:
    """A tensor or scalar that crosses a region's border. A mutable tensor has the storages that it may be."""

    type: Type
    sources: list[Storage] | None = None


# A form says how a value crosses: it is a `_Carried`, a list of forms, or the value itself if that never varies.
Form = Any


def _tensor_type(shape: Sequence[Any], element: object) -> Type:
    sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in shape)
    return OpaqueType(f"!torch.vtensor<[{sizes}],{element}>")


def _form_of(value: Any, declared: Type | None = None) -> Form:
    known = declared if declared is not None and torch.builtin_type(declared) is not None else None
    match value:
        case list():
            return [_form_of(item) for item in value]
        case Reference():
            return _Carried(known or _form_of(value.read()).type, [value.storage])
        case Tensor():
            return _Carried(known or _tensor_type(value.shape, value.dtype))
        case Complex():
            return _Carried(known or _tensor_type(value.shape, f"complex<{value.real.dtype}>"))
        case Value():
            return _Carried(value.type)
        case int() | float() | Symbol():
            return _Carried(known or _SCALARS[i64 if (type := scalars.type_of(value)) is index else type])
    return _Carried(known, [] if torch.is_mutable(known) else None) if known and value is UNINITIALIZED else value


def _joined(a: Any, b: Any) -> Form:
    """The form for what is one of two values."""
    if a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b):
        return [_joined(item, item) for item in a] if isinstance(a, list) else a
    if a is UNINITIALIZED or b is UNINITIALIZED:
        return _form_of(b if a is UNINITIALIZED else a)
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return list(map(_joined, a, b))
    first, second = _form_of(a), _form_of(b)
    if isinstance(first, _Carried) and isinstance(second, _Carried):
        sources = first.sources and [*first.sources, *(second.sources or ())]
        if first.type is second.type:
            return _Carried(first.type, sources)
        x, y = torch.tensor_type(first.type), torch.tensor_type(second.type)
        if x and y and x.rank == y.rank and x.element is y.element:
            shape = [size if size == other else None for size, other in zip(x.shape, y.shape, strict=True)]
            return _Carried(_tensor_type(shape, x.element), sources)
    raise Error(f"one branch gives {_describe(a)} and the other {_describe(b)}; only a constant condition may choose")


def _describe(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else repr(contents(value))


def _flattened(conversion: Conversion, form: Form, value: Any) -> Iterator[Value]:
    backend = conversion.backend
    if isinstance(form, list):
        if value is not UNINITIALIZED and not (isinstance(value, list) and len(value) == len(form)):
            raise Error(f"a list of {len(form)} becomes {_describe(value)}, which needs a constant trip count")
        for item, part in zip(form, value if isinstance(value, list) else [value] * len(form), strict=True):
            yield from _flattened(conversion, item, part)
    elif isinstance(form, _Carried):
        type = torch.builtin_type(form.type)
        assert type is not None
        if value is not UNINITIALIZED:
            yield value if isinstance(value, Value) else to_builtin(backend, contents(value), type)
        elif isinstance(type, TensorType):
            yield tensor.cast(
                backend.build, tensor.empty(backend.build, [n or 0 for n in type.shape], type.element), type
            )
        else:
            yield backend.build.constant(0, type)
    elif value is not form and value is not UNINITIALIZED and value != form:
        raise Error(f"{_describe(form)} becomes {_describe(value)}, which needs a constant trip count")


def _rebuilt(conversion: Conversion, form: Form, values: Iterator[Value]) -> Any:
    if isinstance(form, list):
        return [_rebuilt(conversion, item, values) for item in form]
    if not isinstance(form, _Carried):
        return form
    value = next(values)
    if torch.is_torch_type(form.type):
        value = from_builtin(conversion.backend, value, form.type)
    return value if form.sources is None else Reference(Storage(value, form.sources))


def _reachable(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield value
        if isinstance(value, list):
            yield from _reachable(value)


class _State:
    """What an op's regions may change outside themselves: mutable tensors, which it carries, and lists."""

    def __init__(self, conversion: Conversion, op: Op, passed: Sequence[Any] = ()) -> None:
        inner = [one for region in op.regions for block in region.blocks for one in block.ops]
        used = [conversion.values.get(value) for one in inner for value in one.used_values()]
        reached = list(_reachable([*used, *passed]))
        writes = any(torch.written_tensor(one) or one.name in CALLS for one in op.walk())
        storages = (value.storage for value in reached if writes and isinstance(value, Reference))
        self.storages = list(dict.fromkeys(storages))
        self.initial = self.values()
        self._lists = [(value, list(value)) for value in reached if isinstance(value, list)]

    def values(self) -> list[Tensor]:
        return [storage.load() for storage in self.storages]

    def set(self, values: Sequence[Tensor]) -> None:
        for storage, value in zip(self.storages, values, strict=True):
            storage.value = value

    def require_same_lists(self) -> None:
        for items, old in self._lists:
            if len(items) != len(old) or any(a is not b for a, b in zip(items, old, strict=True)):
                raise Error("it changes a list, which needs a constant condition or trip count")


def _ended(block: Block, op: Op) -> Op:
    return Builder(block, None, op.location).op("scf.yield", [[]], [])


def _set_results(op: Op, like: Sequence[Value]) -> Iterator[Value]:
    op.results = [Value(value.type, op) for value in like]
    return iter(op.results)


def convert_if(conversion: Conversion, op: Op, condition: Any) -> list[Any]:
    backend = conversion.backend
    if not isinstance(condition, Symbol):
        return conversion.inline(op.regions[0 if condition else 1].blocks[0], [], op)
    state, blocks, outcomes = _State(conversion, op), [Block(), Block()], []
    choice = backend.build.op("scf.if", [scalars.data_of(backend, condition, i1)], [], blocks)
    for region, block in zip(op.regions, blocks, strict=True):
        results = conversion.inline(region.blocks[0], [], _ended(block, op))
        outcomes.append([results, state.values()])
        state.require_same_lists()
        state.set(state.initial)
    (first, first_state), (second, second_state) = outcomes
    form = [_joined(first, second), _joined(first_state, second_state)]
    for block, (results, values) in zip(blocks, outcomes, strict=True):
        backend.move_to(block.terminator)
        state.set(values)
        block.terminator.set_operands(list(_flattened(conversion, form, [results, values])))
    backend.move_to(op)
    results, values = _rebuilt(conversion, form, _set_results(choice, blocks[0].terminator.operands))
    state.set(values)
    return results


def convert_loop(conversion: Conversion, op: Op, count: Any, running: Any, *inits: Any) -> list[Any]:
    carried, start = list(inits), 0
    if _needs_unrolling(op):
        while running is True and isinstance(count, int) and start < min(count, _MOST_UNROLLED):
            running, *carried = conversion.inline(op.body, [start, *carried], op)
            start += 1
    if running is False or (isinstance(count, int) and start >= count):
        return carried
    return _dynamic_loop(conversion, op, start, count, running, carried)


def _needs_unrolling(loop: Op) -> bool:
    """Lists, and tensors whose types leave their shapes open, may differ from trip to trip in a way that scf cannot."""
    names = {name_of(op) for op in loop.walk()}
    is_open = any(torch.builtin_type(value.type) is None for value in loop.body.arguments)
    takes_lists = any(
        v.type.text.startswith("!torch.list") for op in loop.walk() if op.name in CALLS for v in op.operands
    )
    return is_open or takes_lists or not names.isdisjoint({*torch.LIST_UPDATES, "torch.aten.__getitem__.t"})


def _origin(value: Value) -> Value:
    """The mutable tensor that in-place ops have given back."""
    while (op := value.op) and op.results and torch.written_tensor(op):
        value = op.operands[0]
    return value


def _roots(conversion: Conversion, yielded: Value) -> Iterator[Value]:
    """The values whose memory a loop's body may yield: those from outside the loop, and those that it makes."""
    pending, seen = [yielded], set()
    while pending:
        if (value := pending.pop()) in seen or not torch.is_aliasing(value.type):
            continue
        seen.add(value)
        op = value.owner.op if isinstance(value.owner, Block) else value.op
        if op is None or value in conversion.values:
            yield value
        elif op.name == "torch.prim.Loop":
            place = value.index - (value.op is None)
            pending += [op.inits[place], op.body.terminator.operands[1 + place]]
        elif op.name == "torch.prim.If":
            pending += [region.blocks[0].terminator.operands[value.index] for region in op.regions]
        else:
            yield from op.results[:1]
            pending += [one for one in op.operands if op.name in CALLS or value in torch.forwarded(op, one)]


def _dynamic_loop(conversion: Conversion, op: Op, start: int, count: Any, running: Any, inits: list[Any]) -> list[Any]:
    backend, (again, *yielded) = conversion.backend, op.body.terminator.operands
    forms, made = [], dict[Value, Reference]()  # `made` stands for tensors of the body, which two results may share
    for init, argument, last in zip(inits, op.body.arguments[1:], yielded, strict=True):
        is_kept = isinstance(init, Reference) and _origin(last) is argument
        forms.append(init if is_kept else _form_of(init, argument.type))
        if isinstance(forms[-1], _Carried) and forms[-1].sources is not None:
            roots = _roots(conversion, last)
            found = [conversion.values.get(root) or made.setdefault(root, Reference(Storage(None))) for root in roots]
            forms[-1].sources += [one.storage for one in _reachable(found) if isinstance(one, Reference)]
    state = _State(conversion, op, [form for form in forms if isinstance(form, Reference)])
    form = [forms, _form_of(state.initial)]
    operands = list(_flattened(conversion, form, [inits, state.initial]))
    first, limit, one = (scalars.data_of(backend, value, index) for value in (start, count, 1))
    body = Block([index, *(value.type for value in operands)])
    is_counted = running is True and (again.constant is True or conversion.values.get(again) is True)
    if is_counted:
        loop = backend.build.op("scf.for", [first, limit, one, operands], [], [body])
    else:
        test = Block([i1, *(value.type for value in body.arguments)])
        build, (flag, counter, *_) = backend.build.inside(test), test.arguments
        is_due = build.value("arith.andi", flag, build.value("arith.cmpi", counter, limit, predicate="slt"))
        build.op("scf.condition", [is_due, test.arguments[1:]], [])
        loop = backend.build.op(
            "scf.while", [[scalars.data_of(backend, running, i1), first, *operands]], [], [test, body]
        )

    end = _ended(body, op)
    backend.move_to(end)
    arguments, values = _rebuilt(conversion, form, iter(body.arguments[1:]))
    state.set(values)
    running, *results = conversion.inline(op.body, [Symbol(backend, body.arguments[0], natural=True), *arguments], end)
    state.require_same_lists()
    updated = list(_flattened(conversion, form, [results, state.values()]))
    if not is_counted:
        updated[:0] = [scalars.data_of(backend, running, i1), backend.build.value("arith.addi", body.arguments[0], one)]
    end.set_operands(updated)

    backend.move_to(op)
    finals = _set_results(loop, body.arguments[is_counted:])
    if not is_counted:
        next(finals)
    results, values = _rebuilt(conversion, form, finals)
    state.set(values)
    return results
