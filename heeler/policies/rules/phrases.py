"""Search a text for many phrases in one pass, whose time does not grow with their number."""

from collections.abc import Iterable
from threading import local

import hyperscan


class PhraseSearch:
    """Some ASCII phrases, which match in any case."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = sorted(set(phrases))
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[phrase.encode("ascii") for phrase in self._phrases],
            ids=list(range(len(self._phrases))),
            flags=hyperscan.HS_FLAG_CASELESS,
            literal=True,
        )
        self._threads = local()

    def ends(self, text: str) -> list[int]:
        """Where each occurrence ends, in order."""
        ends: list[int] = []
        self._scan(text, lambda _phrase, _start, end, _flags, _context: ends.append(end))
        return ends

    def found(self, text: str) -> set[str]:
        found: set[str] = set()
        self._scan(text, lambda phrase, *_: found.add(self._phrases[phrase]))
        return found

    def _scan(self, text: str, on_match: "hyperscan.match_event_callback") -> None:
        if not hasattr(self._threads, "scratch"):  # two threads may not share Hyperscan's working memory
            self._threads.scratch = hyperscan.Scratch(self._database)
        # One byte stands for each character, so that the offsets are those of the text.
        self._database.scan(text.encode("ascii", "replace"), on_match, scratch=self._threads.scratch)
