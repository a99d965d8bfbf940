import pytest

import irnb.passes  # noqa: F401
from irnb import Error
from irnb.rewrite import PASSES, parse_pipeline
from tests.ir_text import after, filecheck


def test_nesting_and_options():
    text = "builtin.module(inline{default-pipeline= max-iterations=4 }, func.func(canonicalize{ top-down=false region-simplify={a b}}, cse))"
    assert [(one.definition.name, one.anchors, one.options) for one in parse_pipeline(text)] == [
        ("inline", (), {"default_pipeline": "", "max_iterations": 4}),
        ("canonicalize", ("func.func",), {"top_down": False, "region_simplify": "a b"}),
        ("cse", ("func.func",), {}),
    ]


def test_torch_mlirs_pipeline_name():
    passes = parse_pipeline("builtin.module(torch-backend-to-linalg-on-tensors-backend-pipeline)")
    assert "convert-torch-to-linalg" in [one.definition.name for one in passes]


def test_a_nested_pass_sees_only_its_own_ops():
    body = "(%x: i32) {\n%0 = arith.addi %x, %x : i32\nDIALECT.return\n}\n"
    text = "".join(f"{dialect}.func @{dialect}{body.replace('DIALECT', dialect)}" for dialect in ("func", "util"))
    filecheck(
        after(text, "util.func(canonicalize)"), "// CHECK: arith.addi\n// CHECK: util.func\n// CHECK-NOT: arith.addi"
    )


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("cse,canonicalise", 5, "did you mean 'canonicalize'"),
        ("func.func(cse", 14, r"expected '\)'"),
        ("cse{fast=1}", 5, "'cse' has no such option"),
        ("canonicalize{max-iterations=many}", 14, "takes an integer"),
        ("func.func(inline)", 11, "works on a whole module"),
        ("arith.addi(cse)", 1, "cannot be nested under"),
        ("cse inline", 5, "expected ','"),
    ],
)
def test_errors_point_into_the_pipeline(text, column, message):
    with pytest.raises(Error, match=message) as caught:
        parse_pipeline(text)
    assert caught.value.column == column


def test_every_pass_says_what_it_does():
    assert all(definition.summary.endswith(".") for definition in PASSES.values())
