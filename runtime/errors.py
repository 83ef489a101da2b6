"""The failures that a user can act on. Each message names the cause and, if known, the remedy."""


class IrsrError(Exception):
    """A failure that the user can act on. The command prints it with no traceback."""


class FrameError(IrsrError):
    """A frame, or the file that should hold one, cannot be used."""


class BundleError(IrsrError):
    """A bundle is missing, damaged or from a later release."""


class BackendError(IrsrError):
    """A graph could not be run."""


class BoardError(IrsrError):
    """A board could not be reached, or a job on it failed."""


class TagError(FrameError):
    """A file's EXIF, XMP or map tags cannot be carried to its output."""
