"""Records and results through `pumice circuit`, and `pumice bench circuit`."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import hwc
import numpy as np
import pytest
from llm.command import check_full_disk

PUMICE = Path(os.environ["PUMICE_BUILD"], "pumice")
COPY = hwc.Circuit([(-5000, 5000), (-5, 5), (0, 2**24, 1)], roots=[0, 1, 2])
CLEAN = "1234.5,-0.25,7\n-0,1.125,16777216\n"
SPELLINGS = [
    CLEAN,
    CLEAN.rstrip(),
    "\ufeffa,b,c\r\n1234.5,-0.25,7\r\n\r\n-0,1.125,16777216\r\n\r\n",
    "\ufeff1234.5;-0.25;7\r\n;;\r\n-0;1.125;16777216\r\n",
    "Temp 1;Größe, cm;n\n1234,5;-0,25;7\n-0;1,125;16777216\n",
    "1.234,5;-0,25;7,0\n-0,0;1,125;16.777.216\n",
    '"a ""x"", y","b\nin two lines",c\n"1,234.5","-.25",+7\n"-0",1.125,"16,777,216"\n',
    '"1234,5","-0,25",7\n-0,"1,125",16777216\n',
    "Readings of 2024\n\na\tb\tc\n1234.5\t-0.25\t7\t\n-0\t1.125\t16777216\t\n",
    "sep=;\na;b;c\n 1.2345E+03 ; -2.5e-1 ; 7 \r-0;1.125;16777216;;\r",
    "Cell 1,cell_2,cell3\n" + CLEAN,
    "a,b,c,\n1234.5,-0.25,7,\n,,,\n  \n-0,1.125,16777216,\n",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_csv_as_spreadsheets_save_it(circuit_command, text):
    assert circuit_command(COPY, "-", input=text.encode()).stdout == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"1;1;1\n1,234;1;1\n", "line 2: column 1: 1,234 may have decimals or mean 1234; say which with --decimal"),
        (b"1.234;1;1\n", "line 1: column 1: 1.234 may have decimals"),
        (b"1,5;1;1\n\n2.5;1;1\n", "line 3: column 1: the decimal mark of 2.5 is '.', and this file's is ','"),
        (b"1,5,2,5,3\n", "line 1: it has 5 values separated by ',', and the circuit takes 3; decimal commas"),
        (b"1,1,1\n1,1\n", "line 2: it has 2 values"),
        (b"1,1,1\n1;1;1\n", "line 2: it has 1 values"),
        (b"1,,1\n", "line 1: column 2 is empty"),
        (b"a,1,1\n1,1,1\n", "line 1: column 1: 'a' is not a number"),
        (b"NA,NA,NA\n1,1,1\n", "line 1: column 1: 'NA' is not a number"),
        (b"a,b,c\nd,e,f\n1,1,1\n", "line 2: column 1: 'd' is not a number"),
        (b"1,1,1\na,b,c\n", "line 2: column 1: 'a' is not a number"),
        (b"12%,1,1\n", "'12%' is not a number"),
        (b'1,1,1\n"1,1,1\n', "line 2: a quote is not closed"),
        ("1,1,1\n".encode("utf-16"), "save it as CSV in UTF-8"),
        (b"1,1,16777217\n", "line 1: cell 2: 16777217 is not an f32 on its grid"),
        (b'"a\nb",b,c\n\n1,1,1\n1,6,1\nx\n', "line 5: record 1: cell 1: 6 is outside its range, -5 to 5"),
        (b"cell 1,Cell 0,n\n1,1,1\n", "line 1: it names cell 0 after cell 1"),
        pytest.param(
            b"1.234\t1\t1\n" + b"1\t1\t1\n" * 50000 + b"0,5\t1\t1\n",
            "line 50002: column 1: 0,5 shows a decimal comma, and line 1 was read with a decimal point",
            id="a late decimal comma",
        ),
        (b"nan,1,1\n", "line 1: record 0: cell 0: nan is outside"),
    ],
)
def test_doubtful_csv_is_refused_and_leaves_the_old_results(circuit_command, tmp_path, text, message):
    (tmp_path / "out.csv").write_text("old")
    result = circuit_command(COPY, "-", "-o", "out.csv", input=text)
    assert result.returncode == 1 and message in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["c.hwc", "out.csv"] and (tmp_path / "out.csv").read_text() == "old"


def test_the_decimal_mark_comes_from_the_option_or_from_later_lines(circuit_command):
    assert circuit_command(COPY, "-", "--decimal", "comma", input=b"1,234;1;1").stdout == "1.234,1,1\n"
    assert circuit_command(COPY, "-", "--decimal", "point", input=b"1,234;1;1").stdout == "1234,1,1\n"
    assert circuit_command(COPY, "-", input=b"1.234;1;1\n0,125;1;TRUE\n").stdout == "1234,1,1\n0.125,1,1\n"


@pytest.mark.parametrize("text", [b"1.234\t1\t1\n1\t0,5\t1\n", b'"1.234",1,1\n1,"0,5",1', b"1.234;1;1\n1;0,5;1,0"])
def test_a_later_decimal_comma_makes_the_point_group_thousands_with_any_separator(circuit_command, text):
    assert circuit_command(COPY, "-", input=text).stdout == "1234,1,1\n1,0.5,1\n"


def test_a_dash_is_standard_input_and_output_at_once(circuit_command):
    assert circuit_command(COPY, "-", "-o", "-", input=CLEAN.encode()).stdout == CLEAN


def test_a_header_of_numbers(circuit_command):
    text = ("0,1,2\n" + CLEAN).encode()
    assert "line 1 counts from 0, and is read as a record" in circuit_command(COPY, "-", input=text).stderr
    assert circuit_command(COPY, "-", "--header", input=text).stdout == CLEAN


def test_text_keeps_every_bit_across_batches(circuit_command, tmp_path):
    anything = hwc.Circuit([(-3.5e38, 3.5e38)] * 2, roots=[0, 1])
    random = np.random.default_rng(0)
    bits = random.integers(2**32, size=70000, dtype=np.uint32).view(np.float32)
    records = np.stack(
        [np.where(np.isfinite(bits), bits, 0.1), 10 ** random.uniform(-5, 16, 70000)], 1, dtype=np.float32
    )
    np.save(tmp_path / "in.npy", records)
    assert circuit_command(anything, "in.npy", "-o", "text.csv").returncode == 0
    assert circuit_command(anything, "text.csv", "-o", "out.npy").returncode == 0
    assert np.load(tmp_path / "out.npy").tobytes() == records.tobytes()


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([[1, 2, 3]], np.uint8), "1,2,3\n"),
        (np.array([-1, 2, 3, 4, 5, 6], np.int64), "-1,2,3\n4,5,6\n"),
        (np.zeros((0, 3), np.float32), ""),
        (np.zeros(7, np.float32), "record 2 is partial: it has 1 of its 3 values"),
        (np.zeros((3, 2), np.float32), "its rows have 2 values, and the circuit takes 3"),
        (np.zeros((1, 3)), "its type is f64"),
        (
            np.array([[0, 0, 0]] * 70000 + [[0, 0, 0.5]], np.float32),
            "in.npy: record 70000: cell 2: 0.5 is off its grid",
        ),
    ],
)
def test_npy_records(circuit_command, tmp_path, array, expected):
    np.save(tmp_path / "in.npy", array)
    result = circuit_command(COPY, "in.npy")
    assert result.stdout == expected if result.returncode == 0 else expected and expected in result.stderr


def test_npy_of_the_wrong_length_is_refused(circuit_command, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((2, 3), np.float32))
    whole = (tmp_path / "in.npy").read_bytes()
    assert "it has 23 bytes of data, and its shape calls for 24" in circuit_command(COPY, "-", input=whole[:-1]).stderr
    assert "it has 25 bytes of data" in circuit_command(COPY, "-", input=whole + b"x").stderr


def test_inputs_are_never_overwritten(circuit_command, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    for name in "./in.csv", "c.hwc":
        assert circuit_command(COPY, "in.csv", "-o", name).returncode == 2
    with (tmp_path / "in.csv").open() as records:
        assert circuit_command(COPY, "-", "-o", "in.csv", stdin=records).returncode == 2
    with (tmp_path / "in.csv").open("a") as appended:
        assert subprocess.run([PUMICE, "circuit", "c.hwc", "in.csv"], cwd=tmp_path, stdout=appended).returncode == 2
    assert (tmp_path / "in.csv").read_text() == CLEAN


def test_a_kill_leaves_the_old_results(tmp_path):
    (tmp_path / "c.hwc").write_bytes(hwc.encode(COPY))
    (tmp_path / "out.csv").write_text("earlier")
    command = [PUMICE, "circuit", "c.hwc", "-", "-o", "out.csv", "--device", "cpu", "--threads", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, text=True) as process:
        while not any(draft.stat().st_size for draft in tmp_path.glob(".out.csv.*")):
            process.stdin.write("1,2,3\n" * 20_000)
            process.stdin.flush()
        process.kill()
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_full_disk_leaves_the_old_files(tmp_path):
    (tmp_path / "c.hwc").write_bytes(hwc.encode(COPY))
    (tmp_path / "in.csv").write_text(CLEAN)
    for name in "out.csv", "out.npy":
        check_full_disk(tmp_path / name, "circuit", tmp_path / "c.hwc", tmp_path / "in.csv", "-o", tmp_path / name)
    check_full_disk(tmp_path / "out.hwc", "bench", "circuit", "--save", tmp_path / "out.hwc")


@pytest.mark.long
@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_ten_times_the_records_take_no_more_memory(tmp_path, kind):
    def peak_kilobytes(count):
        """Taken while the command waits for the end of its input."""
        command = [PUMICE, "circuit", "c.hwc", "-", "-o", f"out.{kind}", "--device", "cpu"]
        data = io.BytesIO()
        np.save(data, np.ones((count, 3), np.float32)) if kind == "npy" else data.write(b"1,1,1\n" * count)
        with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
            process.stdin.write(data.getvalue())
            status = Path(f"/proc/{process.pid}/status").read_text()
        assert process.returncode == 0
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    (tmp_path / "c.hwc").write_bytes(hwc.encode(COPY))
    assert peak_kilobytes(5_000_000) < 1.1 * peak_kilobytes(500_000)


def test_benchmark_runs_a_program_and_its_file(tmp_path):
    def bench(*arguments):
        command = [PUMICE, "bench", "circuit", *arguments, "-n", "5000", "--repeats", "1", "--device", "cpu", "--json"]
        return subprocess.check_output(command, cwd=tmp_path)

    bench("search", "--save", "search.hwc")
    (tmp_path / "tagged.hwc").write_bytes(
        hwc.encode(hwc.Circuit([(0, 2, 1), (5, 9, 0, 0, 0), (1, 3, 1, 1, 0)], roots=[1]))
    )
    reports = [json.loads(bench(*arguments)) for arguments in (["search"], ["search", "--flat"], ["search.hwc"])]
    assert reports[0]["circuit"] == reports[2]["circuit"] and all(report["records_per_s"] > 0 for report in reports)
    assert json.loads(bench("tagged.hwc"))["records"] == 5000
