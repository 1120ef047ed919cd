import socket

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--listen", "0.0.0.0:0"], "refusing 0.0.0.0"),
        (["--listen", "8470"], "not an address"),
        (["--role", "detect"], "--role needs a broker"),
        (["--broker", "kafka://me:hunter2@127.0.0.1:1"], "must be given as kafka://HOST:PORT"),
    ],
)
def test_it_does_not_start_on_a_flag_that_is_unsafe_or_wrong(heeler, arguments, message):
    result = heeler("run", *arguments)
    assert (result.returncode, message in result.stderr, "hunter2" in result.stderr) == (2, True, False)


def test_a_port_that_is_taken_or_silent_is_named(heeler):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"cannot listen on {address}" in heeler("run", "--listen", address).stderr
        assert f"cannot reach http://{address}" in heeler("incidents", "--url", address).stderr
