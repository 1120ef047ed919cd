"""Whatever goes wrong with a request, the answer is a status and one sentence in JSON."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from heeler.errors import Busy, explain
from heeler.events.record import plain
from heeler.streams.runtime import Unavailable

_log = logging.getLogger(__name__)
_OUTAGE = 2  # seconds after which to try again


class NotTheOwner(Exception):
    def __str__(self) -> str:
        return "only the worker that owns the cluster knows its nodes, and this one does not own it"


def refusal(status: int, message: str, retry_after: float | None = None) -> web.Response:
    headers = {"Retry-After": f"{retry_after:.0f}"} if retry_after else None
    return web.json_response({"error": message}, status=status, headers=headers)


@web.middleware
async def in_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return refusal(413, f"the request is over {request.client_max_size:,} bytes (limits.request_bytes)")
    except web.HTTPException as error:
        return refusal(error.status, f"{error.reason}: {request.method} {plain(request.path, 100)}")
    except (web.RequestPayloadError, ConnectionError):
        return refusal(400, "the request's body is cut short or wrongly encoded")
    except ValueError as error:
        return refusal(400, explain(error))
    except NotTheOwner as error:
        return refusal(409, str(error))
    except Busy as error:
        return refusal(429, f"{error}; try again", error.seconds)
    except Unavailable as error:
        return refusal(503, f"{error}; try again", _OUTAGE)
    except Exception as error:
        _log.error("%s %s failed: %r", request.method, plain(request.path), error)
        return refusal(500, "Heeler failed on this request; its log has the reason")
