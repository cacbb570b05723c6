"""Quantum learning with classical inputs, on Qiskit."""

# The imports are lazy, so that `qusfc --help` loads neither NumPy, numba nor Qiskit.
lazy from qusfc import primitives as primitives
lazy from qusfc.backends.apparatus import Apparatus
lazy from qusfc.backends.bench import Bench
lazy from qusfc.backends.device.backend import Device
lazy from qusfc.backends.device.journal import journalled_jobs
lazy from qusfc.backends.machine_evaluation import probabilities
lazy from qusfc.backends.native.bloch import bloch_vectors
lazy from qusfc.errors import BackendError, BudgetError, InputError, QusfcError, StoreError, UnreachableError
lazy from qusfc.explorer import explore
lazy from qusfc.learning.branching.classical_limit import compute_classical_limit
lazy from qusfc.learning.branching.learn import learn_branching_program
lazy from qusfc.learning.branching.program import BranchingProgram
lazy from qusfc.learning.fidelity import fidelity
lazy from qusfc.learning.landscape import acceptable_region, best_fidelity, landscape
lazy from qusfc.learning.learned_machine import LearnedMachine
lazy from qusfc.learning.result import Result
lazy from qusfc.learning.settings import Settings
lazy from qusfc.learning.speedup import speedup
lazy from qusfc.learning.statistics import Tally
lazy from qusfc.machines.machine import Machine
lazy from qusfc.noise.description import Noise
lazy from qusfc.plots.noise_study import NoiseStudy, study_noise
lazy from qusfc.studies.advantage import study_advantage
lazy from qusfc.studies.cost import dry_run
lazy from qusfc.studies.dataset import to_csv, to_json
lazy from qusfc.studies.learn import learn
lazy from qusfc.studies.paper_results import median_trajectory
lazy from qusfc.studies.scaling import study_scaling
lazy from qusfc.studies.stored import load, stored
lazy from qusfc.studies.sweep import sweep
lazy from qusfc.targets.target import Target

__version__ = "0.1.0"

__all__ = [
    "Apparatus",
    "BackendError",
    "Bench",
    "BranchingProgram",
    "BudgetError",
    "Device",
    "InputError",
    "LearnedMachine",
    "Machine",
    "Noise",
    "NoiseStudy",
    "QusfcError",
    "Result",
    "Settings",
    "StoreError",
    "Tally",
    "Target",
    "UnreachableError",
    "acceptable_region",
    "best_fidelity",
    "bloch_vectors",
    "compute_classical_limit",
    "dry_run",
    "explore",
    "fidelity",
    "journalled_jobs",
    "landscape",
    "learn",
    "learn_branching_program",
    "load",
    "median_trajectory",
    "probabilities",
    "speedup",
    "stored",
    "study_advantage",
    "study_noise",
    "study_scaling",
    "sweep",
    "to_csv",
    "to_json",
]
