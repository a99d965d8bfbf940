"""Seeded random tensor programs, with inputs.

Values stay small integers (in floats too), so that every order of summation gives exactly the same result.
"""

import math
import random
from dataclasses import dataclass

import numpy as np

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 70]
MOST_ELEMENTS = 40_000
DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}


@dataclass
class Tensor:
    name: str
    shape: tuple
    dynamic: tuple  # which sizes the type hides
    element: str
    bound: int  # on the magnitude of its elements

    @property
    def type(self):
        sizes = "".join("?x" if hidden else f"{n}x" for n, hidden in zip(self.shape, self.dynamic, strict=True))
        return f"tensor<{sizes}{self.element}>"


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numpy = np.random.default_rng(seed)
        self.element = self.random.choice(["f32", "f32", "f64", "i32", "i64"])
        self.suffix = self.element[0]
        self.dynamism = self.random.choice([0, 0, 0.3, 0.8])
        self.lines, self.arguments, self.inputs, self.tensors = [], [], [], []

    def emit(self, text):
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def hide(self, shape):
        return tuple(self.random.random() < self.dynamism for _ in shape)

    def size(self, n):
        """A size that the compiler cannot see."""
        self.arguments.append(f"%n{len(self.arguments)}: index")
        self.inputs.append(n)
        return self.arguments[-1].partition(":")[0]

    def sizes(self, shape, dynamic):
        return ", ".join(self.size(n) if hidden else str(n) for n, hidden in zip(shape, dynamic, strict=True))

    def argument(self, shape, low=-3, high=4, element=None, dynamic=None):
        element = element or self.element
        tensor = Tensor(f"%arg{len(self.arguments)}", tuple(shape), dynamic or self.hide(shape), element, 3)
        self.arguments.append(f"{tensor.name}: {tensor.type}")
        self.inputs.append(self.numpy.integers(low, high, shape).astype(DTYPES[element]))
        return tensor

    def result(self, shape, dynamic, bound, text):
        """`text` has {} where the result's type goes."""
        tensor = Tensor("", tuple(shape), tuple(dynamic), self.element, bound)
        tensor.name = self.emit(text.replace("{}", tensor.type))
        return tensor

    def empty(self, shape):
        dynamic = self.hide(shape)
        sizes = ", ".join(self.size(n) for n, hidden in zip(shape, dynamic, strict=True) if hidden)
        return self.result(shape, dynamic, 0, f"tensor.empty({sizes}) : {{}}")

    def scalar(self, value):
        return self.emit(f"arith.constant {float(value) if self.suffix == 'f' else value} : {self.element}")

    def filled(self, shape):
        value, empty = self.scalar(self.random.choice([0, 0, 2])), self.empty(shape)
        return self.result(
            shape, empty.dynamic, 2, f"linalg.fill ins({value} : {self.element}) outs({empty.name} : {{}}) -> {{}}"
        )

    def shape(self, rank=None):
        shape = [self.random.choice(SIZES) for _ in range(self.random.randint(0, 4) if rank is None else rank)]
        return shape if math.prod(shape) <= MOST_ELEMENTS else self.shape(rank)

    def of_shape(self, shape):
        found = [tensor for tensor in self.tensors if tensor.shape == tuple(shape)]
        roll = self.random.random()
        if found and roll < 0.7:
            return self.random.choice(found)
        if roll > 0.9 and 0 < math.prod(shape) < 200:
            data = self.numpy.integers(-3, 4, shape).astype(DTYPES[self.element]).tolist()
            return self.result(shape, [False] * len(shape), 3, f"arith.constant dense<{data}> : {{}}")
        return self.argument(shape)

    def generic(self, loops, inputs, output, maps, body, bound):
        dims = ", ".join(f"d{i}" for i in range(loops))
        spelled = ", ".join(
            f"affine_map<({dims}) -> ({', '.join(f'd{e}' if isinstance(e, int) else e for e in m)})>" for m in maps
        )
        kinds = ", ".join('"parallel"' if i in maps[-1] else '"reduction"' for i in range(loops))
        ins = f"ins({', '.join(t.name for t in inputs)} : {', '.join(t.type for t in inputs)})"
        arguments = ", ".join(
            f"%{name}: {t.element}" for name, t in zip([*"ab"[: len(inputs)], "out"], [*inputs, output], strict=True)
        )
        head = f"linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{kinds}]}} {ins} outs({output.name} : {{}})"
        body = body.replace("$", self.suffix).replace("T", self.element)
        return self.result(
            output.shape,
            output.dynamic,
            bound,
            f"{head} {{\n^bb0({arguments}):\n{body}\nlinalg.yield %r : {self.element}\n}} -> {{}}",
        )

    def shuffled(self, items):
        return self.random.sample(list(items), len(items)) if self.random.random() < 0.3 else list(items)

    def elementwise(self, x):
        loops = range(len(x.shape))
        some = self.shuffled([d for d in loops if self.random.random() < 0.8])
        y, order = self.of_shape([x.shape[d] for d in some]), self.shuffled(loops)
        name = self.random.choice(["add$", "sub$", "mul$", "maximumf" if self.suffix == "f" else "maxsi"])
        bound = x.bound * y.bound if name == "mul$" else x.bound + y.bound
        out = self.empty([x.shape[d] for d in order])
        return self.generic(len(loops), [x, y], out, [loops, some, order], f"%r = arith.{name} %a, %b : T", bound)

    def broadcast(self, x):
        shape, loops = list(x.shape), list(range(len(x.shape) + 1))
        shape.insert(new := self.random.choice(loops), self.random.choice(SIZES))
        order = self.shuffled(loops)
        maps = [[d for d in loops if d != new], order]
        convert = "arith.sitofp %j : i16 to T" if self.suffix == "f" else "arith.extsi %j : i16 to T"
        counting = f"%i = linalg.index {self.random.choice(loops)} : index\n%j = arith.index_cast %i : index to i16\n%k = {convert}\n%r = arith.add$ %a, %k : T"
        body = self.random.choice([counting, "%no = arith.constant false\n%r = arith.select %no, %out, %a : T"])
        return self.generic(len(loops), [x], self.empty([shape[d] for d in order]), maps, body, x.bound + max(shape))

    def reduce(self, x):
        loops = range(len(x.shape))
        kept = self.shuffled([d for d in loops if self.random.random() < 0.6])
        shape = [x.shape[d] for d in kept]
        out = self.random.choice([self.filled, self.of_shape])(shape)
        name = self.random.choice(
            ["add$ %a, %out", "sub$ %out, %a", "maximumf %a, %out" if self.suffix == "f" else "minsi %a, %out"]
        )
        bound = out.bound + x.bound * math.prod(x.shape[d] for d in loops if d not in kept)
        return self.generic(len(loops), [x], out, [loops, kept], f"%r = arith.{name} : T", bound)

    def contract(self, x):
        shape = [*x.shape, *self.shape(self.random.randint(0, 2))]
        own, new = range(len(x.shape)), list(range(len(x.shape), len(shape)))
        roles = {d: self.random.choice(["row", "row", "depth", "depth", "batch"]) for d in own}
        right = self.shuffled([d for d in own if roles[d] != "row"] + new)
        result = self.shuffled([d for d in own if roles[d] != "depth"] + new)
        if math.prod(shape) > 50 * MOST_ELEMENTS:
            return x
        y, out = (
            self.of_shape([shape[d] for d in right]),
            self.random.choice([self.filled, self.of_shape])([shape[d] for d in result]),
        )
        bound = out.bound + x.bound * y.bound * math.prod(shape[d] for d in own if roles[d] == "depth")
        return self.generic(
            len(shape),
            [x, y],
            out,
            [own, right, result],
            "%p = arith.mul$ %a, %b : T\n%r = arith.add$ %out, %p : T",
            bound,
        )

    def convolve(self, x):
        if len(x.shape) != 3 or 0 in x.shape:
            return x
        stride, features = self.random.choice([1, 1, 2]), self.random.choice(SIZES)
        window = [min(self.random.randint(1, 3), n) for n in x.shape[1:]]
        y = self.of_shape([features, x.shape[0], *window])
        out = self.filled([features, *((n - k) // stride + 1 for n, k in zip(x.shape[1:], window, strict=True))])
        maps = [[3, f"d1 * {stride} + d4", f"d2 * {stride} + d5"], [0, 3, 4, 5], [0, 1, 2]]
        if self.random.random() < 0.4:
            return self.depthwise(x, stride)
        bound = 2 + x.bound * y.bound * 9 * x.shape[0]
        return self.generic(6, [x, y], out, maps, "%p = arith.mul$ %a, %b : T\n%r = arith.add$ %out, %p : T", bound)

    def depthwise(self, x, stride):
        channel, order = self.random.choice([0, 2]), self.shuffled(range(3))
        window = {d: min(self.random.randint(1, 3), x.shape[d]) for d in range(3) if d != channel}
        shape = [(n - window[d]) // stride + 1 if d in window else n for d, n in enumerate(x.shape)]
        image = [f"d{d} * {stride} + d{3 + list(window).index(d)}" if d in window else d for d in range(3)]
        y, out = self.of_shape([x.shape[channel], *window.values()]), self.filled([shape[d] for d in order])
        body = "%p = arith.mul$ %a, %b : T\n%r = arith.add$ %out, %p : T"
        return self.generic(5, [x, y], out, [image, [channel, 3, 4], order], body, 2 + x.bound * y.bound * 9)

    def gather(self, x):
        if not x.shape or 0 in x.shape:
            return x
        axis, shape = self.random.randrange(len(x.shape)), list(x.shape)
        shape[axis] = self.random.choice(SIZES)
        picks, loops = self.argument([shape[axis]], 0, x.shape[axis], "i64"), range(len(shape))
        body = "".join(f"%i{d} = linalg.index {d} : index\n" for d in loops if d != axis)
        body += f"%i{axis} = arith.index_cast %a : i64 to index\n"
        body += f"%r = tensor.extract {x.name}[{', '.join(f'%i{d}' for d in loops)}] : {x.type}"
        return self.generic(len(shape), [picks], self.empty(shape), [[axis], loops], body, x.bound)

    def collapse(self, x):
        if len(x.shape) < 2:
            return x
        i = self.random.randrange(len(x.shape) - 1)
        groups = [[d, d + 1] if d == i else [d] for d in range(len(x.shape)) if d != i + 1]
        shape, dynamic = (
            [math.prod(x.shape[d] for d in g) for g in groups],
            [any(x.dynamic[d] for d in g) for g in groups],
        )
        return self.result(shape, dynamic, x.bound, f"tensor.collapse_shape {x.name} {groups} : {x.type} into {{}}")

    def expand(self, x):
        if not x.shape:
            return x
        i = self.random.randrange(len(x.shape))
        inner = self.random.choice([k for k in range(1, max(x.shape[i], 1) + 1) if x.shape[i] % k == 0])
        shape = [*x.shape[:i], x.shape[i] // inner, inner, *x.shape[i + 1 :]]
        dynamic = [*x.dynamic[: i + 1], x.dynamic[i] and self.random.random() < 0.3, *x.dynamic[i + 1 :]]
        groups = [[d, d + 1] if d == i else [d + (d > i)] for d in range(len(x.shape))]
        return self.result(
            shape,
            dynamic,
            x.bound,
            f"tensor.expand_shape {x.name} {groups} output_shape [{self.sizes(shape, dynamic)}] : {x.type} into {{}}",
        )

    def window(self, whole):
        """The text of a slice, and its sizes."""
        steps = [self.random.choice([1, 1, 1, 2]) for _ in whole]
        offsets = [self.random.choice([0, self.random.randrange(max(n, 1))]) for n in whole]
        most = [-(-(n - o) // s) for n, o, s in zip(whole, offsets, steps, strict=True)]
        shape = [self.random.choice([n, n, self.random.randint(min(n, self.random.random() > 0.1), n)]) for n in most]
        return offsets, shape, steps

    def slice(self, x):
        offsets, shape, steps = self.window(x.shape)
        dynamic = self.hide(shape)
        text = f"[{self.sizes(offsets, self.hide(shape))}] [{self.sizes(shape, dynamic)}] {steps}"
        return self.result(shape, dynamic, x.bound, f"tensor.extract_slice {x.name}{text} : {x.type} to {{}}")

    def insert(self, x):
        offsets, shape, steps = self.window(x.shape)
        part = self.of_shape(shape)
        part = self.elementwise(part) if self.random.random() < 0.5 and len(set(shape)) < 2 else part
        text = f"[{self.sizes(offsets, self.hide(shape))}] [{self.sizes(shape, part.dynamic)}] {steps}"
        return self.result(
            x.shape,
            x.dynamic,
            max(x.bound, part.bound),
            f"tensor.insert_slice {part.name} into {x.name}{text} : {part.type} into {{}}",
        )

    def concat(self, x):
        if not x.shape:
            return x
        axis, shape = self.random.randrange(len(x.shape)), list(x.shape)
        shape[axis] = self.random.choice([x.shape[axis], 1, 3])
        y = self.of_shape(shape)
        shape[axis] += x.shape[axis]
        dynamic = [
            (a or b) if d == axis else (a and b) for d, (a, b) in enumerate(zip(x.dynamic, y.dynamic, strict=True))
        ]
        return self.result(
            shape,
            dynamic,
            max(x.bound, y.bound),
            f"tensor.concat dim({axis}) {x.name}, {y.name} : ({x.type}, {y.type}) -> {{}}",
        )

    def pad(self, x):
        low, high = ([self.random.randint(0, 2) for _ in x.shape] for _ in range(2))
        shape, value = list(map(sum, zip(x.shape, low, high, strict=True))), self.scalar(self.random.randint(0, 1))
        region = f"{{\n^bb0({', '.join(f'%i{d}: index' for d in range(len(shape)))}):\ntensor.yield {value} : {self.element}\n}}"
        return self.result(
            shape, x.dynamic, x.bound + 1, f"tensor.pad {x.name} low{low} high{high} {region} : {x.type} to {{}}"
        )

    def scatter(self, x):
        if not x.shape or 0 in x.shape:
            return x
        depth, count = self.random.randint(1, len(x.shape)), self.random.choice(SIZES)
        updates = self.of_shape([count, *x.shape[depth:]])
        indices = self.argument([count, depth], 0, min(x.shape[:depth]), "i32", (False, False))
        value = self.random.choice(["%new", "%sum"])
        region = f"{{\n^bb0(%new: T, %old: T):\n%sum = arith.add{self.suffix} %new, %old : T\niree_linalg_ext.yield {value} : T\n}}".replace(
            "T", self.element
        )
        head = f"iree_linalg_ext.scatter dimension_map = {list(range(depth))} unique_indices(false)"
        operands = f"ins({updates.name}, {indices.name} : {updates.type}, {indices.type}) outs({x.name} : {{}})"
        return self.result(x.shape, x.dynamic, x.bound + count * updates.bound, f"{head} {operands} {region} -> {{}}")

    def sort(self, x):
        if not x.shape:
            return x
        compare = self.random.choice(["cmpf olt", "cmpf oge"] if self.suffix == "f" else ["cmpi slt", "cmpi sge"])
        region = f"{{\n^bb0(%a: T, %b: T):\n%p = arith.{compare}, %a, %b : T\niree_linalg_ext.yield %p : i1\n}}"
        head = f"iree_linalg_ext.sort dimension({self.random.randrange(len(x.shape))}) ins({x.name} : {{}}) outs({x.name} : {{}})"
        return self.result(x.shape, x.dynamic, x.bound, f"{head} {region.replace('T', self.element)} -> {{}}")

    def pack(self, x):
        if not x.shape:
            return x
        axis, tile, order = (
            self.random.randrange(len(x.shape)),
            self.random.choice([1, 2, 8]),
            self.shuffled(range(len(x.shape))),
        )
        shape = [*(-(-x.shape[d] // tile) if d == axis else x.shape[d] for d in order), tile]
        dynamic = [*(x.dynamic[d] for d in order), False]
        sizes = ", ".join(self.size(n) for n, hidden in zip(shape, dynamic, strict=True) if hidden)
        dest = self.result(shape, dynamic, 0, f"tensor.empty({sizes}) : {{}}")
        tiling = f"outer_dims_perm = {order} inner_dims_pos = [{axis}] inner_tiles = [{tile}]"
        text = f"linalg.pack {x.name} padding_value({self.scalar(2)} : {self.element}) {tiling} into {dest.name} : {x.type} -> {{}}"
        packed = self.result(shape, dynamic, x.bound + 2, text)
        if self.random.random() < 0.5:
            return packed
        return self.result(
            x.shape, x.dynamic, x.bound, f"linalg.unpack {packed.name} {tiling} into {x.name} : {packed.type} -> {{}}"
        )

    def cast(self, x):
        return self.result(x.shape, self.hide(x.shape), x.bound, f"tensor.cast {x.name} : {x.type} to {{}}")


STEPS = (
    *[Generator.elementwise] * 4, Generator.convolve, Generator.broadcast, *[Generator.reduce] * 2, *[Generator.contract] * 2,
    Generator.convolve, Generator.gather, *[Generator.collapse, Generator.expand] * 2, Generator.slice, Generator.insert,
    Generator.concat, Generator.pad, Generator.scatter, Generator.cast, Generator.sort, Generator.pack, Generator.pad,
    Generator.concat,
)  # fmt: skip


def random_program(seed, steps=8):
    """A module's text, and arguments for it."""
    generator = Generator(seed)
    tensors, choose = generator.tensors, generator.random.choice
    tensors.append(generator.argument(generator.shape(generator.random.randint(1, 4))))
    for _ in range(steps):
        tensor = choose(STEPS)(generator, choose([tensors[-1], tensors[-1], choose(tensors)]))
        if tensor.bound < 1 << 23 and math.prod(tensor.shape) <= MOST_ELEMENTS and len(tensor.shape) <= 6:
            tensors.append(tensor)
    results = [tensors[-1], *(tensor for tensor in tensors if generator.random.random() < 0.15)]
    types, body = ", ".join(tensor.type for tensor in results), "\n".join(generator.lines)
    head = f"func.func @main({', '.join(generator.arguments)}) -> ({types})"
    return f"{head} {{\n{body}\nreturn {', '.join(tensor.name for tensor in results)} : {types}\n}}\n", generator.inputs
