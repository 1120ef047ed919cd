import pytest

from tests.support.log_builder import facts, read

CLEAN = "node,rack,gpus,spare\ng1,R1,8,\ng2,R 2,4,yes\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").encode(),
        b'Fleet list,,,\n,,,\n"Node","Rack", GPUs ,Spare\n g1 ,R1,8.0,N/A\n,,,\ng2,"R 2",4,TRUE,,',
        b"Name,Status,Rack,cf_gpus,Spare\ng1,Active,R1,8,False\ng2,Active,R 2,4,True\n",
    ],
)
def test_it_reads_the_same_however_it_was_saved(saved):
    reading = read(saved)
    assert [(n.name, n.rack, n.gpus, n.spare) for n in facts(reading)] == [
        ("g1", "R1", 8, False),
        ("g2", "R 2", 4, True),
    ]
    assert reading.skipped == 0


def test_only_the_node_is_required():
    assert [node.name for node in facts(read("node\ng1\n"))] == ["g1"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("g3,R1,many,", "gpus: "),
        ("g3,R1,8,maybe", "spare: 'maybe'"),
        ("Total,,12,", "not the name of a node"),
        (",R1,8,", "not the name of a node"),
        ("g1,R9,8,", "listed twice"),
        ("g3,R1,8,no,extra", "5 cells under 4 titles"),
    ],
)
def test_a_bad_row_is_named_with_its_line(row, reason):
    reading = read(CLEAN + row)
    assert (len(facts(reading)), reading.rejects[0].where) == (2, "line 4")
    assert reason in reading.rejects[0].reason


def test_a_password_reaches_no_record():
    reading = read(
        "node,gpus,bmc,password\ng1,8,https://admin:hunter2@bmc-1/,hunter2\ng2,x,admin:hunter2@bmc-2,hunter2\n"
    )
    assert facts(reading)[0].bmc == "https://bmc-1/"
    assert reading.skipped == 1
    assert "hunter2" not in repr((reading.observations, reading.rejects))


@pytest.mark.parametrize("table", ["name,age\nAda,36\n", "a,b,c,d,e\nx,NODE,y,z,w\n"])
def test_some_other_table_is_not_an_inventory(table):
    assert read(table).format is None
