"""Rewrite rules, indexed by the op that they start from, and the driver that applies them until none fits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from irnb.ir import Block, Builder, Op, Value

# A rule gives the op's replacement, or True if it changed the op in place, or None and touches nothing.
# Ops that it built before giving up are removed for it.
Outcome = Value | Sequence[Value] | Op | bool
Rule = Callable[[Op, Builder], Outcome | None]
R = TypeVar("R", bound=Rule)

_MOST_REWRITES_PER_OP = 1000


class Patterns:
    """A set of rules. It starts with those of the sets that it is given."""

    def __init__(self, *included: Patterns) -> None:
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for other in included:
            for name, rules in other._rules.items():
                self._rules[name] += rules

    def on(self, *names: str) -> Callable[[R], R]:
        def register(rule: R) -> R:
            for name in names:
                self._rules[name].append(rule)
            return rule

        return register

    def apply(self, root: Op, *, tidy: bool = True) -> Counter[str]:
        """Rewrites, folds and drops dead ops inside `root` until nothing changes. Counts the rules that fired.

        Without `tidy`, only the rules and the removal of what they orphan happen, so a diff shows nothing else.
        """
        return _Driver(self._rules, root, tidy).run()


def erase_unused(ops: Sequence[Op], also: Collection[str] = ()) -> None:
    """Erases those of the ops, given in program order, that are pure or named in `also` and that nothing needs."""
    for op in reversed(ops):
        if op.block and _is_unused(op) and (op.name in also or op.is_pure):
            op.erase()


def _is_unused(op: Op) -> bool:
    for result in op.results:  # noqa: SIM110  (a generator would double the time)
        if result.uses:
            return False
    return True


class _Driver:
    def __init__(self, rules: dict[str, list[Rule]], root: Op, tidy: bool) -> None:
        self._rules = rules
        self._tidy = tidy
        self._root = root
        ops = root.walk()[:0:-1]
        self._pending = dict.fromkeys(
            ops if tidy else [op for op in ops if op.name in rules]
        )  # a stack without repeats
        self._later: dict[Op, None] = {}  # for when that is empty: ops whose users have changed
        self._budget = _MOST_REWRITES_PER_OP * (len(ops) + 1)
        self._constants: dict[tuple, Op] = {}
        self._last_constant: dict[Block, Op] = {}
        self._fired: Counter[str] = Counter()
        self._build = Builder(Block())  # moved to each op in turn

    def run(self) -> Counter[str]:
        pending, rules, tidy = self._pending, self._rules, self._tidy
        while pending or self._later:
            if not pending:
                pending.update(dict.fromkeys(reversed(self._later)))
                self._later.clear()
            op, _ = pending.popitem()
            if op.block is None:
                continue
            definition, results = op.definition, op.results
            if tidy and definition.pure and not (results and results[0].uses) and _is_unused(op) and op.is_pure:
                used = op.used_values()
                op.erase()
                self._release(used)
            elif definition.constant and tidy:
                self._hoist(op)
            elif op.name in rules or (tidy and definition.fold and definition.fold(op) is not None):
                self._rewrite(op)
        return self._fired

    def _release(self, values: list[Value]) -> None:
        """A value that lost a use may be dead, or may now fuse with its only user. What is dead goes at once."""
        for value in values:  # which grows meanwhile
            producer = value.op
            if producer is not None and producer.definition.pure and _is_unused(producer) and producer.is_pure:
                values += producer.used_values()
                producer.erase()
                continue
            if len(value.uses) == 1:
                self._pending.setdefault(next(iter(value.uses)))
            producer = value.owner.op if isinstance(value.owner, Block) else producer
            if producer is not None and producer is not self._root and producer not in self._pending:
                self._later[producer] = None

    def _hoist(self, op: Op) -> None:
        """Keeps one of each constant, at the top of its function."""
        inner, home = op, op.parent
        while home is not None and not (home.definition.isolated or home.is_opaque):
            inner, home = home, home.parent
        if home is None:
            inner = next(inner for inner in (op, *op.ancestors()) if inner.parent is self._root)
        block = inner.block.region.blocks[0]  # type: ignore[union-attr]
        key = (block, op.name, op.type, op.attributes.get("value"))
        first = self._constants.get(key)
        if first is None or first.block is None:
            self._constants[key] = op.detach()
            last = self._last_constant.get(block)
            block.insert(op, last.next if last and last.block else block.first)
            self._last_constant[block] = op
        elif first is not op:
            for user in op.result.uses:
                self._pending.setdefault(user)
            op.result.replace_uses(first.result)
            op.erase()

    def _rewrite(self, op: Op) -> None:
        build, operands = self._build, op.operands
        build.block, build.anchor, build.location = op.block, op, op.location  # type: ignore[assignment]
        if op.definition.fold and self._tidy and (folded := build.fold(op)) is not None:
            self._commit(op, operands, folded, "fold")
            return
        for rule in self._rules.get(op.name, ()):
            if (outcome := rule(op, build)) is not None:
                self._commit(op, operands, outcome, rule.__name__)
                return
            while build.created:
                build.created.pop().erase()

    def _commit(self, op: Op, operands: Sequence[Value], outcome: Outcome, rule: str) -> None:
        """Replaces an op, which had `operands` before the rule, and revisits whatever that may have affected."""
        self._fired[rule] += 1
        self._budget -= 1
        if self._budget < 0:
            raise op.error(f"the rule '{rule}' keeps firing: it and another rule undo each other")
        pending, created = self._pending, self._build.created
        for result in op.results:
            for user in result.uses:
                pending.setdefault(user)
        used = [*operands, *op.used_values()] if op.regions else list(operands)
        if outcome is not True:
            op.replace([outcome] if isinstance(outcome, Value) else getattr(outcome, "results", outcome))  # type: ignore[arg-type]
        self._release(used)
        for changed in (op, *reversed(created)):
            for inner in () if changed.block is None else reversed(changed.walk()) if changed.regions else (changed,):
                pending.pop(inner, None)
                pending[inner] = None
        created.clear()
