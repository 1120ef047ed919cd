"""Redfish's Processor resources, which tie the BMC's name for a GPU to its UUID and serial number."""

from typing import Any

from pydantic import ConfigDict, Field

from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import Model, plain
from heeler.sources.bmc import redfish_logs
from heeler.sources.input import normalise
from heeler.sources.reading import Reading


class _Processor(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = Field(alias="Id")
    uuid: str | None = Field(None, alias="UUID")
    serial: str | None = Field(None, alias="SerialNumber")


def recognises(value: Any) -> bool:
    return bool(_gpus(value))


def read(value: Any, reading: Reading) -> None:
    gpus = []
    for number, raw in enumerate(_gpus(value), 1):
        with reading.record(f"processor {number}", raw):
            gpu = _Processor.model_validate(raw)
            gpus.append(
                Gpu(uuid=normalise.uuid(gpu.uuid), serial=normalise.mark(gpu.serial), slot=plain(gpu.id))
            )
    if gpus:
        reading.observe(Gpus(node=reading.context.host(), source="bmc", gpus=normalise.distinct(gpus)))


def _gpus(value: Any) -> list[Any]:
    members = redfish_logs.members(value)
    return [member for member in members if isinstance(member, dict) and member.get("ProcessorType") == "GPU"]
