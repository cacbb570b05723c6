import csv
import itertools
import json
from dataclasses import fields

import numpy as np
import pytest

import qusfc
from qusfc import InputError, Machine, Noise, Settings, UnreachableError
from qusfc.studies.dataset import to_records
from qusfc.studies.sweep import VARIABLE_SETTINGS

AXIS_VALUES = {
    "target": ["00", "0.1,0.9"],
    "machine": ["quantum", "classical"],
    "phase": ["pi/2", "ti"],
    "dephasing": [0, 0.5],
    "backend": ["native", "aer"],
    "seed": [1, 2],
    "noise": [None, Noise(depolarising=0.01)],
    "agents": [5, 10],
    "weight": [0.5, 1],
    "crossover": [0.5, 1],
    "bounds": ["reflect", "clip"],
    "coordinates": ["preferences", "angles"],
    "search": ["evolution", "random"],
    "tolerance": [0.01, 0.05],
    "max_generations": [2, 20],
    "shots": [200, None],
    "form": ["resolved", "dynamic"],
}


def assert_cells_equal_learn(name, values, **options):
    options = {"target": "00", "seed": 1} | options
    fixed_options = {option: value for option, value in options.items() if option != name}
    records = to_records(qusfc.sweep(vary={name: values}, **fixed_options))
    for record, value in zip(records, values, strict=True):
        expected = qusfc.learn(**options | {name: value}).tally.to_dict()
        assert {key: record[key] for key in expected} == expected
    return records


@pytest.mark.parametrize("name", AXIS_VALUES)
def test_cells_equal_learn_on_native(name):
    assert name in VARIABLE_SETTINGS
    assert_cells_equal_learn(name, AXIS_VALUES[name], backend="native", trials=12)


@pytest.mark.parametrize("backend", ["aer", "aer-shots"])
@pytest.mark.parametrize("name", ["target", "machine", "phase", "dephasing", "noise", "weight", "shots"])
def test_cells_equal_learn_on_aer(backend, name):
    values = [20, 50] if name == "shots" else AXIS_VALUES[name]
    options = dict(shots=50, agents=3, max_generations=1, tolerance=0.2, trials=2)
    records = assert_cells_equal_learn(name, values, backend=backend, **options)
    assert all(record["evaluations"] for record in records)


def test_variable_settings_include_all_fields_of_settings():
    assert {field.name for field in fields(Settings)} < set(VARIABLE_SETTINGS)


def test_noise_field_axis_preserves_other_noise_fields():
    options = dict(backend="native", trials=50, seed=1)
    study = qusfc.sweep(vary={"noise.depolarising": [0, 0.01]}, noise=Noise(readout_0=0.005), **options)
    expected = qusfc.learn("00", noise=Noise(depolarising=0.01, readout_0=0.005), **options)
    assert study.mean_generations.sel({"noise.depolarising": 0.01}) == expected.mean_generations


def test_classical_cells_ignore_phase_axis():
    study = qusfc.sweep(vary={"machine": ["quantum", "classical"], "phase": [0, "pi"]}, trials=100, seed=1)
    classical_mean = qusfc.learn("00", Machine.classical(), backend="native", trials=100, seed=1).mean_generations
    assert study.mean_generations.dims == ("machine", "phase")
    assert study.mean_generations.sel(machine="classical").values.tolist() == [classical_mean, classical_mean]
    assert study.mean_generations.sel(machine="quantum", phase=0) < classical_mean


def test_precision_allocates_trials_by_variance_and_equals_learn():
    study = qusfc.sweep(vary={"crossover": [0.3, 0.9]}, shots=None, precision=0.2, seed=1)
    assert study.precise.all()
    # A half-width between 0.2 / √2 and 0.2 means fewer than twice the required trials.
    assert (study.high_95 - study.mean_generations).values == pytest.approx([0.171, 0.171], abs=0.029)
    high_variance_trials, low_variance_trials = study.trials.values
    assert high_variance_trials > 2 * low_variance_trials
    expected = qusfc.learn("00", backend="native", shots=None, trials=low_variance_trials, seed=1)
    assert study.mean_generations[1] == expected.mean_generations


def test_precision_stops_at_trial_limit_or_with_too_few_converged_trials():
    study = qusfc.sweep(
        vary={"max_generations": [0, 100]}, shots=None, tolerance=1e-4, precision=1e-3, trials=6000, seed=1
    )
    assert study.trials.values.tolist() == [5000, 6000]
    assert not study.precise.any()


def test_unreachable_cell_is_marked_and_runs_no_trials():
    study = qusfc.sweep(vary={"noise.depolarising": [0, 0.5]}, trials=20, seed=1)
    assert study.reachable.values.tolist() == [True, False]
    assert study.trials.values.tolist() == [20, 0]
    assert np.isnan(study.mean_generations[1])
    with pytest.raises(UnreachableError):
        qusfc.sweep(vary={"noise.depolarising": [0.4, 0.5]})


def test_json_and_csv_exports_preserve_types_of_settings(tmp_path):
    study = qusfc.sweep(vary={"target": ["00", "01"], "shots": [500, None]}, max_generations=0, trials=2, seed=1)
    qusfc.to_json(study, tmp_path / "study.json")
    qusfc.to_csv(study.sel(shots="exact"), tmp_path / "study.csv")
    records = json.loads((tmp_path / "study.json").read_text())
    coordinates = [(record["settings"]["target"], record["settings"]["shots"]) for record in records]
    assert coordinates == [("00", 500), ("00", None), ("01", 500), ("01", None)]
    assert records[0]["mean_generations"] is None
    lines = (tmp_path / "study.csv").read_text().splitlines()
    assert '"00"' in lines[1]
    assert [(row["target"], row["shots"]) for row in csv.DictReader(lines)] == [("00", "exact"), ("01", "exact")]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "non-empty mapping"),
        ({"wieght": [1]}, "unknown setting to vary 'wieght'"),
        ({"bounds": "clip"}, "must be a list"),
        ({"weight": []}, "has no values"),
        ({"weight": [0.5, 3]}, "weight must lie in"),
        ({"target": ["00", "tau1"]}, "duplicate value '00'"),
        ({"seed": itertools.count()}, "limit of 100,000 cells"),
        ({"machine": ["classical", "quantum"], "dephasing": ["much"]}, "dephasing must be a finite number"),
        ({"machine": ["classical"], "dephasing": [0, 0.5]}, "no phase or dephasing"),
        ({"weight": [0.5], "Weight": [0.8]}, "varied twice"),
    ],
)
def test_invalid_axes_are_rejected_before_store_is_created(vary, message, tmp_path):
    with pytest.raises(InputError, match=message):
        qusfc.sweep(vary=vary, store=tmp_path / "store")
    assert not (tmp_path / "store").exists()
