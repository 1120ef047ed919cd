from random import Random

import pytest

from heeler.errors import BadInput
from heeler.topology import hostlist


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu1", ["gpu1"]),
        ("gpu[008-010,12],login", ["gpu008", "gpu009", "gpu010", "gpu12", "login"]),
        ("n[9-10]", ["n9", "n10"]),
        ("r[1-2]n[01-02]-ib", ["r1n01-ib", "r1n02-ib", "r2n01-ib", "r2n02-ib"]),
        ("", []),
    ],
)
def test_a_list_stands_for_its_names(text, names):
    assert hostlist.expand(text) == names
    assert hostlist.count(text) == len(names)


@pytest.mark.parametrize(
    "text", ["gpu[1-", "gpu1]", "gpu[3-1]", "gpu[a-b]", "gpu[]", "gpu[[1]]", "x" * 300 + "[1-2]"]
)
def test_a_malformed_list_is_refused(text):
    with pytest.raises(BadInput, match="host"):
        hostlist.count(text)


def test_a_vast_list_is_counted_without_being_built():
    assert hostlist.count("a[1-1000000000]b[1-1000000000]") == 10**18


@pytest.mark.parametrize("seed", range(20))
def test_compressing_loses_no_name(seed):
    random = Random(seed)
    names = {
        f"{random.choice(['a', 'b-', 'r1n'])}{random.randrange(120):0{random.choice([1, 3])}}"
        for _ in range(60)
    }
    assert sorted(hostlist.expand(hostlist.compress({*names, "login"}))) == sorted({*names, "login"})
