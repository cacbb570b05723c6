"""Keys, seeded results and saved files equal those of version 0.1.0."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import documents, programs

import qusfc

MODEL_NAMES = sorted(
    {path.stem for path in programs.FIXTURE_DIRECTORY.glob("*.json")} - {"expected", "learned_machine"}
)


@pytest.mark.parametrize("name", programs.TASKS)
def test_task_key_and_seeded_trials_are_unchanged(expected, name):
    result = programs.learn_task(name)
    assert result.task.key == expected["task_keys"][name]
    assert_allclose(programs.summarise_result(result), expected["trials"][name], rtol=1e-12)


@pytest.mark.parametrize("name", programs.SAMPLING_PROGRAMS)
def test_seeded_shots_are_unchanged(expected, name):
    assert_allclose(programs.SAMPLING_PROGRAMS[name]("native"), expected["samples"][name], atol=1e-9)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_saved_model_gives_its_recorded_outputs_also_after_saving_again(expected, name, tmp_path):
    model = programs.load_model(name)
    assert_allclose(programs.compute_outputs(model), expected["models"][name], atol=1e-9)
    qusfc.ml.save(model, tmp_path / "model.json")
    reloaded = qusfc.ml.load(tmp_path / "model.json")
    assert_allclose(programs.compute_outputs(reloaded), expected["models"][name], atol=1e-9)


def test_learned_machine_loads_and_saves_the_same_document(expected, tmp_path):
    machine = programs.load_machine()
    assert_allclose(machine.probabilities(), expected["learned_machine"], atol=1e-12)
    machine.save(tmp_path / "machine.json")
    released_text = (programs.FIXTURE_DIRECTORY / "learned_machine.json").read_text()
    assert json.loads((tmp_path / "machine.json").read_text()) == json.loads(released_text)


def test_store_loads_its_sweep_and_its_history(expected, store_path):
    assert qusfc.load(store_path, 1).mean_generations.values.tolist() == expected["sweep"]
    assert np.array_equal(qusfc.load(store_path, 2).fitness_history[:, :2], expected["history"])


def test_repeated_studies_are_found_in_the_store(expected, store_path):
    studies = qusfc.stored(store_path)
    assert programs.run_sweep(store_path).mean_generations.values.tolist() == expected["sweep"]
    programs.run_stored_learning(store_path)
    assert qusfc.stored(store_path) == studies


def test_json_documents_keep_every_released_key(tmp_path):
    released_paths = set(documents.KEY_PATHS_FILE.read_text().splitlines())
    assert released_paths - documents.collect_key_paths(tmp_path) == set()
