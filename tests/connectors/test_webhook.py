"""Tickets and notices, sent to a receiver on loopback."""

import hmac
import json
import time
from contextlib import ExitStack

import pytest

from tests.collect.rig import serving
from tests.connectors.bench import DOSSIER, SECRET, built


def settings(url, more=""):
    return f'[act.webhook]\nurl = "{url}/hook"\nsecret.env = "SECRET"\n{more}'


@pytest.fixture
def hook(bench):
    """Hands, and the requests that reach a receiver which gives these answers and then 200."""
    with ExitStack() as stack:

        def start(*answers, more="", tls=None):
            waiting, heard = list(answers), []

            def answer(request):
                request.arrived = time.monotonic()
                heard.append(request)
                return waiting.pop(0) if waiting else (200, "")

            return bench(settings(stack.enter_context(serving(answer, tls)), more)), heard

        yield start


def test_a_ticket_is_signed_and_carries_the_serial_slot_history_and_evidence(hook):
    do, heard = hook(more='token.env = "SECRET"')
    assert do("ticket", may=lambda: False).result == "blocked"
    assert do("ticket", dossier=DOSSIER, bmc="10.1.0.7").result == "done"
    (request,) = heard
    stamp, body = request.headers["Heeler-Timestamp"], json.loads(request.body)
    mac = hmac.new(SECRET.encode(), stamp.encode() + b"." + request.body, "sha256").hexdigest()
    assert (request.headers["Heeler-Signature"], abs(int(stamp) - time.time()) < 60) == (f"v1={mac}", True)
    assert (request.path, request.headers["Authorization"]) == ("/hook", f"Bearer {SECRET}")
    assert [body[key] for key in ("version", "cluster", "kind", "node")] == [1, "east", "ticket", "gpu1"]
    assert (body["dossier"], b"10.1.0.7" in request.body) == (DOSSIER.model_dump(mode="json"), False)


def test_it_is_sent_again_under_the_same_key_when_the_receiver_says(hook):
    do, heard = hook((429, "", {"Retry-After": "1"}), (503, "", {"Retry-After": "0"}))
    assert do("notify").result == "done"
    assert len({(one.headers["Idempotency-Key"], one.body) for one in heard}) == 1
    assert (len(heard), heard[1].arrived - heard[0].arrived >= 1) == (3, True)


@pytest.mark.parametrize(
    ("answer", "result", "requests"),
    [
        ((429, "", {"Retry-After": "3600"}), "blocked", 1),
        ((500, "", {"Retry-After": "0"}), "error", 4),
        ((401, f"you sent {SECRET}"), "error", 1),
    ],
)
def test_it_gives_up_and_quotes_nothing_that_came_back(hook, answer, result, requests):
    do, heard = hook(*[answer] * 9)
    assert (do("ticket")[:2], len(heard)) == ((result, f"the webhook answered {answer[0]}"), requests)


def test_a_pause_stops_the_retries(hook):
    do, heard = hook((503, "", {"Retry-After": "0"}))
    assert (do("ticket", may=lambda: not heard).result, len(heard)) == ("blocked", 1)


def test_a_redirect_to_another_server_is_not_followed(hook):
    elsewhere = []
    with serving(lambda request: elsewhere.append(request) or (200, "")) as url:
        do, _ = hook((307, "", {"Location": url}))
        result, detail, *_ = do("ticket")
    assert (result, "does not follow" in detail, elsewhere) == ("error", True, [])


def test_a_receiver_that_is_silent_or_away_is_an_error(bench, silent_port, dead_port):
    silent = bench(settings(f"http://127.0.0.1:{silent_port}", 'timeout = "0.1s"'))
    assert silent("ticket")[:2] == (
        "error",
        f"the webhook at 127.0.0.1:{silent_port} did not answer in 0.1 s",
    )
    away = bench(settings(f"http://127.0.0.1:{dead_port}"))
    assert [away("ticket", unsettled=unsettled).result for unsettled in (False, True)] == ["error", "blocked"]
    assert not away.check()["webhook"][0]


def test_a_certificate_must_be_trusted_and_a_check_posts_nothing(hook, tls):
    do, heard = hook(tls=tls)
    assert ("ca_file" in do("ticket").detail, heard) == (True, [])
    do, heard = hook(tls=tls, more=f'ca_file = "{tls[0]}"\nkinds = ["ticket"]')
    assert (do.check()["webhook"][0], do("notify").result) == (True, "unsupported")
    assert [one.command for one in heard] == ["HEAD"]


def test_a_secret_is_not_sent_in_the_clear():
    with pytest.raises(ValueError, match="must be https"):
        built(settings("http://tickets.invalid"))


def test_an_error_leaves_out_the_path_since_that_may_be_a_secret(bench, dead_port):
    report = bench(settings(f"http://127.0.0.1:{dead_port}/T0/secret-path"))("ticket")
    assert f"the webhook at 127.0.0.1:{dead_port}" in report.detail
    assert "secret-path" not in report.detail
