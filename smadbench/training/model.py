"""An estimator's trained model, stored as a safetensors file with its provenance."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from smadbench.io.model_files import Arrays, DecodedFile, StoredModel, hash_arrays

if TYPE_CHECKING:
    from smadbench.manifold import Manifold

_MANIFOLD_ARRAY = "smadbench.manifold"  # holds the bytes of the manifold's file
_HEADER_OFFSET = 8  # a safetensors file starts with its header's length, as a 64-bit integer


def encode_safetensors(arrays: Arrays, metadata: object = None) -> bytes:
    """Serialise ``arrays`` in the safetensors format, with ``metadata`` as JSON in the header."""
    from safetensors.numpy import save

    contiguous = {name: np.require(array, None, "C") for name, array in arrays.items()}
    return save(contiguous, {"smadbench": json.dumps(metadata)})


def decode_safetensors(content: bytes) -> tuple[dict[str, NDArray[Any]], Any]:
    """Return the arrays and the metadata that ``encode_safetensors`` serialised."""
    from safetensors.numpy import load

    arrays = load(content)
    header_length = int.from_bytes(content[:_HEADER_OFFSET], "little")
    header = json.loads(content[_HEADER_OFFSET : _HEADER_OFFSET + header_length])
    return arrays, json.loads(header["__metadata__"]["smadbench"])


class ModelMetadata(msgspec.Struct, kw_only=True, frozen=True):
    """A model's provenance. The field names are stored keys, and the hash covers them."""

    estimator: str
    settings: dict[str, Any] = {}
    study: str = ""
    reference: str = ""
    simulated: bool = False
    subjects: list[str] = []
    files: list[str] = []  # the SHA-256 of each training file
    frames: int = 0
    manifold: str | None = None  # the manifold's hash
    curve: list[float] = []  # the loss in each epoch


@dataclass(frozen=True, eq=False)
class Model(Arrays, StoredModel):
    """A read-only mapping of the arrays that an estimator's ``fit`` returned.

    Attributes
    ----------
    manifold
        The pose manifold used in training, if the estimator requires one.
    """

    KIND = "trained model"
    VERSION = 1
    REMEDY = "train it again"

    arrays: Arrays
    metadata: ModelMetadata
    manifold: Manifold | None = None

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return the array ``name``."""
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the arrays."""
        return iter(self.arrays)

    def __len__(self) -> int:
        """Return the number of arrays."""
        return len(self.arrays)

    @property
    def settings(self) -> dict[str, Any]:
        """The training settings."""
        return self.metadata.settings

    @cached_property
    def hash(self) -> str:
        """The SHA-256 of the arrays and the metadata."""
        return hash_arrays(self.arrays, json.dumps(msgspec.to_builtins(self.metadata), sort_keys=True))

    def get_summary(self) -> dict[str, Any]:
        """Return the model's entry in a result: its hash and metadata, without the file hashes."""
        metadata = msgspec.to_builtins(self.metadata)
        del metadata["files"]
        subjects = metadata.pop("subjects")
        return {"sha256": self.hash, "training_subjects": subjects, **metadata}

    def to_bytes(self) -> bytes:
        """Return the bytes of the safetensors file."""
        arrays = dict(self.arrays)
        if self.manifold:
            arrays[_MANIFOLD_ARRAY] = np.frombuffer(self.manifold.to_bytes(), np.uint8)
        header = {"version": self.VERSION, "sha256": self.hash, **msgspec.to_builtins(self.metadata)}
        return encode_safetensors(arrays, header)

    @classmethod
    def _decode_file(cls, content: bytes, name: str) -> DecodedFile:
        arrays, header = decode_safetensors(content)
        return DecodedFile(cls.KIND, int(header["version"]), header["sha256"], header, arrays)

    @classmethod
    def _build_model(cls, file: DecodedFile, manifold: Manifold | None) -> Self:
        arrays = {name: array for name, array in file.arrays.items() if name != _MANIFOLD_ARRAY}
        return cls(arrays, msgspec.convert(file.metadata, ModelMetadata), manifold)

    @classmethod
    def _compute_file_hash(cls, file: DecodedFile) -> str:
        return cls._build_model(file, None).hash

    @classmethod
    def _restore_model(cls, file: DecodedFile, name: str) -> Self:
        from smadbench.manifold import Manifold

        manifold_bytes = file.arrays.get(_MANIFOLD_ARRAY)
        manifold = None if manifold_bytes is None else Manifold.from_bytes(manifold_bytes.tobytes(), name)
        manifold_hash = manifold.hash if manifold else None
        model = cls._build_model(file, manifold)
        # The model's hash covers the manifold only through this field.
        if model.metadata.manifold != manifold_hash:
            raise ValueError(f"expected the manifold {model.metadata.manifold}, got {manifold_hash}")
        return model
