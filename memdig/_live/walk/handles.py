"""What a walk's plans ask about handles."""

from typing import Any

from ..._runtime.pointers import field_offsets as field_offsets
from ..handles.kinds import may_hide_memory as may_hide_memory


def fallback_adapter(cls: type) -> Any:
    return None
