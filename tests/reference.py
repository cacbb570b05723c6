"""Slow scalar reference implementations of the library's fast paths, and shared statistical assertions."""

import math

import numpy as np
from qiskit.circuit.classical import expr
from qiskit.quantum_info import DensityMatrix, Kraus, Operator
from scipy import stats

# The probability that one statistical assertion fails on correct code.
FALSE_POSITIVE_RATE = 1e-6

IDENTITY = np.eye(2)
X = np.array([[0, 1], [1, 0]])
Y = np.array([[0, -1j], [1j, 0]])
Z = np.diag([1, -1])


def build_gate_matrix(p, phi):
    """Return the unitary of Eq. 4."""
    mixing = np.exp(1j * phi) * math.sqrt(1 - p)
    return np.array([[math.sqrt(p), mixing], [mixing.conjugate(), -math.sqrt(p)]])


def bind_gate_parameters(circuit, preferences, phases=()):
    """Return a machine's circuit with its parameters bound by name, in the library's names or the exported ones."""
    values = {}
    for k, p in enumerate(preferences):
        values |= {f"p[{k}]": p, f"theta_{k}": 2 * math.acos(math.sqrt(p))}
    for k, phi in enumerate(phases):
        values |= {f"phi[{k}]": phi, f"phi_{k}": phi}
    return circuit.assign_parameters({parameter: values[parameter.name] for parameter in circuit.parameters})


def build_gate_channels(noise):
    """Return each channel that follows a gate, from its textbook Kraus operators."""

    def build_phase_flip(probability):
        return [math.sqrt(1 - probability) * IDENTITY, math.sqrt(probability) * Z]

    pauli_probability = noise.depolarising / 4
    pauli_errors = [math.sqrt(pauli_probability) * pauli for pauli in (X, Y, Z)]
    channels = [build_phase_flip(noise.dephasing / 2), [math.sqrt(1 - 3 * pauli_probability) * IDENTITY, *pauli_errors]]
    if noise.gate_time:
        survival = math.exp(-noise.gate_time / noise.t1) if noise.t1 else 1
        channels.append([np.diag([1, math.sqrt(survival)]), np.array([[0, math.sqrt(1 - survival)], [0, 0]])])
        if noise.t2:
            channels.append(build_phase_flip((1 - math.exp(-noise.gate_time / noise.t2) / math.sqrt(survival)) / 2))
    return [Kraus(operators) for operators in channels]


def compute_one_probability(circuit, noise=None):
    """Return Pr(the last classical bit is 1) for a bound circuit, by enumerating all measurement outcomes."""
    channels = [] if noise is None else build_gate_channels(noise)
    state = DensityMatrix.from_int(0, 2**circuit.num_qubits)
    branches = _run_circuit(circuit, range(circuit.num_qubits), range(circuit.num_clbits), state, {}, channels)
    probability = sum(state.trace().real for state, bits in branches if bits[circuit.num_clbits - 1])
    if noise is None:
        return probability
    return probability * (1 - noise.readout_1) + (1 - probability) * noise.readout_0


def _run_circuit(circuit, qubits, clbits, state, bits, channels):
    """Return the branches after a circuit: each is a state whose trace is its probability, and its classical bits."""
    indices = dict(zip(circuit.qubits, qubits, strict=True)) | dict(zip(circuit.clbits, clbits, strict=True))

    def apply_instruction(instruction, state, bits):
        operation = instruction.operation
        qubit_indices = [indices[qubit] for qubit in instruction.qubits]
        clbit_indices = [indices[clbit] for clbit in instruction.clbits]
        if operation.name == "measure":
            return [
                (state.evolve(Operator.from_label(str(outcome)), qubit_indices), bits | {clbit_indices[0]: outcome})
                for outcome in (0, 1)
            ]
        if operation.name == "if_else":
            if _evaluate_condition(operation.condition, lambda clbit: bits.get(indices[clbit], 0)):
                return _run_circuit(operation.blocks[0], qubit_indices, clbit_indices, state, bits, channels)
        elif operation.name == "reset":
            state = state.reset(qubit_indices)
        elif operation.name != "barrier":
            state = state.evolve(operation, qubit_indices)
            if operation.name == "u" and qubit_indices == [0]:
                for channel in channels:
                    state = state.evolve(channel, qubit_indices)
        return [(state, bits)]

    branches = [(state, bits)]
    for instruction in circuit.data:
        branches = [child for parent in branches for child in apply_instruction(instruction, *parent)]
        branches = [(state, bits) for state, bits in branches if state.trace().real > 1e-30]
    return branches


def _evaluate_condition(condition, read_clbit):
    if isinstance(condition, tuple):
        return read_clbit(condition[0]) == condition[1]
    if isinstance(condition, expr.Var):
        return read_clbit(condition.var)
    assert condition.op == expr.Binary.Op.LOGIC_AND
    return _evaluate_condition(condition.left, read_clbit) and _evaluate_condition(condition.right, read_clbit)


def compute_circuit_probabilities(machine, preferences, phases=None, *, form="resolved", noise=None):
    """Return Pr(1|x), [rows, inputs], from the machine's Qiskit circuits."""
    circuits = [machine.circuit(x, form=form) for x in range(machine.gates)]
    if phases is None:
        phases = [()] * len(preferences)
    probabilities = []
    for row_preferences, row_phases in zip(preferences, phases, strict=True):
        bound_circuits = [bind_gate_parameters(circuit, row_preferences, row_phases) for circuit in circuits]
        probabilities.append([compute_one_probability(circuit, noise) for circuit in bound_circuits])
    return np.array(probabilities)


def compute_fidelity(probabilities, target):
    """Return the fidelity of Eq. 5 for one row."""
    overlaps = [math.sqrt(p * t) + math.sqrt((1 - p) * (1 - t)) for p, t in zip(probabilities, target, strict=True)]
    return math.prod(overlaps) ** (1 / len(target))


def assert_binomial(frequencies, probabilities, shots):
    """Assert that each frequency is in its central binomial interval of level 1 − `FALSE_POSITIVE_RATE`."""
    low, high = stats.binom.interval(1 - FALSE_POSITIVE_RATE, shots, np.clip(probabilities, 0, 1))
    counts = np.rint(np.asarray(frequencies) * shots)
    assert ((low <= counts) & (counts <= high)).all(), f"counts {counts} are not between {low} and {high}"


def assert_binomial_spread(frequencies, probability, shots):
    """Assert that the variance is that of independent binomial samples. Shared randomness would lower it."""
    frequencies = np.ravel(frequencies)
    chi_squared = ((frequencies - frequencies.mean()) ** 2).sum() * shots / (probability * (1 - probability))
    low, high = stats.chi2.interval(1 - FALSE_POSITIVE_RATE, frequencies.size - 1)
    assert low < chi_squared < high


def assert_uncorrelated(first, second):
    """Assert that Pearson's correlation is not significant at `FALSE_POSITIVE_RATE`."""
    correlation = np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]
    assert abs(correlation) < stats.norm.isf(FALSE_POSITIVE_RATE / 2) / math.sqrt(np.size(first))


def compute_splitmix64(key, index):
    """Return output `index` of the SplitMix64 generator whose initial state is `key`."""
    z = (int(key) + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def evolve_population(key, dimension_count, settings, compute_fitness):
    """Run Appendix B for one trial, in scalar code. Yield each generation's agents and their fitness.

    It reads the same random numbers as the kernels. Each generation has a stream, in which each agent has one value
    for its donors, and then two for each coordinate: one for the crossover and one for a redraw. An odd coordinate
    takes its crossover value from the high half of the previous coordinate's.
    """
    agent_count = settings.agents
    generation = 0

    def sample_bits(index):
        return compute_splitmix64(compute_splitmix64(key, generation), index)

    def sample_uniform(index):
        return (sample_bits(index) >> 11) / 2**53

    agents = [[sample_uniform(d * agent_count + i) for d in range(dimension_count)] for i in range(agent_count)]
    fitness = [compute_fitness(agent) for agent in agents]
    while True:
        yield agents, fitness
        generation += 1
        candidates = []
        for i, parent in enumerate(agents):
            offset = i * (1 + 2 * dimension_count)
            a, b, c = _select_donors(agents, sample_bits(offset))
            candidate = list(parent)
            for d in range(dimension_count):
                crossover_bits = sample_bits(offset + 1 + 2 * (d - d % 2)) >> (32 * (d % 2))
                if crossover_bits % 2**32 < int(settings.crossover * 2**32):
                    mutant = a[d] + settings.weight * (b[d] - c[d])
                    candidate[d] = _apply_bounds(mutant, settings.bounds, parent[d], sample_uniform(offset + 2 + 2 * d))
            candidates.append(candidate)
        for i, candidate in enumerate(candidates):
            candidate_fitness = compute_fitness(candidate)
            if candidate_fitness > fitness[i]:
                agents[i] = candidate
                fitness[i] = candidate_fitness


def _select_donors(agents, bits):
    """Return three agents, without replacement. The low half of `bits` selects two, and the high half the third."""
    remaining = list(agents)
    high, low = divmod(bits, 2**32)
    index, low = divmod(low * len(remaining), 2**32)
    a = remaining.pop(index)
    b = remaining.pop(low * len(remaining) // 2**32)
    return a, b, remaining[high * len(remaining) // 2**32]


def _apply_bounds(value, rule, parent_value, redrawn_value):
    if rule == "reflect":
        while not 0 <= value <= 1:
            value = -value if value < 0 else 2 - value
    if 0 <= value <= 1:
        return value
    return {"redraw": redrawn_value, "keep": parent_value, "clip": float(value > 1)}[rule]
