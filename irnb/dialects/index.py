"""The index dialect."""

from irnb.dialects.directives import CAST
from irnb.dialects.spellings import gives, keyword_of, shown
from irnb.ir import Builder, Op
from irnb.ir.types import i1, index


def _upgrade_predicate(op: Op, build: Builder) -> None:
    op.attributes["pred"] = keyword_of(op.pred)


_BINARY = "add and ceildivs ceildivu divs divu floordivs maxs maxu mins minu mul or rems remu shl shrs shru sub xor"
for _name in _BINARY.split():
    shown(f"index.{_name}", " %lhs, %rhs&attrs", infer=gives(index))
shown("index.cmp", " $pred:keyword(%lhs, %rhs)&attrs", infer=gives(i1), upgrade=_upgrade_predicate)
shown("index.casts", CAST)
shown("index.castu", CAST)
shown("index.constant", "&attrs $value:index", infer=gives(index))
shown("index.bool.constant", "&attrs $value", infer=gives(i1))
shown("index.sizeof", "&attrs", infer=gives(index))
