"""An input's bytes as text, within limits, however it was saved."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import IO, Literal

import webencodings

from heeler.errors import BadInput
from heeler.settings.limits import MIB, Limits
from heeler.sources.input import gzip_stream

_HEAD = MIB  # by which most formats are known
_CHUNK = _HEAD // 4  # with more, the allocator gives its memory back and asks for it again for each
_PICKLE = re.compile(rb"\x80(?:[\x02\x03]|[\x04\x05]\x95.{8})\}", re.DOTALL)  # of a dict
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Files that may hold a log's words, but not as its lines.
_OTHER_FORMATS = {
    gzip_stream.GZIP: "a doubly packed file",
    b"\xfd7zXZ": "an xz file",
    b"\x28\xb5\x2f\xfd": "a zstd file",
    b"PK\x03\x04": "a zip or Excel file",
    b"LPKSHHRH": "a binary journal, which `journalctl --file` prints",
    b"SQLite format 3": "a binary database",
    b"\x7fELF": "a binary program or core dump",
    b"KDUMP": "a binary crash dump",
}

SizeLimit = Literal["file_bytes", "request_bytes"]


class Block:
    """Whole lines of text. Only an input's last line can lack its newline."""

    def __init__(self, number: int, text: str) -> None:
        self.number, self.text = number, text  # the number is that of its first line
        self._counted = 0, number

    def line_at(self, offset: int) -> int:
        """The number of the line at an offset. Counting is slow, so it goes on from where it last stopped."""
        start, number = self._counted if self._counted[0] <= offset else (0, self.number)
        # `replace` uses memchr. By the processor, it is a little slower than `count` or thrice as fast.
        self._counted = (
            offset,
            number + len(stretch := self.text[start:offset]) - len(stretch.replace("\n", "")),
        )
        return self._counted[1]


class Document:
    """Reads its stream once, forwards."""

    def __init__(
        self, stream: IO[bytes], limits: Limits, progress: Callable[[int], None], size_limit: SizeLimit
    ) -> None:
        self.limits = limits
        self.on_long_line: Callable[[int, str], None] = lambda number, start: None
        self._size = 0
        raw = gzip_stream.chunks(stream, _CHUNK, progress)
        first = next(raw, b"")
        self.pickle = self._whole_bytes(chain([first], raw), size_limit) if _PICKLE.match(first) else None
        self._chunks = self._decode(chain([] if self.pickle else [first], raw), size_limit)
        self.head = "".join(islice(self._chunks, _HEAD // _CHUNK))
        if not self.pickle and not self.head.strip() and self._size < _HEAD:
            raise BadInput(
                "it holds nothing but NUL bytes" if self._size > len(self.head) * 2 + 4 else "it is empty"
            )
        self._whole: str | None = None
        self.is_short = self._size < _HEAD  # so that `head` is all of it

    def text(self) -> str:
        """All of it, for formats that cannot be read a line at a time."""
        if self._whole is None:
            pieces = []
            for chunk in self._from_start():
                self.must_fit_in_memory()
                pieces.append(chunk)
            self._whole = "".join(pieces)
        return self._whole

    def as_typed(self) -> str:
        """The start, without a terminal's colours."""
        return _as_typed(self.head)

    def must_fit_in_memory(self) -> None:
        if self._size > self.limits.whole_file_bytes:
            raise self.limits.passed("whole_file_bytes", "it must be read whole")

    def blocks(self) -> Iterator[Block]:
        """Yield the text in blocks of whole lines.

        Lines over the limit come back empty, after a call to `on_long_line`.
        """
        most = self.limits.line_bytes
        number, rest = 1, ""
        for chunk in self._from_start():
            end = chunk.rfind("\n") + 1
            if end:
                text, rest = rest + chunk[:end], ""
                block = Block(number, _as_typed(self._without_long_lines(number, text)))
                yield block
                number = block.line_at(len(block.text))
            rest = (rest + chunk[end:])[: most + 1]
        if rest:
            yield Block(number, _as_typed(self._without_long_lines(number, rest)))

    def _whole_bytes(self, chunks: Iterator[bytes], size_limit: SizeLimit) -> bytes:
        data = bytearray()
        for chunk in chunks:
            data += chunk
            for key in ("dump_bytes", size_limit):
                if len(data) > getattr(self.limits, key):
                    raise self.limits.passed(key, "it is too large for a dump")
        return bytes(data)

    def _from_start(self) -> Iterator[str]:
        yield self.head if self._whole is None else self._whole
        yield from self._chunks

    def _without_long_lines(self, number: int, text: str) -> str:
        most = self.limits.line_bytes
        # A line over the limit must cover one of these half-limit stretches whole.
        half = max(most // 2, 1)
        if all(text.find("\n", at, at + half) >= 0 for at in range(0, len(text) - half + 1, half)):
            return text
        lines = text.split("\n")
        for index, line in enumerate(lines):
            if len(line) > most:
                self.on_long_line(number + index, line)
                lines[index] = ""
        return "\n".join(lines)

    def _decode(self, chunks: Iterator[bytes], size_limit: SizeLimit) -> Iterator[str]:
        decoder = webencodings.IncrementalDecoder("utf-8")  # or UTF-16, if a byte-order mark says so
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for raw in chunks:
            if not self._size:
                _refuse_other_formats(raw)
            self._size += len(raw)
            for key in ("file_bytes", size_limit):
                if self._size > getattr(self.limits, key):
                    raise self.limits.passed(key, "it is too large")
            text = newlines.decode(decoder.decode(raw))
            yield text.replace("\0", "") if "\0" in text else text  # a crash leaves runs of NUL in a log
        yield newlines.decode(decoder.decode(b"", final=True), final=True)


def _refuse_other_formats(start: bytes) -> None:
    for signature, name in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise BadInput(f"it is {name}: unpack it, or save it as text, first")


def _as_typed(text: str) -> str:
    """Undo what a terminal, or a paste from a web page, does to text."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\N{NO-BREAK SPACE}", " ")
