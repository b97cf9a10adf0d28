"""A model's folder: shards as one model, other model files under their names, the rest by size."""

import contextlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace

from ..._base.errors import InputError
from ..._model.records import Measurement
from .. import formats
from ..request import Request
from . import shards
from .folder_files import File, files_in
from .measure import measurement
from .parts import Part

# In the order in which transformers looks for them.
_MAIN_NAMES = ("model.safetensors", "pytorch_model.bin")
_WEIGHTS = (".safetensors", "pytorch_model.bin")
_LONGEST_POINTER = 1024
_OTHER_WEIGHTS = (".onnx", ".gguf", ".h5", ".keras", ".msgpack", ".pb", ".tflite", ".npy", ".npz")


def measure(path: str, request: Request) -> Measurement:
    return measurement(_Folder(path, request).root, request)


class _Folder:
    def __init__(self, path: str, request: Request) -> None:
        self._request = request
        # A file is better known by the name of a link to it than by a hash in the cache's store.
        files = sorted(files_in(path, request), key=lambda f: "." not in f.name.rpartition("/")[2])
        self._files = {file.name: file for file in files}
        self._read: dict[object, Part] = {}
        self._absent: dict[str, str] = {}

    def root(self) -> Part:
        parts = self._sharded_models()
        for name, file in self._files.items():
            if file.identity not in self._read:
                parts[name] = self._part(file)
        models = [name for name, part in parts.items() if part.type != "file"]
        self._require_weights(models)
        root = Part("folder", file_bytes=sum(part.file_bytes or 0 for part in self._read.values()))
        if (main := _main_model({name: parts[name] for name in models})) is not None:
            root = replace(parts.pop(main), type=root.type, file_bytes=root.file_bytes)
        folders = {"": root}
        for name, part in parts.items():
            if part.has_bare_names:
                part.members = [(f"/{step.lstrip('/')}", each) for step, each in part.members]
            _mount(folders, name, part)
        return root

    def _sharded_models(self) -> dict[str, Part]:
        indexes = [file for file in self._files.values() if shards.is_index(file)]
        sets = {}
        for index in indexes:
            with _blaming(index.name):
                if (why := _why_absent(index)) is not None:
                    raise InputError(why)
                sets[index.name] = shards.tensors_by_shard(index)
        # A download of one format's weights often brings the other format's index along.
        present = {name for name, tensors in sets.items() if tensors.keys() & self._files.keys()}
        whole_models = (name for name in self._files if name.endswith(_WEIGHTS))
        with_weights = set(map(posixpath.dirname, [*present, *whole_models]))
        for name in sets.keys() - present:
            if posixpath.dirname(name) in with_weights:
                del sets[name]
        for name in sets:
            self._part(self._files[name])
        listed = {name for tensors in sets.values() for name in tensors}
        visible = (name for name, file in self._files.items() if not file.is_hidden)
        unlisted = shards.numbered_sets(name for name in visible if name not in listed)
        models = {}
        for name, tensors in [*sets.items(), *unlisted.items()]:
            # Shards go by the name that one file of them all would have.
            whole = name.removesuffix(".index.json")
            if model := self._joined(name, tensors, self._files[name].size if name in sets else 0):
                is_taken = whole in models or (whole in self._files and whole not in sets)
                models[f"{whole}<shards>" if is_taken else whole] = model
        return models

    def _joined(self, name: str, tensors: dict[str, list[str]], size: int) -> Part | None:
        parts = {}
        for shard in tensors:
            if self._request.excludes(shard):
                continue
            if (file := self._files.get(shard)) is None:
                raise InputError(f"the shard {shard} of {name} is missing")
            size += 0 if file.identity in self._read else file.size
            parts[shard] = self._part(file)
            if parts[shard].type == "file":
                why = self._absent.get(shard, "it is neither a safetensors nor a torch file")
                raise InputError(f"in this directory, {shard}: {why}")
        return replace(shards.joined(parts, tensors), file_bytes=size) if parts else None

    def _part(self, file: File) -> Part:
        if file.identity not in self._read:
            with _blaming(file.name):
                self._read[file.identity] = self._model_in(file) or self._by_size(file)
        return self._read[file.identity]

    def _model_in(self, file: File) -> Part | None:
        if file.is_hidden:
            return None
        if (why := _why_absent(file)) is not None:
            self._absent[file.name] = why
            return None
        found = formats.identify(file.path)
        if found.is_model:
            return formats.reader_of(found).read(file.path)  # type: ignore[no-any-return]
        if file.name.endswith(_WEIGHTS):
            raise InputError(found.refusal)
        return None

    def _by_size(self, file: File) -> Part:
        part = Part("file", file_bytes=file.size)
        if (why := self._absent.get(file.name)) is not None:
            part.notes = (("unmeasured", f"Its content is not in the folder: {why}."),)
        return part

    def _require_weights(self, models: list[str]) -> None:
        """A budget must not pass on a folder whose model did not arrive."""
        for name, why in self._absent.items():
            if not models or name.endswith(".safetensors"):
                raise InputError(f"in this directory, {name}: {why}")
        if not models and not any(name.endswith(_OTHER_WEIGHTS) for name in self._files):
            raise InputError("it is a directory with no model file in it")


def _why_absent(file: File) -> str | None:
    if not os.path.exists(file.path):
        return "it is a link to a file that is missing"
    is_pointer = file.size < _LONGEST_POINTER and formats.identify(file.path) is formats.LFS_POINTER
    return formats.LFS_POINTER.refusal if is_pointer else None


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"in this directory, {name}: {formats.cause(error)}") from None


def _main_model(models: dict[str, Part]) -> str | None:
    """The model whose tensors go by their own names, so that sharding changes no path."""
    usual = [name for name in _MAIN_NAMES if name in models and models[name].array is None]
    safetensors = [name for name, part in models.items() if part.has_bare_names]
    return next(iter(usual), safetensors[0] if len(safetensors) == 1 else None)


def _mount(folders: dict[str, Part], name: str, part: Part) -> None:
    *parents, last = name.split("/")
    folder, path, slash = folders[""], "", ""
    for parent in parents:
        path += slash + parent
        if path not in folders:
            folders[path] = Part("folder")
            folder.members.append((slash + parent, folders[path]))
        folder, slash = folders[path], "/"
    folder.members.append((slash + last, part))
