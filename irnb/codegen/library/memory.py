"""A kernel's arguments, and its vector loads and stores. Indices count elements and are not checked."""

from collections.abc import Callable

from llvmlite import ir

from irnb.codegen.library.control import branch
from irnb.codegen.library.lanes import first_lanes, iota, reduce
from irnb.codegen.library.values import (
    POINTER,
    VOID,
    Element,
    Pointer,
    Value,
    call,
    constant,
    from_parts,
    i1,
    i8,
    i32,
    llvm_type,
    require,
    where,
)
from irnb.ir.target import CACHE_LINE, host

_PERMUTES = {8: "llvm.x86.avx2.permd", 16: "llvm.x86.avx512.permvar.si.512"}  # other CPUs have four lanes


def pointer(address: Value, element: Element) -> Pointer:
    return Pointer(address.builder, address.builder.inttoptr(address.as_index().raw, POINTER), element)


def buffer(args: Pointer, position: Value, element: Element) -> Pointer:
    """The argument at `position`, as a pointer."""
    address = args.builder.load((args + position).raw, typ=POINTER, align=8)
    return Pointer(args.builder, address, element)


def scalar(args: Pointer, position: Value, element: Element) -> Value:
    """The value whose storage is in the low bytes of the argument at `position`."""
    return (args + position).view(element).read()


def local(scratch: Pointer, offset: Value, element: Element) -> Pointer:
    """A pointer `offset` bytes into this thread's scratch."""
    return (scratch + offset).view(element)


def prefetch(base: Pointer, i: Value) -> None:
    (base + i).prefetch()


def load(base: Pointer, i: Value, lanes: Value, mask: Value | None = None, exists: Value | None = None) -> Value:
    """Lanes that `mask` turns off read as 0, and touch no memory. So do all, unless the scalar `exists` holds."""
    place, count = base + i, lanes.as_lanes()
    if mask is not None and mask.lanes == 1 and exists is None:
        mask, exists = None, mask
    if exists is not None:  # Masking a whole vector costs hundreds of cycles where its page is not there.
        place = place.where(exists, _zeros(base.builder))
    if mask is None:
        return place.read(count)
    return _if_masked(place, _lanes_of(mask, count), "load", lambda: place.read(count), None)


def _zeros(builder: ir.IRBuilder) -> Pointer:
    """As many as the longest vector has."""
    if (zeros := builder.module.globals.get("irnb.zeros")) is None:
        zeros = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), 1024), "irnb.zeros")
        # Not a constant, or LLVM would turn the choice of an address into a branch around the load.
        zeros.initializer, zeros.align = zeros.value_type(None), CACHE_LINE
    return Pointer(builder, builder.bitcast(zeros, POINTER), i8)


def _hidden(x: Value) -> Value:
    """The same integers, but LLVM cannot tell which lanes of a mask are off, or where the bits came from."""
    return x | _zeros(x.builder).view(x.element).read()


def stream(
    base: Pointer, i: Value, lanes: Value, ahead: Value, mask: Value | None = None, exists: Value | None = None
) -> Value:
    """A `load` that also asks the cache for the vector that lies `ahead` elements further on."""
    for line in range(0, lanes.as_lanes() * base.element.itemsize, CACHE_LINE):
        ((base + i + ahead).view(i8) + line).prefetch()
    return load(base, i, lanes, mask, exists)


def store(base: Pointer, i: Value, value: Value, mask: Value | None = None) -> None:
    place = base + i
    if mask is None:
        place.write(value)
    else:
        wide = value.splat(max(value.lanes, mask.lanes))
        _if_masked(place, _lanes_of(mask, wide.lanes), "store", lambda: place.write(wide), wide)


def gather(base: Pointer, i: Value, offsets: Value, mask: Value | None = None) -> Value:
    """`base[i + offsets]`."""
    if base.element.part:
        return from_parts(*(gather(part, i * 2, offsets * 2, mask) for part in _parts(base)))
    if offsets.element is i32:  # or LLVM may widen them again, and x86 then takes two gathers for one
        offsets = _hidden(offsets)
    return _masked("gather", base, _addresses(base + i, offsets), _lanes_of(mask, offsets.lanes, base.builder), None)


def gather_near(base: Pointer, i: Value, offsets: Value, mask: Value | None = None) -> Value:
    """A `gather` whose offsets tend to lie within one vector, as a flip's do. That is then loaded, and permuted."""
    lanes = offsets.lanes
    permute = _PERMUTES.get(lanes) if base.element.bits == 32 and lanes == host().lanes(4) else None
    if not permute or base.element.part:
        return gather(base, i, offsets, mask)
    active = _lanes_of(mask, lanes, base.builder)
    low, high = reduce("minsi", where(active, offsets, 1 << 62)), reduce("maxsi", where(active, offsets, -1 << 62))

    def permuted() -> Value:
        near = load(base.view(i32), i + low, low.like(lanes), first_lanes(high - low + 1, low.like(lanes)))
        picked = near.derive(call(near.builder, permute, near.raw.type, near.raw, (offsets - low).resize(i32).raw))
        return where(active, picked, 0).view(base.element)

    return branch((high - low).compare("<", lanes, unsigned=True), permuted, lambda: gather(base, i, offsets, mask))


def load_every(base: Pointer, i: Value, stride: Value, lanes: Value, mask: Value | None = None) -> Value:
    """`base[i + stride * iota(lanes)]`. Loading a short stride's whole stretch and shuffling it beats a gather."""
    step, count = stride.known, lanes.as_lanes()
    if base.element.part or not _masks_cheaply(base.element, "load"):
        return gather(base, i, iota(lanes) * step, mask)
    if mask is not None and not host().has("avx512f"):
        mask = _hidden(mask)  # LLVM 22 may load a whole AVX register that it can see is masked off
    wanted = _spaced(_lanes_of(mask, count, base.builder), step)
    return _masked("load", base + i, (base + i).raw, wanted, None).shuffle(range(0, count * step, step))


def store_every(base: Pointer, i: Value, stride: Value, value: Value, mask: Value | None = None) -> None:
    """`base[i + stride * iota(lanes)] = value`, in the same way. The elements between are not touched."""
    step = stride.known
    if base.element.part or not _masks_cheaply(base.element, "store"):
        scatter(base, i, iota(stride.like(value.lanes)) * step, value, mask)
    else:
        wanted = _spaced(_lanes_of(mask, value.lanes, base.builder), step)
        _masked("store", base + i, (base + i).raw, wanted, value.shuffle([j // step for j in range(wanted.lanes)]))


def _spaced(mask: Value, step: int) -> Value:
    """With lanes that are off after each."""
    off = constant(mask.builder, 0, i1, mask.lanes)
    return mask.shuffle([mask.lanes if j % step else j // step for j in range(mask.lanes * step)], off)


def scatter(base: Pointer, i: Value, offsets: Value, value: Value, mask: Value | None = None) -> None:
    """`base[i + offsets] = value`. Of lanes that collide, the last wins."""
    lanes = offsets.lanes
    if base.element.part:
        for part, values in zip(_parts(base), value.parts, strict=True):
            scatter(part, i * 2, offsets * 2, values, mask)
    else:
        _masked(
            "scatter", base, _addresses(base + i, offsets), _lanes_of(mask, lanes, base.builder), value.splat(lanes)
        )


def _parts(base: Pointer) -> list[Pointer]:
    """The real and the imaginary part of the complex number at an address."""
    assert base.element.part
    return [base.view(base.element.part) + position for position in range(2)]


def _lanes_of(mask: Value | None, lanes: int, builder: ir.IRBuilder = None) -> Value:
    if mask is None:
        return constant(builder, 1, i1, lanes)
    require(mask.element is i1, f"a mask must be i1, not {mask}")
    return mask.splat(lanes)


def _addresses(base: Pointer, offsets: Value) -> ir.Value:
    require(offsets.lanes > 1 and not offsets.element.is_float, f"offsets must be a vector of integers, not {offsets}")
    addresses = base.builder.gep(base.raw, [offsets.raw], source_etype=llvm_type(base.stored))
    addresses.type = ir.VectorType(POINTER, offsets.lanes)  # llvmlite does not know that GEPs broadcast.
    return addresses


def _masked(access: str, base: Pointer, address: ir.Value, mask: Value, value: Value | None) -> Value:
    """One of LLVM's masked intrinsics. Those that write take `value`, and give it back."""
    builder, alignment = base.builder, llvm_type(i32)(base.element.alignment)
    zero = constant(builder, 0, base.stored, mask.lanes)
    name = f"llvm.masked.{access}.{zero.suffix}.{'p0' if address.type == POINTER else f'v{mask.lanes}p0'}"
    if value is None:
        return base.decode(call(builder, name, zero.raw.type, address, alignment, mask.raw, zero.raw), mask.lanes)
    if access == "store" and host().has("avx512f") and isinstance(llvm_type(base.stored), ir.IntType):
        mask = _hidden(mask)  # where LLVM 22 sees one lane of truncated integers stored, it stores it untruncated
    call(builder, name, VOID, base.encode(value).raw, address, alignment, mask.raw)
    return value


def _if_masked(
    place: Pointer, mask: Value, access: str, plain: Callable[[], Value | None], value: Value | None
) -> Value:
    """A masked access that turns into the `plain` one, where masking is slow and every lane is on."""

    def masked() -> Value:
        if mask.lanes == 1:
            return constant(place.builder, 0, place.element)
        if not place.element.part:
            return _masked(access, place, place.raw, mask, value)
        doubled = mask.shuffle([lane // 2 for lane in range(2 * mask.lanes)])
        flat = None if value is None else place.encode(value)
        return _masked(access, _parts(place)[0], place.raw, doubled, flat).deinterleaved()

    return masked() if _masks_cheaply(place.element, access) and mask.lanes > 1 else branch(mask.all(), plain, masked)


def _masks_cheaply(element: Element, access: str) -> bool:
    return host().has("avx512bw" if element.itemsize < 4 else "avx512f" if access == "store" else "avx")
