"""Seeded programs of loops and branches that read, update and swap two tensors and a buffer."""

import random
from itertools import count

import numpy as np
import pytest

import irnb
from tests.passes.handwritten.programs import numbers, text

T, B = "tensor<8xi32>", "memref<8xi32>"
STATE = f"{T}, {T}, i32"


def random_program(seed):
    rng, serial, lines = random.Random(seed), count(), []

    def emit(op):
        lines.append(f"{(name := f'%v{next(serial)}')} = {op}")
        return name

    def block(tensors, scalars, indices, depth):
        tensors, scalars = list(tensors), list(scalars)

        def state():
            return f"{rng.choice(tensors[-3:])}, {rng.choice(tensors[-3:])}, {scalars[-1]}"

        for step in range(rng.randint(3, 6) if depth else 1):
            kind = (
                rng.choice(["insert", "extract", "buffer", *["for", "if", "while"][: 3 * (depth < 3)]])
                if depth
                else "for"
            )
            place, name = emit(f"arith.addi {rng.choice(indices)}, {rng.choice(indices)} : index"), f"%r{next(serial)}"
            if kind == "insert":
                tensors.append(emit(f"tensor.insert {scalars[-1]} into {rng.choice(tensors[-2:])}[{place}] : {T}"))
            elif kind in ("extract", "buffer"):
                read = f"tensor.extract {rng.choice(tensors)}[{place}] : {T}"
                value = emit(read if kind == "extract" else f"memref.load %m[{place}] : {B}")
                scalars.append(emit(f"arith.{rng.choice(['addi', 'subi', 'xori'])} {value}, {scalars[-1]} : i32"))
                lines.append(f"memref.store {scalars[-1]}, %m[{rng.choice(indices)}] : {B}")
            else:
                a, b, s, i = (f"{name}_{part}" for part in "absi")
                inits = ", ".join(map(" = ".join, zip((a, b, s), state().split(", "), strict=True)))
                inner = [*tensors[: step % 3], a, b], [s], [*indices, i], depth + 1
                if kind == "for":
                    lines.append(
                        f"{name}:3 = scf.for {i} = %c0 to {rng.choice(indices) if depth else '%c3'} step %c1 iter_args({inits}) -> ({STATE}) {{"
                    )
                    lines.append(f"scf.yield {block(*inner)} : {STATE} }}")
                elif kind == "while":
                    types, passed = f"({STATE}, index)", ", ".join([*rng.sample([a, b], 2), s, i])
                    lines.append(f"{name}:4 = scf.while ({inits}, {i} = %c0) : {types} -> {types} {{")
                    lines.append(
                        f"scf.condition({emit(f'arith.cmpi slt, {i}, %c2 : index')}) {passed} : {STATE}, index"
                    )
                    lines.append(f"}} do {{ ^bb0({a}: {T}, {b}: {T}, {s}: i32, {i}: index):")
                    lines.append(
                        f"scf.yield {block(*inner)}, {emit(f'arith.addi {i}, %c1 : index')} : {STATE}, index }}"
                    )
                else:
                    lines.append(
                        f"{name}:3 = scf.if {emit(f'arith.cmpi slt, {scalars[-1]}, %z : i32')} -> ({STATE}) {{"
                    )
                    for end in ("} else {", "}"):
                        lines.append(f"scf.yield {block(tensors, scalars, indices, depth + 1)} : {STATE} {end}")
                tensors += [f"{name}#0", f"{name}#1"]
                scalars.append(f"{name}#2")
        return state()

    lines.append(f"return {block(['%x', '%y'], ['%one'], ['%c1', '%c2', '%c3'], 0)} : {STATE}")
    return text(f"(%x: {T}, %y: {T}, %m: {B}) -> ({STATE})", "\n".join(lines))


@pytest.mark.parametrize("seed", range(8))
def test_compiled_loops_agree_with_the_interpreter(seed):
    module, outcomes = irnb.parse(random_program(seed)), []
    for run in (irnb.compile(module), lambda *arguments: irnb.interpret(module, *arguments)):
        arguments = list(numbers(3, 8, dtype=np.int32))
        outcomes.append(np.hstack([*run(*arguments), *arguments]))
    np.testing.assert_array_equal(*outcomes)
