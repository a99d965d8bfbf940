"""IREE's own parser, in this process."""

import pytest


def iree_module(text):
    ir = pytest.importorskip("iree.compiler.ir")
    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    if "torch_c." in text:  # it makes torch types without loading their dialect
        ir.Type.parse("!torch.int", context)
    return ir.Module.parse(text, context)


def generic_form(text):
    """Raises if IREE rejects the text."""
    return iree_module(text).operation.get_asm(print_generic_op_form=True, use_local_scope=True)


def generic_form_if_accepted(text):
    try:
        return generic_form(text)
    except pytest.importorskip("iree.compiler.ir").MLIRError:
        return None


def with_an_attribute_on_each_op(text):
    """IREE's own print of the text once every op has one more attribute, if IREE can read that back."""
    ir, module = pytest.importorskip("iree.compiler.ir"), iree_module(text)

    def mark(op):
        op.attributes["a.mark"] = ir.UnitAttr.get(module.context)
        return ir.WalkResult.ADVANCE

    module.operation.walk(mark)
    marked = module.operation.get_asm(use_local_scope=True)
    return marked if generic_form_if_accepted(marked) else None


def after_pass(text, name):
    module = iree_module(text)
    manager = pytest.importorskip("iree.compiler.passmanager").PassManager
    manager.parse(f"builtin.module({name})", module.context).run(module.operation)
    return str(module)
