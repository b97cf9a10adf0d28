"""Telling memdig's own frames from its caller's."""

import os
import sys
from types import FrameType

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


def caller_outside(level: int = 1) -> tuple[FrameType, int]:
    """The frame that called into memdig, and the `stacklevel` by which a warning names it."""
    frame = sys._getframe(level)
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    return frame, level
