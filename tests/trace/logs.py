"""Small logs, laid out as MLIR prints them."""

MAP = "affine_map<(d0) -> (d0 + 1)>"


def function(name, *lines):
    return "\n".join(
        [f"func.func @{name}(%arg0: index, %arg1: index) -> index {{", *(f"  {line}" for line in lines), "}"]
    )


def module(*ops, aliases=""):
    inside = "\n".join(ops).replace("\n", "\n  ")
    return f"{aliases}module {{\n  {inside}\n}}\n"


def dump(flag, text, when="After", failed=""):
    return f"// -----// IR Dump {when} SomePass{failed} ({flag}) //----- //\n{text}\n\n"


DEAD = "%0 = arith.muli %arg0, %arg0 : index"
F_ALIASED = function("f", DEAD, "%1 = affine.apply #map(%arg0)", "return %1 : index")
F = function("f", DEAD, f"%1 = affine.apply {MAP}(%arg0)", "return %1 : index")
F_CLEANED = function("f", f"%0 = affine.apply {MAP}(%arg0)", "return %0 : index")
G = function("g", "%0 = arith.subi %arg0, %arg1 : index", "return %0 : index")
G_SWAPPED = G.replace("%arg0, %arg1 :", "%arg1, %arg0 :")
LAST = module(F_CLEANED.replace(MAP, "#map7"), G_SWAPPED, aliases=f"#map7 = {MAP}\n")

LOG = "".join(
    [
        dump("inline", module(F_ALIASED, G, aliases=f"#map = {MAP}\n")),
        dump("cse", F),
        dump("cse", G),
        dump("swap", G_SWAPPED),
        dump("canonicalize", F_CLEANED),
        dump("symbol-dce", LAST),
    ]
)


def use_every_step(trace):
    for step in trace:
        assert isinstance(step.text + step.diff + step.message + step.status + repr(step), str)
        assert bool(step.diff) <= step.changed
