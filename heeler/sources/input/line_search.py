"""Find the few lines of a log that matter, without visiting the others."""

from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from heeler.sources.input.document import Block


class PhraseSearch:
    """Some ASCII phrases, all of which are looked for in one pass."""

    def __init__(self, *phrases: str) -> None:
        # Only this kind of match uses the library's vectorised search, which is 20 times as fast.
        self._search = BytesAhoCorasick(
            [phrase.encode("ascii") for phrase in phrases], MatchKind.LeftmostFirst
        )

    def lines(self, block: Block) -> Iterator[tuple[int, int]]:
        """The start and end of each line that holds one."""
        text, end = block.text, 0
        # One byte stands for each character, so that the offsets are those of the text.
        for _, at, _ in self._search.find_matches_as_indexes(text.encode("ascii", "replace")):
            if at >= end:
                end = text.find("\n", at) + 1 or len(text)
                yield text.rfind("\n", 0, at) + 1, end
