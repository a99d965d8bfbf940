"""Two contractions in one dispatch, as in attention. A task takes some rows through both, and all between them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from irnb.dialects import flow, structured
from irnb.ir import Block, Builder, Op, Value, static_bytes
from irnb.ir.target import NEAR_CACHE_BYTES, SCRATCH_BYTES, host
from irnb.passes import loop_groups, one_pass
from irnb.passes.host import host_ops
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.winograd import Convolution
from irnb.rewrite import register_pass

_REGION = "flow.dispatch.region"
_FEWEST_ROWS, _MOST_ROWS = 48, 192  # of a task, which packs both right operands again
_MOST_BYTES_PER_ROW = SCRATCH_BYTES // (2 * _FEWEST_ROWS)


class Chain(NamedTuple):
    contractions: list[PackedContraction]
    bytes_per_row: int  # of scratch, at most

    @staticmethod
    def of(members: Sequence[Op]) -> Chain | None:
        """None unless the members are such a chain, and it pays to run them as one."""
        ops = [op for op in members if structured.as_contraction(op)]
        if len(ops) != 2 or ops[0] is not members[0] or not _is_large(ops[0].result):
            return None
        if len(members) > loop_groups.MOST_MEMBERS or loop_groups.gathers_from_member(members):
            return None
        packed, shared = list(filter(None, map(PackedContraction.of, ops))), loop_groups.shared_loops(members)
        if len(packed) < 2 or not all(_shares_its_rows(each, shared) for each in packed):
            return None
        if any((loop[ops[0]] in packed[0].rows) != (loop[ops[1]] in packed[1].rows) for loop in shared):
            return None
        # Only a block's outermost row loop may fall short of its tile, so both must take their rows in one order.
        twins = {loop[ops[0]]: loop[ops[1]] for loop in shared}
        packed[1] = replace(packed[1], rows=[twins[loop] for loop in packed[0].rows])
        # A large right operand is better read once for many more rows.
        rights = [each.op.inputs[each.right] for each in packed]
        if any(value.op in members or 4 * (value.type.size or math.inf) > ops[0].type.size for value in rights):
            return None
        # A contraction's block may be transposed into another, and the last op writes straight to memory.
        held = [*ops, *(op for op in members if op in ops or op is not members[-1])]
        total = sum(static_bytes(value.type) or math.inf for op in held for value in op.results)
        share = total / math.prod(structured.loop_shape(ops[0])[loop[ops[0]]] or 1 for loop in shared)
        return Chain(packed, int(share)) if share <= _MOST_BYTES_PER_ROW else None

    def task_tile(self) -> dict[int, int]:
        """As many rows as stay in the nearest caches, and leave each thread several tasks."""
        first = self.contractions[0]
        shape = structured.loop_shape(first.op)
        count = math.prod(shape[loop] or 1 for loop in (*first.batch, *first.rows))
        rows = min(3 * NEAR_CACHE_BYTES // (2 * self.bytes_per_row), count // (6 * host().threads))
        return first.row_tile(min(max(rows, _FEWEST_ROWS), _MOST_ROWS), 6)  # the height of a register tile


def _is_large(value: Value) -> bool:
    return static_bytes(value.type) >= 2 * NEAR_CACHE_BYTES


def _shares_its_rows(packed: PackedContraction, shared: Sequence[SharedLoop]) -> bool:
    """Whether the shared loops are all but its columns and depth."""
    others = set(range(structured.loop_count(packed.op))) - {*packed.columns, *packed.depth}
    return {loop[packed.op] for loop in shared} == others and not Convolution.prepared(packed.op)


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
    if not (read_directly and all(map(structured.is_structured, members)) and Chain.of(members)):
        merged.erase()
        return False
    fused = [f"(line {op.line}) is not fused" for op in members]
    refusals = dict.fromkeys(text for region in regions for text in region.attributes.get(flow.REFUSED, ()))
    if kept := tuple(text for text in refusals if not any(part in text for part in fused)):
        merged.attributes[flow.REFUSED] = kept
    for old, new in zip(last.results, merged.results, strict=True):
        new.name = old.name
    last.replace(merged.results)
    for region in reversed(regions[:-1]):
        region.erase()
    return True
