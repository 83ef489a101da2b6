"""What a stream is running, as the terminal and the live page name it."""

from __future__ import annotations

from irsr.runtime.records import Record
from irsr.runtime.stages import host_stages
from irsr.runtime.streaming.protocol import Source
from irsr.runtime.streaming.sinks import Result
from irsr.runtime.streaming.urls import is_url, public_name
from irsr.runtime.upscaler import Upscaler

_BACK_ENDS = {"npu": "NPU", "onnx": "CPU (onnx)", "simulator": "CPU (simulator)"}


class Description(Record):
    """A stream's source and what is done to it. Each field is text for a person."""

    source: str
    size: str
    scale: str
    model: str
    precision: str
    backend: str

    def __str__(self) -> str:
        how = f"{self.model}, {self.precision}, on the {self.backend}"
        return f"{self.source}: {self.size}, {self.scale} by {how}"


def describe(source: Source, upscaler: Upscaler, result: Result | None) -> Description:
    """Describe a stream. Its size is empty until it has given a `result`."""
    manifest, traits = upscaler.bundle.manifest, upscaler.backend.traits
    stages = host_stages(upscaler.contract)
    kind = " (enhance)" if stages.restores else " (faithful)" if stages.keeps_block_means else ""
    name = public_name(source.name) if is_url(source.name) else source.name
    return Description(
        source="".join(each if each.isprintable() else "?" for each in name),
        size="{1}x{0}".format(*result.before.shape) if result else "",
        scale=f"x{upscaler.contract.scale}",
        model=manifest.model + kind,
        precision="fp32" if traits.exact else manifest.precision,
        backend=_BACK_ENDS.get(traits.name, traits.name),
    )
