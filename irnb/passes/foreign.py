"""Dispatches that another compiler formed, and that cannot become one kernel as they stand."""

from __future__ import annotations

from collections import Counter
from itertools import count

from irnb.dialects import flow, sizes, structured, tensor
from irnb.dialects.linalg_ext import WITH_BODIES
from irnb.ir import Block, Builder, FunctionType, Op, SymbolRef, SymbolTable, TensorType, Value, symbols
from irnb.ir.target import SCRATCH_BYTES
from irnb.passes import generalize, loop_groups, one_pass
from irnb.passes.aggregates import outputs
from irnb.passes.host import SOLITARY, enclosing_function, host_ops, is_prepared
from irnb.passes.outline import make_executable, summary
from irnb.rewrite import Patterns, register_pass

_LAID_OUT = (flow.LOAD, flow.STORE, "tensor.empty", "tensor.cast", "tensor.dim", "arith.constant")
_LAID_OUT += (*tensor.RESHAPES, "tensor.extract_slice", "tensor.insert_slice", "linalg.fill")  # type: ignore[assignment]

_in_place = Patterns(generalize.softmax, outputs.splitting)  # what these leave can still be one kernel


@register_pass("irnb-open-dispatches", whole_module=True)
def open_dispatches(module: Op) -> Counter[str]:
    """Turns each dispatch that cannot run in one pass over its tiles into a function, to be split into several."""
    fired, taken = Counter[str](), set(symbols(module))
    for op in host_ops(module):
        if op.name == "flow.dispatch.workgroups":
            _outline(op, taken)
            fired["outlined"] += 1
    table, opened = SymbolTable(), dict[Op, Op | None]()
    for dispatch in [op for op in host_ops(module) if op.name == "flow.dispatch"]:
        function = flow.dispatched_function(dispatch, table)
        if function not in opened:
            fired += _in_place.apply(function, tidy=False)
            opened[function] = None if _is_one_kernel(function) else _open(function, dispatch, taken)
        if callee := opened[function]:
            _call(dispatch, callee)
            fired["opened"] += 1
    for executable in {_executable_of(function) for function, callee in opened.items() if callee}:
        if all(opened.get(op) for op in executable.walk() if op.name == "func.func"):
            executable.erase()
    return fired


def _fresh(stem: str, taken: set[str]) -> str:
    name = next(name for number in count() if (name := f"{stem}_{number}") not in taken)
    taken.add(name)
    return name


def _executable_of(function: Op) -> Op:
    return next(outer for outer in function.ancestors() if outer.name == "flow.executable")


def _outline(op: Op, taken: set[str]) -> None:
    function, body = enclosing_function(op), op.regions[0].clone({}).blocks[0]
    name = _fresh(f"{function.attributes.get('sym_name', '_initializer')}_dispatch", taken)
    Builder.before(body.terminator).op("func.return", [], [])
    body.terminator.erase()
    entry = f"{name}_{summary(body)}"
    make_executable(Builder.before(function), name, entry, body)
    groups, types = [(), op.arguments, op.argument_dims, op.result_dims], [value.type for value in op.results]
    attributes = dict(op.attributes, entry_points=(SymbolRef((name, entry)),))
    op.replace(Builder.before(op).op("flow.dispatch", groups, types, **attributes).results)


def _is_laid_out(op: Op) -> bool:
    if op.name == "tensor.pad":
        return bool(tensor.uniform_padding(op)) and not any(user.name in WITH_BODIES for user in op.result.uses)
    return op.name in _LAID_OUT or is_prepared(op)


def _is_one_kernel(function: Op) -> bool:
    ops = [op for op in function.body.ops if any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))]
    members = list(filter(one_pass.computes, ops))
    if one_pass.obstacle(members) or any(op not in members and not _is_laid_out(op) for op in ops):
        return False
    if not all(map(structured.has_plain_outputs, filter(structured.is_structured, members))):
        return False
    if len(members) < 2 or not all(map(structured.is_structured, members)):
        stored = (user for op in members if op.name in SOLITARY for value in op.results for user in value.uses)
        return all(flow.accesses_whole(store) for store in stored)
    handed = loop_groups.bytes_per_point(members, loop_groups.shared_loops(members))
    return handed is not None and handed <= SCRATCH_BYTES


def _open(function: Op, dispatch: Op, taken: set[str]) -> Op:
    """A function on tensors that does the same. It takes a tensor for each binding, and gives those of the results."""
    types = [(flow.binding_of(value.type) or (None, value.type))[1] for value in function.body.arguments]
    body = Block(types)
    build, values = (
        Builder.before(function).inside(body),
        dict(zip(function.body.arguments, body.arguments, strict=True)),
    )
    bindings = {argument: argument for argument in function.body.arguments}
    for old in function.body.ops[:-1]:
        build.location = old.location
        op = build.insert(old.clone(values))
        if op.name in ("flow.dispatch.tie_shape", "iree_tensor_ext.dispatch.workload.ordinal"):
            bindings[old.result], values[old.result] = bindings.get(old.source, old.source), op.source
        elif op.name == flow.LOAD:
            source = values[bindings[old.source]]
            if not flow.accesses_whole(old):
                source = tensor.slice_op(
                    build, "tensor.extract_slice", [source], [op.type], *tensor.slice_of(op)
                ).result
            values[old.result] = tensor.cast(build, source, op.type)
        elif op.name == flow.STORE:
            binding, value = bindings[old.target], op.value
            if not flow.accesses_whole(old):
                value = tensor.insert_slice(build, value, values[binding], *tensor.slice_of(op))
            values[binding] = value
        else:
            continue
        op.erase()
    untied = iter(function.body.arguments[len(dispatch.arguments) :])
    ties = flow.tied_operands(dispatch)
    results = [values[next(untied) if tied is None else function.body.arguments[tied]] for tied in ties]
    build.op("func.return", [results], [])
    name = function.sym_name if function.sym_name not in taken else _fresh(function.sym_name, taken)
    taken.add(name)
    type = FunctionType(types, [value.type for value in results])
    outside = Builder.before(_executable_of(function))
    return outside.op("func.func", [], [], [body], sym_name=name, function_type=type, sym_visibility="private")


def _call(dispatch: Op, callee: Op) -> None:
    build, ties = Builder.before(dispatch), flow.tied_operands(dispatch)
    blank = [
        tensor.empty_like(build, value) for value, tied in zip(dispatch.results, ties, strict=True) if tied is None
    ]

    def converted(value: Value, type: TensorType, like: Value) -> Value:
        if value.type is type:
            return value
        if value.type.element is type.element and type.admits(value.type.shape):
            return tensor.cast(build, value, type)
        if like is value and type.size is None:
            raise dispatch.error(f"irnb cannot pass {value}, a {value.type}, as a {type}")
        dims = sizes.dynamic_sizes_of(build, value), [] if like is value else sizes.dynamic_sizes_of(build, like)
        return build.value("flow.tensor.bitcast", value, *dims, type=type)

    pairs = zip((*dispatch.arguments, *blank), callee.body.arguments, strict=True)
    arguments = [converted(value, argument.type, value) for value, argument in pairs]
    types = [value.type for value in callee.body.terminator.operands]
    call = build.op("func.call", [arguments], types, callee=SymbolRef((callee.sym_name,)))
    dispatch.replace([converted(new, old.type, old) for new, old in zip(call.results, dispatch.results, strict=True)])
