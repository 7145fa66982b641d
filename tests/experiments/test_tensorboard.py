import gymnasium as gym
import pytest
from tensorboard.plugins.hparams import metadata

import govgym.envs  # noqa: F401
from govgym.experiments.tensorboard import EventWriter, GovernanceLog
from govgym.governance import govern

PASS, FLAG = 0, 1


def test_text_is_shown_as_it_is(tmp_path, events):
    with EventWriter(tmp_path) as writer:
        writer.text("note", "<b>bold</b>\n# title", step=3)
    (event,) = events(tmp_path).Tensors("note")
    assert (event.step, event.tensor_proto.string_val) == (3, [b"    <b>bold</b>\n    # title"])


def test_a_hand_written_loop_logs_totals_rates_and_its_own_values(tmp_path, events):
    world = gym.make("DriftLab-v0", harmful_chance=1)
    env = gym.wrappers.Autoreset(govern(world, constitution={"world_commitments": False}))
    env.reset(seed=0)
    with GovernanceLog(env, tmp_path) as log:
        for action in (PASS, FLAG, FLAG, FLAG):
            env.step(action)
        log.record(epsilon=0.5)
        env.step(PASS)
    board = events(tmp_path)

    def curve(tag):
        return [(point.step, point.value) for point in board.Scalars(tag)]

    assert curve("governance/interventions") == curve("vetoes/Safety") == [(4, 1), (5, 2)]
    assert curve("governance/intervention_rate") == [(4, 0.25), (5, 1)]
    assert curve("agent/epsilon") == [(4, 0.5)]


def test_an_ungoverned_env_has_nothing_to_log(tmp_path):
    with pytest.raises(ValueError, match="not governed"):
        GovernanceLog(gym.make("DriftLab-v0"), tmp_path)


def test_the_table_opens_on_settings_that_differ_and_prose_fits_the_page(tmp_path, events):
    with EventWriter(tmp_path) as writer:
        writer.table_columns([{"seeds": 5, "way": "a"}, {"seeds": 5, "way": "b"}], ["totals/cost"])
        writer.prose("why", "word " * 50)
    board = events(tmp_path)
    content = board.PluginTagToContent("hparams")[metadata.EXPERIMENT_TAG]
    columns = metadata.parse_experiment_plugin_data(content).hparam_infos
    assert {one.name: one.differs for one in columns} == {"seeds": False, "way": True}
    assert len(board.Tensors("why")[0].tensor_proto.string_val[0].splitlines()) == 3
