"""A request's body, unpacked within the limit on its size.

aiohttp would unpack it for us, but goes on unpacking one that has been refused, even for want of a token.
"""

import asyncio
import gzip
import io
import zlib

from aiohttp import web

from heeler.errors import BadInput


async def body(request: web.Request) -> bytes:
    encoding, most = request.headers.get("Content-Encoding", "").strip().lower(), request.client_max_size
    if encoding in ("", "identity"):
        return await request.read()
    if encoding not in _UNPACKERS:
        raise BadInput(f"Content-Encoding: {encoding!r:.60} is neither gzip nor deflate")
    try:
        unpacked = await asyncio.to_thread(_UNPACKERS[encoding], await request.read(), most + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise web.RequestPayloadError from error
    if len(unpacked) > most:
        raise web.HTTPRequestEntityTooLarge(most, len(unpacked))
    return unpacked


def _gunzip(packed: bytes, most: int) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(most)


def _inflate(packed: bytes, most: int) -> bytes:
    """Unpack a deflated body. Some clients leave out zlib's header, whose first four bits say 8."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS if packed and packed[0] & 0xF == 8 else -zlib.MAX_WBITS)
    unpacked = inflater.decompress(packed, most)
    if len(unpacked) < most and not inflater.eof:
        raise EOFError
    return unpacked


_UNPACKERS = {"gzip": _gunzip, "deflate": _inflate}
