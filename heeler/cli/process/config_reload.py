"""Put a changed policy in force without a restart."""

import asyncio
import logging
import signal
from contextlib import suppress
from pathlib import Path

from heeler.cli import settings
from heeler.cli.settings import Settings
from heeler.errors import HeelerError
from heeler.policies.acting import acts
from heeler.streams.runtime import Runtime, Unavailable

_log = logging.getLogger(__name__)
_LOOK_EVERY = 1  # seconds


class Reloader:
    def __init__(self, config: Path | None, mode: str | None) -> None:
        self._path, self._mode = config or settings.DEFAULT_FILE, mode
        self._read = self._stamp()  # before the settings are loaded, so that no change falls in between
        self.loaded: Settings = settings.load(config, mode)
        self.acts = acts(self.loaded.policy)  # whether the policy in force lets any plan run
        self.catalogue = self.loaded.policy.catalogue  # the one in force

    async def run(self, runtime: Runtime) -> None:
        """Reload the policy whenever its file changes.

        A file is read once it has stopped changing, lest half of it be taken for the whole.
        """
        hung_up, seen = asyncio.Event(), self._read
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    await hung_up.wait()
            before, seen = seen, self._stamp()
            if hung_up.is_set() or before == seen != self._read:
                hung_up.clear()
                with suppress(Unavailable):
                    await self._reload(runtime)
                    self._read = seen

    async def _reload(self, runtime: Runtime) -> None:
        try:
            loaded = await asyncio.to_thread(settings.load, self._path, self._mode)
        except HeelerError as error:
            _log.error("%s; the policy in force stays", error)
            return
        self.acts |= acts(loaded.policy)  # the door closes before a plan can run, and opens after none can
        await runtime.configure(loaded.policy)
        self.acts, self.catalogue = acts(loaded.policy), loaded.policy.catalogue
        _log.warning("the policy in %s is in force, in %s mode", self._path, loaded.policy.mode)
        if changed := [name for name, value in loaded.site if value != getattr(self.loaded.site, name)]:
            _log.warning("a change to %s takes effect at the next start", ", ".join(changed))

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
