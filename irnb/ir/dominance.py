"""Which blocks lie on every path to which others."""

from __future__ import annotations

from irnb.ir.ops import Block, Region


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each block that the entry reaches, those that it immediately dominates (Cooper, Harvey and Kennedy)."""
    order = _reverse_postorder(region.blocks[0])
    number = {block: i for i, block in enumerate(order)}
    # Latest first: the common dominator then climbs a long chain of early exits once, not once for each exit.
    predecessors: list[list[int]] = [[] for _ in order]
    for block in reversed(order):
        for successor in _successors(block):
            predecessors[number[successor]].append(number[block])
    parents, changed = {0: 0}, True
    while changed:
        changed = False
        for i in range(1, len(order)):
            common, *others = (other for other in predecessors[i] if other in parents)
            for other in others:
                while other != common:
                    other, common = (parents[other], common) if other > common else (other, parents[common])
            changed |= parents.get(i) != common
            parents[i] = common
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for block in region.blocks[1:]:
        if block in number:
            tree[order[parents[number[block]]]].append(block)
    return tree


def _successors(block: Block) -> tuple[Block, ...]:
    return block.last.successors if block.last else ()


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen, path = [], {entry}, [(entry, iter(_successors(entry)))]
    while path:
        if successor := next((other for other in path[-1][1] if other not in seen), None):
            seen.add(successor)
            path.append((successor, iter(_successors(successor))))
        else:
            order.append(path.pop()[0])
    return order[::-1]
