"""From LLVM IR to object code for the host, and from object code to addresses in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from llvmlite.binding.newpassmanagers import NewPassManager

from irnb.codegen.store import ObjectCode
from irnb.ir.target import host

PREFIX = "irnb.function."
# Named metadata: of a module whose loops are not vectorised yet, and of one that may fault.
SCALAR_LOOPS, CHECKS = "irnb.scalar_loops", "irnb.checks"


class Listing(NamedTuple):
    """An LLVM module as text. All that is left to do with it happens outside Python."""

    text: str
    defines: list[str]
    needs: list[str]
    has_scalar_loops: bool
    is_plain: bool  # a vectorised kernel with no masks or checks, in which LLVM would find nothing to hoist


def mark(source: ir.Module, metadata: str) -> None:
    if metadata not in source.namedmetadata:
        source.add_named_metadata(metadata, ["on"])


def listing(source: ir.Module) -> Listing:
    # The linker reserves memory up front but forgets its table of external calls. A writable byte reserves a page.
    ir.GlobalVariable(source, ir.IntType(8), "irnb.writable").initializer = ir.IntType(8)(1)
    source.triple, source.data_layout = host().triple, _data_layout()
    own = [each for each in source.functions if each.name.startswith("irnb.") and each.linkage != "internal"]
    defines, needs = ([each.name for each in own if each.is_declaration == is_needed] for is_needed in (False, True))
    has_scalar_loops = SCALAR_LOOPS in source.namedmetadata
    is_intricate = CHECKS in source.namedmetadata or any(f.name.startswith("llvm.masked.") for f in source.functions)
    is_kernel = len(defines) == 1 and defines[0].startswith(PREFIX)
    return Listing(str(source), defines, needs, has_scalar_loops, is_kernel and not (has_scalar_loops or is_intricate))


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = host()
    # The small code model reaches constants in one instruction; the JIT's default takes two and a register.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_compiling_machine = cache(_target_machine)


@cache
def _data_layout() -> str:
    return str(_compiling_machine().target_data)


def _few_passes() -> llvm.ModulePassManager:
    """On a plain kernel, these do as well as the whole pipeline, in a fraction of its time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_reassociate_pass()
    passes.add_loop_rotate_pass()
    passes.add_new_gvn_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


@contextmanager
def _optimized(source: Listing, *more: ir.Module) -> Iterator[llvm.ModuleRef]:
    """Most kernels arrive tiled and vectorised, so LLVM's vectorisers and unroller would only cost time."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.slp_vectorization = False
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = source.has_scalar_loops
    # A context keeps every constant that it has seen, so each module has its own.
    with llvm.create_context() as context, llvm.parse_assembly(source.text, context) as module:
        for each in more:
            each.triple, each.data_layout = module.triple, module.data_layout
            module.link_in(llvm.parse_assembly(str(each), context))
        module.verify()
        with llvm.create_pass_builder(_compiling_machine(), options) as builder:
            passes = _few_passes() if source.is_plain else builder.getModulePassManager()
            passes.run(module, builder)
            # llvmlite's `close` finds another base class's empty `_dispose` first, and so leaks 90 KB.
            NewPassManager._dispose(passes)
            passes.detach()
        yield module


def assembly(source: Listing) -> str:
    with _optimized(source) as module:
        return _compiling_machine().emit_assembly(module)


def assemble(source: Listing) -> ObjectCode:
    from irnb.codegen.library import narrow  # here, since a warm start needs none of the library

    with _optimized(source) as module:
        content = _compiling_machine().emit_object(module)
    if narrow.HALF_FROM_DOUBLE.encode() in content:
        with _optimized(source, narrow.half_from_double()) as module:
            content = _compiling_machine().emit_object(module)
    return ObjectCode(source.defines, source.needs, content)


class Code:
    """Object code in executable memory, which is freed with this object. What it needs must be published first."""

    def __init__(self, code: ObjectCode):
        empty = llvm.parse_assembly("")
        empty.triple = host().triple
        # llvmlite's memory manager keeps code and constants together, as the small code model needs.
        self._engine = llvm.create_mcjit_compiler(empty, _target_machine(), use_lmm=True)
        self._engine.remove_module(empty)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
        self._engine.finalize_object()
        self._addresses = {symbol: self._engine.get_function_address(symbol) for symbol in code.defines}

    @property
    def names(self) -> list[str]:
        return [symbol.removeprefix(PREFIX) for symbol in self._addresses]

    def address(self, name: str) -> int:
        return self._addresses[PREFIX + name]

    def publish(self) -> None:
        """Lets code that is loaded later call this code, which must then live for ever."""
        for symbol, address in self._addresses.items():
            llvm.add_symbol(symbol, address)
