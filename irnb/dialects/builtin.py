"""The builtin dialect."""

from irnb.ir import define

define(
    "builtin.module",
    "{{ $sym_name:symbol}}&attrs(attributes) &region",
    formerly="module",
    results=0,
    regions=1,
    isolated=True,
    default_dialect="builtin",
)
define(
    "builtin.unrealized_conversion_cast",
    "{{ %inputs* : &type(inputs)}} to &type(results)&attrs",
    formerly="unrealized_conversion_cast",
    pure=True,
)
