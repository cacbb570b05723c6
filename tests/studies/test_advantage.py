"""`study_advantage`: its inputs, intervals and dephasing curve, and the jobs that a device runs."""

import numpy as np
import pytest
from scipy.stats import binom
from studies import program_cache

import qusfc
from qusfc import BudgetError, Device, InputError, Noise
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.fake_backends import get_snapshot
from qusfc.numerics.bounded_mean import compute_mean_interval
from qusfc.studies.advantage import create_plan, resolve_raw_backend, run_plan
from qusfc.studies.advantage_inputs import select_inputs
from qusfc.targets.symmetric import resolve_branching_target

cached_programs = program_cache.cached_programs


@pytest.fixture(scope="module")
def plan():
    return create_plan("slsb", [3, 4, 15], shots="auto", max_inputs=512, dephasing=0, seed=1)


def test_device_shows_the_advantage_in_one_job(plan):
    device = resolve_raw_backend("fake_manila")
    study = run_plan(plan, device)
    assert [result.has_advantage for result in study.results] == [True] * 3
    assert [result.is_exhaustive for result in study.results] == [True, True, False]
    assert (device.jobs, study.qpu_seconds) == (1, device.seconds)
    # Mitigation would add calibration circuits, and remove the readout error of about 2%.
    assert {str(counts["form"]) for counts in device.counts[0]} == {"resolved"}
    assert study.results[0].success < 0.99


@pytest.mark.parametrize("dephasing", [0.2, 1])
def test_phase_flips_match_the_dephasing_channel(plan, dephasing):
    flipped = run_plan(plan._replace(dephasing=dephasing), resolve_raw_backend("native"))
    channel = run_plan(plan, resolve_raw_backend("native", Noise(dephasing=dephasing)))
    for actual, expected in zip(flipped.results, channel.results, strict=True):
        assert actual.success == pytest.approx(expected.success, abs=0.03)


def test_complete_dephasing_on_a_device_shows_no_advantage(plan):
    study = run_plan(plan._replace(dephasing=1.0), resolve_raw_backend("fake_manila"))
    assert not any(result.has_advantage for result in study.results)


def test_transpiled_job_has_two_pulses_for_each_acting_gate(monkeypatch):
    device = resolve_raw_backend("fake_manila", qubits=2)
    jobs = []
    execute = device.execute
    monkeypatch.setattr(device, "execute", lambda job: jobs.append(job) or execute(job))
    (result,) = qusfc.study_advantage("slsb", 3, backend=device, seed=1).results
    compiled_pubs = JobCompiler(get_snapshot("ibm_manila")).compile_job(*jobs)
    controls = result.program.controls
    depths = {sum(control < 0 or x >> control & 1 for control in controls) for x in range(8)}
    assert {circuit.count_ops()["sx"] for circuit, _ in compiled_pubs} == {2 * 2 * depth for depth in depths}


def test_budget_is_checked_before_any_job(plan):
    device = resolve_raw_backend("fake_manila", budget=3)
    with pytest.raises(BudgetError, match="was not started"):
        run_plan(plan, device)
    assert device.jobs == 0


def test_success_at_the_critical_dephasing_equals_the_limit():
    (result,) = qusfc.study_advantage("slsb", 4, shots=None, seed=1).results
    assert result.interval_99 == (result.success, result.success)
    noise = Noise(dephasing=result.critical_dephasing)
    (dephased,) = qusfc.study_advantage("slsb", 4, shots=None, noise=noise, seed=1).results
    assert dephased.success == pytest.approx(13 / 16, abs=1e-4)


def test_parity_shows_no_advantage():
    (result,) = qusfc.study_advantage("parity", 3, shots=None, seed=1).results
    assert (result.classical_limit, result.has_advantage, result.critical_dephasing) == (1, False, None)


def test_more_shots_do_not_narrow_the_interval_of_sampled_inputs():
    (result,) = qusfc.study_advantage("slsb", 15, shots=10**9, max_inputs=20, seed=1).results
    assert result.interval_99[0] == pytest.approx(0.005 ** (1 / 20), abs=0.01)


@pytest.mark.parametrize("probability", [0.02, 0.5, 0.97])
def test_interval_covers_a_binomial_mean(probability):
    counts = np.arange(101)
    lows, highs = np.transpose([compute_mean_interval(count / 100, 100, 0.99) for count in counts])
    assert binom.pmf(counts, 100, probability)[(lows <= probability) & (probability <= highs)].sum() >= 0.99


def test_symmetric_inputs_are_uniform_over_the_labelled_ones():
    target = resolve_branching_target("symmetric:0?1?0")
    rng = np.random.default_rng(1)
    samples = [select_inputs(target, 15, rng) for _ in range(400)]
    inputs = np.concatenate([sample.inputs for sample in samples])
    table = target.to_table()
    assert np.array_equal(np.concatenate([sample.labels for sample in samples]), table.probabilities[inputs])
    assert np.bincount(inputs)[table.inputs] / inputs.size == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bits": []}, "at least one value"),
        ({"bits": 64}, "at most 63"),
        ({"store": "jobs.db"}, "store=jobs.db has no effect"),
        ({"qubits": 2}, "qubits=2 has no effect"),
        ({"dephasing": 0.5, "shots": None}, "set shots"),
        ({"dephasing": 0.5, "shots": 10**9}, "above the limit"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        qusfc.study_advantage("parity", **{"bits": 2} | arguments)


def test_mitigating_device_is_rejected(plan):
    with pytest.raises(InputError, match="mitigation=False"):
        run_plan(plan, Device("fake_manila"))
