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
    # Any file or bundle; logs are streamed, and only the lines that matter are kept.
    file_bytes: Size = 4096 * MIB
    # JSON, XML, CSV, `scontrol`'s pages, nccl-tests and descriptions of hardware.
    whole_file_bytes: Size = 256 * MIB
    dump_bytes: Size = 64 * MIB  # one rank's pickled flight recorder dump
    line_bytes: Size = MIB  # a line, counted in characters once decoded; a longer line is skipped
    # An HTTP request, and a gzipped file that is its body; `send` splits its input to fit.
    request_bytes: Size = 16 * MIB
    nesting: Annotated[int, Field(ge=1, le=500)] = 64  # the depth of JSON and XML
    xml_elements: Size = 500_000  # in an XML document, which may declare no entities
    facts: Size = 1_000_000  # the fault lines, scrapes, jobs and so on in one file, bundle or request
    host_list: _Names = 1_000_000  # the names in one job's host list; it can be raised to 4,000,000
    job_nodes: Size = 3_000_000  # the names in all the jobs' host lists of one file or request
    topology_names: _Names = 300_000  # the names in a whole `topology.conf`

    def passed(self, key: str, what: str) -> OverLimit:
        unit = " bytes" if key.endswith("_bytes") else ""
        return OverLimit(f"{what}: the limit is {getattr(self, key):,}{unit} (limits.{key})")
