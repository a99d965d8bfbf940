"""Dispatches that another compiler formed, and that cannot become one kernel as they stand."""

from __future__ import annotations

from collections import Counter
from itertools import count

from irnb.dialects import cf, flow, sizes, tensor
from irnb.ir import Block, Builder, FunctionType, Op, SymbolRef, SymbolTable, TensorType, Value, symbols
from irnb.passes import generalize
from irnb.passes.aggregates import outputs
from irnb.passes.host import enclosing_function, host_ops, updated_tensor
from irnb.passes.one_pass import is_one_kernel
from irnb.passes.outline import make_executable, outline_dispatch_regions, summary
from irnb.rewrite import Patterns, register_pass

_in_place = Patterns(generalize.softmax, outputs.splitting)  # what these leave can still be one kernel


@register_pass("irnb-open-dispatches", whole_module=True)
def open_dispatches(module: Op) -> Counter[str]:
    """Turns each dispatch that cannot run in one pass over its tiles into a function, to be split into several."""
    fired, taken = Counter[str](), set(symbols(module))
    for op in host_ops(module):
        if op.name == "flow.dispatch.workgroups":
            _outline(op, taken)
            fired["outlined"] += 1
        elif op.name == "flow.dispatch.region" and any(map(_is_inner_update, op.body.ops)):
            op.replace(Builder.before(op).inline(op.body, []))
            fired["opened"] += 1
    if regions := outline_dispatch_regions(module).total():
        fired["outlined"] += regions
        taken |= set(symbols(module))
    table, bodies, opened = SymbolTable(), dict[Op, Block | None](), dict[Op, Op]()
    for dispatch in [op for op in host_ops(module) if op.name == "flow.dispatch"]:
        function = flow.dispatched_function(dispatch, table)
        with dispatch.reading():
            if function not in bodies:
                fired += _in_place.apply(function, tidy=False)
                is_one = is_one_kernel(function)
                bodies[function] = body = None if is_one and _is_static(function) else _on_tensors(function, dispatch)
                if body and not is_one:
                    opened[function] = _function(function, body, taken)
            if function in opened:
                _call(dispatch, opened[function])
                fired["opened"] += 1
            elif body := bodies[function]:
                _rehearse(dispatch, body)
    for executable in set(map(_executable_of, opened)):
        if all(op in opened for op in executable.walk() if op.name == "func.func"):
            executable.erase()
    return fired


def _is_inner_update(op: Op) -> bool:
    """Whether an op of a region updates a tensor in a way that no tied result can express."""
    dest, block = updated_tensor(op), op.block
    if dest is None or block is None:
        return False
    return (dest.op is not None and dest.op.block is block) or op.result.uses != {block.terminator: 1}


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


def _is_static(function: Op) -> bool:
    """Whether its types leave nothing about its sizes to check."""
    ops = function.body.ops
    types = (value.type for op in ops for value in (*op.operands, *op.results) if isinstance(value.type, TensorType))
    slices = (op for op in ops if "static_offsets" in op.attributes)
    return all(type.size is not None for type in types) and all(
        op.name in (flow.LOAD, flow.STORE) and flow.accesses_whole(op) for op in slices
    )


def _on_tensors(function: Op, dispatch: Op) -> Block:
    """A body that does the same. It takes a tensor for each binding, and gives those of the results."""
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
            tensor.verify_slice(old, (source := values[bindings[old.source]]).type, old.type)
            if not flow.accesses_whole(old):
                source = tensor.slice_op(
                    build, "tensor.extract_slice", [source], [op.type], *tensor.slice_of(op)
                ).result
            values[old.result] = tensor.cast(build, source, op.type)
        elif op.name == flow.STORE:
            binding, value = bindings[old.target], op.value
            tensor.verify_slice(old, values[binding].type, value.type)
            if flow.accesses_whole(old):
                for new, room in zip(*(sizes.sizes_of(build, x) for x in (value, values[binding])), strict=True):
                    cf.check(
                        build,
                        sizes.compare(build, "eq", new, room),
                        f"{op.name}: {old.value} is not the size of {old.target}",
                    )
            else:
                value = tensor.insert_slice(build, value, values[binding], *tensor.slice_of(op))
            values[binding] = value
        else:
            continue
        op.erase()
    untied = iter(function.body.arguments[len(dispatch.arguments) :])
    ties = flow.tied_operands(dispatch)
    results = [values[next(untied) if tied is None else function.body.arguments[tied]] for tied in ties]
    build.op("func.return", [results], [])
    return body


def _function(function: Op, body: Block, taken: set[str]) -> Op:
    name = function.sym_name if function.sym_name not in taken else _fresh(function.sym_name, taken)
    taken.add(name)
    type = FunctionType(*([value.type for value in values] for values in (body.arguments, body.terminator.operands)))
    outside = Builder.before(_executable_of(function))
    return outside.op("func.func", [], [], [body], sym_name=name, function_type=type, sym_visibility="private")


def _converted(dispatch: Op, value: Value, type: TensorType, like: Value) -> Value:
    build = Builder.before(dispatch)
    if value.type is type:
        return value
    if value.type.element is type.element and type.admits(value.type.shape):
        return tensor.cast(build, value, type)
    if like is value and type.size is None:
        raise dispatch.error(f"irnb cannot pass {value}, a {value.type}, as a {type}")
    dims = sizes.dynamic_sizes_of(build, value), [] if like is value else sizes.dynamic_sizes_of(build, like)
    return build.value("flow.tensor.bitcast", value, *dims, type=type)


def _arguments(dispatch: Op, body: Block) -> list[Value]:
    pairs = zip(dispatch.results, flow.tied_operands(dispatch), strict=True)
    given = [
        *dispatch.arguments,
        *(tensor.empty_like(Builder.before(dispatch), x) for x, tied in pairs if tied is None),
    ]
    return [_converted(dispatch, value, own.type, value) for value, own in zip(given, body.arguments, strict=True)]


def _call(dispatch: Op, callee: Op) -> None:
    arguments, types = _arguments(dispatch, callee.body), [value.type for value in callee.body.terminator.operands]
    call = Builder.before(dispatch).op("func.call", [arguments], types, callee=SymbolRef((callee.sym_name,)))
    pairs = zip(call.results, dispatch.results, strict=True)
    dispatch.replace([_converted(dispatch, new, old.type, old) for new, old in pairs])


def _rehearse(dispatch: Op, body: Block) -> None:
    """Kernels trust their sizes. A copy of the ops on the host gets them checked, and is then dropped as unused."""
    arguments, build = _arguments(dispatch, body), Builder.before(dispatch)
    build.inline(body, arguments)
    for inner in [inner for op in build.created for inner in op.walk()[1:] if inner.name == "cf.assert"]:
        inner.erase()
