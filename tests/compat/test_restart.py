from pathlib import Path

from tests.compat import story
from tests.service.process import Service


def test_a_service_that_is_killed_resumes_its_plans_and_its_questions(request, runtime, stand_in):
    kafka = [request.getfixturevalue(name) for name in ("broker", "prefix") if runtime == "kafka"]
    Path("heeler.toml").write_text(story.SETTINGS + (story.on_kafka(*kafka) if kafka else ""))
    with Service() as service:
        story.begin(service)
        ids = [one["id"] for one in service.incidents()]
        service.process.kill()
    with Service() as service:
        story.finish(service, ids)
