"""A fleet whose nodes run two driver versions."""

from tests.support.log_builder import LogBuilder
from tests.support.site import Site

SITE = Site(units=16)
NEW = SITE.nodes[::8]


def fleet(**columns):
    columns = columns or {"driver": lambda node: "580.1" if node in NEW else "570.2"}
    return LogBuilder().add("inventory.csv", SITE.inventory(**columns))
