"""From a model to a bundle: ONNX, passes, the compiler, the audit and the parity checks."""

from irsr.export.auditing import audit
from irsr.export.builder import build
from irsr.export.parity import verify
from irsr.export.simulator import simulate

__all__ = ["audit", "build", "simulate", "verify"]
