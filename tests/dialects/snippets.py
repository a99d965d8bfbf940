"""Turns a few ops into a module, and reads the tables of spellings.

In `spellings/`, a row starts at each line that is neither indented nor a closing bracket. It is in today's spelling,
unless it starts with `was`: then it is an older spelling of the next row. `gone` marks what today's tools have removed.
"""

import re
from pathlib import Path
from typing import NamedTuple

# The values that a snippet may use without defining them.
_TYPES = {
    "i j k n": "index",
    "p": "i1",
    "x y": "i32",
    "l q": "i64",
    "h": "f16",
    "f g": "f32",
    "z": "complex<f32>",
    "t0": "tensor<f32>",
    "ti0": "tensor<i32>",
    "t4": "tensor<4xf32>",
    "ti4": "tensor<4xi32>",
    "t8": "tensor<8xf32>",
    "t48": "tensor<4x8xf32>",
    "ti48": "tensor<4x8xi32>",
    "t84": "tensor<8x4xf32>",
    "t44": "tensor<4x4xf32>",
    "ti41": "tensor<4x1xi32>",
    "tp4": "tensor<4xi1>",
    "t3": "tensor<2x4x4xf32>",
    "packed": "tensor<2x2x2x4xf32>",
    "td": "tensor<?xf32>",
    "tu": "tensor<*xf32>",
    "m": "memref<4x8xf32>",
    "md": "memref<?xf32>",
    "mi": "memref<1xi32>",
    "mu": "memref<*xf32>",
    "v": "vector<4xf32>",
    "vi": "vector<4xi32>",
    "v44": "vector<4x4xf32>",
    "mask": "vector<4xi1>",
    "scalable": "vector<[4]xf32>",
    "bytes": "!util.buffer",
    "list": "!util.list<i32>",
    "pointer": "!util.ptr<i32>",
    "flow_channel": "!flow.channel",
    "binding": "!stream.binding",
    "r s": "!stream.resource<*>",
    "external": "!stream.resource<external>",
    "transient": "!stream.resource<transient>",
    "staging": "!stream.resource<staging>",
    "point": "!stream.timepoint",
    "stream_file": "!stream.file",
    "stream_channel": "!stream.channel",
    "int": "!torch.int",
    "bool": "!torch.bool",
    "bound": "!iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>",
    "float": "!torch.float",
    "str": "!torch.str",
    "ints": "!torch.list<int>",
    "vt": "!torch.vtensor<[4],f32>",
    "tt": "!torch.tensor",
    "generator": "!torch.Generator",
    "self": '!torch.nn.Module<"c">',
    "view": "!hal.buffer_view",
    "cmd": "!hal.command_buffer",
    "signal": "!hal.fence",
    "d": "f64",
    **{name: f"!hal.{name}" for name in ("allocator", "buffer", "channel", "device", "executable", "fence", "file")},
}
_VALUES = {name: type for names, type in _TYPES.items() for name in names.split()}
# The symbols that it may use.
_SYMBOLS = {
    "callee": "func.func private @callee(i32) -> i32",
    "tied": "util.func private @tied(%arg0: tensor<4xf32>) -> %arg0",
    "extern": "flow.func private @extern(%arg0: tensor<?xf32>, %arg1: index) -> tensor<?xf32>",
    "async": "stream.async.func private @async(%arg0: !stream.resource<*>, %arg1: index) -> %arg0",
    "command": "stream.cmd.func private @command(%arg0[%arg1 for %arg2]: !stream.resource<*>, %arg3: i32)",
    "counter": "util.global private mutable @counter : i32",
    "fixed": "util.global private @fixed : i32",
    "state": "ml_program.global private mutable @state(dense<0> : tensor<4xi32>) : tensor<4xi32>",
    "table": 'memref.global "private" @table : memref<4xf32>',
    "slot": 'torch.global_slot "private" @slot : !torch.int',
    "c": 'torch.class_type @c {\ntorch.attr "a" : !torch.int\n}',
    "kernels": "flow.executable private @kernels {\nflow.executable.export public @main\n}",
    "ex": "stream.executable private @ex {\nstream.executable.export public @main\n}",
    "exe": 'hal.executable private @exe {\nhal.executable.variant public @cpu target(<"a", "b">) {\n'
    "hal.executable.export public @main ordinal(0) layout(#layout)\n}\n}",
}
_LAYOUT = "#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>"
_TOP_LEVEL = re.compile(
    r"(\S+\.)?(func|global|subgraph|executable|executable.source|class_type|initializer|global_slot|module_initializer) "
)


def module_text(snippet):
    """A module in which the snippet stands on its own lines, in a function unless it declares a symbol."""
    used = [name for name in dict.fromkeys(re.findall(r"@(\w+)", snippet)) if name in _SYMBOLS]
    prelude = "".join(f"{_SYMBOLS[name]}\n" for name in used)
    if not _TOP_LEVEL.match(snippet):
        names = [name for name in dict.fromkeys(re.findall(r"%(\w+)", snippet)) if name in _VALUES]
        snippet = (
            f"func.func @test({', '.join(f'%{name}: {_VALUES[name]}' for name in names)}) {{\n{snippet}\nreturn\n}}"
        )
    return expand(prelude + snippet)


def expand(snippet):
    return snippet.replace("#layout", _LAYOUT)


class Row(NamedTuple):
    place: str
    written: str
    printed: str
    is_gone: bool


def rows():
    found = []
    for path in sorted(Path(__file__).with_name("spellings").glob("*.txt")):
        text, older = path.read_text(), []
        for row in re.finditer(r"(?m)^(was |gone )?(\S.*(?:\n(?:[ }\]^]|case|default).*)*)", text):
            older.append((f"{path.stem}:{text.count(chr(10), 0, row.start()) + 1}", row[2]))
            if row[1] != "was ":
                found += [Row(place, written, row[2], row[1] == "gone ") for place, written in older]
                older = []
    return found
