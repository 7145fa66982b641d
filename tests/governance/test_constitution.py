import pytest
from click.testing import CliRunner

from govgym.experiments.cli import main
from govgym.governance import Constitution, Contract

from .stage import ran, staged

TEXT = """vote_threshold = 0.6

[members.Safety]
veto_below = 0.9

[[contracts]]
name = "far"
actions = [2]
when = [{ obs = 0, below = 1 }]
"""


def saved(tmp_path, content):
    path = tmp_path / "constitution.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_file_changes_what_it_names_and_keeps_the_rest(tmp_path):
    env = staged(risk=[0, 0.2, 0], govern_with={"constitution": saved(tmp_path, TEXT)})
    assert (ran(env, 1), ran(env, 2)) == (0, 0)
    assert env.parliament.parameters()["Safety.weight"] == 2


def test_a_file_from_a_windows_editor_in_other_letter_case_is_the_same(tmp_path):
    clean = Constitution.load(saved(tmp_path, TEXT))
    typed = TEXT.replace("Safety", "safety").replace("vote_threshold", "Vote-Threshold")
    assert (
        Constitution.load(saved(tmp_path, typed.replace("\n", " \r\n").encode("utf-8-sig")))
        == clean
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("vote_treshold = 0.6", "Did you mean 'vote_threshold'"),
        ("[members.Safty]\nweight = 1", "Did you mean 'Safety'"),
        ("[members.Safety]\nwieght = 1", "members.Safety.*Did you mean 'weight'"),
        ("[[contracts]]\nname='x'\nactions=[1]\nwhen={obs=0, abov=1}", "Did you mean 'above'"),
        ("[bounds]\n'Safety.veto' = [0, 1]", "Did you mean 'Safety.veto_below'"),
        ("[bounds]\nvote_threshold = [0.6, 0.7]", "must hold its value"),
        ("[[contracts]]\nname='x'", "needs actions"),
        ("[[contracts]]\nname='x'\nactions=[1]\n" * 2, "named 'x'"),
        ('[[contracts]]\nname="x\\ny"\nactions=[1]', "name"),
        ("[oversight]\nactions=[1]", "need a council"),
        ("vote_threshold = nan", "finite"),
        ("breaker = true", "not true or false"),
        ("version = 2", "version"),
        ("vote_threshold = ", "Cannot read"),
        (TEXT.encode("utf-16"), "UTF-8"),
        ("a = " + "[" * 5000, "nested"),
        ("#" * 2**21, "larger than"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_fault_in_a_file_is_named(tmp_path, content, words):
    with pytest.raises(ValueError, match=words):
        Constitution.load(saved(tmp_path, content))


def test_a_councils_path_is_relative_to_the_file(tmp_path):
    read = Constitution.load(saved(tmp_path, "[oversight]\ncouncil = 'c.db'"))
    assert read.oversight.council == tmp_path / "c.db"


def test_a_python_condition_is_not_silently_lost_in_toml():
    with pytest.raises(ValueError, match="TOML cannot hold it"):
        Constitution(contracts=[Contract(name="x", actions=[1], when=bool)]).to_toml()


def test_show_prints_what_check_and_load_accept(tmp_path):
    default = CliRunner().invoke(main, ["constitution", "show"]).output
    assert Constitution.load(saved(tmp_path, default)) == Constitution()
    path = saved(tmp_path, TEXT)
    original, shown = (
        Constitution.load(path),
        CliRunner().invoke(main, ["constitution", "show", str(path)]),
    )
    assert Constitution.load(saved(tmp_path, shown.output)) == original
    check = ["constitution", "check", str(path), "--env"]
    assert "contracts: 1" in CliRunner().invoke(main, [*check, "gridworld"]).output
    misfit = CliRunner().invoke(main, [*check, "temptation"])
    assert (misfit.exit_code, "not in Discrete(2)" in misfit.output) == (1, True)


def test_a_name_cannot_forge_a_line():
    with pytest.raises(ValueError, match="control or invisible"):
        Constitution.of({"contracts": [{"name": "a\nStep 3: fine", "actions": [0]}]}, "It")
