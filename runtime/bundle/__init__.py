"""The `.irsr` file, which holds all that a board needs to run a model."""

from irsr.runtime.bundle.archive import DEFAULT_BUNDLE, ONNX_ENTRY, RKNN_ENTRY, Bundle
from irsr.runtime.bundle.manifest import Manifest

__all__ = ["DEFAULT_BUNDLE", "ONNX_ENTRY", "RKNN_ENTRY", "Bundle", "Manifest"]
