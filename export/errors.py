"""The ways in which a build can fail."""

from irsr.runtime.errors import IrsrError


class CompilerError(IrsrError):
    """rknn-toolkit2 refused a graph, crashed or ran out of time."""


class BuildError(IrsrError):
    """A graph is unfit for the NPU, or does not compute what its source does."""
