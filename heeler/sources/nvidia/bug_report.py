"""`nvidia-bug-report.log`: the output of many commands, each under a rule and its own name."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from heeler.sources.host import lspci, mixed_log
from heeler.sources.input.document import Block
from heeler.sources.nvidia import smi_nvlink, smi_query
from heeler.sources.reading import Reading

_SIGN = "Start of NVIDIA bug report log file"
_RULE = re.compile(r"^_{20,}[ \t]*\n", re.MULTILINE)
_HOST = re.compile(r"^uname: +Linux (\S+)", re.MULTILINE)
# By the command that heads a section. It lists lspci several times, and only the fullest is wanted.
_SECTIONS = (
    (re.compile(r"\S*lspci(?!.* -d ).* -\w*vv"), "pcie", lspci.read),
    (re.compile(r"\S*nvidia-smi (?:--query|-q)\s*$"), "driver", smi_query.read),
    (re.compile(r"\S*nvidia-smi nvlink (?:--status|-s)\s*$"), "nvlink", smi_nvlink.read),
)


def recognises(text: str) -> bool:
    return _SIGN in text[:4096]


def read(blocks: Iterable[Block], reading: Reading) -> None:
    def others() -> Iterator[Block]:
        """The kernel's lines lie in several sections, and are read as one log."""
        for _, section in groupby(_numbered(blocks), lambda pair: pair[0]):
            pieces = (block for _, block in section)
            first = next(pieces)
            if host := _HOST.search(first.text):
                reading.name_host(host[1])
            command = first.text.lstrip().partition("\n")[0][:200]
            for heading, source, reader in _SECTIONS:
                if heading.match(command):
                    reading.source = source
                    reader(chain([first], pieces), reading)
                    break
            else:
                yield from chain([first], pieces)

    mixed_log.read(others(), reading)


def _numbered(blocks: Iterable[Block]) -> Iterator[tuple[int, Block]]:
    """The blocks, cut at each rule, with the number of the section that each piece is in."""
    section = 0
    for block in blocks:
        number = block.number
        for index, text in enumerate(_RULE.split(block.text)):
            section += bool(index)
            if text.strip():
                yield section, Block(number, text)
            number += text.count("\n") + 1
