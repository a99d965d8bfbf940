"""Atomics, the clock and calls through addresses: what the scheduler needs beyond what kernels do."""

import time

from llvmlite import ir

from irnb.codegen.library.values import POINTER, VOID, Pointer, Value, call, constant, i32, index, llvm_type
from irnb.ir.target import CACHE_LINE, host

_WORD = llvm_type(index)


def _word(base: Pointer, i: Value) -> ir.Value:
    return base.builder.bitcast((base + i).raw, _WORD.as_pointer())


def atomic_load(base: Pointer, i: Value) -> Value:
    return i.derive(base.builder.load_atomic(_word(base, i), "seq_cst", 8))


def atomic_release(base: Pointer, i: Value, value: Value) -> None:
    """A store that earlier writes cannot pass. Later reads can, which `atomic_swap` forbids."""
    base.builder.store_atomic(value.raw, _word(base, i), "release", 8)


def atomic_swap(base: Pointer, i: Value, value: Value) -> Value:
    return i.derive(base.builder.atomic_rmw("xchg", _word(base, i), value.raw, "seq_cst"))


def atomic_add(base: Pointer, i: Value, value: Value) -> Value:
    return i.derive(base.builder.atomic_rmw("add", _word(base, i), value.raw, "seq_cst"))


def atomic_replace(base: Pointer, i: Value, expected: Value, value: Value) -> Value:
    """Stores `value` if the word holds `expected`, and says whether it did."""
    outcome = base.builder.cmpxchg(_word(base, i), expected.raw, value.raw, "seq_cst")
    return i.derive(base.builder.extract_value(outcome, 0)) == expected


def pause(builder: ir.IRBuilder) -> None:
    """Tells the core that this is a spin loop."""
    if host().is_x86:
        call(builder, "llvm.x86.sse2.pause", VOID)
    elif host().is_arm:
        call(builder, "llvm.aarch64.hint", VOID, llvm_type(i32)(1))


def stack_words(count: Value) -> Pointer:
    """Room for a literal number of indices, in the frame of the calling function. It starts on a cache line."""
    builder = count.builder
    with builder.goto_entry_block():
        room = builder.alloca(ir.ArrayType(_WORD, count.known))
        room.align = CACHE_LINE
        return Pointer(builder, builder.bitcast(room, POINTER), index)


def nanoseconds(builder: ir.IRBuilder) -> Value:
    timespec = stack_words(constant(builder, 2, index))
    call(builder, "clock_gettime", llvm_type(i32), llvm_type(i32)(time.CLOCK_MONOTONIC), timespec.raw)
    return timespec.read() * 1_000_000_000 + (timespec + 1).read()


def address_of(base: Pointer) -> Value:
    return Value(base.builder, base.builder.ptrtoint(base.raw, _WORD), index)


def call_c(builder: ir.IRBuilder, name: str, *arguments: Value) -> Value:
    """Calls a function of this process whose arguments and result each fit in a register. Cut an `int` to i32."""
    return Value(builder, call(builder, name, _WORD, *(each.as_index().raw for each in arguments)), index)


def call_address(address: Value, *arguments: Value) -> Value:
    signature = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    function = address.builder.inttoptr(address.raw, signature.as_pointer())
    return address.derive(address.builder.call(function, [each.as_index().raw for each in arguments]))
