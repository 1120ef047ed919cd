"""Follow what jobs of pods print. Steps come from a job's first or last rank, and a failure from any."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from heeler.clients.http import Endpoint
from heeler.errors import HeelerError
from heeler.events.facts import Step
from heeler.events.job_failures import Followed
from heeler.events.record import Model, Time
from heeler.settings.limits import MIB
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.collectors.targets.kubernetes import KubernetesTarget
from heeler.sources.kubernetes import gpu_requests
from heeler.sources.kubernetes.pods import KubePod
from heeler.sources.reading import Reading

_log = logging.getLogger(__name__)
_BATCH_BYTES = 4 * MIB  # of one pod in one poll
_FIRST_LINES = 2000  # of a log that has not been read before, the last
_AFTER_THE_END = timedelta(minutes=2)
_AT_ONCE = 8


class _LogPlace(Model):
    stamp: str = ""  # the kubelet's, of the last line that was read
    has_steps: bool = False
    ended: Time | None = None  # its pod's, once the log has been read to its end


class _LogPlaces(Model):
    pods: dict[str, _LogPlace]


class _Piece(NamedTuple):
    reading: Reading | None
    place: _LogPlace
    is_last: bool


class PodLogs:
    def __init__(self, endpoint: Endpoint, pods: KubernetesTarget, every: timedelta) -> None:
        self.name, self.every, self._endpoint, self._pods = "pods' logs", every, endpoint, pods
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def poll(self, output: TargetOutput) -> None:
        jobs = await asyncio.to_thread(self._jobs)
        followed = {_key(pod): pod for pods in jobs.values() for pod in _worth_reading(pods)}
        if not followed:
            return
        stored = await output.cursor(_LogPlaces)
        before = stored.pods if stored else {}
        reads = (self._next_piece(pod, before.get(key, _LogPlace()), output) for key, pod in followed.items())
        pieces = dict(zip(followed, await asyncio.gather(*reads), strict=True))
        places = {key: piece.place for key, piece in pieces.items()}
        if places != before:
            await output.keep_events(
                [one.reading for one in pieces.values() if one.reading], _LogPlaces(pods=places)
            )
        reading = output.begin(self.name, None)
        for job, pods in jobs.items():
            own = [pieces[_key(pod)] for pod in pods if _key(pod) in pieces and not pod.ended]
            if any(one.place.has_steps for one in own) and all(one.is_last for one in own):
                started = min(pod.started for pod in pods if not pod.ended)
                reading.observe(Followed(job=job, started=started)).source = "tenant"
        await output.keep_telemetry([reading])

    async def close(self) -> None:
        await self._endpoint.close()

    def _jobs(self) -> dict[str, list[KubePod]]:
        jobs = defaultdict(list)
        for item in list(self._pods.items):
            with suppress(ValueError):  # the pods' own target reports it
                pod = KubePod.model_validate(item)
                if pod.holds_gpus and not pod.serves and pod.status.phase in ("Running", "Failed"):
                    jobs[pod.job].append(pod)
        return jobs

    async def _next_piece(self, pod: KubePod, place: _LogPlace, output: TargetOutput) -> _Piece:
        if pod.ended and place.ended == pod.ended:
            return _Piece(None, place, is_last=True)
        body = await self._log_since(pod, place.stamp)
        if body is None:
            return _Piece(None, place, is_last=False)
        # The API takes whole seconds, so it repeats some lines. A stamp's digits are of a fixed number.
        stamped = [line.partition(b" ") for line in body.split(b"\n")[:-1]]
        new = [
            (stamp.decode(errors="replace"), text)
            for stamp, _, text in stamped
            if stamp > place.stamp.encode()
        ]
        is_last = len(body) < _BATCH_BYTES
        place = place.model_copy(update={"ended": pod.ended if is_last else None})
        if not new:
            return _Piece(None, place, is_last)
        origin = f"the log of pod {pod.metadata.name}"
        reading = await output.read_job_lines(origin, b"".join(text + b"\n" for _, text in new), pod.job)
        has_steps = place.has_steps or any(type(one.fact) is Step for one in reading.observations)
        return _Piece(
            reading, place.model_copy(update={"stamp": new[-1][0], "has_steps": has_steps}), is_last
        )

    async def _log_since(self, pod: KubePod, stamp: str) -> bytes | None:
        """None if its node does not answer, which must not hold up the other pods."""
        containers = sorted(
            pod.spec.containers, key=lambda one: not gpu_requests.resources(one.resources.limits)
        )
        query = {"timestamps": "true", "limitBytes": str(_BATCH_BYTES)}
        query |= {"container": containers[0].name} if containers else {}
        query |= {"sinceTime": f"{stamp[:19]}Z"} if stamp else {"tailLines": str(_FIRST_LINES)}
        namespace, name = (quote(one, safe="") for one in (pod.metadata.namespace, pod.metadata.name))
        try:
            async with self._slots:
                answer = await self._endpoint.get(f"/api/v1/namespaces/{namespace}/pods/{name}/log", query)
        except HeelerError as error:
            _log.debug("the log of pod %s cannot be read: %s", name, error)
            return None
        if answer.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            answer.checked()
        return answer.body if answer.status == HTTPStatus.OK else None


def _worth_reading(pods: list[KubePod]) -> list[KubePod]:
    """The first and the last that run, by their numbers, and those that have just failed."""
    running = sorted((pod for pod in pods if not pod.ended), key=_number)
    lately = datetime.now(UTC) - _AFTER_THE_END
    return [*running[:1], *running[-1:], *(pod for pod in pods if pod.ended and pod.ended > lately)]


def _number(pod: KubePod) -> tuple[bool, int, str]:
    """Kubeflow's first rank is its master. Names that differ in their numbers sort by length first."""
    return "master" not in pod.host_name, len(pod.host_name), pod.host_name


def _key(pod: KubePod) -> str:
    return f"{pod.metadata.namespace}/{pod.metadata.name} {pod.started.timestamp():.0f}"
