"""pydantic's compiled schemas and URLs.

A look finds them small. But they are in nearly every service, and their unused fields keep stale
pointers, so that what it finds varies from run to run. These figures keep baselines steady.
"""

from .formula import Formula, each

_SCHEMA_BYTES, _URL_BYTES = 1_000, 16

_SCHEMA = Formula(each(lambda _: _SCHEMA_BYTES))
_URL = Formula(each(lambda url: _URL_BYTES + len(type(url).unicode_string(url))))

FORMULAS = {
    "pydantic_core.MultiHostUrl": _URL,
    "pydantic_core.SchemaSerializer": _SCHEMA,
    "pydantic_core.SchemaValidator": _SCHEMA,
    "pydantic_core.Url": _URL,
}
