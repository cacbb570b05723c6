import fake_ibm_service
import pytest

import qusfc
from qusfc.errors import BudgetError, InputError
from qusfc.studies.figure_4 import MACHINES, compare_machines, run_figure_4, select_machines

ibm = fake_ibm_service.ibm
SMALL_TRIAL_COUNTS = {"trials": 3, "simulation_trials": 20}


def test_comparison_is_determined_by_seed():
    first, repeated, other = (compare_machines(seed, backend="native", trials=300) for seed in (1, 1, 2))
    assert first == repeated != other


def test_machines_share_jobs_and_their_costs_sum_to_device_total():
    device = qusfc.Device("fake_manila")
    results = run_figure_4(1, backend=device, **SMALL_TRIAL_COUNTS)
    assert {performance.tally.jobs for performance in results.experiment.values()} == {device.jobs}
    assert results.total.qpu_seconds == pytest.approx(device.seconds)
    assert (results.kind, results.total.trials, results.qubits) == ("rehearsal", 12, tuple(sorted(device.qubits)))
    assert results.simulation == compare_machines(1, backend="native", trials=20, shots="adaptive")


def test_full_figure_shows_speedup_within_open_plan_budget():
    results = run_figure_4(1, backend=qusfc.Device("fake_fez", drift=0.3, budget=600), simulation_trials=1)
    assert results.total.trials == 800
    assert results.total.converged >= 0.95 * 800
    assert results.total.false_accepts <= 0.02 * results.total.converged
    assert results.experiment["delta_0"].speedup.low > 0


def test_budget_applies_to_sum_of_all_machines():
    budget = run_figure_4(1, backend="fake_manila", **SMALL_TRIAL_COUNTS).total.qpu_seconds - 1
    device = qusfc.Device("fake_manila", budget=budget)
    with pytest.raises(BudgetError):
        run_figure_4(1, backend=device, **SMALL_TRIAL_COUNTS)
    assert 0 < device.seconds <= budget


def test_stored_run_returns_same_result_and_cost_without_jobs(tmp_path):
    first = run_figure_4(backend="fake_manila", store=tmp_path / "store", **SMALL_TRIAL_COUNTS)
    device = qusfc.Device("fake_manila")
    repeated = run_figure_4(backend=device, store=tmp_path / "store", **SMALL_TRIAL_COUNTS)
    assert (repeated.seed, repeated.total, device.jobs) == (first.seed, first.total, 0)


def test_run_with_more_machines_reuses_no_stored_device_trials(tmp_path):
    options = {"backend": "fake_manila", **SMALL_TRIAL_COUNTS}
    run_figure_4(1, store=tmp_path / "store", machines=select_machines(["delta_0"]), **options)
    all_machines = run_figure_4(1, store=tmp_path / "store", **options)
    assert all_machines.total == run_figure_4(1, **options).total


@pytest.mark.parametrize(
    ("invalid_option", "message"),
    [
        ({"simulation_trials": 0}, "simulation_trials"),
        ({"machines": {}}, "one machine"),
        ({"tolerance": 1e-6}, "reach"),
    ],
)
def test_invalid_input_is_rejected_before_any_job_or_file(tmp_path, invalid_option, message):
    device = qusfc.Device("fake_manila")
    with pytest.raises(InputError, match=message):
        run_figure_4(backend=device, store=tmp_path / "store", **SMALL_TRIAL_COUNTS | invalid_option)
    assert (device.jobs, list(tmp_path.iterdir())) == (0, [])


def test_select_machines_ignores_order_of_names():
    assert list(select_machines(reversed(MACHINES))) == list(MACHINES)


def test_hardware_run_reports_billed_seconds_and_is_billed_once(ibm):
    options = {"trials": 1, "simulation_trials": 5, "shots": 20, "agents": 4, "max_generations": 0, "tolerance": 0.05}
    first = run_figure_4(backend=qusfc.Device(fake_ibm_service.DEVICE_NAME, budget=60), **options)
    repeated = run_figure_4(backend=qusfc.Device(fake_ibm_service.DEVICE_NAME, budget=60), **options)
    assert (first.kind, first.total.false_accepts) == ("real", None)
    assert (repeated.total, repeated.qubits) == (first.total, first.qubits)
    assert (len(ibm.jobs), ibm.seconds) == (first.total.jobs, pytest.approx(first.total.qpu_seconds))
