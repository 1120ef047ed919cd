"""Take input through the readers."""

from heeler.events.signals import Delivery
from heeler.sources.merge import join
from heeler.sources.signals import Stamping
from tests.fuzz.downstream import NOW


def delivered(*readings, imported=False):
    for reading in readings:
        assert reading.format or reading.problem
    join(readings)
    delivery = Stamping("default", NOW, NOW, imported).deliver(readings)
    return Delivery.model_validate_json(delivery.model_dump_json())
