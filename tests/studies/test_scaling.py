from dataclasses import replace

import numpy as np
import pytest

import qusfc
from qusfc.runner import runner
from qusfc.studies.scaling import COMPARISONS, build_scaling_tasks


def list_evaluation_counts(study):
    return [sample.evaluations.tolist() for series in study.series for sample in series.samples.values()]


@pytest.mark.parametrize("name", COMPARISONS)
def test_machines_share_targets_and_share_settings_only_if_matched(name):
    comparison = COMPARISONS[name]
    classical_tasks = build_scaling_tasks(1, comparison, "random", "classical", bits=4, target_count=3)
    assert len({str(task.target) for task in classical_tasks}) == 3
    for machine_name in comparison.machines:
        quantum_tasks = build_scaling_tasks(1, comparison, "random", machine_name, bits=4, target_count=3)
        for quantum, classical in zip(quantum_tasks, classical_tasks, strict=True):
            assert (str(quantum.target), quantum.machine.is_classical) == (str(classical.target), False)
            same_settings = replace(quantum.settings, tolerance=0.5) == replace(classical.settings, tolerance=0.5)
            same_tolerance = quantum.part_tolerance == pytest.approx(classical.part_tolerance)
            assert same_settings == same_tolerance == comparison.matched


def test_scaling_trials_equal_learn():
    study = qusfc.study_scaling("joint", [3], targets=2, trials=3, seed=4, max_generations=10)
    sample = study.get_series("joint")[4].samples[3]
    tasks = build_scaling_tasks(4, study.comparisons["joint"], "random", "ti", bits=3, target_count=2)
    options = {"strategy": "joint", "tolerance": 0.05, "max_generations": 10, "shots": None}
    for target_index, task in enumerate(tasks):
        expected = qusfc.learn(task.target, backend="native", trials=3, seed=task.seed, **options)
        for name in ("converged", "generations", "evaluations"):
            assert np.array_equal(getattr(sample, name)[target_index], getattr(expected, name))
    assert 0 < sample.failures < 6


def test_stored_study_is_loaded_without_running_trials(tmp_path, monkeypatch):
    options = {"comparisons": "blocks", "bits": [2], "targets": 2, "store": tmp_path / "store"}
    first = qusfc.study_scaling(**options)
    monkeypatch.setattr(runner, "run_chunk", lambda *_: pytest.fail("a stored chunk ran again"))
    assert list_evaluation_counts(qusfc.study_scaling(**options)) == list_evaluation_counts(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"comparisons": "block"}, "blocks"),
        ({"comparisons": []}, "at least one"),
        ({"bits": []}, "at least one"),
        ({"bits": 5}, "several values"),
        ({"bits": range(10**9)}, "bits"),
        ({"bits": [13]}, "at most 12 with strategy=joint"),
        ({"bits": [22]}, "entries"),
        ({"targets": 1}, "targets"),
        ({"shots": 100}, "setting"),
        ({"weight": 7}, "weight"),
        ({"workers": 0}, "workers"),
    ],
)
def test_invalid_input_is_rejected_before_store_is_created(tmp_path, options, message):
    with pytest.raises(qusfc.InputError, match=message):
        qusfc.study_scaling(**options, store=tmp_path / "store")
    assert not list(tmp_path.iterdir())
