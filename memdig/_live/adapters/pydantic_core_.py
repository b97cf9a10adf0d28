"""pydantic's compiled schemas and URLs.

They are in nearly every service and nearly always small, so they get a size where no copy of the
process can measure them.
"""

from .formula import Formula, each

_SCHEMA_BYTES, _URL_BYTES = 1_000, 16

_SCHEMA = Formula(each(lambda _: _SCHEMA_BYTES), is_rough=True)
_URL = Formula(each(lambda url: _URL_BYTES + len(type(url).unicode_string(url))))

FORMULAS = {
    "pydantic_core.MultiHostUrl": _URL,
    "pydantic_core.SchemaSerializer": _SCHEMA,
    "pydantic_core.SchemaValidator": _SCHEMA,
    "pydantic_core.Url": _URL,
}
