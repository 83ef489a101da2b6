"""Trusting a librknnrt that is older than a bundle's compiler, once it has passed the self-test."""

from __future__ import annotations

import hashlib
import logging
from contextlib import suppress

from irsr.runtime.backends import system
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import RKNN_ENTRY, Bundle
from irsr.runtime.errors import BackendError

_log = logging.getLogger(__name__)


def require_self_test(bundle: Bundle, backend: Backend, setup: str, note: str) -> None:
    """Run the self-test, unless this graph has passed it before with the same `setup`.

    `setup` names the library, the driver and the cores. `note` says that the library is older.
    """
    from irsr.runtime.bundle.selftest import self_test  # it imports the back ends

    key = hashlib.sha256(setup.encode() + bundle.entries[RKNN_ENTRY]).hexdigest()
    record = system.cache_folder() / "passed-self-tests" / key
    if system.read(record) is not None:
        return
    check = self_test(bundle, backend, str(bundle.manifest.size))
    if not check.passed:
        raise BackendError(f"the self-test failed ({check}). {note}")
    _log.info("the self-test passed (%s). %s", check, note)
    with suppress(OSError):  # on a read-only system it runs at each start
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
