"""Commands under a failing standard output, and with TQDM_DISABLE. Each needs a new interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import qusfc

LEARN_ARGUMENTS = ["learn", "--backend=native", "--seed=1", "--save=machine.json"]


def run_command(arguments, directory, stdout, **environment):
    return subprocess.run(
        [sys.executable, "-m", "qusfc", *arguments],
        cwd=directory,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TQDM_DISABLE": "1", "PYTHONUNBUFFERED": ""} | environment,
        timeout=200,
        check=False,
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_full_disk_on_standard_output_is_a_one_line_error(tmp_path, unbuffered):
    with Path("/dev/full").open("w") as full_device:
        process = run_command(["--help"], tmp_path, full_device, PYTHONUNBUFFERED=unbuffered)
    assert process.returncode == 1
    assert process.stderr == "Error: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_closed_pipe_is_silent_and_the_machine_is_saved(tmp_path, unbuffered):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe:
        process = run_command(LEARN_ARGUMENTS, tmp_path, pipe, PYTHONUNBUFFERED=unbuffered)
    assert process.returncode == 1
    assert process.stderr == ""  # which also shows that TQDM_DISABLE hides the progress bar
    assert qusfc.LearnedMachine.load(tmp_path / "machine.json").converged
