"""What a job says about itself, in a Slurm comment or in Kubernetes annotations."""

from collections.abc import Mapping

from pydantic import ValidationError

from heeler.errors import explain
from heeler.events.facts import Hints
from heeler.events.record import plain
from heeler.sources.reading import Reading


def checked(given: Mapping[str, str], reading: Reading, where: int | str) -> Hints:
    """A mistake costs that one hint, not the job."""
    hints = {key.lower().replace("-", "_"): plain(value) for key, value in given.items()}
    try:
        return Hints.model_validate(hints)
    except ValidationError as error:
        content = " ".join(f"{key}={value}" for key, value in hints.items())
        reading.reject(where, f"a hint about the job was ignored: {explain(error)}", content)
        bad = {problem["loc"][0] for problem in error.errors()}
        return Hints.model_validate({key: value for key, value in hints.items() if key not in bad})
