import signal
from pathlib import Path

import pytest

from govgym.experiments.output.staging import Staging


def test_files_appear_only_when_the_block_ends(tmp_path):
    with Staging() as staging:
        staging.path(tmp_path / "new" / "a").write_text("whole")
        assert not (tmp_path / "new" / "a").exists()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "new", tmp_path / "new" / "a"]


def test_a_failure_keeps_what_was_there_and_leaves_nothing_new(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), Staging() as staging:
        staging.path(tmp_path / "a").write_text("half")
        staging.new_folder(tmp_path / "deep" / "er" / "folder")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_ctrl_c_waits_until_every_file_is_in_place(tmp_path, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), replace(*paths))
    )
    with pytest.raises(KeyboardInterrupt), Staging() as staging:
        staging.path(tmp_path / "a").touch()
        staging.path(tmp_path / "b").touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_folder_with_content_is_never_replaced(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(FileExistsError, match="choose a new folder"), Staging() as staging:
        staging.new_folder(tmp_path)


def test_a_result_whose_place_was_taken_meanwhile_is_kept(tmp_path):
    target = tmp_path / "model"
    with pytest.raises(OSError, match="It is kept in") as raised, Staging() as staging:
        (staging.new_folder(target) / "weights").write_text("ours")
        target.mkdir()
        (target / "weights").write_text("theirs")
    (kept,) = tmp_path.glob(".partial-*/model/weights")
    assert str(kept.parents[1]) in str(raised.value)
    assert (kept.read_text(), (target / "weights").read_text()) == ("ours", "theirs")
