"""Tables that a command prints for people: a heading, and then rows of words."""

from collections.abc import Iterator


def cells(heading: list[str], row: str, free: str = "") -> dict[str, str] | None:
    """A row's words under their headings, or None if some are missing.

    Only the column `free` may hold spaces. By default that is the last.
    """
    words = row.split()
    extra = len(words) - len(heading)
    if extra < 0:
        return None
    at = heading.index(free) if free in heading else len(heading) - 1
    words[at : at + extra + 1] = [" ".join(words[at : at + extra + 1])]
    return dict(zip(heading, words, strict=True))


def under_headings(
    numbered: Iterator[tuple[int, str]], needs: set[str]
) -> Iterator[tuple[int, list[str], str]]:
    """Each row with its number and the heading above it. A heading is a line with one of `needs`."""
    heading: list[str] = []
    for number, line in numbered:
        if needs.intersection(words := line.split()):
            heading = words
        elif heading:
            yield number, heading, line
