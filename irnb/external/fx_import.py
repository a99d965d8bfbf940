"""Turns an FX graph into the torch dialect with torch-mlir's importer, extended by what that lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter, GraphNodeImporter

# Python's operators on symbolic numbers, where torch-mlir has no op for them or one that rounds differently.
# `{}` is the widest of the operands' types.
_SCALAR_OPS = {
    "abs": "prim.abs.Scalar",
    "and_": "aten.__and__.{}",
    "ceil": "aten.ceil.float",
    "floor": "aten.floor.float",
    "mod": "aten.remainder.{}",
    "or_": "aten.__or__.{}",
    "pow": "aten.pow.float",
    "sym_float": "aten.Float.Scalar",
    "sym_max": "prim.max.{}",
    "sym_min": "prim.min.{}",
    "sym_not": "aten.__not__",
    "_sym_sqrt": "aten.sqrt.float",
    "trunc": "aten.Int.Scalar",
}


def as_mlir(graph: torch.fx.GraphModule) -> str:
    """`@main` takes every placeholder as an argument, so no weight passes through the text."""
    context = ir.Context()
    torch_dialect.register_dialect(context)
    importer = FxImporter(context=context, graph_node_importer_cls=_Importer)
    importer.import_graph_module(graph)
    return str(importer.module)


class _Importer(GraphNodeImporter):
    def import_nodes(self, nodes: Any, **options: Any) -> None:
        super().import_nodes((node for node in nodes if not self._import_scalar_op(node)), **options)

    def _import_scalar_op(self, node: torch.fx.Node) -> bool:
        if (name := _SCALAR_OPS.get(getattr(node.target, "__name__", ""))) is None:
            return False
        with ir.Location.unknown(self._c):
            operands = self._values(node.args)
            kinds = {str(operand.type).removeprefix("!torch.") for operand in operands}
            name = name.format(next((kind for kind in ("float", "int") if kind in kinds), "bool"))
            operation = ir.Operation.create(
                "torch.operator",
                [self._cc.node_val_to_type(node)],
                operands,
                {"name": ir.StringAttr.get(f"torch.{name}")},
            )
        self.bind_node_value(node, operation.result)
        return True

    def _import_hop_cond(self, location: ir.Location, node: torch.fx.Node, hop: Any) -> None:
        predicate, *branches, operands = node.args
        with location:
            values, types = self._values(operands), self._result_types(node)
            choice = ir.Operation.create("torch.prim.If", types, [self._truth(*self._values([predicate]))], regions=2)
            for region, branch in zip(choice.regions, branches, strict=True):
                with ir.InsertionPoint(ir.Block.create_at_start(region)):
                    results = self._call(branch, values)
                    ir.Operation.create("torch.prim.If.yield", [], list(map(self._cast, results, types)))
        self._bind_results(node, choice)

    def _import_hop_while_loop(self, location: ir.Location, node: torch.fx.Node, hop: Any) -> None:
        """torch-mlir's own fails on a loop that reads a weight, or that carries only one value."""
        test, body, *groups = node.args
        with location:
            (carried, fixed), types = map(self._values, groups), self._result_types(node)
            limit = self._values([torch.iinfo(torch.int64).max])
            first = self._truth(*self._call(test, carried + fixed))
            loop = ir.Operation.create("torch.prim.Loop", types, [*limit, first, *carried], regions=1)
            block = ir.Block.create_at_start(loop.regions[0], [self._cc.torch_int_type, *types])
            with ir.InsertionPoint(block):
                updated = self._call(body, list(block.arguments)[1:] + fixed)
                again = self._truth(*self._call(test, updated + fixed))
                ir.Operation.create("torch.prim.Loop.condition", [], [again, *updated])
        self._bind_results(node, loop)

    def _values(self, arguments: Any) -> list[ir.Value]:
        return [self._import_argument(ir.Location.current, argument) for argument in arguments]

    def _result_types(self, node: torch.fx.Node) -> list[ir.Type]:
        return [self._cc.value_info_to_type(value) for value in node.meta["val"]]

    def _bind_results(self, node: torch.fx.Node, operation: ir.Operation) -> None:
        self._multi_result_nodes.add(node)
        for position, result in enumerate(operation.results):
            self.bind_node_value(node, result, position)

    def _truth(self, value: ir.Value) -> ir.Value:
        if value.type == self._cc.torch_bool_type:
            return value
        return ir.Operation.create("torch.aten.Bool.Tensor", [self._cc.torch_bool_type], [value]).result

    def _cast(self, value: ir.Value, type: ir.Type) -> ir.Value:
        if value.type == type:
            return value
        return ir.Operation.create("torch.tensor_static_info_cast", [type], [value]).result

    def _call(self, callee: Any, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        name = self.fx_importer._graph_module_to_func_name[id(getattr(callee.graph.owning_module, callee.target))]
        type = self.fx_importer.symbol_table[name].type
        operands = list(map(self._cast, arguments, type.inputs))
        attributes = {"callee": ir.FlatSymbolRefAttr.get(name)}
        return list(ir.Operation.create("func.call", type.results, operands, attributes).results)
