"""The hash, version and overwrite checks of every model file: estimator models, manifolds and quality models."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from smadbench.errors import InputError
from smadbench.io.files import read_bytes, write_atomically
from smadbench.io.outputs import check_model_file

Arrays = Mapping[str, NDArray[Any]]

MAX_QUOTED_LENGTH = 40  # characters of a file's own text that an error message quotes


def hash_arrays(arrays: Arrays, metadata_json: str) -> str:
    """Return the SHA-256 of ``metadata_json`` and of each array's name, dtype, shape and values."""
    digest = hashlib.sha256(metadata_json.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


class DecodedFile(NamedTuple):
    """The content of a model file, before any check."""

    kind: str
    version: int
    stored_hash: str
    metadata: Mapping[str, Any]
    arrays: Arrays


class StoredModel(ABC):
    """A model that is saved with its format version and hash. A subclass defines the container format."""

    KIND: ClassVar[str]  # the name in error messages
    VERSION: ClassVar[int]  # the newest format version that can be read
    REMEDY: ClassVar[str] = "fit it again"

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Return the bytes of the model's file."""

    @classmethod
    @abstractmethod
    def _decode_file(cls, content: bytes, name: str) -> DecodedFile:
        """Decode the container format."""

    @classmethod
    @abstractmethod
    def _compute_file_hash(cls, file: DecodedFile) -> str:
        """Return the hash that an unmodified ``file`` stores."""

    @classmethod
    @abstractmethod
    def _restore_model(cls, file: DecodedFile, name: str) -> Self:
        """Construct the model from a verified ``file``."""

    @classmethod
    @contextmanager
    def _report_damage(cls, name: str, *error_types: type[Exception]) -> Iterator[None]:
        try:
            yield
        except error_types as error:
            raise InputError(f"{name} is not a {cls.KIND}, or it is damaged; {cls.REMEDY}") from error

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        """Decode and verify a model file.

        Parameters
        ----------
        content
            The file's bytes.
        name
            The file's name, for error messages.

        Raises
        ------
        InputError
            If the file is damaged, of another kind, of a newer version, or does not match its hash.
        """
        # zipfile, its decompressors, NumPy's header parser and safetensors share no narrower base class.
        with cls._report_damage(name, Exception):
            file = cls._decode_file(content, name)
        if file.kind != cls.KIND:
            raise InputError(f"{name} is a {file.kind[:MAX_QUOTED_LENGTH]}, not a {cls.KIND}; give a {cls.KIND} file")
        if file.version > cls.VERSION:
            raise InputError(
                f"{name}: expected format version {cls.VERSION} or earlier, got {file.version}; upgrade smadbench"
            )
        with cls._report_damage(name, LookupError, TypeError, ValueError):
            if cls._compute_file_hash(file) == file.stored_hash:
                return cls._restore_model(file, name)
        raise InputError(f"{name} was changed after it was saved: its SHA-256 does not match; {cls.REMEDY}")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read and verify the model file at ``path``."""
        return cls.from_bytes(read_bytes(Path(path)), Path(path).name)

    @classmethod
    def check_output_path(cls, path: Path) -> bool:
        """Return whether ``path`` holds a model of this kind; raise ``InputError`` for another or unwritable file."""
        return check_model_file(path, cls.KIND, cls.load)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to ``path``. An existing file is replaced only if it is a model of the same kind."""
        write_atomically(Path(path), self.to_bytes(), replace=self.check_output_path(Path(path)))
