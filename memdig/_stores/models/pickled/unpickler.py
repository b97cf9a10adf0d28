"""The standard library's unpickler, with everything that imports, calls or builds taken out.

Its Python version is used because the one in C can neither skip data nor say where it has got to.
"""

import math
import pickle
import struct
from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from ...._base.errors import InputError
from ...._base.progress import Progress
from .. import limits
from ..parts import checked_counts
from ..streams import Cursor
from .numpy_dtypes import dtype_of
from .records import (
    PERSISTENT_ID,
    Blob,
    Named,
    Pickled,
    entries_of,
    is_a,
    is_object,
    is_saved_class,
    items_of,
    name_of,
)

KEPT_BYTES = 1024
_LONGEST_PLAIN_TUPLE = 8
_HIGHEST = 4 * limits.NESTING  # a step of a path passes through an object's state or arguments too
_LONGEST_NAME = 250
_BATCH = 1 << 14
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_MODULES = ("joblib.numpy_pickle", "sklearn.externals.joblib.numpy_pickle")
_IN_OTHER_FILES = {f"{module}.NDArrayWrapper" for module in _MODULES}
WRAPPERS = {f"{module}.NumpyArrayWrapper" for module in _MODULES} | _IN_OTHER_FILES
NOT_A_VALUE = object()


def plain_value(name: str, args: Any) -> Any:
    """What a call makes if that is only a number, bytes or a built-in class; else NOT_A_VALUE."""
    if name == "numpy.core.multiarray.scalar":
        dtype, content = items_of(args)
        if type(content) is bytes and is_a(dtype, "numpy.dtype"):
            found = dtype_of(dtype).numpy
            if found is not None and found.kind in "biufUS" and 0 < len(content) == found.itemsize:
                return np.frombuffer(content, found).item()
    elif name == "dill._dill._load_type" and type(builtin := items_of(args)[0]) is str:
        return Named(builtin[:_LONGEST_NAME])
    elif name in ("_codecs.encode", "bytes", "bytearray"):
        match items_of(args):
            case []:
                return b""
            case [bytes() as content]:
                return content
            case [str() as text, "latin1" | "latin-1"]:
                return text.encode("latin-1")
            case [Blob() as blob, *encoding] if encoding in ([], ["latin1"], ["latin-1"]):
                blob.name = "bytearray" if name == "bytearray" else "bytes"
                blob.is_text |= bool(encoding)
                return blob
    return NOT_A_VALUE


def data_length(wrapper: Pickled, cursor: Cursor) -> int | None:
    """Move to the array's data and return its length, or None if a pickle of objects follows."""
    if wrapper.name in _IN_OTHER_FILES:
        raise InputError("it is from a joblib before 0.10, which kept arrays in other files")
    state = entries_of(wrapper.state)
    dtype = dtype_of(state["dtype"])
    if dtype.has_objects:
        return None
    if state.get("numpy_array_alignment_bytes") is not None:
        cursor.skip(cursor.read(1)[0])
    return math.prod(checked_counts(items_of(state["shape"]))) * dtype.itemsize


class _Stack:
    """Builds records, and charges each byte read to one. `objects` and `blobs` list them all."""

    def __init__(self, cursor: Cursor) -> None:
        self.objects: list[Pickled] = []
        self.blobs: list[Blob] = []
        self._cursor = cursor
        self.stack: list[Any] = []
        self.append: Callable[[Any], None] = self.stack.append
        self._marks: list[int] = []
        # Bytes are charged to an object when they leave the stack. `_starts` has, for each place
        # on the stack, how many bytes before it are not yet charged.
        self._charged = 0
        self._starts: list[int] = []

    def blob(self, name: str, length: int) -> Blob:
        self._cursor.require(length)
        start, head = self._cursor.position, self._cursor.read(min(length, KEPT_BYTES))
        self._cursor.skip(length - len(head))
        self._charged += length
        self.blobs.append(Blob(name=name, start=start, length=length, head=head))
        return self.blobs[-1]

    def _new(self, name: str) -> Pickled:
        self.objects.append(Pickled(name))
        return self.objects[-1]

    def _take(self, holder: Pickled, first: int) -> tuple[list[Any], list[int]]:
        """Move the stack from `first` up into an object. Returns the values and their bytes."""
        if not (self._marks[-1] if self._marks else 0) <= first <= len(self.stack):
            raise IndexError(first)
        values, bounds = self.stack[first:], self._starts[first:]
        bounds.append(self._cursor.position - self._charged)
        del self.stack[first:]
        size = bounds[-1] - bounds[0]
        holder.size += size
        self._charged += size
        bounds[-1] -= 1  # the instruction that takes them
        for value in values:
            if type(value) in (Pickled, Blob) and value.holder is None:
                value.holder = holder
                if type(value) is Pickled and value.height >= holder.height:
                    holder.height = value.height + 1
        if holder.height > _HIGHEST:
            raise limits.exceeded(limits.NESTING, "levels of nesting")
        return values, [stop - start for start, stop in pairwise(bounds)]

    def _fill(self, container: Pickled, first: int, *, paired: bool) -> Pickled:
        values, sizes = self._take(container, first)
        if paired and len(values) % 2:
            raise ValueError("a key has no value")
        if not container.items:
            container.keys, container.items, container.sizes = [], [], []
        elif paired != bool(container.keys):
            raise TypeError("an object is filled both as a list and as a dict")
        lists: Any = container
        if paired:
            lists.keys += values[::2]
            values, sizes = values[1::2], sizes[1::2]
        lists.items += values
        lists.sizes += sizes
        return container

    def _add(self, first: int, *, paired: bool = False) -> None:
        if first < 1:
            raise IndexError(first)
        self._fill(_not_a_tuple(self.stack[first - 1]), first, paired=paired)

    def _container(self, name: str, first: int) -> None:
        self.append(self._fill(self._new(name), first, paired=name == "dict"))

    def _tuple(self, first: int) -> None:
        values = self.stack[first:]
        is_plain = 0 <= first <= len(self.stack) and len(values) <= _LONGEST_PLAIN_TUPLE
        if is_plain and not any(type(value) is tuple or is_object(value) for value in values):
            self.stack[first:] = [tuple(values)]
        else:
            self._container("tuple", first)

    def _call(self, count: int) -> None:
        """Replace a class or function, its arguments and any keywords with what they make."""
        first = len(self.stack) - count
        name, args = name_of(self.stack[-count]), self.stack[1 - count]
        if (value := plain_value(name, args)) is not NOT_A_VALUE:
            self.stack[first:] = [value]
            return
        made = self._new(name)
        (maker, _, *keywords), _ = self._take(made, first)
        made.args = args
        if is_saved_class(maker):
            made.cls = maker
        if keywords and len(items_of(args)) <= _LONGEST_PLAIN_TUPLE:
            made.args = Pickled("tuple", items=[*items_of(args), *keywords], holder=made)
        self.append(made)

    def _old_instance(self, *named: Named) -> None:
        made = self._new("")
        values = self._take(made, self._marks.pop())[0]
        values[:0] = named
        cls, *args = values
        made.name, made.args = (
            name_of(cls),
            Pickled("tuple", items=args, sizes=[0] * len(args), holder=made),
        )
        self.append(made)

    def _persistent_id(self) -> None:
        made = self._new(PERSISTENT_ID)
        (made.state,), _ = self._take(made, len(self.stack) - 1)
        self.append(made)

    def _set_state(self) -> Pickled:
        made = _not_a_tuple(self.stack[-2])
        (made.state,), _ = self._take(made, len(self.stack) - 1)
        return made

    def _pop(self) -> None:
        if self._marks and self._marks[-1] == len(self.stack):
            self._marks.pop()
            return
        call = self.stack.pop()
        # A function that is called only for its effect sets the state of its first argument.
        if type(call) is Pickled and is_a(call.args, "tuple") and len(call.args.items) == 2:
            made, state = call.args.items
            if type(made) is Pickled and made.state is None:
                made.state, call.holder = state, made


def _not_a_tuple(value: Any) -> Pickled:
    if type(value) is not Pickled or value.name in ("tuple", "frozenset"):
        raise TypeError("it adds to something that cannot be changed")
    return value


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


class Unpickler(_Stack):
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
        "POP": _Stack._pop,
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
        "OBJ": _Stack._old_instance,
        "INST": lambda self: self._old_instance(self.find_class(self._line(), self._line())),
        "STRING": lambda self: self.append(self._line()[1:-1]),
        "BINPERSID": _Stack._persistent_id,
        "BUILD": _build,
    }
    _INSTRUCTIONS: ClassVar[list[_Instruction]] = [_unknown] * 256
    for _name in _KEPT.split():
        _INSTRUCTIONS[getattr(pickle, _name)[0]] = _STANDARD.dispatch[getattr(pickle, _name)[0]]
    for _name, _instruction in _REPLACED.items():
        _INSTRUCTIONS[getattr(pickle, _name)[0]] = _instruction
