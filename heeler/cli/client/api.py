"""Talk to a running service."""

import json
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import click
import httpx
import tenacity
from tenacity import retry_if_exception_type, stop_after_delay, wait_exponential

from heeler.agents.history.blind_spots import BlindSpot
from heeler.agents.history.unexplained import Unexplained
from heeler.cli.client.connection import NO_TOKEN_ADVICE, Connection, distrusted, retry_after, trouble
from heeler.cli.settings import Site
from heeler.errors import Busy, HeelerError
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.events.signals import DeadLetter, Delivery, Receipt

_PATIENCE = 5  # seconds of trying again: enough for the service to restart
_INPUT_PATIENCE = 600  # for input, while the service says when to come back
_TIMEOUT = httpx.Timeout(120, connect=5)


class _Unavailable(HeelerError):
    pass


class Refused(HeelerError):
    pass


class Client:
    def __init__(self, url: str | None, site: Site) -> None:
        reach = Connection(url, site)
        self.url, self._http = reach.url, httpx.Client(timeout=_TIMEOUT, **reach.options)

    def close(self) -> None:
        self._http.close()

    def deliver(self, delivery: Delivery) -> Receipt:
        """Safe to repeat: the service stores a signal once."""
        return Receipt.model_validate(
            self._request("POST", "/private/deliveries", delivery.model_dump_json(), _INPUT_PATIENCE)
        )

    def incident(self, id: str) -> Incident:
        return Incident.model_validate(self._request("GET", f"/v1/incidents/{quote(plain(id), safe='')}"))

    def incidents(self) -> Iterator[Incident]:
        return map(Incident.model_validate, self._pages("/v1/incidents", "incidents"))

    def unknowns(self) -> tuple[list[Unexplained], list[BlindSpot]]:
        """The errors that no rule takes, and what is not seen. Only the owner tells, and never a tenant."""
        try:
            answer = self._request("GET", "/v1/unexplained")
        except Refused:
            return [], []
        unexplained = list(map(Unexplained.model_validate, answer["unexplained"]))
        return unexplained, list(map(BlindSpot.model_validate, answer["blind_spots"]))

    def dead_letters(self) -> Iterator[DeadLetter]:
        return map(DeadLetter.model_validate, self._pages("/v1/dead-letters", "dead_letters"))

    def retry(self, id: str) -> str | None:
        """Why a dead letter still cannot be used, if it cannot."""
        try:
            self._request("POST", f"/v1/dead-letters/{quote(id, safe='')}/retry")
        except Refused as error:
            return str(error)
        return None

    def ingest(self, text: str, node: str | None, job: str | None) -> None:
        self._request(
            "POST", f"/v1/ingest?{urlencode({'node': node or '', 'job': job or ''})}", text, _INPUT_PATIENCE
        )

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return self._request("POST", path, json.dumps(body))

    def get(self, path: str, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self._request("GET", f"{path}?{urlencode(given)}" if given else path)

    def post_text(self, path: str, text: str) -> Any:
        return self._request("POST", path, text)

    def _pages(self, path: str, name: str) -> Iterator[Any]:
        start = 0
        while start is not None:
            page = self._request("GET", f"{path}?from={start}")
            yield from page[name]
            start = page["next"]

    def _request(
        self, method: str, path: str, content: str | None = None, patience: float = _PATIENCE
    ) -> Any:
        deadline, said = time.monotonic() + patience, None
        while True:
            try:
                return self._reach(method, path, content)
            except Busy as busy:
                if time.monotonic() + busy.seconds > deadline:
                    raise
                if patience > _PATIENCE and str(busy) != said:
                    click.echo(f"heeler: waiting for {self.url}: {(said := str(busy))}", err=True)
                time.sleep(busy.seconds)

    @tenacity.retry(
        retry=retry_if_exception_type(_Unavailable),
        stop=stop_after_delay(_PATIENCE),
        wait=wait_exponential(0.1, max=1),
        reraise=True,
    )
    def _reach(self, method: str, path: str, content: str | None) -> Any:
        try:
            response = self._http.request(method, path, content=content)
        except httpx.TransportError as error:
            if distrusted(error):
                raise HeelerError(f"cannot reach {self.url}: {trouble(error)}") from None
            raise _Unavailable(f"cannot reach {self.url}: {error}. Is `heeler run` running?") from None
        try:
            answer = response.json()
            if response.is_success:
                return answer
            problem = answer["error"]
        except (ValueError, KeyError, TypeError):
            raise HeelerError(
                f"{self.url} answered {response.status_code}, and not as Heeler would"
            ) from None
        if response.status_code == 401:
            raise HeelerError(f"{problem}. {NO_TOKEN_ADVICE}")
        if seconds := retry_after(response):
            raise Busy(plain(str(problem)), seconds)
        raise (_Unavailable if response.status_code == 503 else Refused)(str(problem))
