"""Ops that lay a tensor out in tiles: linalg's pack and unpack, and IREE's Winograd transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irnb.dialects import sizes
from irnb.dialects.directives import Size, mixed
from irnb.dialects.linalg import RESULTS
from irnb.dialects.linalg_ext import declare, on_tensors
from irnb.ir import Builder, FloatType, Op, TensorType, Value, define

PACKS = ("linalg.pack", "linalg.unpack")
WINOGRADS = tuple(f"iree_linalg_ext.winograd.{name}_transform" for name in ("input", "filter", "output"))


class Packing(NamedTuple):
    """Splitting each tiled dim of `plain` in two, by `groups`, and then transposing by `order` gives `packed`."""

    plain: Value
    packed: Value
    groups: list[list[int]]
    order: list[int]
    tiles: list[Size]

    @staticmethod
    def of(op: Op) -> Packing:
        plain, packed = (op.source, op.dest) if op.name == "linalg.pack" else (op.dest, op.source)
        groups: list[list[int]] = []
        for dim in range(plain.type.rank):
            first = groups[-1][-1] + 1 if groups else 0
            groups.append([first, first + 1] if dim in op.inner_dims_pos else [first])
        order = [groups[dim][0] for dim in op.attributes.get("outer_dims_perm") or range(plain.type.rank)]
        order += [groups[dim][1] for dim in op.inner_dims_pos]
        return Packing(plain, packed, groups, order, mixed(op, "inner_tiles"))

    @property
    def inverse_order(self) -> list[int]:
        return [self.order.index(dim) for dim in range(len(self.order))]


@on_tensors
def _packing_obstacle(op: Op) -> bool:
    plain, packed, _, order, tiles = Packing.of(op)
    padding = op.padding_value if op.name == "linalg.pack" else None
    return (
        sorted(order) == list(range(packed.type.rank))
        and len(order) == plain.type.rank + len(tiles)
        and packed.type.admits([None] * plain.type.rank + list(sizes.as_shape(tiles)))
        and {packed.type.element, padding.type if padding else plain.type.element} == {plain.type.element}
    )


def _upgrade_packing(op: Op, build: Builder) -> None:
    if not op.attributes.get("outer_dims_perm", True):
        del op.attributes["outer_dims_perm"]


_TILING = (
    "{{ outer_dims_perm = $outer_dims_perm:ints}} inner_dims_pos = $inner_dims_pos:ints"
    " inner_tiles = &mixed(%inner_tiles*, $static_inner_tiles) into %dest&attrs : "
)
for _name, _head in (
    ("pack", " %source{{ padding_value(%padding_value? : &type(padding_value))}}"),
    ("unpack", " %source"),
):
    define(
        f"linalg.{_name}",
        f"{_head}{_TILING}&type(source) -> &type(dest)",
        f"&attrs{_head}{_TILING}&type(source) -> &type(dest)",
        f"&attrs{_head}{_TILING}(&type(source) &type(dest)){RESULTS}",
        formerly=f"tensor.{_name} iree_linalg_ext.{_name}",
        operands=f"%source %dest {'%padding_value?' * (_name == 'pack')} %inner_tiles*",
        pure=True,
        infer=lambda op: [op.dest.type] if isinstance(op.dest.type, TensorType) else [],
        upgrade=_upgrade_packing,
        display_only=_packing_obstacle,
    )
    sizes.SIZE_RULES[f"linalg.{_name}"] = sizes.same_as("dest")


def winograd_matrices(points: Sequence[float], kernel_size: int) -> list[np.ndarray]:
    """The input, filter and output transforms that interpolate at some points, the first 0, and at infinity."""
    size = len(points) + 1
    others = [[other for other in points if other != point] for point in points]
    inputs = np.array([np.pad(np.poly(roots)[::-1], (0, size - len(roots) - 1)) for roots in (*others, points)])
    filters, outputs = (
        np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])
        for count in (kernel_size, size - kernel_size + 1)
    )
    filters[:-1] /= np.array([np.prod(np.subtract(*pair)) for pair in zip(points, others, strict=True)])[:, None]
    sign = np.sign(filters[0, 0])  # by custom the first rows start with a positive number
    inputs[0], filters[0] = inputs[0] * sign + 0, filters[0] * sign + 0
    return [inputs, filters, outputs.T]


def winograd_matrix(op: Op) -> np.ndarray:
    """The op takes each tile X to M X M^T."""
    return winograd_matrices([0, 1, -1, 2, -2, 0.5, -0.5], 3)[WINOGRADS.index(op.name)]


def channels_last(op: Op) -> list[int]:
    """The order that takes a transform's image to NHWC, or its filter to HWCF."""
    if op.name == WINOGRADS[1]:
        return {(0, 1): [0, 1, 2, 3], (2, 3): [2, 3, 1, 0]}[tuple(op.kernel_dimensions)]
    return {(1, 2): [0, 1, 2, 3], (2, 3): [0, 2, 3, 1]}[tuple(op.image_dimensions)]


@on_tensors
def _winograd_obstacle(op: Op) -> bool:
    """IREE has transforms only for 6x6 tiles and 3x3 filters."""
    plain, tiled = [value.type for value in op.operands][:: -1 if op.name == WINOGRADS[2] else 1]
    return (
        (op.output_tile_size, op.kernel_size, *op.attributes.get("input_tile_dimensions", (0, 1))) == (6, 3, 0, 1)
        and plain.rank == len(channels_last(op))
        and tiled.admits([8, 8] + [None] * (2 if op.name == WINOGRADS[1] else 4))
        and all(isinstance(type.element, FloatType) for type in (plain, tiled))
    )


for _name, _dimensions in zip(WINOGRADS, ("image", "kernel", "image"), strict=True):
    declare(
        _name,
        "&attrs output_tile_size($output_tile_size:int) kernel_size($kernel_size:int)"
        f" {_dimensions}_dimensions(${_dimensions}_dimensions:ints)"
        "{{ input_tile_dimensions($input_tile_dimensions:ints)}}",
        _winograd_obstacle,
    )
