"""Turns dispatch regions into executables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from irnb.dialects import flow, sizes, structured, tensor
from irnb.dialects.directives import Size
from irnb.ir import DYNAMIC, Block, Builder, DenseArray, FunctionType, Number, Op, SymbolRef, TensorType, Value, symbols
from irnb.ir.types import Shape, element_of, index
from irnb.passes.host import enclosing_function, host_blocks, updated_tensor
from irnb.rewrite import erase_unused, register_pass


@register_pass("iree-flow-outline-dispatch-regions", whole_module=True)
def outline_dispatch_regions(module: Op) -> Counter[str]:
    """Moves each dispatch region into an executable of its own, named for what it computes."""
    taken, numbers = symbols(module), defaultdict[str, Iterator[int]](count)
    fired: Counter[str] = Counter()
    for block in host_blocks(module):
        known_sizes: dict[tuple, Value] = {}
        for op in block.ops:
            if op.name == "tensor.dim":
                _first_query(op.result, known_sizes)
            elif op.name == "flow.dispatch.region":
                function = enclosing_function(op)
                prefix = function.attributes.get("sym_name", "_initializer")
                name = next(name for number in numbers[prefix] if (name := f"{prefix}_dispatch_{number}") not in taken)
                _Outliner(op, known_sizes).outline(name, Builder.before(function))
                fired["executables"] += 1
    return fired


def _first_query(size: Value, known: dict[tuple, Value]) -> Value:
    """The block's earliest `tensor.dim` for the same size, so that a dispatch is passed each size once."""
    query = size.defined_by("tensor.dim")
    if query is None or query.dimension.constant is None:
        return size
    return known.setdefault((query.source, query.dimension.constant), size)


def _is_known(op: Op, known: dict[tuple, Value]) -> bool:
    return op.name == "tensor.dim" and known.get((op.source, op.dimension.constant)) is op.result


class _Outliner:
    def __init__(self, region: Op, known_sizes: dict[tuple, Value]) -> None:
        self.region = region
        self.known_sizes = known_sizes
        self.host = Builder.before(region)
        self.body = Block()
        self.device = self.host.inside(self.body)
        self.inner: dict[Value, Value] = {}  # the device's stand-in for each of the host's values

    def outline(self, name: str, before_function: Builder) -> None:
        region, host = self.region, self.host
        updated = self._separate_destinations()
        captured = dict.fromkeys(updated)
        captured |= {value: None for op in region.body.ops for value in op.used_values() if not self._is_local(value)}
        dims = {value: self._sizes_of(updated.get(value, value)) for value in (*captured, *region.results)}
        captured |= dict.fromkeys(size for listed in dims.values() for size in listed)
        arguments = [value for value in captured if value.constant is None]
        bindings = {value: self._bind(value, "readwrite" if value in updated else "readonly") for value in arguments}
        for value in sorted(captured, key=lambda value: isinstance(value.type, TensorType)):  # loads need the sizes
            if isinstance(value.type, TensorType):
                self.inner[value] = self._access(flow.LOAD, [bindings[value]], value, dims[value]).result
            else:
                self.inner[value] = bindings.get(value) or self.device.constant(value.constant, value.type)
        ties = [updated_tensor(value.op) for value in region.body.terminator.operands]
        for result, value, tie in zip(region.results, self._move_body(), ties, strict=True):
            self._store(value, bindings[tie] if tie else self._bind(result, "writeonly"), result, dims[result])
        self.device.op("func.return", [], [])
        erase_unused(self.body.ops)

        entry = f"{name}_{summary(self.body)}"
        before_function.location = region.location
        make_executable(before_function, name, entry, self.body)
        attributes = dict(region.attributes, entry_points=(SymbolRef((name, entry)),))
        if updated:
            attributes["tied_operands"] = tuple(Number(arguments.index(tie) if tie else -1, index) for tie in ties)
        argument_dims = [size for value in arguments for size in dims.get(value, ())]
        groups = [[], [updated.get(value, value) for value in arguments], argument_dims, region.result_dims]
        region.replace(host.op("flow.dispatch", groups, [value.type for value in region.results], **attributes).results)
        erase_unused([op for op in host.created if op.is_pure and not _is_known(op, self.known_sizes)])

    def _move_body(self) -> tuple[Value, ...]:
        """Gives what the region returned."""
        *ops, end = self.region.body.ops
        for op in self.region.walk()[1:]:
            if not self.inner.keys().isdisjoint(op.operands):
                op.set_operands([self.inner.get(value, value) for value in op.operands])
        for op in ops:
            self.device.insert(op.detach())
        returned = end.operands
        end.erase()
        return returned

    def _separate_destinations(self) -> dict[Value, Value]:
        """A tensor that is updated in place gets a binding of its own, even if the region also reads it.

        Gives the host's tensor for each stand-in.
        """
        updated = {}
        for op in self.region.body.ops:
            if dest := updated_tensor(op):
                if self._is_local(dest) or op.result not in self.region.body.terminator.operands:
                    raise op.error("a dispatch can update only a tensor from outside it, and must return the result")
                updated[stand_in := Value(dest.type)] = dest
                op.set_groups(**{"dest" if op.name == "tensor.insert_slice" else "outputs": [stand_in]})
        return updated

    def _sizes_of(self, value: Value) -> list[Value]:
        if not getattr(value.type, "dynamic_dims", None):
            return []
        return [_first_query(size, self.known_sizes) for size in sizes.dynamic_sizes_of(self.host, value)]

    def _is_local(self, value: Value) -> bool:
        return value.op is not None and value.op.block is self.region.body

    def _bind(self, value: Value, access: str) -> Value:
        is_tensor = isinstance(value.type, TensorType)
        return self.body.add_argument(flow.binding_type(access, value.type) if is_tensor else value.type)

    def _access(self, name: str, leading: list[Value], like: Value, dims: list[Value], *part: list[Size]) -> Op:
        """A load or store of the whole of a binding, or of the part given as offsets, sizes and strides."""
        dims, types = [self.inner[size] for size in dims], [like.type] * (name == flow.LOAD)
        if part:
            return tensor.slice_op(self.device, name, [*leading, dims], types, *part)
        return self.device.op(name, [*leading, dims, (), dims], types, **_whole(like.type.shape))

    def _store(self, value: Value, binding: Value, like: Value, dims: list[Value]) -> None:
        if insertion := value.defined_by("tensor.insert_slice"):
            self._access(flow.STORE, [insertion.source, binding], like, dims, *tensor.slice_of(insertion))
        else:
            self._access(flow.STORE, [value, binding], like, dims)


@lru_cache(maxsize=1024)
def _whole(shape: Shape) -> dict[str, DenseArray]:
    """The attributes of an access to all of a tensor."""
    parts = {
        "offsets": [0] * len(shape),
        "sizes": [DYNAMIC if n is None else n for n in shape],
        "strides": [1] * len(shape),
    }
    return {f"static_{name}": DenseArray(part) for name, part in parts.items()}


def make_executable(build: Builder, name: str, entry: str, body: Block) -> None:
    contents, functions = Block(), Block()
    type = FunctionType([argument.type for argument in body.arguments], [])
    build.inside(functions).op("func.func", [], [], [body], sym_name=entry, function_type=type)
    inner = build.inside(contents)
    inner.op(
        "flow.executable.export", [], [], sym_name=entry, sym_visibility="public", function_ref=SymbolRef((entry,))
    )
    inner.op("builtin.module", [], [], [functions])
    inner.op("flow.executable_end", [], [])
    build.op("flow.executable", [], [], [contents], sym_name=name, sym_visibility="private")


def summary(body: Block) -> str:
    """The kind, loop sizes and element types of a dispatch's main op, in the manner of IREE's names."""

    def spell(shape: list[int | None]) -> str:
        return "x".join("D" if size is None else str(size) for size in shape)

    if extension := next((op for op in body.ops if op.name.startswith("iree_linalg_ext.")), None):
        type = extension.results[0].type
        return f"{extension.name.partition('.')[2]}_{spell(type.shape)}x{type.element}"
    ops = [op for op in body.ops if structured.is_structured(op)]
    if not ops:
        return "slow_memcpy"
    op = max(ops, key=_importance) if len(ops) > 1 else ops[0]
    elements = [element_of(value.type).text for value in op.operands]
    parts = (
        _kind(op),
        spell(structured.loop_shape(op)),
        "x".join(elements if len(set(elements)) > 1 and len(elements) <= 4 else elements[-1:]),
    )
    return "_".join(filter(None, parts))


def _importance(op: Op) -> tuple[bool, bool, int]:
    return bool(structured.reduction_loops(op)), op.name != "linalg.fill", structured.loop_count(op)


def _kind(op: Op) -> str:
    maps = structured.indexing_maps(op)
    if op.name != "linalg.generic":
        return op.name.removeprefix("linalg.")
    if structured.as_contraction(op):
        if not all(map.is_projection for map in maps):
            return "conv"
        return (
            "matmul" if structured.loop_count(op) == 3 and all(len(map.results) == 2 for map in maps) else "matmul_like"
        )
    if structured.reduction_loops(op):
        return "reduction"
    return "transpose" if len(op.body.ops) == 1 and len(maps) == 2 and maps[0].is_permutation else "elementwise"
