"""Gives every tensor on the host a buffer, and turns executables into functions on buffers."""

from __future__ import annotations

from collections import Counter

from irnb.dialects import flow, memref, sizes, tensor
from irnb.dialects.func import KERNEL
from irnb.dialects.orderings import SORTS
from irnb.ir import UNIT, Builder, FunctionType, MemRefType, Op, SymbolRef, SymbolTable, TensorType, Type, Value
from irnb.passes import canonicalize
from irnb.passes.host import VIEWS, aliases_of, host_ops
from irnb.rewrite import erase_unused, register_pass


@register_pass("irnb-bufferize", whole_module=True)
def bufferize(module: Op) -> Counter[str]:
    """Allocates a buffer for each dispatch result. Reshapes become views, and executables become functions."""
    table, fired, ops = SymbolTable(), Counter[str](), host_ops(module)
    kernels = {op: flow.dispatched_function(op, table) for op in ops if op.name == "flow.dispatch"}
    constants = {function: _make_kernel(function) for function in dict.fromkeys(kernels.values())}
    for op in ops:
        if op.name == "util.optimization_barrier":  # it has done its work
            op.replace(op.operands)
            continue
        build = Builder.before(op)
        buffers = _call(op, build, kernels[op], constants[kernels[op]]) if op in kernels else _convert(op, build)
        if buffers is not None:
            op.replace([_to_tensor(build, buffer) for buffer in buffers])
            fired[op.name] += 1
    erase_unused(host_ops(module), also=("flow.executable", "bufferization.to_tensor"))
    return fired + canonicalize.patterns.apply(module)


def _to_tensor(build: Builder, buffer: Value) -> Value:
    type = TensorType(buffer.type.shape, buffer.type.element)
    return build.value("bufferization.to_tensor", buffer, type=type, restrict=UNIT)


def _to_buffer(build: Builder, value: Value, is_written: bool = False) -> Value:
    if not isinstance(value.type, TensorType):
        return value
    if converted := value.defined_by("bufferization.to_tensor"):
        return converted.source
    imported = value.defined_by("hal.tensor.import")
    is_written = is_written or bool(imported and aliases_of(imported))
    type = MemRefType(value.type.shape, value.type.element)
    return build.value("bufferization.to_buffer", value, type=type, **({} if is_written else {"read_only": UNIT}))


def _allocate(build: Builder, like: Value) -> Value:
    return build.value(
        "memref.alloc", sizes.dynamic_sizes_of(build, like), type=MemRefType(like.type.shape, like.type.element)
    )


def _call(dispatch: Op, build: Builder, kernel: Op, constants: list[Op]) -> list[Value]:
    """Calls a dispatch's kernel, and gives the buffers that hold its results."""
    ties = flow.tied_operands(dispatch)
    arguments = [_to_buffer(build, value, i in ties) for i, value in enumerate(dispatch.arguments)]
    pairs = zip(dispatch.results, ties, strict=True)
    results = [_allocate(build, value) if tied is None else arguments[tied] for value, tied in pairs]
    arguments += [buffer for buffer in results if buffer not in arguments]
    arguments += [_to_buffer(build, build.insert(constant.clone()).result) for constant in constants]
    for element in _sorted_elements(kernel):
        count = sizes.product(build, [2, *sizes.sizes_of(build, dispatch.results[0])])
        arguments.append(memref.alloc(build, [sizes.as_value(build, count)], element))
    build.op("func.call", [arguments], [], callee=SymbolRef((kernel.sym_name,)))
    return results


def _sorted_elements(kernel: Op) -> list[Type]:
    """A sort's kernel ends its arguments with a workspace for each tensor, of twice its size."""
    return [value.type.element for op in kernel.body.ops if op.name in SORTS for value in op.inputs]


def _convert(op: Op, build: Builder) -> list[Value] | None:
    """The buffers that hold an op's results. Any other op keeps its tensors, and the host interprets it."""
    if op.name == "tensor.empty":
        return [_allocate(build, op.result)]
    if op.name == "flow.tensor.clone":
        build.op("memref.copy", [_to_buffer(build, op.source), copy := _allocate(build, op.result)], [])
        return [copy]
    if op.name in VIEWS:
        _, shape, _ = tensor.whole_slice(op.type, sizes.dynamic_sizes_of(build, op.result))
        return [memref.reinterpret(build, _to_buffer(build, op.source), shape)]
    return None


def _make_kernel(function: Op) -> list[Op]:
    """Moves a function out of its executable, with memrefs for its bindings. Its body stays on tensors.

    Gives the tensor constants that IREE had inlined in it, which it now takes as its last arguments.
    """
    for argument in function.body.arguments:
        if binding := flow.binding_of(argument.type):
            argument.type = MemRefType(binding[1].shape, binding[1].element)
    constants = []
    for op in function.body.ops:
        build = Builder.before(op)
        if (
            op.definition.constant
            and isinstance(op.type, TensorType)
            and not (op.result.dense and op.result.dense.is_splat)
        ):
            constants.append(op)
            op.replace([_to_tensor(build, function.body.add_argument(MemRefType(op.type.shape, op.type.element)))])
        elif op.name in ("flow.dispatch.tie_shape", "iree_tensor_ext.dispatch.workload.ordinal"):
            op.replace([op.source])
        elif op.name == flow.LOAD:
            value = _to_tensor(build, op.source)
            if not flow.accesses_whole(op):
                value = tensor.slice_op(build, "tensor.extract_slice", [value], [op.type], *tensor.slice_of(op)).result
            op.replace([value])
        elif op.name == flow.STORE:
            value = op.value
            if not flow.accesses_whole(op):
                value = tensor.insert_slice(build, value, _to_tensor(build, op.target), *tensor.slice_of(op))
            build.op("bufferization.materialize_in_destination", [value, op.target], [], writable=UNIT)
            op.erase()
    for element in _sorted_elements(function):
        function.body.add_argument(MemRefType([None], element), "workspace")
    type = FunctionType([argument.type for argument in function.body.arguments], [])
    function.attributes.update({"function_type": type, "sym_visibility": "private", KERNEL: UNIT})
    executable = next(outer for outer in function.ancestors() if outer.name == "flow.executable")
    Builder.before(executable).insert(function.detach())
    return constants
