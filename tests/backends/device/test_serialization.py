"""The text of PUBs and calibrations, which feeds job digests and the journal."""

import numpy as np

from qusfc import Machine
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub

RECORD = (
    '{"readout": [[0.01], [0.02]], "gate_error": [0.001], "t1": [0.0001], "t2": [5e-05], "gate_time": [3e-08], '
    '"rep_delay": 0.00025, "measures_midway": false}'
)


def describe_pub(structure, qubits):
    return OneQubitPub(np.zeros((1, 1, 2, 3)), np.ones((1, 1)), structure, np.array(qubits)).describe()


def test_packed_pub_description_is_the_stored_format():
    assert (
        describe_pub(CircuitStructure("resolved", 2), [[3]])
        == "Shape(form='resolved', gates=2, machine=None, x=0) on [[3]]"
    )
    assert describe_pub(CircuitStructure("dynamic", 2, Machine(phase=0), 1), [[3, 0]]) == (
        "Shape(form='dynamic', gates=2, machine=Machine(bits=1, phase=0.0, dephasing=0.0, wiring='subsets'), x=1) "
        "on [[3, 0]]"
    )


def test_calibration_record_round_trips_byte_for_byte():
    assert Calibration.from_json(RECORD).to_json() == RECORD


def test_calibration_record_without_an_optional_key_takes_the_default():
    assert Calibration.from_json(RECORD.replace(', "measures_midway": false', "")).supports_mid_circuit_measurement
