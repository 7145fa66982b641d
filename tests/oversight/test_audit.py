import hashlib
import io
import json
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from filelock import lock_descriptor
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.experiments.cli import main
from govgym.governance import audit
from govgym.governance.audit import AuditError, AuditLog, BrokenChain, chain


def write(path, count):
    AuditLog(path).extend(
        {"kind": "intervention", "step": step, "lane": step % 2, "explanation": f"Cliff {step}."}
        for step in range(1, count + 1)
    )
    return path.read_bytes().splitlines(keepends=True)


def resealed(line):
    text = line[: line.rindex(b',"hash":')]
    return text + b',"hash":"%b"}\n' % hashlib.sha256(text).hexdigest().encode()


def govgym(*arguments):
    return CliRunner().invoke(main, ["audit", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.jsonl"


def test_records_come_back_in_order_with_numpy_values_as_plain_ones(tmp_path):
    path = tmp_path / "new" / "folder" / "audit.jsonl"
    log = AuditLog(path)
    assert not path.exists()
    log.append("motion", passed=np.True_, scores=np.arange(6.0)[::2], text="two\nlines")
    with pickle.loads(pickle.dumps(log)) as copy:
        copy.append("cold_boot", step=np.int64(7), risk=float("nan"))
    first, second = audit.read(path)
    assert (first["passed"], first["scores"], first["text"]) == (True, [0, 2, 4], "two\nlines")
    assert (second["seq"], second["step"], second["risk"]) == (2, 7, None)
    assert audit.verify(path) == audit.Verification(2, second["hash"], 0)


def test_the_documented_format_can_be_checked_without_govgym(path):
    previous = "0" * 64
    for seq, line in enumerate(write(path, 3), 1):
        record = json.loads(line)
        assert (record["v"], record["seq"], record["prev"]) == (1, seq, previous)
        assert resealed(line) == line
        previous = record["hash"]


@pytest.mark.parametrize(
    ("tamper", "fault", "seq"),
    [
        (lambda r: [*r[:2], r[2].replace(b"Cliff", b"Grass"), *r[3:]], "edited", 3),
        (lambda r: [*r[:2], resealed(r[2].replace(b"Cliff", b"Grass")), *r[3:]], "edited", 3),
        (lambda r: [*r[:2], r[2].replace(b'"seq":3', b'"seq":4'), *r[3:]], "edited", 3),
        (lambda r: [*r[:2], r[2][:40] + b"\n", *r[3:]], "edited", 3),
        (lambda r: [*r[:4], r[4].replace(b"Cliff", b"Grass").strip()], "edited", 5),
        (lambda r: r[:2] + r[3:], "removed", 3),
        (lambda r: r[1:], "removed", 1),
        (lambda r: [r[0], r[2], r[1], *r[3:]], "reordered", 2),
        (lambda r: [r[0], *r[2:], r[1]], "reordered", 2),
        (lambda r: r[:3] + r[2:], "inserted", 4),
    ],
)
def test_a_change_is_found_and_named(path, tamper, fault, seq):
    path.write_bytes(b"".join(tamper(write(path, 5))))
    with pytest.raises(BrokenChain, match=f"record {seq} was") as caught:
        audit.verify(path)
    assert (caught.value.fault, caught.value.seq) == (fault, seq)


@given(data=st.data())
def test_no_changed_byte_goes_unnoticed(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("flip") / "audit.jsonl"
    content = bytearray(b"".join(write(path, 3)))
    head = audit.verify(path).head
    content[data.draw(st.integers(0, len(content) - 2))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    with pytest.raises(AuditError):
        audit.verify(path, head)


def test_only_a_head_kept_elsewhere_shows_a_removed_tail(path):
    lines = write(path, 5)
    head = audit.verify(path).head
    AuditLog(path).append("vote")
    assert audit.verify(path, f" {head.upper()}\n").records == 6
    path.write_bytes(b"".join(lines[:3]))
    assert audit.verify(path).records == 3
    with pytest.raises(BrokenChain, match="after 3 were removed"):
        audit.verify(path, head)
    with pytest.raises(ValueError, match="64 hexadecimal"):
        audit.verify(path, "")


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(0, 300), min_size=1, max_size=12),
    ending=st.sampled_from([b"\n", b"\r\n", b"\n\n"]),
    data=st.data(),
)
def test_a_kept_head_is_found_exactly_while_its_record_is_there(
    tmp_path_factory, sizes, ending, data
):
    log = AuditLog(tmp_path_factory.mktemp("head") / "audit.jsonl")
    heads = [log.head()]
    for size in sizes:
        log.append("note", text="x" * size)
        heads.append(audit.Head(len(heads), audit.verify(log.path).head))
    assert log.head() == heads[-1]
    left = data.draw(st.integers(0, len(sizes)))
    log.path.write_bytes(b"".join(line + ending for line in log.path.read_bytes().split()[:left]))
    if data.draw(st.booleans()):
        log.extend([{"kind": "rewritten"}] * len(sizes))
    for head in heads[: left + 1]:
        audit.require_head(log.path, head, "the test")
    for head in heads[left + 1 :]:
        with pytest.raises(BrokenChain, match=f"no longer has record {head.seq} as the test saw"):
            audit.require_head(log.path, head, "the test")


@pytest.mark.parametrize("whole", [0, 2])
def test_a_record_cut_at_any_byte_is_dropped_and_the_drop_is_recorded(path, whole):
    *before, last = write(path, whole + 1)
    for fragment in [last[:cut] for cut in range(1, len(last) - 1)] + [b"\0" * 9]:
        path.write_bytes(b"".join(before) + fragment)
        found = audit.verify(path)
        assert (found.records, found.torn_bytes) == (whole, len(fragment.strip()))
        AuditLog(path).append("vote")
        assert [record["kind"] for record in audit.read(path)][whole:] == ["recovery", "vote"]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\n\n"),
        bytes.rstrip,
    ],
)
def test_a_log_saved_by_an_editor_still_verifies_and_grows(path, resave, count):
    path.write_bytes(resave(b"".join(write(path, count))))
    assert audit.verify(path).records == count
    AuditLog(path).append("vote")
    assert audit.verify(path).records == count + 1


@pytest.mark.parametrize("content", [b"my notes", b"a,b\n1,2\n", b'{"kind": "mine"}\n', b"[1]\n"])
def test_another_kind_of_file_is_left_alone(path, content):
    path.write_bytes(content)
    for attempt in (AuditLog(path).check, lambda: AuditLog(path).append("vote")):
        with pytest.raises(AuditError, match="does not end in a sound audit record"):
            attempt()
    with pytest.raises(BrokenChain, match="no audit log"):
        audit.verify(path)
    assert path.read_bytes() == content


def test_nothing_is_chained_to_an_edited_record(path):
    path.write_bytes(b"".join(write(path, 2)).replace(b"Cliff 2", b"Grass 2"))
    with pytest.raises(AuditError, match="does not end in a sound"):
        AuditLog(path).append("vote")


def test_a_newer_format_is_refused(path):
    path.write_bytes(write(path, 1)[0].replace(b'"v":1', b'"v":2'))
    for attempt in (AuditLog(path).check, lambda: audit.verify(path)):
        with pytest.raises(AuditError, match=r"version 2.*Upgrade"):
            attempt()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"step": 1}, "needs a kind"),
        ({"kind": "vote", "hash": "mine"}, "may not set"),
        ({"kind": "vote", "who": object()}, "not JSON"),
        ({"kind": "vote", "text": "x" * chain.MAX_RECORD_BYTES}, "over 4 MB"),
    ],
)
def test_one_bad_record_keeps_its_whole_batch_out(path, bad, cause):
    write(path, 1)
    with pytest.raises(AuditError, match=cause):
        AuditLog(path).extend([{"kind": "vote"}, bad])
    assert audit.verify(path).records == 1


def test_the_largest_record_can_be_followed_and_a_longer_line_is_refused(path):
    AuditLog(path).append("vote", text="x" * (chain.MAX_RECORD_BYTES - 30))
    AuditLog(path).append("vote")
    assert audit.verify(path).records == 2
    path.write_bytes(b"x" * chain.MAX_LINE_BYTES * 2)
    with pytest.raises(AuditError, match="too long"):
        audit.verify(path)


def test_a_place_that_keeps_no_record_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for place, cause in ((tmp_path, "directory"), (tmp_path / "pipe", "not a regular file")):
        with pytest.raises(AuditError, match=cause):
            AuditLog(place).check()


def test_a_lock_that_is_never_released_ends_in_an_error(path, monkeypatch):
    monkeypatch.setattr(audit.log, "LOCK_TIMEOUT", 0.01)
    with path.open("wb") as holder:
        lock_descriptor(holder.fileno())
        with pytest.raises(AuditError, match="kept it locked"):
            AuditLog(path).append("vote")


def test_an_append_reads_no_more_of_a_long_log_than_of_a_short_one(path, monkeypatch):
    sizes = []

    class Counted(io.FileIO):
        def read(self, size):
            sizes.append(len(content := super().read(size)))
            return content

    monkeypatch.setattr(audit.log, "FileIO", Counted)
    totals = []
    for count in (10, 10_000):
        write(path, count)
        sizes.clear()
        AuditLog(path).append("vote")
        totals.append(sum(sizes))
    assert totals[0] == totals[1] > 0


def test_verifying_a_long_log_takes_no_more_memory_than_a_short_one(path):
    peaks = []
    for count in (100, 10_000):
        write(path, count)
        tracemalloc.start()
        audit.verify(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10_000


def test_the_frame_keeps_types_across_kinds_of_record(path):
    write(path, 2)
    AuditLog(path).append("vote", approve=True)
    frame = audit.to_frame(path)
    assert frame.index.tolist() == [1, 2, 3]
    assert (frame["step"].dtype, frame["approve"].dtype) == ("Int64", "boolean")
    assert str(frame["time"].dt.tz) == "UTC"
    assert audit.to_frame(path, step=2)["explanation"].tolist() == ["Cliff 2."]
    assert audit.to_frame(path, kind="motion").empty


def test_show_says_why_a_step_was_blocked(path):
    write(path, 12)
    shown = govgym("show", path, "--step", 1).output
    assert "intervention  step 1  lane 1\n    Cliff 1.\n" in shown
    assert shown.count("Cliff") == 1
    assert "was not blocked" in govgym("show", path, "--step", 13).output
    newest = govgym("show", path, "--lane", 0, "--kind", "Intervention", "--last", 2, "--json")
    assert [json.loads(line)["step"] for line in newest.output.splitlines()] == [10, 12]


def test_show_prints_escape_codes_and_forged_lines_as_text(path):
    AuditLog(path).append("vote", run="\x1b[2J", explanation="\x1b[31mred\n#2  forged")
    shown = govgym("show", path).output
    assert "run \\x1b[2J\n    \\x1b[31mred\n    #2  forged" in shown


def test_the_commands_fail_on_a_broken_chain_unless_told_to_read_on(path):
    lines = write(path, 4)
    head = govgym("verify", path).output.split("Head: ")[1].split()[0]
    assert govgym("verify", path, "--head", head).exit_code == 0
    path.write_bytes(b"".join(lines[:3]))
    assert govgym("verify", path, "--head", head).exit_code == 1
    path.write_bytes(b"".join([lines[0], b"junk\n", *lines[2:]]))
    for command in ("verify", "show"):
        result = govgym(command, path)
        assert result.exit_code == 1
        assert "line 2: record 2 was edited" in result.output
    assert govgym("show", path, "--no-verify").output.count("Cliff") == 3
