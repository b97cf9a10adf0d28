"""The standard library's unpickler, with everything that imports, calls or builds taken out.

Its Python version is used because the one in C can neither skip data nor say where it has got to.
"""

import pickle
import struct
from collections.abc import Callable
from typing import Any, ClassVar

from ...._base.errors import InputError
from ...._base.progress import Progress
from .. import limits
from ..streams import Cursor
from .builder import KEPT_BYTES, Builder
from .joblib_arrays import WRAPPERS, data_length
from .records import Named, is_object

_LONGEST_NAME = 250
_BATCH = 1 << 14
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}

_Instruction = Callable[["Unpickler"], None]
_STANDARD: Any = pickle._Unpickler


class _Finished(Exception):
    pass


def _data(width: int, name: str, decode: Callable[[bytes], Any]) -> _Instruction:
    def load(self: "Unpickler") -> None:
        length = int.from_bytes(self.read(width), "little")
        self.append(decode(self.read(length)) if length <= KEPT_BYTES else self.blob(name, length))

    return load


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _out_of_band(self: "Unpickler") -> None:
    raise InputError("its arrays were pickled out of band, so their data is not in it")


class Unpickler(Builder):
    """Reads pickles into `Pickled` records."""

    # The standard instructions that are kept need these, the stack and `find_class`.
    memo: dict[int, Any]
    proto: int

    def __init__(self, cursor: Cursor, file_bytes: int, progress: Progress | None = None) -> None:
        self.read, self.readline = cursor.read, cursor.readline
        super().__init__(cursor)
        self._progress = progress
        self._instructions, self._most_instructions = 0, limits.instructions(file_bytes)

    def load(self) -> Any:
        """The next pickle's value."""
        self.stack, self.memo, self._starts, self._marks = [], {}, [], []
        self.append = self.stack.append
        try:
            while True:
                self._run_batch()
        except _Finished as finished:
            return finished.args[0]
        except InputError:
            raise
        except RecursionError:
            raise InputError("it is damaged: its arrays are nested too deeply") from None
        except (pickle.PickleError, struct.error, LookupError, TypeError, ValueError) as error:
            why = "a value is missing" if isinstance(error, LookupError) else str(error)[:200]
            where = f"byte {self._cursor.position:,}"
            raise InputError(f"its pickle is damaged near {where}: {why}") from None

    def _run_batch(self) -> None:
        cursor, read, stack, starts = self._cursor, self.read, self.stack, self._starts
        instructions, done = self._INSTRUCTIONS, 0
        try:
            while done < _BATCH:
                done += 1
                start = cursor.position - self._charged
                instructions[read(1)[0]](self)
                if len(starts) != len(stack):
                    starts.append(start)
                    del starts[len(stack) :]
        finally:
            self._instructions += done
            if self._progress is not None:
                self._progress.advance(done)
            self._check_limits()

    def _check_limits(self) -> None:
        if self._instructions > self._most_instructions:
            raise limits.exceeded(self._most_instructions, "pickle instructions")
        if len(self.objects) > limits.OBJECTS or len(self.stack) > limits.OBJECTS:
            raise limits.exceeded(limits.OBJECTS, "objects")
        if len(self._marks) > limits.NESTING:
            raise limits.exceeded(limits.NESTING, "levels of nesting")

    def find_class(self, module: str, name: str) -> Named:
        module = _PYTHON_2_MODULES.get(module, module).replace("numpy._core", "numpy.core")
        return Named((name if module == "builtins" else f"{module}.{name}")[:_LONGEST_NAME])

    def get_extension(self, code: int) -> None:
        self.append(Named(f"<extension {code}>"))

    def _line(self) -> str:
        return self.readline()[:-1].decode("latin-1")

    def _build(self) -> None:
        """joblib writes an array's data, or a pickle of its objects, in the middle of its own."""
        if (wrapper := self._set_state()).name not in WRAPPERS:
            return
        length = data_length(wrapper, self._cursor)
        if length is not None:
            content = self.blob("bytes", length)
        else:
            outer = self.stack, self.append, self.memo, self._starts, self._marks
            content = self.load()
            self.stack, self.append, self.memo, self._starts, self._marks = outer
        wrapper.args = (content,)
        if is_object(content):
            content.holder = wrapper

    def _stop(self) -> None:
        raise _Finished(self.stack.pop())

    def _unknown(self) -> None:
        raise ValueError("an instruction is unknown")

    _KEPT = (
        "PROTO NONE NEWFALSE NEWTRUE INT BININT BININT1 BININT2 LONG LONG1 FLOAT BINFLOAT UNICODE "
        "SHORT_BINBYTES SHORT_BINUNICODE EMPTY_TUPLE GLOBAL STACK_GLOBAL EXT1 EXT2 EXT4 DUP "
        "GET BINGET LONG_BINGET PUT BINPUT LONG_BINPUT MEMOIZE"
    )
    _REPLACED: ClassVar[dict[str, _Instruction]] = {
        "FRAME": lambda self: self._cursor.require(int.from_bytes(self.read(8), "little")),
        "MARK": lambda self: self._marks.append(len(self.stack)),
        "POP": Builder._pop,
        "POP_MARK": lambda self: self.stack.__delitem__(slice(self._marks.pop(), None)),
        "STOP": _stop,
        "LONG4": _data(4, "int", lambda data: int.from_bytes(data, "little", signed=True)),
        "SHORT_BINSTRING": _data(1, "str", lambda data: data.decode("latin-1")),
        "BINSTRING": _data(4, "str", lambda data: data.decode("latin-1")),
        "BINUNICODE": _data(4, "str", _text),
        "BINUNICODE8": _data(8, "str", _text),
        "BINBYTES": _data(4, "bytes", bytes),
        "BINBYTES8": _data(8, "bytes", bytes),
        "BYTEARRAY8": _data(8, "bytearray", bytes),
        "NEXT_BUFFER": _out_of_band,
        "READONLY_BUFFER": lambda self: None,
        "EMPTY_LIST": lambda self: self.append(self._new("list")),
        "EMPTY_DICT": lambda self: self.append(self._new("dict")),
        "EMPTY_SET": lambda self: self.append(self._new("set")),
        "LIST": lambda self: self._container("list", self._marks.pop()),
        "DICT": lambda self: self._container("dict", self._marks.pop()),
        "FROZENSET": lambda self: self._container("frozenset", self._marks.pop()),
        "TUPLE": lambda self: self._tuple(self._marks.pop()),
        "TUPLE1": lambda self: self._tuple(len(self.stack) - 1),
        "TUPLE2": lambda self: self._tuple(len(self.stack) - 2),
        "TUPLE3": lambda self: self._tuple(len(self.stack) - 3),
        "APPEND": lambda self: self._add(len(self.stack) - 1),
        "APPENDS": lambda self: self._add(self._marks.pop()),
        "ADDITEMS": lambda self: self._add(self._marks.pop()),
        "SETITEM": lambda self: self._add(len(self.stack) - 2, paired=True),
        "SETITEMS": lambda self: self._add(self._marks.pop(), paired=True),
        "REDUCE": lambda self: self._call(2),
        "NEWOBJ": lambda self: self._call(2),
        "NEWOBJ_EX": lambda self: self._call(3),
        "OBJ": Builder._old_instance,
        "INST": lambda self: self._old_instance(self.find_class(self._line(), self._line())),
        "STRING": lambda self: self.append(self._line()[1:-1]),
        "BINPERSID": Builder._persistent_id,
        "BUILD": _build,
    }
    _INSTRUCTIONS: ClassVar[list[_Instruction]] = [_unknown] * 256
    for _name in _KEPT.split():
        _INSTRUCTIONS[getattr(pickle, _name)[0]] = _STANDARD.dispatch[getattr(pickle, _name)[0]]
    for _name, _instruction in _REPLACED.items():
        _INSTRUCTIONS[getattr(pickle, _name)[0]] = _instruction
