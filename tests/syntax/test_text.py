import gzip

import pytest

import irnb
from irnb.ir import Source
from irnb.syntax import clean, decode, parse_module, read_source, split_sources
from tests.syntax.samples import PROGRAM

TEXT = PROGRAM.replace('"a b"', '"é\u00a0b"')


def summary(source, skipped=0):
    module = parse_module(source)
    return str(module), [op.line - skipped for op in module.walk()]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("  ", "\u00a0 ").replace("func.func", "func.\u200bfunc").encode(),
        TEXT.replace("arith.addf", "\x1b[0;1;32marith.addf\x1b[0m").encode(),
        gzip.compress(TEXT.encode("utf-16")),
    ],
    ids=["bom", "crlf", "cr", "powershell", "big-endian", "web spaces", "colour", "gzip"],
)
def test_a_file_as_people_save_it_gives_the_same_module_and_lines(tmp_path, data):
    (path := tmp_path / "saved.mlir").write_bytes(data)
    assert summary(read_source(path)) == summary(Source("clean", TEXT))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("```mlir\n", "```"),
        ("```\n", ""),
        ("", "```\n"),
        ("It crashes, see `f`:\n\n```llvm\n", "```\nwhen I run\n```sh\niree-compile a.mlir -o a.vmfb\n```\n"),
    ],
)
def test_markdown_around_the_text_is_dropped(before, after):
    pasted = Source("pasted", clean(before + TEXT + after))
    assert summary(pasted, before.count("\n")) == summary(Source("clean", TEXT))


def test_clean_text_is_not_copied():
    assert clean(PROGRAM) is PROGRAM


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"ML\xefR\x0dMLIR22.0.0git\x00", "MLIR bytecode"),
        ("// café\nmodule {}".encode("cp1252"), "not UTF-8 text .* at byte 6.*save it as UTF-8"),
        (TEXT.encode("utf-16")[:-1], "cut short"),
        ("// é".encode()[:-1], "cut short"),
        (gzip.compress(TEXT.encode())[:-20], "cut short"),
        (None, "No such file"),
    ],
    ids=["bytecode", "cp1252", "cut utf-16", "cut utf-8", "cut gzip", "missing"],
)
def test_a_file_that_is_not_text_names_the_cause(tmp_path, data, cause):
    path = tmp_path / "odd.mlir"
    if data:
        path.write_bytes(data)
    with pytest.raises(irnb.Error, match=f"cannot read '.*odd.mlir': .*{cause}"):
        read_source(path)


def test_decode_takes_nothing():
    assert decode(b"") == ""


def test_parts_keep_their_line_numbers():
    text = "// RUN: x\n// -----\nmy.a\n// --------\nmy.b // -----\n  // -----\n\nmy.c\n// -----"
    parts = split_sources(Source("file", text, first_line=11))
    lines = [[(op.name, op.line) for op in parse_module(part).opaque_ops] for part in parts]
    assert lines == [[("my.a", 13), ("my.b", 15)], [("my.c", 18)]]
