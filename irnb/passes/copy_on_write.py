"""Inserts the copies that let every update happen in place without anyone noticing."""

from __future__ import annotations

from collections import Counter

from irnb.dialects import flow, sizes
from irnb.dialects.func import RETURNS
from irnb.dialects.util import STORES
from irnb.ir import Builder, Op, TensorType, Value
from irnb.passes.host import VIEWS, aliases_of, behind_views, host_blocks
from irnb.rewrite import register_pass

_FRESH = ("flow.dispatch", "flow.tensor.clone", "tensor.empty")
_IN_BUFFERS = ("hal.tensor.import", "hal.tensor.alias")  # their result is in a caller's buffer
_READERS = ("flow.dispatch", "flow.tensor.clone", "tensor.extract")  # they keep no reference to what they read


@register_pass("iree-stream-materialize-copy-on-write")
def materialize_copy_on_write(root: Op) -> Counter[str]:
    """Copies a tensor before an in-place update if it is still needed, and a result if it is not the call's own."""
    fired: Counter[str] = Counter()
    carried: set[Value] = set()  # a loop's own tensors, which it may update from one iteration to the next
    for block in host_blocks(root):
        position = {op: i for i, op in enumerate(block.ops)}
        given_away: set[Value] = set()
        for op in position:
            if op.name in _IN_BUFFERS and op.result.uses and _is_overwritten_while_live(op, position):
                users = list(op.result.uses)
                op.result.replace_uses(_copy(Builder.after(op), op.result), users)
                fired["aliased argument"] += 1
        for op in position:
            operands = list(op.operands)
            if op.name == "flow.dispatch":
                for tied in flow.tied_operands(op):
                    if tied is not None:
                        i = len(op.workload) + tied
                        is_safe = _can_overwrite(operands[i], op, position, carried)
                        operands[i] = operands[i] if is_safe else _copy(Builder.before(op), operands[i])
                        fired["in place" if is_safe else "copied"] += 1
            elif op.name == "scf.for":
                for i, argument in enumerate(op.body.arguments[1:], len(operands) - len(op.inits)):
                    if _is_handed_on(argument, op.body.terminator):
                        operands[i] = _copy(Builder.before(op), operands[i])
                        carried.add(argument)
            elif op.name in (*RETURNS, *STORES, "hal.tensor.export"):
                for i, value in enumerate(operands):
                    if isinstance(value.type, TensorType) and not _is_own(value, given_away):
                        operands[i] = _copy(Builder.before(op), value)
                        fired["result copied"] += 1
            op.set_operands(operands)
    return fired


def _copy(build: Builder, value: Value) -> Value:
    if empty := value.defined_by("tensor.empty"):
        return build.insert(empty.clone()).result
    return build.value("flow.tensor.clone", value, sizes.dynamic_sizes_of(build, value))


def _users(value: Value) -> list[Op]:
    """The ops that use a value's elements, directly or through views, once for each use."""
    users = []
    for user, count in value.uses.items():
        users += _users(user.result) if user.name in VIEWS else [] if user.name == "tensor.dim" else [user] * count
    return users


def _storage(value: Value) -> Value:
    """The tensor that first occupied the storage that `value` is in."""
    while dispatch := (value := behind_views(value)).defined_by("flow.dispatch"):
        if (tied := flow.tied_operands(dispatch)[value.index]) is None:
            break
        value = dispatch.arguments[tied]
    return value


def _is_handed_on(argument: Value, end: Op) -> bool:
    """Whether a loop gives its next iteration an update of a carried tensor, and nothing else keeps hold of that."""
    yielded = end.operands[argument.index - 1]
    if yielded is argument or _storage(yielded) is not argument:
        return False
    return [user for user in _users(behind_views(yielded)) if user.name not in _READERS] == [end]


def _is_overwritten_while_live(op: Op, position: dict[Op, int]) -> bool:
    if op.name == "hal.tensor.alias":
        others = [user for user in op.storage.uses if user.name == op.name and user is not op]
        return any(position.get(other, len(position)) > position[op] for other in others)
    aliases = aliases_of(op)
    if not aliases:
        return False
    if len(aliases) > 1 or sum(user.name == op.name for user in op.source.uses) > 1:
        return True
    write = position.get(aliases[0], -1)
    return any(user.name not in _READERS or position.get(user, write) >= write for user in _users(op.result))


def _can_overwrite(value: Value, writer: Op, position: dict[Op, int], carried: set[Value]) -> bool:
    base = behind_views(value)
    home = base.owner if base in carried else base.op and base.op.block
    if home is not writer.block:  # in a loop, the next iteration would see the change
        return False
    if imported := base.defined_by("hal.tensor.import"):
        if not any(_storage(alias.source) is base for alias in aliases_of(imported)):
            return False
    elif base not in carried and not base.defined_by(*_FRESH):
        return False
    others = _users(base)
    others.remove(writer)
    return all(user.name in _READERS and _comes_before(user, writer, position) for user in others)


def _comes_before(op: Op, other: Op, position: dict[Op, int]) -> bool:
    while op not in position and op.block is other.block and op.next:  # a copy that this pass has just made
        op = op.next
    return position.get(op, position[other]) < position[other]


def _is_own(value: Value, given_away: set[Value]) -> bool:
    """Whether a value can leave the function as it is: nothing else holds its storage, or the IR aliases it."""
    storage = _storage(value)
    if storage.defined_by("hal.tensor.alias"):
        return True
    while view := storage.defined_by("bufferization.to_tensor", "memref.reinterpret_cast"):
        storage = view.source
    is_own = storage.defined_by(*_FRESH, "memref.alloc") is not None and storage not in given_away
    given_away.add(storage)
    return is_own
