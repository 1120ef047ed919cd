"""Why a job failed. A tenant may ask only about its own jobs."""

from datetime import UTC, datetime

from aiohttp import web

from heeler.agents.owner import Owner
from heeler.console.auth import caller
from heeler.console.errors import NOT_THE_OWNER, refusal
from heeler.console.service import Service
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.views.why import for_its_owner, why


class JobRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/jobs/{job}", self._why)]

    async def _why(self, request: web.Request) -> web.Response:
        job, tenant, now = plain(request.match_info["job"], 253), caller(request).tenant, datetime.now(UTC)
        values = await self._service.ask(lambda views: views.register.of_job(job))
        incidents = list(map(Incident.model_validate_json, values))

        def answer(owner: Owner) -> web.Response:
            tenants = {run.job.tenant for run in owner.fleet.schedule.runs_of(job, now)} or {
                share.tenant for one in incidents for share in one.blast_radius.tenants if job in share.jobs
            }
            if tenant and tenants != {tenant}:
                return refusal(404, f"Heeler knows no job {job!r} of yours")
            found = why(job, incidents, owner.job_ending(job), owner.fleet, owner.policy, now)
            shown = for_its_owner(found) if tenant else found
            return web.json_response(text=shown.model_dump_json())

        response = await self._service.runtime.consult(answer)
        return refusal(409, NOT_THE_OWNER) if response is None else response
