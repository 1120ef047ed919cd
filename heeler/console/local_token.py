"""The token that a service with no `[[tokens]]` makes for its own user's commands.

The token is new at each start, and its file is named for the port. So a command sends the token to no other
port, and a program that takes the port later is sent a token that admits no one.
"""

import os
import secrets
import socket
from pathlib import Path

from heeler.errors import HeelerError


def new_token() -> str:
    return secrets.token_hex(32)


def token_file(port: int) -> Path:
    """The name holds the host's name too, since the machines of a cluster often share home directories."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "heeler", f"{socket.gethostname()}-{port}.token")


def write_token(path: Path, token: str) -> None:
    """Write a new file that only this user can read. Raises OSError, also if the file exists."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"{token}\n")


def publish(port: int, token: str) -> Path:
    """Put the token where commands look for it, in place of one that a killed service left."""
    path = token_file(port)
    draft = path.with_suffix(".new")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        write_token(draft, token)
        return draft.replace(path)
    except OSError as error:
        raise HeelerError(
            f"cannot write the service's token to {path}: {error.strerror}. "
            "Set XDG_STATE_HOME to a folder that this user can write, or add [[tokens]] to the settings"
        ) from None


def find(port: int) -> str | None:
    """The token of this user's service on that port of this machine, if there is one."""
    try:
        return token_file(port).read_text("ascii").strip() or None
    except (OSError, UnicodeDecodeError):
        return None
