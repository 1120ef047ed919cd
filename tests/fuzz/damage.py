"""Ways to damage a good input, as hypothesis strategies."""

import json
import re
from copy import deepcopy

from hypothesis import strategies as st

NUMBERS = ["0", "-1", "1", "65536", "99999999", "1000000000001", str(2**63), "9" * 30, "9" * 400, "9" * 5000, "0.0", "1e-320", "1e308", "1e999", "nan", "-inf", "\u0663", "\u00b2"]  # fmt: skip
TIMES = ["0001-01-01T00:00:00+14:00", "1969-01-01T00:00:00+23:59", "1970-01-01T00:00:00Z", "2999-12-31T23:59:59-23:59", "9999-12-31T23:59:59-14:00", "2026-02-30T24:00:00"]  # fmt: skip
HOST_LISTS = ["n[1-99999999999]", "n[9-1]", "n[", "n[1-9999]x[1-9999]", ",", "[1]"]
NAMES = ["", " ", "\0", "\x1b", "\x1c", "\ud800", "\u2028", "\u0130", "\U0001f4a5" * 253, "x" * 253, "x" * 300, "n01", "N02.example", "s1", "top", "unknown", "a/b", "..", "0000:18:00.0", "GPU0"]  # fmt: skip
PUNCTUATION = [*"\n\r\t\"'[]{}()<>,|=:;#\\&%@.-", "\\ud800", "\\u0000", "&#0;", "&#x1c;", "null"]
WORDS = [*NUMBERS, *TIMES, *HOST_LISTS, *NAMES]

_TOKEN = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+]+|n\[[\d-]+\]|\d+(?:\.\d+)?|[^\W\d]\w*|\s+|.")
_NUMBERS = [0, -1, 1, 65536, 10**8, 10**12, 2**63, 10**400, 0.0, 1e-320, 2.9e10, 1e308, -1e308, float("inf"), float("nan")]  # fmt: skip
_OTHERS = [None, True, [], {}, [None], [[]], {"": ""}]


def rarely(usual, rare):
    return st.integers(0, 5).flatmap(lambda roll: usual if roll < 5 else rare)


@st.composite
def texts(draw, seed):
    """Words and numbers give way to awkward ones, and stretches are dropped, repeated or moved."""
    tokens = _TOKEN.findall(seed)
    for _ in range(draw(st.integers(1, 3))):
        words = [at for at, token in enumerate(tokens) if token[:1].isalnum()] or [0]
        at, edit = draw(st.sampled_from(words)), draw(st.integers(0, 9))
        if edit < 6:
            like = NUMBERS + TIMES if "".join(tokens[at : at + 1])[:1].isdigit() else NAMES + HOST_LISTS
            tokens[at : at + 1] = [draw(rarely(st.sampled_from(like), st.text(max_size=4)))]
        elif edit == 6:
            tokens.insert(at + draw(st.integers(0, 1)), draw(st.sampled_from(PUNCTUATION)))
        elif edit == 7:
            del tokens[at : at + draw(st.sampled_from([1, 2, 5, 20, len(tokens)]))]
        else:
            other = draw(st.sampled_from(words))
            tokens[at : at + edit % 2] = tokens[other : other + draw(st.sampled_from([1, 1, 8, 60]))]
    return "".join(tokens)


@st.composite
def values(draw, seed):
    """Parts of a JSON value give way to awkward ones, mostly of the same type, or go missing, or come twice."""
    root = [deepcopy(seed)]
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(root))
        holder, key = places[draw(st.integers(0, len(places) - 1))]
        old, edit = holder[key], draw(st.integers(0, 9))
        if edit == 9 and holder is not root:
            del holder[key]
        elif edit == 8 and isinstance(holder, dict):
            holder[draw(st.sampled_from(NAMES))] = holder.pop(key)
        elif edit == 7:
            holder[key] = deepcopy(draw(st.sampled_from([*_OTHERS, *_NUMBERS[:3], "x"])))
        elif isinstance(old, str):
            holder[key] = draw(st.sampled_from(WORDS) | texts(old))
        elif isinstance(old, list):
            holder[key] = deepcopy(draw(st.sampled_from([[], old[:1], old + deepcopy(old), old[::-1]])))
        else:
            holder[key] = {} if isinstance(old, dict) else draw(st.sampled_from(_NUMBERS))
    return root[0]


def documents(seed):
    return rarely(values(seed).map(json.dumps), texts(json.dumps(seed))).map(encoded)


@st.composite
def spliced(draw, seed):
    """Bytes with a stretch replaced by others."""
    at = draw(st.integers(0, len(seed)))
    return seed[:at] + draw(st.binary(max_size=4)) + seed[at + draw(st.sampled_from([0, 1, 4, len(seed)])) :]


def encoded(text):
    return text.encode(errors="surrogatepass")


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
