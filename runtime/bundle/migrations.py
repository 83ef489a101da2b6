"""Bringing the manifests of earlier releases up to date. Format 1 only lacks `other_sizes`."""

from __future__ import annotations

from msgspec.structs import replace

from irsr.runtime.bundle.manifest import Manifest


def migrated(manifest: Manifest) -> Manifest:
    """Return the manifest with today's equivalent of any host stages that were withdrawn."""
    contract, stages = manifest.contract, manifest.contract.stages
    if (stages.name, stages.version) != ("packed-detail", 2):
        return manifest
    # It differed from version 3 only by a fault: one corner of a frame could affect another.
    return replace(manifest, contract=replace(contract, stages=replace(stages, version=3)))
