"""Groups ops into dispatches. Groups are chosen before anything moves, and each refusal is recorded."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from irnb.dialects import flow, sizes, structured, tensor
from irnb.dialects.linalg_ext import Scatter
from irnb.dialects.orderings import TOPKS
from irnb.ir import Block, Builder, Op, TensorType, Value
from irnb.passes import loop_groups
from irnb.passes.host import SOLITARY, VIEWS, host_blocks, is_loose, is_prepared, updated_tensor
from irnb.rewrite import register_pass

_SCATTER = "iree_linalg_ext.scatter"
_WINDOWS = ("tensor.extract_slice", "tensor.pad")  # a kernel reads these in place


@dataclass(eq=False)
class _Group:
    members: list[Op]  # in program order; the dispatch will stand where the last one does
    refusals: list[str] = field(default_factory=list)


@register_pass("iree-dispatch-creation-form-dispatch-regions")
def form_dispatch_regions(root: Op) -> Counter[str]:
    """Groups ops that can share their outer loops into dispatch regions, each of which becomes one kernel."""
    fired: Counter[str] = Counter()
    blocks = host_blocks(root)
    for block in blocks:
        for group in _choose_groups(block):
            _form(group)
            fired.update(regions=1, fused=len(group.members) - 1, refused=len(group.refusals))
    fired["regions"] += _form_copies(blocks)
    return +fired


@register_pass("irnb-form-remaining-dispatches")
def form_remaining_dispatches(root: Op) -> Counter[str]:
    """Gives each op that is in no dispatch one of its own. There are some only if forming regions is off."""
    blocks = host_blocks(root)
    ops = [op for block in blocks for op in block.ops if _computes(op)]
    for op in ops:
        _form(_Group([op]))
    return +Counter(regions=len(ops) + _form_copies(blocks))


def _form_copies(blocks: list[Block]) -> int:
    """Fills, slices and pads were copied into their readers. Those still in use are needed as whole tensors."""
    count = 0
    for op in reversed([op for block in blocks for op in block.ops]):
        if not any(result.uses for result in op.results) and op.is_pure:
            op.erase()
        elif op.name in _WINDOWS or (op.name == "linalg.fill" and is_loose(op)):
            _form(_Group([op]))
            count += 1
    return count


def _computes(op: Op) -> bool:
    return (is_loose(op) and op.name != "linalg.fill") or updated_tensor(op) is not None or op.name in SOLITARY


def _choose_groups(block: Block) -> list[_Group]:
    position = {op: i for i, op in enumerate(block.ops)}
    group_of: dict[Op, _Group] = {}
    for op in filter(_computes, position):
        group = _Group([op])
        for value in op.used_values():
            producer = _producer(value)
            if producer is None or producer not in group_of or producer in group.members:
                continue
            other = group_of[producer]
            members = sorted([*other.members, *group.members], key=position.__getitem__)
            if reason := _refusal(value, op, members, position):
                group.refusals.append(f"{producer.name} (line {producer.line}) is not fused: {reason}")
            else:
                group = _Group(members, other.refusals + group.refusals)
        group_of.update(dict.fromkeys(group.members, group))
    return list(dict.fromkeys(group_of.values()))


def _producer(value: Value) -> Op | None:
    while view := value.defined_by(*VIEWS, *_WINDOWS):
        value = view.source
    return value.op


def _refusal(value: Value, consumer: Op, members: list[Op], position: dict[Op, int]) -> str | None:
    """Why the group that computes `value` should not join that of `consumer`. `members` are those of both."""
    if value.op not in members:
        return "a reshape or slice stands between them"
    if any(op.name in SOLITARY for op in members):
        return "a scan, a sort or a top-k is a dispatch of its own"
    if not all(map(structured.is_structured, members[:-1])):
        return "it updates a tensor in place, and nothing can follow that in its dispatch"
    for result in (result for op in members[:-1] for result in op.results):
        for user in result.uses:
            outer = user.ancestor_in(consumer.block)
            if outer is None or (outer not in members and position[outer] < position[consumer]):
                return f"{user.name} (line {user.line}) needs its result first"
    if structured.is_structured(consumer):
        return loop_groups.refusal(members)
    if any(result is updated_tensor(consumer) for op in members for result in op.results):
        return "its result is the tensor to be updated, which must be complete first"
    if value.uses != {consumer: 1}:
        return "other ops read its result too"
    if consumer.name == _SCATTER:
        is_index = value is Scatter.of(consumer).indices and len(members) == 2 and len(members[0].results) == 1
        return None if is_index and structured.is_elementwise(value.op) else "a scatter computes only its own indices"
    return None


def _is_strided_view(value: Value) -> bool:
    """Whether it is a slice or a pad, or a reshape of one that a kernel can still address with strides."""
    while op := value.defined_by("tensor.cast", *tensor.RESHAPES):
        groups = op.reassociation if op.name == "tensor.collapse_shape" else ()
        if any(sum(op.source.type.shape[dim] != 1 for dim in group) > 1 for group in groups):
            return False
        value = op.source
    return value.defined_by(*_WINDOWS) is not None


def _is_padded(value: Value) -> bool:
    while (op := value.defined_by(*VIEWS, *_WINDOWS)) and op.name != "tensor.pad":
        value = op.source
    return op is not None


def _is_free(value: Value, user: Op) -> bool:
    """Whether a value costs nothing to have again inside the dispatch of its user."""
    if value is updated_tensor(user):
        return False  # it is updated in place, so it needs storage
    if user.name in (*SOLITARY, _SCATTER) and _is_padded(value):
        return False
    return bool(
        value.defined_by("tensor.empty", "linalg.fill")
        or is_prepared(value.op)
        or (value.dense and value.dense.is_splat)
        or _is_strided_view(value)
    )


def _form(group: _Group) -> None:
    members, body = group.members, Block()
    build = Builder.before(members[-1])
    build.location = next((op for op in members if op.name != "linalg.generic"), members[0]).location
    inside = set(members)
    results = [value for op in members for value in op.results if any(user not in inside for user in value.uses)]
    if members[0].name in TOPKS:  # it works in its results
        results = members[0].results
    dims = sizes.dynamic_sizes_of(build, *results)
    region = build.op("flow.dispatch.region", [dims], [value.type for value in results], [body])
    if group.refusals:
        region.attributes[flow.REFUSED] = tuple(dict.fromkeys(group.refusals))
    for old, new in zip(results, region.results, strict=True):
        old.replace_uses(new, [user for user in old.uses if user not in inside])
        new.name = old.name
    copies: dict[Value, Value] = {}
    for op in members:
        _move_in(op, body, inside, copies)
    build.inside(body).op("flow.return", [results], [])


def _move_in(member: Op, body: Block, members: set[Op], copies: dict[Value, Value]) -> None:
    """Puts an op at the end of a dispatch, after copies of the free values that it needs, and of theirs."""
    pending = [(member.detach(), iter(member.used_values()))]
    while pending:
        op, values = pending[-1]
        for value in values:
            if value.op is None or value.op in members or type(value.type) is not TensorType or not _is_free(value, op):
                continue
            is_new = value not in copies
            if is_new:
                copy = value.op.clone()
                copies[value] = copy.results[value.index]
                pending.append((copy, iter(copy.used_values())))
            value.replace_uses(copies[value], op.walk())
            if is_new:
                break
        else:
            body.insert(pending.pop()[0])
