"""Find the few lines of a log that matter, without visiting the others."""

from collections.abc import Iterator

from heeler.policies.rules.phrases import PhraseSearch


def lines_with(search: PhraseSearch | None, text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each line that holds one of the phrases; with no phrases, of every line."""
    end = 0
    if search is None:
        while (start := end) < len(text):
            end = text.find("\n", start) + 1 or len(text)
            yield start, end
        return
    for at in search.ends(text):
        if at > end:
            end = text.find("\n", at) + 1 or len(text)
            yield text.rfind("\n", 0, at) + 1, end
