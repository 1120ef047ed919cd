"""Open the audit trail that a command names: an export, a data directory, a broker or a running service."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from heeler.cli.client.api import Client
from heeler.cli.settings import Site
from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.streams.audit import reader
from heeler.streams.audit.export import Export
from heeler.streams.audit.reader import Leaf, Pager
from heeler.streams.audit.verify import ChainVerifier
from heeler.streams.embedded.audit_reader import StoredTrail


@dataclass(frozen=True)
class Place:
    export: Path | None = None
    data_dir: Path | None = None
    broker: str | None = None
    url: str | None = None


@dataclass
class Trail:
    """Its records are checked as they are read."""

    name: str
    pager: Pager | None = None
    export: Export | None = None
    stored: StoredTrail | None = None
    client: Client | None = None
    chain: ChainVerifier | None = None  # as far as it has been read

    def records(self, since: datetime | None = None) -> Iterator[AuditRecord]:
        """The trail's records. With `since`, those from before it may be left out."""
        if self.export:
            yield from self.export
            self.chain = self.export.chain
            return
        assert self.pager
        start = reader.seek_state(self.pager, since) if since else 0
        self.chain = ChainVerifier(reader.links(self.pager, start))
        yield from self.chain
        if self.stored and not start:
            self.stored.check_ends(self.chain)
        if not start and not self.chain.count:
            raise HeelerError(f"{self.name} has no audit records")


@contextmanager
def opened(place: Place, site: Site) -> Iterator[Trail]:
    named = [one for one in (place.export, place.data_dir, place.broker, place.url) if one]
    if len(named) > 1:
        raise HeelerError("name only one of an export, --data-dir, --broker and --url")
    place = place if named else _usual(site)
    with ExitStack() as stack:
        if place.export and not place.export.is_dir():
            yield Trail(str(place.export), export=Export(place.export))
        elif directory := place.export or place.data_dir:
            stored = stack.enter_context(closing(StoredTrail(directory)))
            yield Trail(str(directory), stored.page, stored=stored)
        elif place.broker:
            from heeler.streams.kafka.audit_reader import BrokerTrail

            settings = site.kafka.model_copy(update={"broker": place.broker})
            topic = stack.enter_context(closing(BrokerTrail(settings, site.cluster)))
            yield Trail(f"the cluster {site.cluster} on {place.broker}", topic.page)
        else:
            client = stack.enter_context(closing(Client(place.url, site)))
            yield Trail(client.url, lambda start, most: _served(client, start, most), client=client)


def _usual(site: Site) -> Place:
    """The service if it is running, and else where it would keep its trail."""
    listen = site.client.url or site.service.own_url
    with suppress(OSError, ValueError):
        address = urlsplit(listen)
        if not site.client.url:  # one that is named so is elsewhere, and its trail with it
            socket.create_connection((address.hostname, address.port or 0), timeout=2).close()
        return Place()
    if site.kafka.broker:
        return Place(broker=site.kafka.broker)
    if site.service.data_dir.is_dir():
        return Place(data_dir=site.service.data_dir)
    raise HeelerError(
        f"no service is at {listen}, and there is no {site.service.data_dir}; "
        "name an export, or give --data-dir, --broker or --url"
    )


def _served(client: Client, start: int, most: int) -> Leaf:
    page = client.get(f"/v1/topics/audit?from={start}&limit={most}")
    return Leaf([(record["offset"], record["value"]) for record in page["records"]], page["next"])
