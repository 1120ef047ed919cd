"""Parse JSON from outside Heeler, within the limit on nesting, and say plainly why it cannot be read."""

import json
from typing import Any

from heeler.errors import BadInput
from heeler.settings.limits import Limits


def parse_json(text: str, limits: Limits) -> Any:
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep(limits) from None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise BadInput("it holds several JSON values, and they are not tenant reports") from None
        cut = error.pos >= len(text.rstrip()) or not text.rstrip().endswith(("}", "]"))
        cut = cut or error.msg.startswith("Unterminated string")
        where = (
            f"line {error.lineno}, column {error.colno}" if "\n" in text.strip() else f"column {error.colno}"
        )
        problem = "is cut short" if cut else f"is malformed ({error.msg})"
        raise BadInput(f"its JSON {problem} at {where}") from None
    except ValueError:
        raise BadInput("its JSON holds a number that is too long") from None
    if text.count("[") + text.count("{") > limits.nesting and _is_deeper(value, limits.nesting):
        raise _too_deep(limits)
    return value


def _is_deeper(value: Any, most: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(most):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return bool(level)


def _too_deep(limits: Limits) -> BadInput:
    return BadInput(f"its JSON is nested more than {limits.nesting} deep (limits.nesting)")
