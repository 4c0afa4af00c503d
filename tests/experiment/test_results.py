import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rljax
from rljax import CheckpointError, Results
from rljax.agents import DQN
from rljax.networks import MLP
from tests.toys import Loop, Spy, leaves_equal


class Graded(Spy):
    skill: float = 1.0
    """Seeds whose luck is under this diverge."""
    fragility: float = 0.0

    def init(self, key, spec):
        return {"luck": jax.random.uniform(key)}

    def learn(self, state, key, block, clock, *, memory=None):
        luck = jnp.where(state["luck"] < self.fragility, jnp.nan, state["luck"])
        return {"luck": luck}, {"skill": self.skill * luck}


def graded(key, run):
    return run.env.reward * (run.agent.skill + run.state["luck"])


def sweep(agent=None, env=None, **changes):
    settings = {"seeds": 8, "steps": 32, "reports": 4, "score": graded, "progress": False}
    return rljax.sweep(agent or Graded(), env or Loop(time_limit=4), **settings | changes)


@pytest.fixture(scope="module")
def luck():
    return sweep(Graded(skill=0.0)).scores[0].astype(float)


@pytest.fixture(scope="module")
def results():
    return sweep(grid={"skill": [0.001, 0.3, 2], "env.reward": [1, 100]})


@pytest.fixture(scope="module")
def fragile():
    with pytest.warns(rljax.DivergenceWarning, match="of 24 runs have no score"):
        return sweep(grid=[{"skill": 1}, {"skill": 1.01, "fragility": 0.5}, {"skill": 9, "fragility": 2}])


def test_the_summary_has_a_labelled_row_for_each_setting(results, luck):
    summary = results.summary("IQM")
    expected = [reward * (skill + luck) for skill in (0.001, 0.3, 2) for reward in (1, 100)]
    assert_allclose(summary.iqm, stats.trim_mean(expected, 0.25, axis=1), rtol=1e-6)
    assert_allclose(summary.stderr, stats.sem(expected, axis=1), rtol=1e-5)
    assert ((summary.low < summary.iqm) & (summary.iqm < summary.high)).all()
    heading, *rows = (line.split() for line in str(summary).splitlines())
    assert heading[:7] == ["agent", "skill", "env.reward", "steps", "seeds", "failed", "IQM"]
    assert rows[3][:7] == ["Graded", "0.3", "100", "32", "8", "0", f"{summary.iqm[3]:.5g}"]


@pytest.mark.parametrize(
    "selector",
    [3, -3, "skill=0.3, env.reward=100", {"skill": 0.3, "env.reward": 1e2},
     {"Skill": np.float32(0.3), "env.reward": jnp.int32(100)}],
)  # fmt: skip
def test_a_setting_is_found_by_position_label_or_values(results, selector):
    assert_array_equal(results.select(selector).scores, results.scores[3:4])
    assert results.policy(0, selector).agent.skill == 0.3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.select(skill=0.4), "No setting has skill=0.4. Choose from: 0.001, 0.3, 2"),
        (lambda x: x.select(skil=2), "Did you mean 'skill'"),
        (lambda x: x.select(6), "at most 5"),
        (lambda x: x.policy(0, {"skill": 2}), "fits 2 settings"),
        (lambda x: x.policy(8), "seed must be one of"),
        (lambda x: x.run(0), "keep='run' or a checkpoint"),
        (lambda x: x.summary("mode"), "Unknown statistic"),
        (lambda x: x.summary("iqm", interval="t"), "for the mean"),
        (lambda x: x.aggregate(ranges={"Other": (0, 1)}), "ranges must give"),
        (lambda x: x.aggregate(ranges={"Loop": (1, 1)}), "low < high"),
        (lambda x: Results(x.trials[1:]).aggregate(), "skill=0.001 was not run on Loop, env.reward=1"),
        (lambda x: x.probability_of_improvement({"env.reward": 1}, 0), "fits 3 settings"),
        (lambda x: x.probability_of_improvement({"skill": 2}, 0), "not run on the same"),
        (lambda x: x.to_frame("episodes"), "by_episode"),
        (lambda x: x.plot_sensitivity("gamma"), "Unknown axis"),
    ],
)
def test_a_question_that_has_no_answer_says_why(results, call, message):
    with pytest.raises(ValueError, match=message):
        call(results)


def test_the_best_setting_is_the_default(results):
    assert results.best() == results.best("median") == {"skill": 2, "env.reward": 100}
    assert results.select({"env.reward": 1}).best() == {"skill": 2, "env.reward": 1}
    assert results.policy(seed=3).agent.skill == 2


def test_diverged_seeds_are_counted_and_do_not_make_a_setting_look_good(fragile, luck):
    failed, summary = (luck < 0.5).sum(), fragile.summary()
    assert 0 < failed < 8
    assert (summary.failed.tolist(), summary.seeds.tolist()) == ([0, failed, 8], [8, 8 - failed, 0])
    assert summary.mean[1] > summary.mean[0]
    assert fragile.best() == {"skill": 1}
    assert fragile.probability_of_improvement(0, 2).value == 1
    assert fragile.to_frame("seed").failed.sum() == failed + 8
    assert fragile.evaluate(0, episodes=1).summary().failed.tolist() == [0, failed, 8]
    legend = [text.get_text() for text in fragile.plot().axes[0].get_legend().get_texts()]
    assert legend[1].endswith(f"({failed} failed)")
    notes = [text.get_text() for text in fragile.plot_sensitivity("skill").axes[0].texts]
    assert sorted(notes) == sorted([f"{failed} failed", "8 failed"])


def test_environments_are_put_on_one_scale_before_they_are_aggregated(results, luck):
    lowest, highest = 0.001 + luck.min(), 2 + luck.max()
    overall = results.aggregate("mean")
    assert [setting["skill"] for setting in overall.settings] == [0.001, 0.3, 2]
    assert_allclose(
        overall.mean, (np.array([0.001, 0.3, 2]) + luck.mean() - lowest) / (highest - lowest), rtol=1e-5
    )
    assert "Over 2 environments" in str(overall)
    given = results.aggregate(ranges={"Loop, env.reward=1": (0, 2), "loop, env.reward=100": (0, 200)})
    assert_allclose(given.iqm[2], stats.trim_mean((2 + luck) / 2, 0.25), rtol=1e-5)
    assert given.seeds.tolist() == [16] * 3


def test_one_setting_beats_another_as_often_as_its_runs_do(results, luck):
    expected = np.mean(luck[:, None] + 0.3 > luck + 0.001)
    assert_allclose(results.probability_of_improvement({"skill": 0.3}, {"skill": 0.001}).value, expected)


def test_the_frame_is_tidy(results):
    frame = results.to_frame()
    assert len(frame) == 6 * 8 * 4
    (row,) = frame.query("skill == 0.3 and `env.reward` == 100 and seed == 5 and step == 16").itertuples()
    assert (row.agent, row.env, row.episode_return) == ("Graded", "Loop", 400)
    assert (row.score, row.skill_metric) == (results.scores[3, 5], results.metrics["skill"][3, 5, 1])
    assert_allclose(
        results.to_frame("seed").groupby(["skill", "env.reward"]).score.mean(),
        results.summary().mean,
        rtol=1e-6,
    )
    assert sweep(by_episode=3).to_frame("episode").episode.tolist() == [1, 2, 3] * 8


def test_each_environment_gets_a_panel_and_each_setting_a_curve(results):
    panels = results.plot(metric="skill", statistic="median").axes
    assert [panel.get_title() for panel in panels] == ["env.reward=1", "env.reward=100"]
    assert [line.get_label() for line in panels[1].lines] == ["skill=0.001", "skill=0.3", "skill=2"]
    assert_allclose(panels[1].lines[2].get_ydata(), np.median(results.metrics["skill"][5], axis=0))


def test_sensitivity_shows_the_score_against_one_axis(results):
    panel = results.plot_sensitivity("skill").axes[1]
    assert panel.get_xscale() == "log"
    assert_allclose(panel.lines[0].get_data(), [[0.001, 0.3, 2], results.scores[1::2].mean(1)], rtol=1e-6)


def test_names_stay_text_in_a_notebook_and_in_a_picture(tmp_path):
    name = "_<b>$a^$</b> & [red]"
    results = sweep({name: Graded(), "other": Graded(skill=2.0)})
    assert "<td>_&lt;b&gt;$a^$&lt;/b&gt; &amp; [red]</td>" in results._repr_html_()
    assert results.plot(tmp_path / "a.png").axes[0].get_legend().get_texts()[0].get_text() == name
    assert (
        results.plot_sensitivity("agent", tmp_path / "b.png").axes[0].get_xticklabels()[0].get_text() == name
    )


def test_sweeps_with_other_seeds_and_budgets_join(luck):
    joined = Results.join(
        {"old": sweep(seeds=[4, 1]), "new": sweep(Graded(skill=2.0), seeds=[1, 7], steps=16)}
    )
    assert (joined.labels, joined.seeds.tolist(), joined.steps.tolist()) == (
        ["old", "new"],
        [4, 1, 7],
        [32, 16],
    )
    assert_allclose(
        joined.scores, [[1 + luck[4], 1 + luck[1], np.nan], [np.nan, 2 + luck[1], 2 + luck[7]]], rtol=1e-6
    )
    assert joined.summary().failed.tolist() == [0, 0]
    assert Results.join([sweep(grid={"skill": [1]}), sweep(grid={"skill": [2]})]).labels == [
        "skill=1",
        "skill=2",
    ]


def test_policies_are_scored_afresh_in_another_environment(results):
    again = results.evaluate(0, episodes=2, time_limit=3)
    assert again.scores[:2].tolist() == [[3] * 8, [300] * 8]
    assert again.labels[0] == "skill=0.001, env.reward=1, env.scored_on=time_limit=3"


def test_joined_sweeps_do_not_pass_two_environments_off_as_one():
    joined = Results.join({"a": sweep(), "b": sweep({"other": Graded()}, Loop(9.0, time_limit=4))})
    assert joined.labels == ["Graded, Loop", "other, Loop (as in b)"]


def test_a_few_lucky_survivors_do_not_win_and_a_failed_seed_says_so(luck):
    fragility = np.sort(luck)[-2:].mean()
    with pytest.warns(rljax.DivergenceWarning):
        results = sweep(grid=[{"skill": 500, "fragility": fragility}, {"skill": 475}])
    assert results.policy(0, results.best()).agent.skill == 475
    with pytest.warns(RuntimeWarning, match=f"Seed {luck.argmin()} failed, with non_finite"):
        results.policy(luck.argmin(), 0)


def test_the_best_setting_names_itself_even_if_another_has_more_values():
    results = sweep(grid=[{"fragility": 0, "skill": 0.5}, {"fragility": 0}])
    assert results.policy(0, results.best()).agent.skill == 1


def test_saved_results_show_everything_without_the_users_code(results, tmp_path):
    rljax.save(tmp_path / "a", results)
    rljax.save(tmp_path / "b", rljax.load(tmp_path / "a"))
    loaded = rljax.load(tmp_path / "b")
    assert (str(loaded), loaded.settings) == (str(results), results.settings)
    assert loaded.to_frame().equals(results.to_frame())
    with pytest.raises(CheckpointError, match="your own code, Graded"):
        loaded.policy(0)
    with pytest.raises(CheckpointError, match="another agent: Graded, not Spy"):
        rljax.load(tmp_path / "b", agent=Spy())
    policy = rljax.load(tmp_path / "b", agent=Graded()).policy(5, 2)
    assert dataclasses.asdict(policy.agent) == dataclasses.asdict(Graded(skill=0.3))
    assert leaves_equal(policy.state, results.policy(5, 2).state)


def test_a_kept_run_is_the_run_of_train_and_survives_saving(tmp_path):
    agent = DQN(network=MLP((4,)), learning_starts=20, batch_size=4, buffer_size=100)
    rljax.save(tmp_path, sweep(agent, "RandomWalk", score=None, seeds=[6, 2], steps=200, keep="run"))
    kept, alone = rljax.load(tmp_path).run(seed=2), rljax.train(2, agent, "RandomWalk", 200, reports=4)
    assert jax.tree.structure(kept) == jax.tree.structure(alone)
    assert not rljax.testing.compare.differences(kept, alone, 1e-4)
