"""The `[limits]` table: how large an input may be."""

from typing import Annotated

from pydantic import Field

from heeler.errors import OverLimit
from heeler.settings.section import Section
from heeler.topology import hostlist

MIB = 1024 * 1024
Size = Annotated[int, Field(ge=1)]
_Names = Annotated[int, Field(ge=1, le=hostlist.MOST_NAMES)]


class Limits(Section):
    file_bytes: Size = 4096 * MIB
    whole_file_bytes: Size = 256 * MIB
    line_bytes: Size = MIB
    request_bytes: Size = 16 * MIB
    nesting: Annotated[int, Field(ge=1, le=500)] = 64
    xml_elements: Size = 500_000
    facts: Size = 1_000_000
    host_list: _Names = 1_000_000
    job_nodes: Size = 3_000_000
    topology_names: _Names = 300_000

    def passed(self, key: str, what: str) -> OverLimit:
        unit = " bytes" if key.endswith("_bytes") else ""
        return OverLimit(f"{what}: the limit is {getattr(self, key):,}{unit} (limits.{key})")
