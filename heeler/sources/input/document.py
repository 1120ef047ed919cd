"""An input's bytes as text, within limits, however it was saved."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Literal

from heeler.errors import BadInput
from heeler.settings.limits import MIB, Limits
from heeler.sources.input import gzip_stream

_HEAD = MIB  # by which most formats are known
_CHUNK = _HEAD // 4  # with more, the allocator gives its memory back and asks for it again for each
_TEXT_BYTES = bytes([7, 8, 9, 10, 12, 13, 27, *range(32, 127), *range(128, 256)])
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_PACKED = {
    gzip_stream.GZIP: "doubly packed",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip or Excel",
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
        self._chunks = self._decode(gzip_stream.chunks(stream, _CHUNK, progress), size_limit)
        self.head = "".join(islice(self._chunks, _HEAD // _CHUNK))
        if not self.head.strip() and self._size < _HEAD:
            raise BadInput(
                "it holds nothing but NUL bytes" if self._size > len(self.head) * 2 + 4 else "it is empty"
            )
        self._whole: str | None = None

    def text(self) -> str:
        """All of it, for formats that cannot be read a line at a time."""
        if self._whole is None:
            pieces = []
            for chunk in self._from_start():
                self.must_fit_in_memory()
                pieces.append(chunk)
            self._whole = "".join(pieces)
        return self._whole

    def must_fit_in_memory(self) -> None:
        if self._size > self.limits.whole_file_bytes:
            raise self.limits.passed("whole_file_bytes", "it must be read whole")

    def blocks(self) -> Iterator[Block]:
        """Lines over the limit come back empty, after a call to `on_long_line`."""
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
        decoder = None
        for raw in chunks:
            self._size += len(raw)
            for key in ("file_bytes", size_limit):
                if self._size > getattr(self.limits, key):
                    raise self.limits.passed(key, "it is too large")
            if decoder is None:
                decoder = io.IncrementalNewlineDecoder(
                    codecs.getincrementaldecoder(_encoding(raw))("replace"), True
                )
            text = decoder.decode(raw)
            yield text.replace("\0", "") if "\0" in text else text  # a crash leaves runs of NUL in a log
        if decoder is not None:
            yield decoder.decode(b"", final=True)


def _as_typed(text: str) -> str:
    """Undo what a terminal, or a paste from a web page, does to text."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\N{NO-BREAK SPACE}", " ")


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for magic, name in _PACKED.items():
        if start.startswith(magic):
            raise BadInput(f"it is a {name} file: unpack it, or save it as text, first")
    sample = start[:65536].replace(b"\0", b"")
    if len(sample.translate(None, _TEXT_BYTES)) > len(sample) * 0.03:
        raise BadInput("it is binary, not text")
    return "utf-8-sig"
