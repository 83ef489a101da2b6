"""The original authors' checkpoints, read without torch.load and renamed to our keys.

`torch.load` can be made to run code even with `weights_only=True` (CVE-2025-32434), in the torch
that rknn-toolkit2 needs. The reader here can only build dictionaries of tensors.
"""

from __future__ import annotations

import io
import math
import pickle
import pickletools
import re
import zipfile
import zlib
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from irsr.runtime.errors import IrsrError

#: PROBA-V's mean and deviation in counts, with which the original normalises both bands.
LEVELS = [7433.6436, 2353.0723]
_MAX_BYTES = 1 << 28
_STORAGES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
}


def _unit(ours: str, convolution: str, first: str, attention: str, second: str) -> dict[str, str]:
    parts = "convolution", "first_norm", "attention", "second_norm"
    return {
        old: f"{ours}.{new}" for old, new in zip((convolution, first, attention, second), parts)
    }


# For the top level, each TEFA block and TERN: the original's modules, and ours.
_MODULES = {
    "": {
        **_unit("embedding", "conv_in", "norm00", "tran_in", "norm0"),
        **_unit("middle", "conv_mid", "norm11", "tran_mid", "norm1"),
        "conv_d2s_mu": "image",
        "conv_d2s_sigma": "uncertainty.0",
        "norm_sigma": "uncertainty.1",
        "conv_out_sigma": "uncertainty.3",
    },
    "res": {
        **_unit("blocks.{}.first", "conv0", "norm00", "tran0", "norm0"),
        **_unit("blocks.{}.second", "conv1", "norm11", "tran1", "norm1"),
        "lin0": "blocks.{}.squeeze",
        "lin1": "blocks.{}.excite",
    },
    "regnet": {**_unit("tern.unit", "conv0", "norm00", "tran0", "norm0"), "conv1": "tern.kernels"},
}
_KEY = re.compile(r"(?:module\.)?(?:(res|regnet)\.(?:(\d+)\.)?)?(\w+)\.(.+)")


def load_original(path: Path) -> tuple[dict[str, Tensor], int, dict[str, Any]]:
    """Read the authors' checkpoint: its tensors under our names, its scale and its settings."""
    try:
        tensors = dict(_converted(key, value) for key, value in _read(path).items())
        phases, width = tensors["image.weight"].shape[:2]
    except FileNotFoundError:
        raise IrsrError(f"{path} is missing") from None
    except (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError) as error:
        raise IrsrError(
            f"{path} is not a plain checkpoint from torch 1.6 or later: {error}"
        ) from error
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise IrsrError(f"{path} is not a state dict of the original PIUnet") from error
    blocks = len({key.split(".")[1] for key in tensors if key.startswith("blocks.")})
    return tensors, math.isqrt(phases), {"width": width, "blocks": blocks, "levels": LEVELS}


def _converted(key: str, value: Tensor) -> tuple[str, Tensor]:
    match = _KEY.fullmatch(key)
    if not match:
        raise KeyError(key)
    group, index, module, field = match.groups()
    if field == "weight" and value.ndim > 1:  # Conv3d with one frame, Conv1d and Linear, as Conv2d
        value = value.squeeze(2) if value.ndim == 5 else value.reshape((*value.shape, 1, 1)[:4])
    return f"{_MODULES[group or ''][module].format(index)}.{field}", value


def _read(path: Path) -> dict[str, Tensor]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
            raise pickle.UnpicklingError(f"it unpacks to over {_MAX_BYTES >> 20} MiB")
        # Every entry lies under one folder, whose name varies.
        entries = {
            entry.filename.partition("/")[2]: archive.open(entry).read(entry.file_size)
            for entry in archive.infolist()
        }
    if any(op.name.startswith("EXT") for op, _, _ in pickletools.genops(entries["data.pkl"])):
        raise pickle.UnpicklingError("it uses pickle's extension registry")
    return _TensorsOnly(entries).load()


class _TensorsOnly(pickle.Unpickler):
    def __init__(self, entries: dict[str, bytes]) -> None:
        super().__init__(io.BytesIO(entries["data.pkl"]))
        self._entries, self._storages = entries, dict[str, Tensor]()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _view(*arguments[:4])
        if module == "torch" and name in _STORAGES:
            return name
        raise pickle.UnpicklingError(f"it would call {module}.{name}, and only tensors are allowed")

    def persistent_load(self, pid: Any) -> Tensor:
        _, kind, key, *_ = pid
        if key not in self._storages:
            content = bytearray(self._entries[f"data/{key}"])
            self._storages[key] = torch.frombuffer(content, dtype=_STORAGES[kind])
        return self._storages[key]


def _view(storage: Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides))
    if min(offset, 0, *shape, *strides) < 0 or max(last + 1, math.prod(shape)) > len(storage):
        raise pickle.UnpicklingError("a tensor lies outside its data")
    return torch.as_strided(storage, shape, strides, offset)
