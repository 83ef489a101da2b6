"""The `.irsr` file: a zip of a manifest, and for each size a graph and its self-test."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Manifest
from irsr.runtime.bundle.migrations import migrated
from irsr.runtime.contract import Size
from irsr.runtime.errors import BundleError, FrameError
from irsr.runtime.io.files import write_atomically
from irsr.runtime.limits import check_frame_size
from irsr.runtime.records import as_json
from irsr.runtime.stages import host_stages

FORMAT_VERSION = 2
#: A deploy keeps these apart from the code, so that neither is sent again when the other changes.
SHIPPED_FOLDER = Path(os.getenv("IRSR_SHIPPED_BUNDLES") or Path(__file__).parents[1] / "bundles")
DEFAULT_BUNDLE = SHIPPED_FOLDER / "eirsr-t-opt-x2.irsr"
MAX_UNPACKED_BYTES = 1 << 30
# The largest compiled models shrink about twentyfold. A run of zeros shrinks a thousandfold.
_LARGE_ENTRY, _MOST_SHRINKAGE = 32 << 20, 100
_LARGEST_GRAPH_INPUT = 96 << 20
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED  # zipfile does not bound the others' output
MANIFEST, ONNX_ENTRY, RKNN_ENTRY = "manifest.json", "model.onnx", "model.rknn"
ANY_SIZE_ENTRY = "any-size.onnx"
_OTHER_SIZES = "sizes/"


@dataclass(frozen=True)
class Bundle:
    """A model that is ready to run: its manifest, and the archive's other entries by name."""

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
        except (KeyError, TypeError, ValueError, AttributeError, msgspec.ValidationError) as error:
            raise BundleError(f"{path} is a zip file but not a whole bundle: {error}") from error

    @classmethod
    def _read(cls, archive: zipfile.ZipFile) -> Bundle:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BundleError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
            )
        for info in archive.infolist():
            most = _LARGE_ENTRY + _MOST_SHRINKAGE * info.compress_size
            if "selftest/graph_input" in info.filename:  # it repeats itself, by design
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
        manifest = migrated(msgspec.convert(fields, Manifest))
        folders = ["", *map(_folder, manifest.other_sizes)]
        graphs = [folder + name for folder in folders for name in (ONNX_ENTRY, RKNN_ENTRY)]
        entries = {name: read(name) for name in {*checksums, *graphs}}
        for name, content in entries.items():
            if hashlib.sha256(content).hexdigest() != checksums[name]:
                raise BundleError(f"{name} does not match its checksum: copy or build it again")
        for each in (manifest, *manifest.other_sizes):
            check_frame_size(each.padded_size)
            host_stages(each.contract)  # which checks their settings
        return cls(manifest, entries)

    @classmethod
    def joined(cls, bundles: Sequence[Bundle]) -> Bundle:
        """Join one model's bundles, of one size each. The first gives the main size."""
        main, *others = bundles
        entries = dict(main.entries)
        for other in others:
            folder = _folder(other.manifest)
            entries.update({folder + name: content for name, content in other.entries.items()})
        return cls(replace(main.manifest, other_sizes=[each.manifest for each in others]), entries)

    def by_size(self, sizes: Sequence[Size] = ()) -> list[Bundle]:
        """Split it into a bundle for each size, the main one first. `sizes` chooses among them."""
        own = {name: data for name, data in self.entries.items() if _OTHER_SIZES not in name}
        bundles = {self.manifest.size: Bundle(replace(self.manifest, other_sizes=[]), own)}
        for manifest in self.manifest.other_sizes:
            folder = _folder(manifest)
            names = [name for name in self.entries if name.startswith(folder)]
            entries = {name.removeprefix(folder): self.entries[name] for name in names}
            bundles[manifest.size] = Bundle(manifest, entries)
        if absent := [size for size in sizes if size not in bundles]:
            held = ", ".join(map(str, sorted(bundles)))
            raise BundleError(f"the bundle was built for {held}, and not for {absent[0]}")
        return [bundles[size] for size in sizes or bundles]

    def save(self, path: Path) -> None:
        """Write the bundle. The file appears whole or not at all."""
        checksums = {name: hashlib.sha256(data).hexdigest() for name, data in self.entries.items()}
        fields = {"format_version": FORMAT_VERSION, **asdict(self.manifest), "checksums": checksums}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST, as_json(fields))
            for name, content in self.entries.items():
                archive.writestr(name, content)
        write_atomically(path, buffer.getvalue())

    def arrays(self, group: str) -> list[Tensor]:
        """Read the arrays that `array_entries` stored under `group`, as float32."""
        arrays: list[Tensor] = []
        while content := self.entries.get(f"{group}_{len(arrays)}.npy"):
            arrays.append(np.load(io.BytesIO(content), allow_pickle=False).astype(np.float32))
        return arrays


def _folder(manifest: Manifest) -> str:
    return f"{_OTHER_SIZES}{manifest.size}/"


def array_entries(group: str, tensors: list[Tensor]) -> dict[str, bytes]:
    """Encode arrays as numbered `.npy` entries under the name `group`."""
    entries = {}
    for index, tensor in enumerate(tensors):
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(tensor))
        entries[f"{group}_{index}.npy"] = buffer.getvalue()
    return entries
