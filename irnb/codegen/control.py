"""Writes the loops, branches and calls of one compiled function."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from irnb.codegen.expressions import Expression, call, literal
from irnb.codegen.statements import Statements, Unit, count_in, words_of
from irnb.codegen.views import Term, View, row_major, spelled
from irnb.dialects import cf, memref
from irnb.dialects.directives import mixed
from irnb.dialects.func import CALLS, KERNEL, POLLS, STAGE, TASK_COST
from irnb.ir import Block, MemRefType, Op, Region, ScalarType, Type, Value, static_bytes
from irnb.ir.dominance import dominator_tree
from irnb.ir.types import index

_COUNTERS = "ijklmnpqrs"
_DEEPEST_LOOP, _DEEPEST_INDENT = 19, 90  # Python's own limits
_SHORT_LOOP = 64  # iterations that are not worth counting
_DEEPEST_CALL, _STACK_BYTES = 10_000, 2 << 20
_REPEATING = ("scf.for", "scf.while", "scf.execute_region", *CALLS)


class Writer(Statements):
    """Each loop that might run for long looks out for Ctrl-C."""

    def __init__(self, function: Op, unit: Unit) -> None:
        super().__init__(function, unit)
        self._loops = 0
        self._is_kernel = TASK_COST in function.attributes

    def write(self) -> list[str]:
        self.arguments()
        if self.is_guarded or any(POLLS in op.attributes for op in self.function.walk()):
            self._line("fuel = own_fuel()" if self._is_kernel and self.is_guarded else "fuel = shared_fuel(fault)")
        if not self._is_kernel:
            self._poll()
        self._region(self.function.regions[0], self._return)
        return self.lines

    def _return(self, end: Op) -> None:
        for value, word in zip(end.operands, _offsets([value.type for value in end.operands]), strict=False):
            self._line(call("put", "args", word, self._get(value)))
        self._line("return 0")

    @contextmanager
    def _under(self, header: str, op: Op, is_loop: bool = False) -> Iterator[None]:
        if self._loops + is_loop > _DEEPEST_LOOP or self._indent > _DEEPEST_INDENT:
            raise op.error("it is nested too deeply for a kernel")
        self._line(header)
        count = len(self.lines)
        self._indent, self._loops = self._indent + 1, self._loops + is_loop
        yield
        if len(self.lines) == count:
            self._line("pass")
        self._indent, self._loops = self._indent - 1, self._loops - is_loop

    def _poll(self, loop: Op | None = None) -> None:
        if loop and loop.attributes.get(POLLS):
            self._line(call("spend", "fuel", count_in(loop, POLLS)))
        if self.is_guarded or (loop and POLLS in loop.attributes):
            self._line("if interrupted(fuel, fault):")
            self._line("    return STOPPED")

    # A value that changes is held in variables: one for a scalar or vector, and several for a memref.

    def _declare(self, values: Sequence[Value], stem: str) -> None:
        for value in values:
            if isinstance(type := value.type, MemRefType):
                sizes = [self._name("size") if size is None else size for size in type.shape]
                strides = [self._name("stride") for _ in sizes] if memref.has_layout(type) else row_major(sizes)
                self._views[value] = View(self._name("view"), sizes, strides, self._name("start"))
            else:
                self._values[value] = self._name(stem)

    def _parts(self, value: Value, user: Op) -> list[Term]:
        """What a value's type leaves open."""
        if not isinstance(type := value.type, MemRefType):
            return [self._whole(value)]
        view, has_layout = self._views[value], memref.has_layout(type)
        if not has_layout and not view.is_contiguous:
            raise user.error(f"{value} may not be contiguous, so it needs a strided layout, which {type} lacks")
        return [
            view.pointer,
            view.offset,
            *(view.sizes[d] for d in type.dynamic_dims),
            *view.strides[: type.rank * has_layout],
        ]

    def _move(self, targets: Sequence[Value], sources: Sequence[Value], user: Op) -> None:
        old, new = (
            [str(part) for value in values for part in self._parts(value, user)] for values in (targets, sources)
        )
        moves = [(name, update) for name, update in zip(old, new, strict=True) if name != update]
        names = [name for name, _ in moves]
        if any(set(re.findall(r"\w+", update)) & set(names[:i]) for i, (_, update) in enumerate(moves)):
            if len(moves) > 3:  # Python would build a tuple
                moves = [(name, self._assign("next", update).text) for name, update in moves]
            else:
                moves = [(", ".join(names), ", ".join(update for _, update in moves))]
        for name, update in moves:
            self._line(f"{name} = {update}")

    def _alias(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            if source in self._views:
                self._views[target] = self._views[source]
            else:
                self._values[target] = self._values[source]

    def _range(self, op: Op, counter: Value, start: Value, end: Value, step: Value) -> ExitStack:
        if counter.type is not index:
            raise op.error("in a kernel it must count with an index")
        name = _COUNTERS[self._loops] if self._loops < len(_COUNTERS) else f"loop{self._loops}"
        bounds = [start, end, step] if step.constant != 1 else [end] if start.constant == 0 else [start, end]
        self._values[counter], stack = Expression(name), ExitStack()
        stack.enter_context(self._under(f"for {name} in {call('range', *map(self._get, bounds))}:", op, True))
        return stack

    def _scf_forall(self, op: Op) -> None:
        with self._under("for task in range(first, last):", op):
            self._poll()
            rest, counts = Expression("task"), mixed(op, "upper")
            for counter, count in reversed(list(zip(op.body.arguments, counts, strict=True))):
                if counter is not op.body.arguments[0]:
                    self._values[counter] = self._assign("tile", rest.apply("%", self._get(count)))
                    rest = rest.apply("//", self._get(count))
                else:
                    self._values[counter] = self._assign("tile", rest) if len(counts) > 1 else rest
            self.block(op.body)

    def _scf_parallel(self, op: Op) -> None:
        with ExitStack() as loops:
            for bounds in zip(op.body.arguments, op.lower, op.upper, op.step, strict=True):
                loops.enter_context(self._range(op, *bounds))
            if POLLS in op.attributes:
                self._poll(op)
            self.block(op.body)

    def _scf_for(self, op: Op) -> None:
        counter, *carried = op.body.arguments
        self._declare(carried, "acc")
        self._move(carried, op.inits, op)
        self._alias(op.results, carried)
        is_brief = self.is_guarded and _is_brief(op)
        if is_brief and not _is_short(op):
            span = self._get(op.upper)
            self._line(call("spend", "fuel", span if op.lower.constant == 0 else span.apply("-", self._get(op.lower))))
        with self._range(op, counter, op.lower, op.upper, op.step):
            if not is_brief:
                self._poll(op)
            self.block(op.body)
            self._move(carried, op.body.terminator.operands, op)

    def _scf_while(self, op: Op) -> None:
        before, after = (region.blocks[0] for region in op.regions)
        self._declare(before.arguments, "acc")
        self._move(before.arguments, op.inits, op)
        with self._under("while True:", op, True):
            self._poll()
            self.block(before)
            condition, *forwarded = before.terminator.operands
            for value in forwarded:
                if value in self._values and not self._values[value].text.isidentifier():
                    self._values[value] = self._assign("v", self._whole(value))
            self._alias([*after.arguments, *op.results], forwarded * 2)
            self._line(f"if not {self._get(condition)}:")
            self._line("    break")
            self.block(after)
            self._move(before.arguments, after.terminator.operands, op)

    def _scf_if(self, op: Op) -> None:
        self._declare(op.results, "v")
        for header, region in zip((f"if {self._get(op.condition)}:", "else:"), op.regions, strict=True):
            for block in region.blocks:
                with self._under(header, op):
                    self.block(block)
                    self._move(op.results, block.terminator.operands, op)

    def _scf_execute_region(self, op: Op) -> None:
        def leave(end: Op) -> None:
            self._move(op.results, end.operands, op)
            if len(op.regions[0].blocks) > 1:
                self._line("break")

        if STAGE in op.attributes and not self.is_guarded:
            self.unit.stage, word = op, _offsets([value.type for value in self.function.body.arguments])[-1]
            self._line(f"if run_stage(args[{word}], args, task, scratch, fault) != 0:")
            self._line("    return STOPPED")
            return
        self._declare(op.results, "v")
        self._region(op.regions[0], leave)

    def _region(self, region: Region, leave: Callable[[Op], None]) -> None:
        """Blocks become the states of a loop. A block is written after those that define what it uses."""
        if len(region.blocks) == 1:
            self.block(region.blocks[0])
            leave(region.blocks[0].terminator)
            return
        tree, order = dominator_tree(region), [region.blocks[0]]
        for block in order:
            order += tree[block]
        for block in order[1:]:
            self._declare(block.arguments, "arg")
        state, owner = self._assign("label", 0), order[0].terminator
        with self._under("while True:", owner, True):
            self._poll()
            for number, block in enumerate(order):
                with self._under(f"if {state} == {number}:", owner):
                    self.block(block)
                    if block.terminator.successors:
                        self._branch(block.terminator, state, order)
                    else:
                        leave(block.terminator)

    def _branch(self, op: Op, state: Expression, order: list[Block]) -> None:
        def jump(block: Block, values: Sequence[Value]) -> None:
            self._move(block.arguments, values, op)
            self._line(f"{state} = {order.index(block)}")

        targets, tests = cf.targets(op), [self._get(op.condition)] if op.name == "cf.cond_br" else []
        if op.name == "cf.switch":
            flag, type = self._assign("v", self._get(op.flag)), op.flag.type
            tests = [call("cmpi", '"eq"', flag, literal(type.wrap(case), type)) for case in cf.case_values(op)]
            targets = [*targets[1:], targets[0]]
        if not tests:
            jump(*targets[0])
            return
        headers = [f"if {tests[0]}:", *(f"elif {test}:" for test in tests[1:]), "else:"]
        for header, target in zip(headers, targets, strict=True):
            with self._under(header, op):
                jump(*target)

    def _func_call(self, op: Op) -> None:
        """Arguments and results pass through a frame of words, as a kernel's do."""
        callee, types = self.unit.symbols.resolve(op.callee, op), [value.type for value in op.results]
        is_plain = all(isinstance(type, ScalarType) for type in types) and KERNEL not in callee.attributes
        if not is_plain or not callee.regions[0].blocks or not self.is_guarded:
            raise op.error(f"a kernel cannot call @{callee.sym_name}")
        if callee not in self.unit.functions:
            self.unit.functions.append(callee)
        places, results = _offsets([value.type for value in op.operands]), _offsets(types)
        if not self._is_kernel:
            self._fail_if(f"depth >= {_deepest(callee)}", op)
        frame = self._assign("call", call("frame", max(places[-1], results[-1], 1)))
        for value, word in zip(op.operands, places, strict=False):
            parts = self._parts(value, op)
            if isinstance(value.type, MemRefType):
                parts[:2] = [call("address", *parts[:2])]
            for offset, part in enumerate(parts):
                self._line(call("put", frame, word + offset, spelled(part)))
        name, depth = f"function{self.unit.functions.index(callee)}", 1 if self._is_kernel else "depth + 1"
        status = self._assign("status", call(name, frame, depth, "scratch", "fault"))
        self._line(f"if {status} != 0:")
        self._line(f"    return {status}")
        for result, word in zip(op.results, results, strict=False):
            self._values[result] = self._assign("v", call("scalar", frame, word, result.type))

    _util_call = _func_call


def _offsets(types: Sequence[Type]) -> list[int]:
    """The word that each value starts at, and then the number of words."""
    return [sum(map(words_of, types[:i])) for i in range(len(types) + 1)]


def _deepest(function: Op) -> int:
    """How many of its frames the stack holds for certain, even if every value were spilled."""
    types = [value.type for op in function.walk() for value in (*op.operands, *op.results)]
    sizes = (8 * words_of(t) if isinstance(t, MemRefType | ScalarType) else static_bytes(t) for t in types)
    return min(_DEEPEST_CALL, _STACK_BYTES // (64 + sum(sizes) // 2))


def _is_short(loop: Op) -> bool:
    lower, upper = loop.lower.constant, loop.upper.constant
    return lower is not None and upper is not None and upper - lower <= _SHORT_LOOP


def _is_brief(loop: Op) -> bool:
    """Whether a loop ends soon of itself: its body is cheap, and it is short or walks along a buffer."""
    inner = loop.walk()[1:]
    if any(op.name in _REPEATING or (op.name.startswith("math.") and op.name != "math.fma") for op in inner):
        return _is_short(loop) and not any(op.name in _REPEATING for op in inner)
    moving = {loop.body.arguments[0]}
    for op in loop.body.ops:
        if op.name in ("arith.addi", "arith.subi"):
            fixed = [value for value in op.operands if value not in moving]
            if len(fixed) == 1 and loop.body not in (fixed[0].owner, fixed[0].op and fixed[0].op.block):
                moving.add(op.result)
        elif op.name in ("memref.load", "memref.store", "vector.load", "vector.store") and moving & {*op.indices}:
            return True
    return _is_short(loop)
