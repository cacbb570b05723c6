"""Moves the slots of a packed job off hardware that has failed since its run pinned its calibration.

A resumed run packs its jobs on the pinned qubits, so that their digests match the journal. Remapping happens later,
when an unsent job is compiled, and leaves the digest and the cost unchanged.
"""

from collections.abc import Sequence, Set

from qiskit.transpiler import Target

from qusfc.backends.device.calibration import Calibration, is_operational
from qusfc.backends.device.jobs import Pub, SlotLayout
from qusfc.backends.device.one_qubit_pubs import CircuitStructure
from qusfc.backends.device.slot_selection import PackingOptions, select_slots
from qusfc.errors import InputError

# The qubit that replaces a pinned one, or None if there is none.
type Replacements = dict[int, int | None]


def assign_replacements(pubs: Sequence[Pub], calibration: Calibration, target: Target) -> Replacements:
    """Map the qubits of a job's failed slots to qubits that the job does not otherwise use.

    One mapping serves all `pubs`, so a replacement's readout is calibrated in the same job as its data.
    `calibration` and `target` are the device's current ones.
    """
    one_qubit_structures = [pub.structure for pub in pubs if isinstance(pub.structure, CircuitStructure)]
    failed_qubits = calibration.find_failed_qubits()
    if any(structure.machine and structure.machine.bits > 1 for structure in one_qubit_structures):
        failed_qubits |= {qubit for qubit in range(target.num_qubits) if not is_operational(target, "reset", (qubit,))}
    job_qubits = {qubit for pub in pubs for qubit in pub.qubits.ravel().tolist()}
    replacements = _replace_coupled_slots(pubs, job_qubits, failed_qubits, calibration)
    unreplaced_qubits = sorted((failed_qubits & job_qubits) - replacements.keys())
    if not unreplaced_qubits:
        return replacements
    has_mitigation = any(structure.form == "zero" for structure in one_qubit_structures)
    unavailable_qubits = job_qubits | failed_qubits | set(replacements.values())
    candidates = calibration.rank_replacement_qubits(mitigation=has_mitigation)
    spare_qubits = (qubit for qubit in candidates if qubit not in unavailable_qubits)
    return replacements | {qubit: next(spare_qubits, None) for qubit in unreplaced_qubits}


def remap_slots(pub: Pub, replacements: Replacements) -> SlotLayout:
    """Return the layout of `pub` after `replacements`. A slot that lacks a qubit or a coupler is dropped."""
    slot_layout = {}
    for index, pinned_qubits in enumerate(pub.qubits.tolist()):
        mapped_qubits = [replacements.get(qubit, qubit) for qubit in pinned_qubits]
        qubits = [qubit for qubit in mapped_qubits if qubit is not None]
        if len(qubits) == len(pinned_qubits) and pub.structure.is_executable(qubits):
            slot_layout[index] = qubits
    if not slot_layout:
        raise InputError(
            f"the slots {pub.qubits.tolist()} have non-operational qubits or couplers, and the device has too few "
            "others for this circuit: run again once it has been recalibrated"
        )
    return slot_layout


def _replace_coupled_slots(
    pubs: Sequence[Pub], job_qubits: Set[int], failed_qubits: Set[int], calibration: Calibration
) -> Replacements:
    """Move each failed slot that needs couplers, as a whole, to a spare slot if there is one."""
    replacements: dict[int, int] = {}
    for pub in pubs:
        pattern = pub.structure.pattern
        for slot in pub.qubits.tolist() if pattern.pairs else ():
            is_working = failed_qubits.isdisjoint(slot) and pub.structure.is_executable(slot)
            if is_working or not replacements.keys().isdisjoint(slot):
                continue
            other_qubits = frozenset(replacements.get(qubit, qubit) for qubit in job_qubits if qubit not in slot)
            spare_slots = select_slots(calibration, pattern, PackingOptions(), other_qubits)
            if spare_slots.size:
                replacements |= zip(slot, spare_slots[0].tolist(), strict=True)
    return dict(replacements)
