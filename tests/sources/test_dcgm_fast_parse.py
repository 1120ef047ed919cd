"""The quick way to read an exporter's next page gives what the reader and Prometheus's own parser give."""

import gzip
import random
from math import isfinite

import pytest
from prometheus_client.parser import text_string_to_metric_families

from heeler.sources.nvidia import dcgm_fast_parse
from heeler.sources.reading import Reading
from tests.support.log_builder import facts, read

BLANKS = ["2147483634", "9223372036854775794", "140737488355330", "NaN", "+Inf", "-Inf"]
VALUES = ["0", "-3", "41", "0.250000", "1e3", "2147483648", "9.1e+11", *BLANKS]
LABELS = ["", ',pod="a b"', ',err_msg="a \\"b\\"} 9, c"', ',DCGM_FI_DRIVER_VERSION="580.1"', ',pod="é"']
PAGE = 'DCGM_A{gpu="0"} 1\nDCGM_A{gpu="1"} 2\nDCGM_FI_DEV_POWER_MGMT_LIMIT{gpu="0"} 700\n'


def layout(chance):
    """A page with a gap for each value. Some GPUs lack a field, and some repeat it, as under MIG."""
    lines = ["go_goroutines %s", 'DCGM_SWITCH{nvswitch="0"} %s', 'DCGM_FIRST{gpu="3"} %s']
    for name in chance.sample(["DCGM_A", "DCGM_B", "DCGM_C_TOTAL", "DCGM_D"], chance.randint(1, 4)):
        lines += [f"# HELP {name} Some words.", f"# TYPE {name} gauge", *[""] * chance.randrange(2)]
        for gpu in chance.sample(range(8), chance.randint(1, 8)):
            for instance in range(chance.choice([1, 1, 1, 3])):
                lines.append(f'{name}{{gpu="{gpu}",GPU_I_ID="{instance}"{chance.choice(LABELS)}}} %s')
    return "\n".join(lines) + chance.choice(["", "\n"])


def filled(layout, chance):
    return (layout % tuple(chance.choices(VALUES, k=layout.count("%s")))).encode()


def reread(first, second):
    reading = read(first, node="n1")
    cut, again = dcgm_fast_parse.learn_layout(first, reading), Reading(reading.path, reading.context)
    return again if cut and cut.read(second, again) else None


def by_prometheus(page):
    cells, blanks = {}, set(map(float, BLANKS))
    for family in text_string_to_metric_families(page.decode()):
        for name, labels, value, *_ in family.samples:
            if "gpu" in labels and isfinite(value) and float(value) not in blanks:
                cell = (name, int(labels["gpu"]))
                cells[cell] = max(value, cells.get(cell, value))
    return cells


@pytest.mark.parametrize("seed", range(40))
def test_the_next_page_reads_as_it_does_the_long_way(seed):
    chance = random.Random(seed)
    shape = layout(chance)
    first, second = filled(shape, chance), filled(shape, chance)
    quick, slow = reread(first, second), read(second, node="n1")
    assert (quick.observations, quick.records, quick.format) == (slow.observations, slow.records, slow.format)
    scrape = facts(quick)[0]
    cells = {
        (name, gpu.index): column[row]
        for name, column in scrape.fields.items()
        for row, gpu in enumerate(scrape.gpus)
    }
    assert {cell: value for cell, value in cells.items() if value is not None} == by_prometheus(second)


def test_a_damaged_page_is_left_to_the_reader_or_reads_the_same():
    chance, fitted = random.Random(0), 0
    shape = layout(chance)
    first = filled(shape, chance)
    reading = read(first, node="n1")
    cut = dcgm_fast_parse.learn_layout(first, reading)
    for _ in range(600):
        page, quick = bytearray(filled(shape, chance)), Reading(reading.path, reading.context)
        at = page.find(b"\n", chance.randrange(len(page))) - chance.randrange(6)
        page[at : at + chance.randrange(3)] = chance.choices(b' \n\r\t\0\xa0{}"#_.e7x', k=chance.randrange(3))
        if cut.read(bytes(page), quick):
            fitted += 1
            assert facts(quick) == facts(read(bytes(page), node="n1"))
        else:
            assert quick == Reading(reading.path, reading.context)
    assert 50 < fitted < 550


@pytest.mark.parametrize(
    "second",
    [
        PAGE.replace('"1"', '"2"'),
        PAGE.replace("700", "500"),
        PAGE.replace("} 1", "} hot"),
        PAGE.replace("} 1", "} 1 1772359200000"),
        PAGE[:-3],
        PAGE + PAGE,
        "",
    ],
)
def test_a_page_that_differs_in_more_than_its_values_does_not_fit(second):
    assert reread(PAGE.encode(), PAGE.replace("} 2", "} 3").encode())
    assert not reread(PAGE.encode(), second.encode())


@pytest.mark.parametrize(
    "page",
    [
        b'DCGM_A{gpu="0"} 1 1772359200000\n',
        b'DCGM_A{gpu="0"} 1\nDCGM_A{gpu\n',
        b'DCGM_A{nvswitch="0"} 1\n',
        b'DCGM_A{gpu="0"} 1\n[12.5] NVRM: Xid (PCI:0000:1b:00): 79, gone\n',
        gzip.compress(PAGE.encode(), mtime=0),
        PAGE.encode("utf-8-sig"),
        PAGE.replace("\n", "\r").encode(),
    ],
)
def test_no_layout_is_cut_from_a_page_that_is_out_of_the_ordinary(page):
    assert dcgm_fast_parse.learn_layout(page, read(page, node="n1")) is None
