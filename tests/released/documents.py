"""The key paths of every JSON document that the command prints. Running this file records them, as `generate` does."""

import io
import json
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from released import programs
from studies.quick import get_quick_results

from qusfc.cli.application import main
from qusfc.report import summarise_results
from qusfc.studies.claims import judge

KEY_PATHS_FILE = programs.FIXTURE_DIRECTORY / "key_paths.txt"
COMMANDS = {
    "learn": "learn --backend native --trials 3 --seed 1",
    "dry run": "learn --backend fake_manila --tolerance 0.2 --seed 1 --dry-run",
    "sweep": "sweep --vary weight=0.8 --trials 3 --seed 1",
    "evaluate": "evaluate {fixtures}/learned_machine.json --input 1",
    "figure 4": "paper --backend native --trials 3 --seed 1 --out {directory}/report",
    "fit": "fit {directory}/table.csv --label y --seed 1",
    "compare": "compare {directory}/table.csv --label y --seed 1 --model usfc",
}


def list_key_paths(value, prefix):
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, prefix)} or {prefix}
    if isinstance(value, dict):
        return {prefix}.union(*(list_key_paths(item, f"{prefix}/{key}") for key, item in value.items()))
    return {prefix}


def collect_key_paths(directory):
    programs.TRAINING_ROWS.assign(y=programs.LABELS).to_csv(directory / "table.csv", index=False)
    findings = get_quick_results()
    key_paths = list_key_paths(summarise_results(findings, judge(findings)), "paper")
    for name, command in COMMANDS.items():
        arguments = [word.format(directory=directory, fixtures=programs.FIXTURE_DIRECTORY) for word in command.split()]
        with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
            main([*arguments, "--json"])
        key_paths |= list_key_paths(json.loads(output.getvalue()), name)
    return key_paths


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        KEY_PATHS_FILE.write_text("\n".join(sorted(collect_key_paths(Path(temporary_directory)))) + "\n")
