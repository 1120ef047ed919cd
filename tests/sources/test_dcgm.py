import pytest
from prometheus_client.parser import text_string_to_metric_families

from heeler.sim.demo import formats
from tests.support.log_builder import T0, facts, read


def test_a_page_reads_as_prometheus_own_parser_reads_it():
    page = "# HELP DCGM_FI_DEV_GPU_TEMP Degrees.\n" + formats.dcgm_page(
        T0, "n1", {"GPU_TEMP": range(60, 68), "SM_CLOCK": range(8)}
    )
    (observation,) = read(page).observations
    scrape = observation.fact
    ours = {
        (field, gpu.index): value
        for field, column in scrape.fields.items()
        for gpu, value in zip(scrape.gpus, column, strict=True)
    }
    families = text_string_to_metric_families(page)
    assert ours == {(s.name, int(s.labels["gpu"])): s.value for family in families for s in family.samples}
    assert (observation.time, scrape.node, scrape.gpus[0].address) == (T0, "n1", "0000:1b:00.0")


@pytest.mark.parametrize(
    "blank", ["2147483634", "9223372036854775794", "9.223372036854776e+18", "140737488355330", "NaN"]
)
def test_a_blank_marker_is_no_reading(blank):
    (scrape,) = facts(read(f'DCGM_FI_DEV_XID_ERRORS{{gpu="0"}} {blank}\n'))
    assert scrape.fields == {"DCGM_FI_DEV_XID_ERRORS": (None,)}


def test_mig_instances_are_not_summed():
    (scrape,) = facts(read("".join(f'DCGM_FI_DEV_XID_ERRORS{{gpu="0",GPU_I_ID="{n}"}} 31\n' for n in (7, 8))))
    assert scrape.fields["DCGM_FI_DEV_XID_ERRORS"] == (31,)


def test_a_series_with_no_host_takes_its_gpus():
    (scrape,) = facts(read('DCGM_A{gpu="0",UUID="GPU-1",Hostname="n1"} 1\nDCGM_B{gpu="0",UUID="GPU-1"} 2\n'))
    assert (scrape.node, len(scrape.fields)) == ("n1", 2)


def test_the_exporters_pod_is_not_the_node_if_anything_else_names_it():
    labels = 'gpu="0",Hostname="nvidia-dcgm-exporter-x1"'
    assert facts(read(f"DCGM_A{{{labels}}} 1\n", fallback_node="n1"))[0].node == "n1"
    assert facts(read(f'DCGM_A{{{labels},node="n2"}} 1\n'))[0].node == "n2"


def test_a_label_may_hold_braces_and_quotes():
    (scrape,) = facts(read('DCGM_A{err_msg="a \\"b\\"} 9, c",gpu="2"} 5\n'))
    assert (scrape.gpus[0].index, scrape.fields["DCGM_A"]) == (2, (5,))


@pytest.mark.parametrize(
    "line", ['DCGM_A{gpu="0",UU', 'DCGM_A{gpu="0"} hot', 'DCGM_A{gpu="x"} 1', 'DCGM_A{gpu="0"} 1 17723']
)
def test_a_bad_sample_is_set_aside(line):
    reading = read(f'DCGM_A{{gpu="1"}} 4\n{line}')
    assert (reading.records, reading.skipped, reading.rejects[0].content) == (1, 1, line)
