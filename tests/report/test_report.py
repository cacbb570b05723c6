import csv
import json
import re
from base64 import b64decode
from dataclasses import replace

import pytest
from studies.quick import SEED, get_quick_results

from qusfc.cli.application import main
from qusfc.errors import InputError
from qusfc.learning.statistics import Tally
from qusfc.report import describe_results, summarise_results, write_report
from qusfc.report.page import render_figure_4_page, render_paper_page
from qusfc.runner.runner import Runner
from qusfc.studies.claims import judge
from qusfc.studies.paper_results import compare_to_classical
from qusfc.studies.scaling import study_scaling

FIGURE_NAMES = ("fig3", "fig4", "fig5", "fig7", "scaling")
EMPTY_IMAGES = dict.fromkeys(FIGURE_NAMES, b"")


def run_paper_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["paper", *map(str, arguments)])
    return exit_info.value.code


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def assert_tables_match_summary(directory, summary):
    for row in read_csv_rows(directory / "fig4.csv"):
        expected = summary["fig4"][row["backend"]][row["machine"]]
        assert [float(row["low_99"]), float(row["high_99"])] == expected["interval_99"]
        assert int(row["failures"]) == expected["failures"]

    cells = read_csv_rows(directory / "fig7.csv")
    optimal_weights = {row["machine"]: float(row["weight"]) for row in cells if row["optimum"] == "1"}
    assert optimal_weights == {name: optimum["weight"] for name, optimum in summary["fig7"].items()}
    assert len(cells) == 4 * 6 * 3
    assert len(read_csv_rows(directory / "fig5.csv")) == 2 * 3 + 1

    points = [point for series in summary["scaling"]["series"] for point in series["points"]]
    assert len(points) == 2 * (3 + 2 + 3) * 2
    for row, point in zip(read_csv_rows(directory / "scaling.csv"), points, strict=True):
        assert {column: float(row[column]) if row[column] else None for column in point} == point

    agent_row_count = sum(10 * (trajectory["generations"] + 1) for trajectory in summary["fig3"].values())
    assert len(read_csv_rows(directory / "fig3.csv")) == agent_row_count


def test_paper_command_writes_consistent_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("qusfc.plots.saving._DOTS_PER_INCH", 50)
    assert run_paper_command("--quick", "--json", "--seed", SEED, "--out", tmp_path) == 0
    output = capsys.readouterr()
    results = get_quick_results()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert json.loads(output.out) == summary == summarise_results(results, judge(results))
    assert (summary["format_version"], summary["seed"]) == (1, SEED)
    assert "qiskit-aer" in summary["versions"]
    assert "Fig. 7" in output.err
    assert_tables_match_summary(tmp_path, summary)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    citation_url, *image_urls = re.findall(r'(?:src|href)="([^#][^"]*)"', page)
    assert citation_url == "https://arxiv.org/abs/1706.01561"
    for name, url in zip(FIGURE_NAMES, image_urls, strict=True):
        assert b64decode(url.removeprefix("data:image/png;base64,")) == (tmp_path / f"{name}.png").read_bytes()
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert all(series.verdict("generations") in page for series in results.scaling.series if series.is_quantum)


@pytest.mark.parametrize(("directory", "seed", "message"), [("file/child", 1, "cannot write"), ("new", -1, "seed")])
def test_invalid_input_is_rejected_before_any_trial(tmp_path, capsys, monkeypatch, directory, seed, message):
    monkeypatch.setattr(Runner, "compute_tallies", lambda *_: pytest.fail("a run started"))
    (tmp_path / "file").touch()
    assert run_paper_command("--out", tmp_path / directory, "--seed", seed) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_write_error_names_file(tmp_path):
    (tmp_path / "summary.json").mkdir()
    with pytest.raises(InputError, match=r"summary\.json"):
        write_report(get_quick_results(), [], tmp_path)


def test_page_escapes_claim_and_shows_verdict_in_next_cell():
    claim = judge(get_quick_results())[0]._replace(statement="<script> n_c", band=(2, 3))
    page = render_paper_page(get_quick_results(), [claim], EMPTY_IMAGES)
    assert re.search(r"&lt;script&gt; n<sub>c</sub>.*</th>\n<td [^>]*>contradicted<", page)
    assert re.findall(r">(supported|contradicted|inconclusive)<", page) == ["contradicted"]


def test_pages_define_their_terms_and_cite_paper():
    results = get_quick_results()
    shared_terms = {"Δ", "Δ<sub>TI</sub>", "τ", "n<sub>c</sub>", "Differential evolution"}
    pages_and_terms = [
        (render_figure_4_page(results.figure_4, EMPTY_IMAGES), shared_terms),
        (render_paper_page(results, [], EMPTY_IMAGES), shared_terms | {"Λ", "γ", "Strategies"}),
    ]
    for page, expected_terms in pages_and_terms:
        assert expected_terms <= set(re.findall(r"<dt>(.*?)</dt>", page))
        assert "arXiv:1706.01561" in page


def test_numeric_cells_have_labels_for_narrow_screens():
    results = get_quick_results()
    page = render_paper_page(results, judge(results), EMPTY_IMAGES)
    assert page.count('<td class="numeric">') == page.count('<td class="numeric"><small class="cell-label">') > 0


def test_failures_and_caveats_are_shown_without_converged_trials():
    results = get_quick_results()
    experiment = compare_to_classical({name: Tally(4321) for name in results.figure_4.experiment})
    results = replace(results, figure_4=replace(results.figure_4, experiment=experiment))
    claims = judge(results)
    for text in (describe_results(results, claims), render_paper_page(results, claims, EMPTY_IMAGES)):
        normalised_text = " ".join(text.split())
        assert normalised_text.count("4,321") == 8
        assert not re.search(r"\bnan\b", normalised_text)
        for phrase in ("not against the best classical algorithm", "real IBM device", "reduced run"):
            assert phrase in normalised_text
    json.dumps(summarise_results(results, claims), allow_nan=False)


def test_scaling_study_without_converged_trials_is_reported():
    scaling = study_scaling(["joint", "layered_defaults"], [4, 5], targets=2, seed=1, max_generations=0, tolerance=1e-6)
    results = replace(get_quick_results(), scaling=scaling)
    page = render_paper_page(results, [], EMPTY_IMAGES)
    assert page.count("Never converged at N = 4 to 5.") == 6
    assert page.count("compares configurations, not machines") == 1
    assert not re.search(r"\bnan\b", page)
    json.dumps(summarise_results(results, []), allow_nan=False)
