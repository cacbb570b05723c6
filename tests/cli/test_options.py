"""Every option takes effect or is an error, on every kind of backend."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import fake_ibm_service
import pytest

import qusfc
from qusfc import BudgetError, InputError, Machine, Noise
from qusfc.studies.dataset import to_records
from qusfc.studies.sweep import VARIABLE_SETTINGS

ibm = fake_ibm_service.ibm

DEVICES = {"fake", "ibm"}
IN_PROCESS = DEVICES | {"bench"}
BACKENDS = IN_PROCESS | {"native", "aer", "aer-shots"}
# The arguments that select each kind of backend, where they are more than its name.
BACKEND_ARGUMENTS = {
    "fake": {"backend": "fake_manila"},
    "ibm": {"backend": fake_ibm_service.DEVICE_NAME, "budget": 600},
    "bench": {"backend": qusfc.Bench()},
}

BASELINE = dict(target="00", seed=1, agents=6, weight=1.9, shots=200, max_generations=1, tolerance=0.03)
# For each option: a value that differs from the baseline's, and the backends that must reject it.
DEVICE_OPTIONS = {
    "budget": (0, BACKENDS - DEVICES),
    "instance": ("paid", BACKENDS - {"ibm"}),
    "mitigation": (False, BACKENDS - DEVICES),
}
SAMPLING_OPTIONS = {
    "seed": (2, set()),
    "shots": (None, IN_PROCESS),
    "noise": (Noise(readout_0=0.01), IN_PROCESS),
}
LEARN_OPTIONS = {
    **DEVICE_OPTIONS,
    **SAMPLING_OPTIONS,
    "target": ("10", set()),
    "machine": ("classical", set()),
    "phase": ("pi", set()),
    "dephasing": (0.9, set()),
    "bits": (2, BACKENDS),  # the baseline's target has one bit
    "strategy": ("layered", set()),
    "trials": (2, set()),
    "agents": (5, set()),
    "weight": (0.3, set()),
    "crossover": (0, set()),
    "bounds": ("clip", set()),
    "coordinates": ("angles", set()),
    "search": ("random", BACKENDS),  # the baseline sets the weight
    "tolerance": (0.9, set()),
    "max_generations": (0, set()),
    "form": ("dynamic", {"bench"}),
    "history": (False, set()),
    "progress": (True, set()),
    "store": ("work.db", {"bench"}),
    "workers": (2, IN_PROCESS),
    "executor": (ThreadPoolExecutor(1), IN_PROCESS),
}
# These leave results unchanged by design. tests/runner/test_executors.py shows that they run the work elsewhere.
PARALLEL_OPTIONS = {"workers", "executor"}
# Jobs on the fake service are slow, and its `Device` receives the other options exactly as a fake device's does.
UNOBSERVED_OPTIONS = {"ibm": LEARN_OPTIONS.keys() - {"budget", "mitigation", "store"}}
LEARNED = qusfc.LearnedMachine(Machine(phase=0), [0.7, 0.2])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=sorted(BACKENDS))
def backend_kind(request):
    if request.param == "ibm":
        request.getfixturevalue("ibm")
    return request.param


def get_backend_arguments(kind):
    return BACKEND_ARGUMENTS.get(kind, {"backend": kind})


def record_call_effects(function, arguments, capsys):
    """Return a call's result or budget error, whether it printed a progress bar, and whether it created a store."""
    for path in Path().iterdir():
        path.unlink()
    try:
        outcome = function(**arguments)
    except BudgetError:
        outcome = "over budget"
    return outcome, "trial" in capsys.readouterr().err, Path("work.db").exists()


def find_ignored_options(function, baseline, options, backend_kind, capsys):
    """Return the `options` that the backend should accept and that change nothing. The others must raise."""
    baseline = baseline | get_backend_arguments(backend_kind)
    baseline_observation = record_call_effects(function, baseline, capsys)
    ignored_names = []
    for name, (value, rejecting_backends) in options.items():
        if backend_kind in rejecting_backends:
            with pytest.raises(InputError, match=f"{name}|exact|workers"):
                function(**baseline | {name: value})
        elif record_call_effects(function, baseline | {name: value}, capsys) == baseline_observation:
            ignored_names.append(name)
    return ignored_names


def run_learn(**arguments):
    result = qusfc.learn(**{"history": "strategy" not in arguments} | arguments)
    arrays = result.preferences, result.fidelity, result.shots, result.history, result.fitness_history
    # Every form has the same probabilities, so only the task's template shows it.
    return [array if array is None else array.tobytes() for array in arrays], result.task.template.form


def test_option_table_covers_learn_and_sweep():
    names = {*inspect.signature(qusfc.learn).parameters, *(field.name for field in fields(qusfc.Settings))}
    names |= {name for name in VARIABLE_SETTINGS if not name.startswith("noise.")}
    assert names - {"backend", "options"} <= LEARN_OPTIONS.keys()


def test_no_option_of_learn_is_ignored(backend_kind, capsys):
    options = {
        name: (value, rejecting_backends)
        for name, (value, rejecting_backends) in LEARN_OPTIONS.items()
        if backend_kind in rejecting_backends or name not in UNOBSERVED_OPTIONS.get(backend_kind, PARALLEL_OPTIONS)
    }
    assert find_ignored_options(run_learn, BASELINE, options, backend_kind, capsys) == []


def test_sweep_rejects_the_same_options_as_learn(backend_kind):
    baseline = BASELINE | get_backend_arguments(backend_kind)
    for name, (value, rejecting_backends) in LEARN_OPTIONS.items():
        if backend_kind in rejecting_backends:
            with pytest.raises(InputError, match=f"{name}|exact|workers"):
                qusfc.sweep(vary={"phase": [0]}, trials=1, **baseline | {name: value})


@pytest.mark.parametrize("backend_kind", sorted(BACKENDS - {"ibm"}))
def test_no_option_of_probabilities_is_ignored(backend_kind, capsys):
    def run_machine(**arguments):
        return qusfc.probabilities(LEARNED.machine, [LEARNED.preferences], **arguments).tolist()

    def run_learned(**arguments):
        return LEARNED.probabilities(**arguments).tolist()

    baseline = {"seed": 1, "shots": 2000}
    assert find_ignored_options(run_machine, baseline, SAMPLING_OPTIONS, backend_kind, capsys) == []
    assert find_ignored_options(run_learned, baseline, SAMPLING_OPTIONS | DEVICE_OPTIONS, backend_kind, capsys) == []


def test_probabilities_rejects_a_form_on_an_apparatus():
    with pytest.raises(InputError, match="form='dynamic' has no effect"):
        qusfc.probabilities(Machine(), [[0.7, 0.2]], backend=qusfc.Bench(), shots=10, form="dynamic")


def test_instance_selects_the_billed_instance(ibm):
    LEARNED.probabilities(**BACKEND_ARGUMENTS["ibm"], instance="paid", shots=10, seed=1)
    assert {job.instance for job in ibm.jobs} == {fake_ibm_service.PAID_INSTANCE}


@pytest.mark.parametrize("name", sorted(LEARN_OPTIONS.keys() & set(VARIABLE_SETTINGS)))
def test_sweep_rejects_a_setting_that_is_both_fixed_and_varied(name):
    value, _ = LEARN_OPTIONS[name]
    with pytest.raises(InputError, match=f"{name} is both set and varied"):
        qusfc.sweep(vary={name: [value]}, trials=1, **{name: value})


@pytest.mark.parametrize("name", ["weight", "crossover", "bounds"])
def test_random_search_rejects_evolution_settings_unless_the_search_is_varied(name):
    value, _ = LEARN_OPTIONS[name]
    with pytest.raises(InputError, match=f"{name} has no effect"):
        qusfc.learn("00", backend="native", search="random", **{name: value})
    with pytest.raises(InputError, match=f"{name} has no effect"):
        qusfc.sweep(vary={name: [value]}, search="random", trials=1)
    study = qusfc.sweep(vary={"search": ["evolution", "random"]}, trials=1, seed=1, **{name: value})
    assert [record["settings"][name] for record in to_records(study)] == [value, value]


def test_scaling_study_applies_supported_settings_and_rejects_others():
    def count_evaluations(**settings):
        study = qusfc.study_scaling("joint", [2], targets=2, trials=1, seed=1, **settings)
        return [series.samples[2].evaluations.tolist() for series in study.series]

    baseline = count_evaluations()
    for name in ("agents", "weight", "crossover", "bounds", "coordinates", "tolerance", "max_generations"):
        assert count_evaluations(**{name: LEARN_OPTIONS[name][0]}) != baseline, name
    for name in ("backend", "search", "shots", "noise", "form", "phase", "executor", *DEVICE_OPTIONS):
        with pytest.raises(InputError, match=name):
            count_evaluations(**{name: 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn --backend native --budget -5", "budget=-5.0 has no effect"),
        ("learn --backend fake_manila --budget -5", "budget must lie"),
        ("learn --instance paid", "instance='paid' has no effect"),
        ("learn --no-mitigation", "mitigation=False has no effect"),
        ("learn --search random --weight 0.5", "weight has no effect"),
        ("learn --backend fake_manila --dry-run --save new.json", "--save has no effect"),
        ("learn --backend fake_manila --dry-run --store work.db", "--store has no effect"),
        ("learn --backend ibm_manila --dry-run --instance paid", "--instance has no effect"),
        ("sweep --vary target=00,01 --target 00", "target is both set and varied"),
        ("sweep --vary seed=1,2 --seed 1 --backend fake_manila", "seed is both set and varied"),
        ("sweep --vary backend=native,aer --budget 5", "budget=5.0 has no effect"),
        ("sweep --vary weight=1 --backend fake_manila --dry-run --out new/sweep.csv", "--out has no effect"),
        ("evaluate machine.json --budget 5", "budget=5.0 has no effect"),
        ("evaluate machine.json --backend fake_manila --shots 9 --instance paid", "instance='paid'"),
        ("evaluate machine.json --backend ibm_manila --shots 9 --dry-run --instance paid", "--instance has no effect"),
        ("paper --backend aer --budget 5", "budget=5.0 has no effect"),
        ("paper --backend native --quick --trials 2", "--quick has no effect"),
        ("paper --backend fake_manila --dry-run --out results", "--out has no effect"),
        ("paper --backend fake_manila --dry-run --store work.db", "--store has no effect"),
        ("paper --backend fake_manila --dry-run --workers 2", "no workers"),
        ("export --form=", "require --machine"),
    ],
)
def test_command_rejects_an_option_without_effect(command, arguments, message):
    LEARNED.save("machine.json")
    status, output, error = command(*arguments.split())
    assert (status, output) == (2, "")
    assert message in error
    assert list(Path().iterdir()) == [Path("machine.json")]


@pytest.mark.parametrize(("budget", "comparison"), [(1, "is below"), (60, "covers")])
def test_dry_run_compares_its_estimate_with_the_budget(command, budget, comparison):
    LEARNED.save("machine.json")
    result = command("evaluate", "machine.json", "--backend=ibm_manila", "--shots=9", "--dry-run", "--budget", budget)
    assert result.status == 0
    assert f"budget of {budget} s {comparison}" in result.out


def test_dry_run_accepts_a_sweep_over_seeds():
    cost = qusfc.dry_run(qusfc.sweep, backend="fake_manila", vary={"seed": [1, 2]}, trials=1, max_generations=0)
    assert cost.jobs > 0
