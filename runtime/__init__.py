"""Frames in, frames out. This is all that a board needs: no torch, onnx or toolkit."""

from irsr.runtime.bundle import DEFAULT_BUNDLE, Bundle
from irsr.runtime.errors import IrsrError
from irsr.runtime.upscaler import Upscaler

__all__ = ["DEFAULT_BUNDLE", "Bundle", "IrsrError", "Upscaler"]
