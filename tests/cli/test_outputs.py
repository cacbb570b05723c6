"""No output of a command or of the library overwrites an input, a store or another kind of document."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fake_ibm_service
import pytest
from matplotlib.figure import Figure
from report import rendering

import qusfc
from qusfc.errors import InputError
from qusfc.ml import USFCClassifier
from qusfc.ml import save as save_model
from qusfc.plots.saving import save_figure
from qusfc.report import write_figure_4
from qusfc.runner.runner import Runner
from qusfc.studies.figure_4 import run_figure_4

ibm = fake_ibm_service.ibm
no_rendering = rendering.no_rendering

LEARNED = qusfc.LearnedMachine(qusfc.Machine(phase=0), [0.9, 0.2])
# The keys of summary.json that identify a report.
FULL_SUMMARY = {"format_version": 1, "seed": 1, "scope": {"experiment_trials": 200, "simulation_trials": 100_000}}


def build_figure_4_summary(backend, kind, trials=2):
    identity = {"backend": backend, "kind": kind, "trials": trials, "fig4": {backend: {"delta_0": {}}}}
    return {"format_version": 1, "seed": 1} | identity


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_report_files(summary, *file_names):
    Path("results").mkdir()
    if summary is not None:
        Path("results/summary.json").write_text(json.dumps(summary, indent=2))
    for name in file_names:
        Path("results", name).write_text("earlier work")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def forbid_runs(monkeypatch):
    """Return a function after which any learning run fails the test."""
    return lambda: monkeypatch.setattr(Runner, "run_chunks", lambda *_: pytest.fail("a run started"))


@pytest.fixture
def stop_paper_runs(monkeypatch):
    def raise_error(*_, **__):
        raise qusfc.BackendError("the run started")

    monkeypatch.setattr(Runner, "compute_tallies", raise_error)


@pytest.fixture(scope="module")
def study():
    return qusfc.sweep(vary={"weight": [0.5, 0.8]}, trials=2, seed=1)


@pytest.fixture(scope="module", params=["machine", "model", "csv", "json", "figure"])
def writer(request, study):
    """A file name, and a library function that writes to it."""
    return {
        "machine": ("out.json", LEARNED.save),
        "model": (
            "out.json",
            lambda path: save_model(USFCClassifier(random_state=0).fit([[0], [1]] * 5, [0, 1] * 5), path),
        ),
        "csv": ("out.csv", lambda path: qusfc.to_csv(study, path)),
        "json": ("out.json", lambda path: qusfc.to_json(study, path)),
        "figure": ("out.png", lambda path: save_figure(Figure(figsize=(0.1, 0.1)), Path(path))),
    }[request.param]


def test_library_does_not_overwrite_a_store(writer):
    name, write = writer
    qusfc.learn("00", backend="native", seed=1, store=name)
    with pytest.raises(InputError, match="store"):
        write(name)
    assert qusfc.load(name).task.seed == 1


def test_drawing_does_not_overwrite_a_store():
    qusfc.learn("00", backend="native", seed=1, store="store.png")
    with pytest.raises(InputError, match="store"):
        LEARNED.draw(0, path="store.png")


def test_library_keeps_symlinks_and_file_modes(writer):
    name, write = writer
    Path("private").touch(mode=0o600)
    Path(name).symlink_to("private")
    write(name)
    write(name)
    assert Path(name).is_symlink()
    assert Path("private").stat().st_size > 0
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600


def test_concurrent_saves_to_one_path_leave_a_valid_file():
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(LEARNED.save, ["machine.json"] * 200))
    assert qusfc.LearnedMachine.load("machine.json").preferences.tolist() == [0.9, 0.2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep --vary target=target.csv,00 --out target.csv", "overwrite the target"),
        ("sweep --vary noise=none,noise.json --out noise.json", "overwrite the noise"),
        ("sweep --vary weight=1 --out machine.json", "saved learned machine"),
        ("sweep --vary weight=1 --out results/summary.json", "saved report summary"),
        ("sweep --vary weight=1 --out store.csv", "is a store"),
        ("show store.csv --out machine.json", "saved learned machine"),
        ("learn --save store.csv", "is a store"),
        ("learn --save sweep.json", "saved sweep"),
        ("learn --save " + "long" * 99, "cannot write"),
        ("export --machine machine.json --out .", "is a store"),
        ("paper --backend native --out new --store new/fig4.csv", "overwrite the store"),
    ],
)
def test_command_rejects_a_destructive_output_before_running(command, study, forbid_runs, arguments, message):
    Path("target.csv").write_text("x,y\n0,0\n1,1\n")
    Path("noise.json").write_text("dephasing = 0.001\n")
    LEARNED.save("machine.json")
    qusfc.to_json(study, "sweep.json")
    qusfc.learn("00", backend="native", seed=1, store="store.csv")
    Path("x_1_resolved.qasm").symlink_to("store.csv")
    write_report_files(FULL_SUMMARY)
    original_files = read_files()
    forbid_runs()
    status, _, error = command(*arguments.split())
    assert status == 2
    assert message in error
    assert read_files() == original_files


@pytest.mark.parametrize(
    ("summary", "file_name", "options", "message"),
    [
        (FULL_SUMMARY, "fig3.png", "--backend fake_manila", "the whole paper"),
        (FULL_SUMMARY, "fig3.png", "--quick", "larger report"),
        (build_figure_4_summary("ibm_fez", "real"), "fig4.csv", "", "Fig. 4 on ibm_fez"),
        (build_figure_4_summary("ibm_fez", "real"), "fig4.csv", "--backend fake_manila", "Fig. 4 on ibm_fez"),
        (build_figure_4_summary("aer", "simulator"), "fig4.csv", "--backend aer --machines classical", "larger"),
        (build_figure_4_summary("aer", "simulator"), "fig7.pdf", "--backend aer", "fig7.pdf"),
        (None, "report.html", "", "not part of a qusfc report"),
        ({"accuracy": 0.9}, "notes.txt", "", "not a saved report summary"),
    ],
)
def test_paper_does_not_overwrite_a_different_report(command, forbid_runs, summary, file_name, options, message):
    write_report_files(summary, file_name)
    original_files = read_files()
    forbid_runs()
    status, _, error = command("paper", *options.split())
    assert status == 2
    assert message in error
    assert read_files() == original_files


def test_report_writer_does_not_overwrite_a_different_report():
    write_report_files(FULL_SUMMARY, "report.html")
    with pytest.raises(InputError, match="the whole paper"):
        write_figure_4(run_figure_4(1, backend="native", trials=2), "results")
    assert Path("results/report.html").read_text() == "earlier work"


@pytest.mark.usefixtures("no_rendering")
def test_paper_replaces_its_own_report(command):
    for seed in (1, 2):
        assert command("paper", "--backend=native", "--trials=2", "--machines=delta_0", "--seed", seed).status == 0
    assert json.loads(Path("results/summary.json").read_text())["seed"] == 2


def test_full_reproduction_accepts_its_previous_output_directory(command, stop_paper_runs):
    write_report_files(FULL_SUMMARY, "report.html", "fig3.png")
    assert "the run started" in command("paper", "--out", "results").err


@pytest.mark.parametrize(
    ("backend", "kind", "seed", "message"),
    [
        ("fake_manila", "rehearsal", 2, "the run started"),
        (fake_ibm_service.DEVICE_NAME, "real", 1, "the run started"),
        (fake_ibm_service.DEVICE_NAME, "real", 2, "with seed 1"),
    ],
)
def test_hardware_run_replaces_only_an_emulation_or_itself(command, ibm, stop_paper_runs, backend, kind, seed, message):
    write_report_files(build_figure_4_summary(backend, kind))
    assert message in command("paper", "--backend", fake_ibm_service.DEVICE_NAME, "--budget=9", "--seed", seed).err


def test_export_removes_the_drawing_of_a_replaced_circuit(command, monkeypatch):
    LEARNED.save("machine.json")
    Path("circuits").mkdir()
    Path("circuits/x_1_resolved.png").write_text("another machine")
    monkeypatch.setattr(qusfc.machines.drawing, "MAX_OPERATIONS", 0)
    assert command("export", "--machine=machine.json", "--input=1").status == 0
    assert [path.name for path in Path("circuits").iterdir()] == ["x_1_resolved.qasm"]
