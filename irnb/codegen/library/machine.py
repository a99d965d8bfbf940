"""From LLVM IR to object code for the host, and from object code to addresses in this process."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from irnb.ir.target import host

PREFIX = "irnb.function."
SCALAR_LOOPS = "irnb.scalar_loops"  # named metadata of a module whose loops are not vectorised yet


class ObjectCode(NamedTuple):
    defines: list[str]
    needs: list[str]  # symbols of irnb's own that other objects define
    content: bytes


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = host()
    # The small code model reaches constants in one instruction; the JIT's default takes two and a register.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_compiling_machine = cache(_target_machine)


def optimize(source: ir.Module) -> llvm.ModuleRef:
    """Most kernels arrive tiled and vectorised, so LLVM's vectorisers and unroller would only cost time."""
    machine = _compiling_machine()
    source.triple, source.data_layout = host().triple, str(machine.target_data)
    module = llvm.parse_assembly(str(source))
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.slp_vectorization = False
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = (
        SCALAR_LOOPS in source.namedmetadata
    )
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def assembly(source: ir.Module) -> str:
    return _compiling_machine().emit_assembly(optimize(source))


def assemble(source: ir.Module) -> ObjectCode:
    # The linker reserves memory up front but forgets its table of external calls. A writable byte reserves a page.
    ir.GlobalVariable(source, ir.IntType(8), "irnb.writable").initializer = ir.IntType(8)(1)
    own = [each for each in source.functions if each.name.startswith("irnb.") and each.linkage != "internal"]
    return ObjectCode(
        defines=[each.name for each in own if not each.is_declaration],
        needs=[each.name for each in own if each.is_declaration],
        content=_compiling_machine().emit_object(optimize(source)),
    )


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
