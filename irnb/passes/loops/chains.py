"""Two contractions in one dispatch, as in attention. A task takes some rows through both, and all between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import flow, structured
from irnb.ir import Block, Builder, Op, Value, byte_width
from irnb.ir.target import NEAR_CACHE_BYTES, SCRATCH_BYTES, host
from irnb.ir.types import static_product
from irnb.passes import loop_groups, one_pass
from irnb.passes.host import host_ops
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.winograd import Convolution
from irnb.rewrite import register_pass

_REGION = "flow.dispatch.region"
_FEWEST_ROWS, _MOST_ROWS = 48, 192  # of a task, which packs both right operands again


def chain_of(members: Sequence[Op]) -> list[PackedContraction] | None:
    """The two contractions, if the members are such a chain and it pays to run them as one."""
    ops = [op for op in members if structured.as_contraction(op)]
    if len(ops) != 2 or len(members) > loop_groups.MOST_MEMBERS or loop_groups.gathers_from_member(members):
        return None
    chain, shared = list(filter(None, map(PackedContraction.of, ops))), loop_groups.shared_loops(members)
    handed = loop_groups.bytes_per_point(members, shared)
    if len(chain) < 2 or ops[0] is not members[0] or handed is None or handed * _MOST_ROWS > 2 * SCRATCH_BYTES:
        return None
    for packed in chain:
        own = {*packed.columns, *packed.depth}
        loops, right = set(range(structured.loop_count(packed.op))) - own, packed.op.inputs[packed.right]
        if {loop[packed.op] for loop in shared} != loops or right.op in members or Convolution.prepared(packed.op):
            return None
        # A large right operand is better read once for many more rows.
        if not right.type.size or not _is_large(ops[0].result) or 4 * right.type.size > ops[0].type.size:
            return None
    rows = [{loop for loop in range(len(shared)) if shared[loop][each.op] in each.rows} for each in chain]
    return chain if rows[0] == rows[1] else None


def _is_large(value: Value) -> bool:
    return (value.type.size or 0) * byte_width(value.type) >= 2 * NEAR_CACHE_BYTES


def task_tile(first: PackedContraction) -> dict[int, int]:
    """As many rows as keep the first result in the nearest caches, and leave each thread several tasks."""
    shape = structured.loop_shape(first.op)
    length = static_product([shape[loop] for loop in first.columns]) or 1
    rows = min(
        NEAR_CACHE_BYTES // (3 * length * byte_width(first.op.type)),
        first.op.type.size // (length * 6 * host().threads),
    )
    return first.row_tile(min(max(rows, _FEWEST_ROWS), _MOST_ROWS), 6)  # the height of a register tile


@register_pass("irnb-chain-contractions")
def chain_contractions(root: Op) -> Counter[str]:
    """Merges two contractions, and any softmax between them, so that a large result of the first is never stored."""
    fired = Counter[str]()
    for first in [op for op in host_ops(root) if op.name == _REGION and any(map(_is_large, op.results))]:
        regions = [first]
        while first.block and len(regions) < 3 and (reader := _only_reader(regions[-1])):
            regions.append(reader)
            if _has_contraction(first) and _has_contraction(reader):
                fired["chained"] += _merge(regions)
                break
    return +fired


def _has_contraction(region: Op) -> bool:
    return any(map(structured.as_contraction, region.body.ops))


def _only_reader(region: Op) -> Op | None:
    readers = {user.ancestor_in(region.block) for value in region.results for user in value.uses}
    return reader if len(readers) == 1 and (reader := readers.pop()) and reader.name == _REGION else None


def _merge(regions: list[Op]) -> bool:
    """Tries it on copies, and says whether it kept them."""
    *_, last = regions
    build, body, mapping = Builder.before(last), Block(), dict[Value, Value]()
    for region in regions:
        mapping |= zip(region.results, build.inside(body).inline(region.body, [], mapping), strict=True)
    build.inside(body).op("flow.return", [[mapping[value] for value in last.results]], [])
    build.location = regions[0].location
    merged = build.op(_REGION, [last.operands], [value.type for value in last.results], [body])
    members = list(filter(one_pass.computes, body.ops))
    read_directly = all(
        user in members or user is body.terminator for op in members for x in op.results for user in x.uses
    )
    if not (read_directly and all(map(structured.is_structured, members)) and chain_of(members)):
        merged.erase()
        return False
    inside = {op.line for op in members}
    refusals = (text for region in regions for text in region.attributes.get(flow.REFUSED, ()))
    if kept := tuple(
        text for text in dict.fromkeys(refusals) if not any(f"(line {line}) is not" in text for line in inside)
    ):
        merged.attributes[flow.REFUSED] = kept
    for old, new in zip(last.results, merged.results, strict=True):
        new.name = old.name
    last.replace(merged.results)
    for region in reversed(regions[:-1]):
        region.erase()
    return True
