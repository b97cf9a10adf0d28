"""A model's folder: shards as one model, other model files under their names, the rest by size."""

import contextlib
import json
import os
import posixpath
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..._base.errors import InputError
from ..._model.paths import PathPattern
from ..._model.records import Measurement
from .. import formats
from ..request import Request, Source, file_identity
from . import limits, torch_distributed
from .measure import measurement
from .parts import Part, has_arrays, note_unexplained

# In the order in which transformers looks for them.
_MAIN_NAMES = ("model.safetensors", "pytorch_model.bin")
_WEIGHTS = (".safetensors", "pytorch_model.bin")
_OTHER_WEIGHTS = (".onnx", ".gguf", ".h5", ".keras", ".msgpack", ".pb", ".tflite", ".npy", ".npz")
_RAW_DATA = (".onnx_data", ".onnx.data")  # which may start as any format does
_ALWAYS_READ = ("torch", "safetensors", "pickle")
# Beside a model in one of those formats, these are most often its exported copies.
_EXPORTS = ("onnx", "gguf", "keras", "pt2", "zipped-pickle")
_OF_SEVERAL_FILES = ("onnx", "gguf")
_INDEX = re.compile(r"(.*)(\.safetensors|\.bin)\.index(\.\w+)?\.json")
_NUMBERED = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})(\.safetensors|\.bin)")
_LONGEST_POINTER = 1024


@dataclass(frozen=True)
class File:
    """`name` is from the top of the folder, with slashes. Links to one file share an `identity`."""

    name: str
    path: str
    size: int
    identity: object

    @property
    def is_hidden(self) -> bool:
        """Git and download tools keep copies and unfinished files under such names."""
        return self.name.startswith(".") or "/." in self.name or self.name.endswith(".incomplete")


def files_in(folder: str, request: Request) -> Iterator[File]:
    """Through symbolic links, the nearest first. A link that leads nowhere is a file of no size."""
    waiting, seen, count = deque([("", folder)]), {os.path.realpath(folder)}, 0
    while waiting:
        prefix, path = waiting.popleft()
        for name in sorted(os.listdir(path)):
            if (count := count + 1) > limits.FILES:
                raise limits.exceeded(limits.FILES, "files")
            inner = os.path.join(path, name)
            if request.excludes(prefix + name):
                continue
            if not os.path.exists(inner):
                yield File(prefix + name, inner, 0, inner)
            elif stat.S_ISREG((status := os.stat(inner)).st_mode):
                yield File(prefix + name, inner, status.st_size, file_identity(inner, status))
            elif stat.S_ISDIR(status.st_mode) and (real := os.path.realpath(inner)) not in seen:
                seen.add(real)
                waiting.append((f"{prefix}{name}/", inner))


def measure(path: str, request: Request) -> Measurement:
    # A file is better known by the name of a link to it than by a hash in the cache's store.
    files = sorted(files_in(path, request), key=lambda f: "." not in posixpath.basename(f.name))
    # A variant's shards, such as fp16, also answer to their index's name.
    synonyms = [
        PathPattern(pattern.text.replace(one, other))
        for index in filter(_is_index, files)
        for names in [(posixpath.basename(index.name), posixpath.basename(_whole_name(index.name)))]
        for one, other in (names, names[::-1])
        for pattern in request.exclude
        if _is_variant(index.name) and one in pattern.text
    ]
    wider = replace(request, exclude=(*request.exclude, *synonyms))
    return measurement(_Folder(files, request).root, wider)


class _Folder:
    def __init__(self, files: list[File], request: Request) -> None:
        self._request = request
        self._files = {file.name: file for file in files}
        self._visible = [file for file in files if not file.is_hidden]
        self._absent = {file.name: why for file in self._visible if (why := _why_absent(file))}
        self._counted: set[object] = set()
        self._shards: dict[object, Part] = {}
        self._formats: dict[str, formats.Format] = {}
        self._unread: dict[str, str] = {}  # by name, why
        self._former_names: dict[str, str] = {}

    def root(self) -> Part:
        models = self._sharded_models() | self._distributed_checkpoints()
        models |= self._read_all(_ALWAYS_READ)
        main = _main_model(models)
        if not any(map(has_arrays, models.values())):
            models |= self._read_all(_EXPORTS)
        # Beside a model, Parquet files keep their own names and sizes, which budgets may use.
        if not (models or self._has_weights_by_size) and (table := self._table()):
            models[main := ""] = table
        self._require_weights(models)
        has_rows = any(map(has_arrays, models.values()))
        others = {file.name: self._by_size(file) for file in self._uncounted(self._files.values())}
        total = sum(part.file_bytes or 0 for part in (*models.values(), *others.values()))
        root = Part("folder", file_bytes=total)
        if main is not None:
            root = replace(models.pop(main), type=root.type, file_bytes=total)
        if not has_rows:
            weights = (name for name in others if name.endswith((*_OTHER_WEIGHTS, ".parquet")))
            runs = ((others[n], self._files[n].size) for n in weights if n not in self._unread)
            note_unexplained(root, runs)
        folders = {"": root}
        # A distributed checkpoint is a folder too, and comes before what else is in it.
        for name, part in sorted((models | others).items(), key=lambda item: item[0].count("/")):
            if part.has_bare_names:
                part.members = [(f"/{step.lstrip('/')}", each) for step, each in part.members]
            _mount(folders, name, part)
            if name in self._former_names:
                _mount(folders, self._former_names[name], part)
        return root

    @property
    def _has_weights_by_size(self) -> bool:
        return bool(self._unread) or any(name.endswith(_OTHER_WEIGHTS) for name in self._files)

    def _uncounted(self, files: Iterable[File]) -> Iterator[File]:
        """Each counts from when it is given."""
        for file in files:
            if file.identity not in self._counted:
                self._counted.add(file.identity)
                yield file

    def _of_formats(self, names: tuple[str, ...]) -> Iterator[File]:
        for file in self._visible:
            if file.identity in self._counted or file.name in self._absent:
                continue
            if file.name.endswith(_RAW_DATA):
                continue
            with _blaming(file.name):
                if file.name not in self._formats:
                    self._formats[file.name] = formats.identify(file.path)
                found, expected = self._formats[file.name], formats.by_suffix(file.name)
                if found.name not in names and (
                    (file.name.endswith(_WEIGHTS) and "torch" in names)
                    or (found.reader is None and expected is not None and expected.name in names)
                ):
                    raise InputError(found.refusal)
            if found.name in names:
                yield file

    def _read(self, file: File) -> Part:
        with _blaming(file.name):
            reader = formats.reader_of(self._formats[file.name])
            self._counted.add(file.identity)
            part: Part = reader.read(Source(file.path, self._request, self._counted))
            return part

    def _read_by_file(self, file: File) -> dict[str, Part]:
        """Budgets and baselines name a folder's files, so each keeps its own name and size."""
        with _blaming(file.name):
            reader = formats.reader_of(self._formats[file.name])
            self._counted.add(file.identity)
            parts = reader.read_by_file(Source(file.path, self._request, self._counted))
        found = {posixpath.join(posixpath.dirname(file.name), n): p for n, p in parts.items()}
        return {name: part for name, part in found.items() if not self._request.excludes(name)}

    def _read_all(self, names: tuple[str, ...]) -> dict[str, Part]:
        models: dict[str, Part] = {}
        for file in self._of_formats(names):
            try:
                if self._formats[file.name].name in _OF_SEVERAL_FILES:
                    models |= self._read_by_file(file)
                else:
                    models[file.name] = self._read(file)
            except formats.MissingLibrary as error:  # the folder's total does not need it
                self._unread[file.name] = str(error)
        return models

    def _table(self) -> Part | None:
        """Arrow and Spark keep their own notes, such as `_metadata`, under names with a `_`."""
        found = self._of_formats(("parquet",))
        files = list(self._uncounted(f for f in found if posixpath.basename(f.name)[0] != "_"))
        if not files:
            return None
        reader = formats.reader_of(formats.named("parquet"))
        table: Part = reader.read_files({file.name: file.path for file in files}, self._request)
        return table

    def _distributed_checkpoints(self) -> dict[str, Part]:
        models = {}
        ranks = (file.name for file in self._visible if file.name.endswith(".distcp"))
        for folder in dict.fromkeys(map(posixpath.dirname, ranks)):
            if (metadata := self._files.get(posixpath.join(folder, ".metadata"))) is None:
                continue
            with _blaming(metadata.name):
                index = torch_distributed.Index(metadata.path)
            names = {name: posixpath.join(folder, name) for name in index.files}
            files = {
                name: self._shard_file(whole, metadata.name)
                for name, whole in names.items()
                if not self._request.excludes(whole)
            }
            with _blaming(folder or "its checkpoint"):
                model = index.read({name: file.path for name, file in files.items()}, self._request)
            model.file_bytes = sum(f.size for f in self._uncounted([metadata, *files.values()]))
            models[folder] = model
        return models

    def _sharded_models(self) -> dict[str, Part]:
        sets = {}
        for index in filter(_is_index, self._visible):
            with _blaming(index.name):
                if index.name in self._absent:
                    raise InputError(self._absent[index.name])
                sets[index.name] = _tensors_by_shard(index)
        # A download of one format's weights often brings the other format's index along.
        present = {name for name, tensors in sets.items() if tensors.keys() & self._files.keys()}
        whole_models = (name for name in self._files if name.endswith(_WEIGHTS))
        with_weights = set(map(posixpath.dirname, [*present, *whole_models]))
        for name in sets.keys() - present:
            if posixpath.dirname(name) in with_weights:
                del sets[name]
        listed = {name for tensors in sets.values() for name in tensors}
        unlisted = _numbered_sets(file.name for file in self._visible if file.name not in listed)
        models = {}
        for name, tensors in [*sets.items(), *unlisted.items()]:
            if (model := self._joined(name, tensors, is_index=name in sets)) is None:
                continue
            whole = _whole_name(name)
            whole += "<shards>" if whole in models or whole in self._files else ""
            models[whole] = model
            if _is_variant(name):
                self._former_names[whole] = name
        return models

    def _joined(self, name: str, tensors: dict[str, list[str]], *, is_index: bool) -> Part | None:
        wanted = [shard for shard in tensors if not self._request.excludes(shard)]
        if not (files := [self._shard_file(shard, name) for shard in wanted]):
            return None
        counted = list(self._uncounted([*files, self._files[name]] if is_index else files))
        for file in files:
            if file.identity not in self._shards:
                with _blaming(file.name):
                    found = self._formats[file.name] = formats.identify(file.path)
                    if found.name not in _ALWAYS_READ:
                        raise InputError(found.refusal)
                self._shards[file.identity] = self._read(file)
        whole = _one_model({file.name: self._shards[file.identity] for file in files}, tensors)
        whole.file_bytes = sum(file.size for file in counted)
        return whole

    def _shard_file(self, name: str, index: str) -> File:
        if name not in self._files:
            raise InputError(f"the shard {name} of {index} is missing")
        if name in self._absent:
            raise InputError(f"in this directory, {name}: {self._absent[name]}")
        return self._files[name]

    def _by_size(self, file: File) -> Part:
        part = Part("file", file_bytes=file.size)
        if (why := self._absent.get(file.name)) is not None:
            part.notes = (("unmeasured", f"Its content is not in the folder: {why}."),)
        elif (why := self._unread.get(file.name)) is not None:
            part.notes = (("unexplained", f"It counts by size, and has no rows: {why}"),)
        return part

    def _require_weights(self, models: Mapping[str, Part]) -> None:
        """A budget must not pass on a folder whose model did not arrive."""
        is_table = "" in models and not models[""].has_bare_names
        for name, why in self._absent.items():
            if not models or name.endswith(".parquet" if is_table else ".safetensors"):
                raise InputError(f"in this directory, {name}: {why}")
        if models or self._has_weights_by_size:
            return
        if any(name.endswith(".incomplete") for name in self._files):
            raise InputError("it has no model file yet, only an unfinished download")
        raise InputError("it is a directory with no model file or Parquet file in it")


def _why_absent(file: File) -> str | None:
    if not os.path.exists(file.path):
        return "it is a link to a file that is missing"
    with _blaming(file.name):
        is_short = file.size < _LONGEST_POINTER
        is_pointer = is_short and formats.identify(file.path) is formats.LFS_POINTER
    return formats.LFS_POINTER.refusal if is_pointer else None


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"in this directory, {name}: {formats.cause(error)}") from None


def _main_model(models: dict[str, Part]) -> str | None:
    """The model whose tensors go by their own names, so that sharding changes no path."""
    usual = [name for name in ("", *_MAIN_NAMES) if name in models and models[name].array is None]
    safetensors = [name for name, part in models.items() if part.type == "safetensors.File"]
    return next(iter(usual), safetensors[0] if len(safetensors) == 1 else None)


def _mount(folders: dict[str, Part], name: str, part: Part) -> None:
    *parents, last = name.split("/")
    folder, path, slash = folders[""], "", ""
    for parent in parents:
        path += slash + parent
        if path not in folders:
            folders[path] = Part("folder")
            folder.members.append((slash + parent, folders[path]))
        elif (size := folders[path].file_bytes) is not None:
            folders[path].file_bytes = size + (part.file_bytes or 0)
        folder, slash = folders[path], "/"
    folder.members.append((slash + last, part))
    folders[name] = part


def _is_index(file: File) -> bool:
    return bool(_INDEX.fullmatch(file.name)) and not file.is_hidden


def _is_variant(name: str) -> bool:
    return bool((index := _INDEX.fullmatch(name)) and index[3])


def _whole_name(name: str) -> str:
    """Shards go by the name that one file of them all would have, such as model.fp16.bin."""
    return _INDEX.sub(r"\1\3\2", name) if _INDEX.fullmatch(name) else name


def _tensors_by_shard(index: File) -> dict[str, list[str]]:
    """The shards' names are from the top of the folder."""
    if index.size > limits.HEADER_BYTES:
        raise limits.exceeded(limits.HEADER_BYTES, "bytes")
    shards: dict[str, list[str]] = {}
    try:
        with open(index.path, "rb") as stream:
            for tensor, shard in json.load(stream)["weight_map"].items():
                name = posixpath.normpath(posixpath.join(posixpath.dirname(index.name), shard))
                shards.setdefault(name, []).append(tensor)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError('it is damaged: it is not JSON with a valid "weight_map"') from None
    if not shards:
        raise InputError("it is an index that names no shard")
    return dict(sorted(shards.items()))


def _numbered_sets(names: Iterable[str]) -> dict[str, dict[str, list[str]]]:
    """Shards that have no index, by the name that one file of them all would have."""
    matches = (_NUMBERED.fullmatch(name) for name in names)
    return {
        stem + suffix: {f"{stem}-{at + 1:05}-of-{count}{suffix}": [] for at in range(int(count))}
        for stem, count, suffix in sorted({match.groups() for match in matches if match})
    }


def _one_model(shards: Mapping[str, Part], tensors: Mapping[str, list[str]]) -> Part:
    """One part for the members of all the shards, which must agree with the index."""
    first = next(iter(shards.values()))
    whole = Part(first.type, has_bare_names=first.has_bare_names, attrs=first.attrs)
    homes: dict[str, str] = {}
    for name, shard in shards.items():
        for step, member in shard.members:
            if member.array is not None and homes.setdefault(step, name) != name:
                raise InputError(f"{step} is in two shards, {homes[step]} and {name}")
            whole.members.append((step, member))
        whole.notes += shard.notes
    for name, shard in shards.items():
        for tensor in tensors[name]:
            if homes.get(tensor if shard.has_bare_names else f"[{tensor!r}]") != name:
                raise InputError(f"the index puts {tensor!r} in {name}, which does not have it")
    return whole
