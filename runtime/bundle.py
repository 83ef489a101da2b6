"""The `.irsr` file: a zip of a manifest, the graph in both forms, and its self-test."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from irsr.runtime.arrays import Tensor
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import BundleError, FrameError
from irsr.runtime.files import write_atomically
from irsr.runtime.limits import check_frame_size

FORMAT_VERSION = 1
DEFAULT_BUNDLE = Path(__file__).parent / "bundles" / "eirsr-t-opt-x2.irsr"
MAX_UNPACKED_BYTES = 1 << 30
# The largest compiled models shrink about twentyfold. A run of zeros shrinks a thousandfold.
_LARGE_ENTRY, _MOST_SHRINKAGE = 32 << 20, 100
_LARGEST_GRAPH_INPUT = 96 << 20
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED  # zipfile does not bound the others' output
MANIFEST, ONNX_ENTRY, RKNN_ENTRY = "manifest.json", "model.onnx", "model.rknn"
ANY_SIZE_ENTRY = "any-size.onnx"


@dataclass(frozen=True)
class TensorSpec:
    name: str
    shape: list[int]


@dataclass(frozen=True)
class Manifest:
    model: str
    contract: Contract
    precision: str
    #: The frame size that was asked for, and the size that the graph covers.
    size: Size
    padded_size: Size
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    tools: dict[str, str] = field(default_factory=dict)
    compiler_options: dict[str, Any] = field(default_factory=dict)
    passes: list[dict[str, Any]] = field(default_factory=list)
    audit: dict[str, Any] = field(default_factory=dict)
    estimate: dict[str, Any] = field(default_factory=dict)
    parity: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Manifest:
        nested = {
            "contract": Contract.from_json(fields["contract"]),
            "size": Size(*fields["size"]),
            "padded_size": Size(*fields["padded_size"]),
            "inputs": [TensorSpec(**spec) for spec in fields["inputs"]],
            "outputs": [TensorSpec(**spec) for spec in fields["outputs"]],
        }
        return cls(**{**fields, **nested})


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    entries: dict[str, bytes] = field(repr=False)

    @classmethod
    def load(cls, path: str | Path = DEFAULT_BUNDLE) -> Bundle:
        """Read a bundle, and check every entry against its checksum."""
        try:
            with zipfile.ZipFile(path) as archive:
                return cls._read(archive)
        except OSError as error:
            raise BundleError(
                f"cannot read the bundle {path}: {error.strerror}; "
                "`irsr build` makes one from a model's name"
            ) from error
        except (BundleError, FrameError) as error:
            raise BundleError(f"{path}: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BundleError(
                f"{path} is not a bundle, or is cut short or damaged ({error}); "
                "`irsr build` makes one, from weights too"
            ) from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise BundleError(f"{path} is a zip file but not a whole bundle: {error}") from error

    @classmethod
    def _read(cls, archive: zipfile.ZipFile) -> Bundle:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BundleError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
            )
        for info in archive.infolist():
            most = _LARGE_ENTRY + _MOST_SHRINKAGE * info.compress_size
            if info.filename.startswith("selftest/graph_input"):  # it repeats itself, by design
                most = _LARGEST_GRAPH_INPUT
            if info.file_size > most or info.compress_type not in _METHODS:
                raise BundleError(f"{info.filename} unpacks to more than the limit for its size")

        def read(name: str) -> bytes:
            with archive.open(name) as entry:  # a bounded read: the stated size may be a lie
                return entry.read(archive.getinfo(name).file_size)

        fields = json.loads(read(MANIFEST))
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise BundleError(f"it has format version {version}: upgrade irsr to use it")
        checksums = fields.pop("checksums")
        entries = {name: read(name) for name in {*checksums, ONNX_ENTRY, RKNN_ENTRY}}
        for name, content in entries.items():
            if hashlib.sha256(content).hexdigest() != checksums[name]:
                raise BundleError(f"{name} does not match its checksum: copy or build it again")
        manifest = Manifest.from_json(fields)
        check_frame_size(manifest.padded_size)
        return cls(manifest, entries)

    def save(self, path: Path) -> None:
        checksums = {name: hashlib.sha256(data).hexdigest() for name, data in self.entries.items()}
        fields = {"format_version": FORMAT_VERSION, **asdict(self.manifest), "checksums": checksums}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST, json.dumps(fields, indent=1))
            for name, content in self.entries.items():
                archive.writestr(name, content)
        write_atomically(path, buffer.getvalue())

    def arrays(self, group: str) -> list[Tensor]:
        """The arrays that `array_entries` stored under `group`, as float32."""
        arrays: list[Tensor] = []
        while content := self.entries.get(f"{group}_{len(arrays)}.npy"):
            arrays.append(np.load(io.BytesIO(content), allow_pickle=False).astype(np.float32))
        return arrays


def array_entries(group: str, tensors: list[Tensor]) -> dict[str, bytes]:
    entries = {}
    for index, tensor in enumerate(tensors):
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(tensor))
        entries[f"{group}_{index}.npy"] = buffer.getvalue()
    return entries
