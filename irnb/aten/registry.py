"""The table of rules, and what happens around each: decoding operands, promoting them, and checking the results."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend, Data
from irnb.aten.complex import Complex, as_complex, parted
from irnb.aten.scalars import Symbol
from irnb.aten.tensor import Tensor, as_tensor, result_type
from irnb.dialects import torch
from irnb.dialects.torch import name_of
from irnb.ir import Error, Op, ScalarType, TensorType, Type, Value, plural
from irnb.ir.types import ComplexType, f32, i1, index

F = TypeVar("F", bound=Callable[..., Any])

# A parameter's annotation says how its operand is decoded. `int`, `float`, `bool` and `str` must be constants.
Operand = Tensor  # tensors and scalars are promoted to one type and widened; results are rounded back
Real = Tensor  # likewise, and integers become f32
Axis = int  # a dim of the first tensor, made positive
NewAxis = int  # a dim of a result that has one more
Axes = list[int]  # None and the empty list mean all
Order = list[int]  # dims as they are listed
Dim = int  # like `Axis`, but a tensor of rank 0 has none

_SCALARS = (int, float, Symbol)
_KINDS: dict[str, tuple[Any, str]] = {
    "Tensor": ((Tensor,), "a tensor"),
    "Complex": ((Complex,), "a complex tensor"),
    "Field": ((Tensor, Complex), "a tensor"),
    "Field | Scalar": ((Tensor, Complex, *_SCALARS), "a tensor or a number"),
    **dict.fromkeys(["Operand", "Real", "Tensor | Scalar"], ((Tensor, *_SCALARS), "a tensor or a number")),
    "Scalar": (_SCALARS, "a number"),
    "Size": ((int, Symbol), "an integer"),
    **dict.fromkeys(["int", "Axis", "Dim", "NewAxis", "DType"], ((int,), "a constant integer")),
    "float": ((int, float), "a constant number"),
    "bool": ((int,), "a constant bool"),
    "str": ((str,), "a string"),
    "list": ((list,), "a list"),
    **dict.fromkeys(["Any", "object"], ((object,), "")),
}
_BOOL_AS_INT = "torch.aten.Int.bool"
_LISTS = {"Shape": "list[Size]", "Order": "list[Axis]"}
# A rule that is asked for a complex type makes the real part, and the declared type then adds the other.
_DTYPES = dtypes.BY_CODE | {code: part for part, code in dtypes.COMPLEX_CODES.items()}


def axis(dim: int, rank: int) -> int:
    """A tensor of rank 0 counts as having one dim."""
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise Error(f"there is no dim {dim} among {plural(rank, 'dim')}")
    return dim % max(rank, 1)


def dtype_named(code: int) -> ScalarType:
    if code not in _DTYPES:
        raise Error(f"irnb does not compute with PyTorch's dtype number {code}")
    return _DTYPES[code]


def _decode(annotation: str, name: str, value: Any, rank: int) -> Any:
    if annotation.endswith(" | None"):
        return None if value is None else _decode(annotation.removesuffix(" | None"), name, value, rank)
    if annotation == "Axes":
        dims = _decode("Order", name, value if isinstance(value, list) else [] if value is None else [value], rank)
        if len(set(dims)) < len(dims):
            raise Error(f"'{name}' has a dim twice")
        return sorted(dims) if dims and rank else list(range(rank))
    annotation = _LISTS.get(annotation, annotation)
    kinds, description = _KINDS[annotation.partition("[")[0]]
    if not isinstance(value, kinds) or (annotation == "Size" and getattr(value, "type", index) is not index):
        found = "a value that only the run gives" if isinstance(value, Symbol) else repr(value)
        raise Error(f"'{name}' must be {description}, not {found}")
    if annotation == "list[Tensor]" and not value:
        raise Error(f"'{name}' cannot be empty")
    if annotation.startswith("list["):
        return [_decode(annotation[5:-1], name, item, rank) for item in value]
    if annotation == "DType":
        return dtype_named(value)
    if annotation == "Dim" and not rank:
        raise Error(f"there is no dim {value} in a tensor of rank 0")
    return axis(value, rank + (annotation == "NewAxis")) if annotation.endswith(("Axis", "Dim")) else value


def _items(operands: Sequence[Any]) -> list[Any]:
    return [item for operand in operands for item in (operand if isinstance(operand, list) else [operand])]


def _bool_again(value: Any, operand: Value) -> Any:
    """torch-mlir passes a bool scalar as an int, which would promote a tensor of bools."""
    return scalars.to(value, i1) if operand.defined_by(_BOOL_AS_INT) else value


@dataclass(eq=False)
class Rule:
    function: Callable[..., Any]
    exact_scalars: bool = False
    on_complex: Callable[[Op, Sequence[Any], Backend], Any] | None = None  # used instead if an operand is complex

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def family(self) -> str:
        return self.function.__module__.rpartition(".")[2].replace("_", " ")

    @property
    def takes_complex(self) -> bool:
        annotations = " ".join(parameter.annotation for parameter in self.signature.parameters.values())
        return bool(self.on_complex or re.search(r"Complex|Field|^(object|list\[Any)", annotations))

    @cached_property
    def _takes_op(self) -> bool:
        return "op" in self.signature.parameters

    def looks_around(self, op: Op) -> bool:
        """Whether what it emits may depend on more than the op's name, result types and operand values."""
        return self._takes_op or any(operand.defined_by(_BOOL_AS_INT) for operand in op.operands)

    def __call__(self, op: Op, operands: Sequence[Any], backend: Backend) -> Any:
        parameters, items = self.signature.parameters, _items(operands)
        if any(isinstance(item, Complex) for item in items):
            if not self.takes_complex:
                raise Error("irnb cannot run it on complex tensors")
            if self.on_complex:
                return self.on_complex(op, operands, backend)
        declared = torch.tensor_type(op.results[0].type) if op.results else None
        if declared and declared.element is i1:
            operands = list(map(_bool_again, operands, op.operands))
        context = {"op": op, "backend": backend, "declared": declared}
        try:
            bound = self.signature.bind(*operands, **{name: context[name] for name in context if name in parameters})
        except TypeError:
            raise Error(f"it cannot have {plural(len(operands), 'operand')}") from None
        rank = next((item.rank for item in items if isinstance(item, Tensor | Complex)), 0)
        arguments, promoted = bound.arguments, {}
        for name, value in arguments.items():
            if name not in context:
                annotation = parameters[name].annotation
                arguments[name] = _decode(annotation, name, value, rank)
                if annotation.startswith(("Operand", "Real")) and value is not None:
                    promoted[name] = annotation
        if not promoted:
            return self.function(*bound.args, **bound.kwargs)
        common = result_type(*(arguments[name] for name in promoted))
        if dtypes.kind(common) != dtypes.FLOAT and any(kind.startswith("Real") for kind in promoted.values()):
            common = f32
        wide = dtypes.widened(common)
        for position, name in enumerate(promoted):
            exact = self.exact_scalars and position and not getattr(arguments[name], "rank", 0)
            arguments[name] = as_tensor(backend, arguments[name], wide if exact else common).to(wide)

        def rounded(result: Any) -> Any:
            return result.to(common) if isinstance(result, Tensor) and result.dtype is wide else result

        results = self.function(*bound.args, **bound.kwargs)
        return tuple(map(rounded, results)) if isinstance(results, tuple) else rounded(results)


RULES: dict[str, Rule] = {}


def full_name(name: str) -> str:
    """A name may leave out `torch.aten.`, or just `torch.` before `prim.` and `prims.`."""
    return name if name.startswith("torch") else f"torch.{'' if re.match(r'prims?[.]', name) else 'aten.'}{name}"


def aten(*names: str, exact_scalars: bool = False) -> Callable[[F], F]:
    """Declares the rule for ops.

    A rule may take, by keyword, the `op`, the `backend` and its first result's `declared` type. It gives several
    results as a tuple, with NotImplemented for one that only PyTorch's own kernels could use. With `exact_scalars`,
    a scalar is not rounded to the f16 or bf16 of the tensor before it.
    """

    def register(function: F) -> F:
        for name in map(full_name, names):
            assert name not in RULES, name
            RULES[name] = Rule(function, exact_scalars)
        return function

    return register


def families() -> dict[str, list[str]]:
    """The names of the ops that have a rule, by the module that declares it."""
    names: dict[str, list[str]] = {}
    for name, rule in sorted(RULES.items()):
        names.setdefault(rule.family, []).append(name)
    return dict(sorted(names.items()))


def is_torch(op: Op) -> bool:
    return op.name.startswith(("torch.", "torch_c."))


@lru_cache(maxsize=4096)
def _lookup(name: str) -> tuple[Rule | None, bool]:
    """The rule, and whether the name is that of an in-place op."""
    name = name.replace("torch.valsem.", "torch.").removesuffix(".default")
    if name in RULES:
        return RULES[name], False
    plain, in_place = re.subn(r"(?<=[a-z\d])_(?=\.|$)|(?<=\.__)i(?=(and|x?or|[lr]shift)__)", "", name)
    return RULES.get(plain if in_place else re.sub(r"_copy(?=\.|$)", "", name)), bool(in_place)


def rule_named(name: str) -> Rule | None:
    return _lookup(name)[0]


def has_rule(op: Op) -> bool:
    name = name_of(op)
    return rule_named(name) is not None or name in (*torch.FROM_BUILTIN, *torch.TO_BUILTIN, *torch.STATEMENTS)


def from_builtin(backend: Backend, data: Data, type: Type) -> Any:
    """The tensor or scalar for data that comes from outside the rules with a torch type."""
    if (declared := torch.tensor_type(type)) is None:
        return scalars.from_builtin(backend, data, torch.SCALARS[type])
    sizes = enumerate(declared.shape)
    shape = [Symbol(backend, backend.size(data, dim), natural=True) if size is None else size for dim, size in sizes]
    return parted(Tensor(backend, data, shape, held_type(declared)))


def to_builtin(backend: Backend, value: Any, type: Type) -> Data:
    """The data of a tensor or scalar in a builtin type, for a use outside the rules."""
    if isinstance(type, ScalarType) and isinstance(value, _SCALARS):
        return scalars.data_of(backend, value, type)
    value = value.joined() if isinstance(value, Complex) else value
    if not (isinstance(value, Tensor) and isinstance(type, TensorType)) or value.type.element is not type.element:
        raise Error(f"{value} cannot be given as {type}")
    return backend.stored(_with_shape(value, type, lambda size: True))


def held_type(declared: TensorType) -> ScalarType:
    if declared.element not in (*dtypes.BY_CODE.values(), *dtypes.COMPLEX.values()):
        raise Error(f"irnb does not compute with torch tensors of {declared.element}")
    assert isinstance(declared.element, ScalarType)
    return declared.element


def element_of(declared: TensorType) -> ScalarType:
    """For a complex type, that of its parts."""
    return element.part if isinstance(element := held_type(declared), ComplexType) else element


def _with_shape(x: Tensor, declared: TensorType, forget: Callable[[int], bool]) -> Tensor:
    """`x` with the declared static sizes, and without those of its own that the type lacks and `forget` picks."""
    if not declared.admits(x.type.shape):
        raise Error(f"its result has shape {list(x.shape)}, not {list(declared.shape)}".replace("None", "?"))
    shape = list(x.shape)
    for dim, (size, wanted) in enumerate(zip(x.shape, declared.shape, strict=True)):
        if wanted is not None:
            shape[dim] = scalars.agreed(size, wanted, f"dim {dim} of its result must have the declared size")
        elif isinstance(size, int) and forget(size):
            shape[dim] = Symbol(x.backend, x.backend.number(size, index), natural=True)
    return x.relabel(shape)


def _conformed(value: Any, type: Type) -> Any:
    """A rule's result in the declared type."""
    if type.text == "!torch.none":  # such as a gradient that is not asked for
        return None
    if type in torch.SCALARS:
        if not isinstance(value, _SCALARS):
            raise Error(f"its result is {value}, not a {type}")
        builtin = torch.SCALARS[type]
        return scalars.to(value, index if builtin.text == "i64" else builtin)
    if (declared := torch.tensor_type(type)) is None:
        return value
    if isinstance(declared.element, ComplexType) and isinstance(value, Tensor | Complex):
        return as_complex(value).map(lambda part: _as_declared(part, declared).settled())
    if not isinstance(value, Tensor) or dtypes.kind(value.dtype) != dtypes.kind(element_of(declared)):
        raise Error(f"its result is {value}, not a {type}")
    return _as_declared(value, declared)


def _as_declared(x: Tensor, declared: TensorType) -> Tensor:
    # Whether a 1 broadcasts depends on the declared type alone, so that both back ends agree.
    return _with_shape(x.to(element_of(declared)), declared, lambda size: size == 1)


def _result(value: Any, result: Value) -> Any:
    if value is not NotImplemented:
        return _conformed(value, result.type)
    if any(user.name != "torch.bind_symbolic_shape" for user in result.uses):
        raise Error(f"irnb does not compute its result {result}, which is used")
    return value


def evaluate(op: Op, operands: Sequence[Any], backend: Backend) -> list[Any]:
    """The results of a torch op. Values are tensors, scalars, strings, None and lists; builtin ones are bare data."""
    rule, in_place = _lookup(name_of(op))
    with op.reading():
        try:
            if op.name in torch.FROM_BUILTIN:
                return [from_builtin(backend, operands[0], op.type)]
            if op.name in torch.TO_BUILTIN:
                return [to_builtin(backend, operands[0], op.type)]
            if rule is None:
                raise Error("irnb has no rule for it")
            results = rule(op, operands, backend)
            results = results.to(operands[0].dtype) if in_place and isinstance(operands[0], Tensor) else results
            results = results if isinstance(results, tuple) else (results,)
            if len(results) != len(op.results):
                raise Error(f"it has {plural(len(results), 'result')}, not {len(op.results)}")
            return list(map(_result, results, op.results))
        except Error as error:
            raise Error(f"{name_of(op)}: {error.message}", op.location) from None
        except ArithmeticError as error:
            cause = "division by zero" if isinstance(error, ZeroDivisionError) else error
            raise Error(f"{name_of(op)}: {cause}", op.location) from None
