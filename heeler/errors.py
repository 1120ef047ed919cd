"""What can go wrong outside Heeler. Any other exception is a bug in it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


class HeelerError(Exception):
    """A failure that the operator can mend. Its message is complete without a traceback."""


class BadInput(HeelerError, ValueError):
    """A file, a record or a setting that cannot be used."""


class OverLimit(HeelerError):
    """An input is too large to go on with. Unlike `BadInput`, it is not taken for one bad record."""


class Unanswered(HeelerError):
    """A request or a command got no answer, and so may have taken effect."""


class Busy(HeelerError):
    """The service has stored nothing, and asks to be sent it again after so many seconds."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def explain(error: Exception, most: int = 3) -> str:
    """Say in one line what is wrong with some input, naming the key where pydantic knows it."""
    from pydantic import ValidationError  # here, so that `heeler --help` does not pay for it

    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(_problem(detail) for detail in error.errors()[:most])


def _problem(detail: "ErrorDetails") -> str:
    key = ".".join(str(part) for part in detail["loc"])
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        message = "no such key"
    elif detail["type"] == "missing":
        message = "missing"
    elif detail["type"] == "literal_error" and detail["loc"][-1:] == ("version",) and _is_later(detail):
        message = f"{detail['input']} is from a later Heeler, and this one reads {detail['ctx']['expected']}"
    elif detail["type"] != "value_error" and key and isinstance(detail["input"], str | int | float):
        message = f"{message}, not {detail['input']!r:.60}"
    return f"{key}: {message}" if key else message


def _is_later(version: "ErrorDetails") -> bool:
    return isinstance(version["input"], int) and version["input"] > 1
