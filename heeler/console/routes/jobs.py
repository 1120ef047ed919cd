"""The jobs, and why one failed. A tenant may ask only about its own jobs."""

from collections.abc import Callable
from datetime import UTC, datetime

from aiohttp import web

from heeler.agents.owner import Owner
from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.queries import JobSearch, parse
from heeler.console.responses import Jobs, answer
from heeler.console.service import Service
from heeler.events.incidents import Incident
from heeler.events.record import Model, plain
from heeler.views.jobs import JobPage, job_page, listed_runs, summaries
from heeler.views.why import for_its_owner, why


class JobRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/jobs", self._jobs),
            web.get("/v1/jobs/{job}", self._why),
            web.get("/v1/jobs/{job}/page", self._page),
        ]

    async def _jobs(self, request: web.Request) -> web.Response:
        search, tenant = parse(request, JobSearch), caller(request).tenant
        start = search.start or 0
        end = start + search.limit

        def page(owner: Owner) -> Jobs:
            runs = listed_runs(owner, tenant, search.q)
            shown = summaries(runs[start:end], owner, datetime.now(UTC))
            return Jobs(jobs=shown, next=end if end < len(runs) else None)

        return answer(await self._service.study(page))

    async def _why(self, request: web.Request) -> web.Response:
        return await self._job(request, lambda page: page.why)

    async def _page(self, request: web.Request) -> web.Response:
        return await self._job(request, lambda page: page)

    async def _job(self, request: web.Request, wanted: Callable[[JobPage], Model]) -> web.Response:
        job, tenant, now = plain(request.match_info["job"], 253), caller(request).tenant, datetime.now(UTC)
        values = await self._service.ask(lambda views: views.register.of_job(job))
        incidents = list(map(Incident.model_validate_json, values))

        def respond(owner: Owner) -> web.Response:
            tenants = {run.job.tenant for run in owner.fleet.schedule.runs_of(job, now)} or {
                share.tenant for one in incidents for share in one.blast_radius.tenants if job in share.jobs
            }
            if tenant and tenants != {tenant}:
                return refusal(404, f"Heeler knows no job {job!r} of yours")
            found = why(job, incidents, owner.job_ending(job), owner.fleet, owner.policy, now)
            return answer(wanted(job_page(for_its_owner(found) if tenant else found, incidents, owner, now)))

        return await self._service.ask_owner(respond)
