"""The types whose instances are a program's code rather than its data."""

from ..walk.plans import facts_about
from ..walk.scope import PROGRAM_TYPES

_CODE_TYPES = (PROGRAM_TYPES - {"logging.Logger"}) | {
    "builtin_function_or_method",
    "classmethod",
    "function",
    "instancemethod",
    "property",
    "staticmethod",
}


def is_code_type(cls: type) -> bool:
    return not _CODE_TYPES.isdisjoint(facts_about(cls).lineage)
