"""Gives buffers to the tensors that scalar loops read and update, so that the loops can become kernels.

A buffer holds one live tensor at a time. An update takes over its tensor's buffer if nothing reads that tensor
afterwards, and otherwise copies it into a buffer of its own, which is allocated once, ahead of the loops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import memref, sizes
from irnb.ir import UNIT, Block, Builder, MemRefType, Op, TensorType, Value
from irnb.passes.handwritten.nests import Nests, uses_tensors
from irnb.rewrite import register_pass


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _tensors(values: Sequence[Value]) -> list[Value]:
    return list(filter(_is_tensor, values))


def _home(value: Value) -> Block | None:
    return value.owner.block if isinstance(value.owner, Op) else value.owner


def _is_last_use(value: Value, user: Op) -> bool:
    """Whether nothing can read the value once the user has started."""
    if value.uses[user] > 1 or any(user in other.ancestors() for other in value.uses):
        return False
    op: Op | None = user
    while op is not None:
        holders = {other.ancestor_in(op.block) for other in value.uses}
        later = op.next
        while later is not None and later not in holders:
            later = later.next
        if later is not None:
            return False
        if op.block is _home(value):
            return True
        op = op.parent if op.parent and op.parent.name == "scf.if" else None  # a loop would come round to it again
    return False


class _Nest:
    def __init__(self, root: Op) -> None:
        self.root = root
        self.host = Builder.before(root)
        self.outer = _tensors(root.used_values())
        self.buffers: dict[Value, Value] = {}
        # Worked out before any op changes.
        uses = ((value, op) for op in root.walk() for value in _tensors(op.operands) if value not in self.outer)
        self.last_uses = {use for use in uses if _is_last_use(*use)}

    def allocate(self, like: Value) -> Value:
        type = MemRefType(like.type.shape, like.type.element)
        return self.host.value("memref.alloc", sizes.dynamic_sizes_of(self.host, like), type=type)

    def take(self, value: Value, user: Op) -> Value:
        """A buffer with the value's elements that the user may overwrite."""
        buffer = self.buffers[value]
        if (value, user) in self.last_uses:
            return buffer
        Builder.before(user).op("memref.copy", [buffer, copy := self.allocate(buffer)], [])
        return copy

    def hand_over(self, end: Op, targets: Sequence[Value]) -> None:
        """Puts the tensors that a terminator yields into the targets."""
        build, moves = Builder.before(end), []
        for value, target in zip(_tensors(end.operands), targets, strict=True):
            if (source := self.buffers[value]) is not target:
                if source in targets:  # as in a swap, it is about to be overwritten
                    build.op("memref.copy", [source, source := self.allocate(source)], [])
                moves.append((source, target))
        for move in moves:
            build.op("memref.copy", move, [])

    def run(self) -> None:
        for value in self.outer:
            type = MemRefType(value.type.shape, value.type.element)
            self.buffers[value] = self.host.value("bufferization.to_buffer", value, type=type, read_only=UNIT)
        self.convert(self.root)
        for result in _tensors(self.root.results):
            if result.uses:
                result.replace_uses(memref.to_tensor(Builder.after(self.root), self.buffers[result]))
        for op in reversed(self.root.walk()):
            if op.name in ("tensor.insert", "tensor.empty"):
                op.erase()
            elif any(map(_is_tensor, (*op.operands, *op.results))):
                op.set_operands([value for value in op.operands if not _is_tensor(value)])
                op.results = [value for value in op.results if not _is_tensor(value)]
                for block in (block for region in op.regions for block in region.blocks):
                    block.arguments = [value for value in block.arguments if not _is_tensor(value)]

    def bind(self, values: Sequence[Value], buffers: Sequence[Value]) -> None:
        self.buffers.update(zip(_tensors(values), buffers, strict=True))

    def convert_block(self, block: Block) -> None:
        for op in block.ops:
            self.convert(op)

    def convert(self, op: Op) -> None:
        build, blocks = Builder.before(op), [block for region in op.regions for block in region.blocks]
        if op.name == "tensor.empty":
            self.buffers[op.result] = self.allocate(op.result)
        elif op.name == "tensor.dim":
            op.replace([sizes.as_value(build, sizes.size_of(build, self.buffers[op.source], op.dimension.constant))])
        elif op.name == "tensor.extract":
            op.replace([build.value("memref.load", self.buffers[op.source], op.indices)])
        elif op.name == "tensor.insert":
            buffer = self.buffers[op.result] = self.take(op.dest, op)
            build.op("memref.store", [op.operands[0], buffer, op.indices], [])
        elif op.name in ("scf.for", "scf.while"):
            carried = given = [self.take(value, op) for value in _tensors(op.inits)]
            self.bind(op.body.arguments, carried)
            self.convert_block(op.body)
            if op.name == "scf.while":
                given = [self.take(value, op.body.terminator) for value in _tensors(op.body.terminator.operands)]
                self.bind(blocks[1].arguments, given)
                self.convert_block(blocks[1])
            self.hand_over(blocks[-1].terminator, carried)
            self.bind(op.results, given)
        elif op.name == "scf.if" and _tensors(op.results):
            first, second = (block.terminator for block in blocks)
            self.convert_block(blocks[0])
            self.convert_block(blocks[1])
            targets = []
            for a, b in zip(_tensors(first.operands), _tensors(second.operands), strict=True):
                is_shared = self.buffers[a] is self.buffers[b] and {(a, first), (b, second)} <= self.last_uses
                targets.append(self.buffers[a] if is_shared else self.allocate(self.buffers[a]))
            self.hand_over(first, targets)
            self.hand_over(second, targets)
            self.bind(op.results, targets)
        else:
            for block in blocks:
                self.convert_block(block)


def _fits_buffers(nest: Op) -> bool:
    """A buffer cannot change its size, nor serve two threads, and branches between blocks are not followed."""
    ops, origins = nest.walk(), dict[Value, Value]()

    def origin(value: Value) -> Value:
        while value in origins:
            value = origins[value]
        return value

    defining = [op for op in ops if _tensors(op.results)]
    if any(
        outer.name in ("scf.parallel", "scf.execute_region") and outer in ops
        for op in defining
        for outer in op.ancestors()
    ):
        return False
    equal: list[tuple[Value, Value]] = []
    for op in defining:
        ends = [region.blocks[0].terminator.operands for region in op.regions]
        if op.name == "tensor.insert":
            origins[op.result] = op.dest
        elif op.name == "scf.if":
            origins.update(zip(op.results, ends[0], strict=True))
            equal += zip(ends[0], ends[1], strict=True)
        elif op.regions:
            origins.update(zip(reversed(op.body.arguments), reversed(op.inits), strict=False))
            given = ends[0][1:] if op.name == "scf.while" else op.inits
            origins.update(zip(op.results, given, strict=True))
            origins.update(zip(op.regions[1].blocks[0].arguments, given, strict=True) if len(ends) > 1 else ())
            equal += zip(op.inits, ends[-1], strict=True)
    return all(origin(a) is origin(b) for a, b in equal if _is_tensor(a) and a.type.size is None)


@register_pass("irnb-bufferize-loops", whole_module=True)
def bufferize_loops(module: Op) -> Counter[str]:
    """Turns `tensor.extract` and `tensor.insert` in scalar loops into loads and stores, in place where it is safe."""
    nests, fired = Nests(module), Counter[str]()
    pending = [function.regions[0].blocks for function in nests.host_functions()]
    while pending:
        for op in list(filter(uses_tensors, nests.outermost(pending.pop(), with_tensors=True))):
            if _fits_buffers(op):
                _Nest(op).run()
                fired[op.name] += 1
            else:
                pending += [region.blocks for region in op.regions]
    return fired
