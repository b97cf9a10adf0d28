"""Loading a pickle, joblib or torch file that the user trusts."""

import importlib
import mmap
import pickle
from types import ModuleType

from .._base.errors import InputError
from .user_code import failures_of

LOADED_FORMATS = ("pickle", "zipped-pickle", "old-pickle", "compressed", "torch")


def unpickled(path: str) -> object:
    from .._stores.formats import identify
    from .._stores.models.streams import codec_of

    if (name := identify(path).name) == "zipped-pickle":
        import zipfile

        with failures_of(f"loading {path}"), zipfile.ZipFile(path) as archive:
            return pickle.load(archive.open(archive.namelist()[0]))
    if name == "torch":
        torch = _library("torch", path)
        with failures_of(f"loading {path}"):
            return torch.load(path, map_location="cpu", weights_only=False)
    with open(path, "rb") as stream:
        if codec_of(stream.peek()) or _has_joblib_arrays(stream.fileno()):
            joblib = _library("joblib", path)
            with failures_of(f"loading {path}"):
                return joblib.load(path)
        with failures_of(f"loading {path}"):
            loaded = pickle.load(stream)
        if stream.read(1):
            raise InputError(
                f"{path} has more data after its first pickle, so that would be only a part of it; "
                "load it in a script, and give memdig script.py:name"
            )
    return loaded


def _has_joblib_arrays(descriptor: int) -> bool:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"joblib.numpy_pickle") >= 0


def _library(name: str, path: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"{path} needs {name}; install it with: pip install {name}") from None
