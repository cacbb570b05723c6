"""Trains a hybrid classifier around any library's quantum layer, from the same start and on the same batches.

The quantum layer applies RY(input) to each qubit, then Qiskit's `real_amplitudes` with linear entanglement, and
measures Z on each qubit.
"""

import time
from collections.abc import Callable

import numpy as np
import torch

type LayerFactory = Callable[[dict], torch.nn.Module]

BATCH_SIZE = 32
LEARNING_RATE = 0.02
MIN_TIMING_SECONDS = 2


def train_model(job: dict, layer: torch.nn.Module, step_count: int) -> tuple[np.ndarray, float]:
    """Return the loss at each of `step_count` Adam steps, and the CPU seconds of a step."""
    X = torch.tensor(job["X"], dtype=torch.float32)
    y = torch.tensor(job["y"], dtype=torch.int64)
    qubit_count = job["qubit_count"]
    encoder = torch.nn.Linear(X.shape[1], qubit_count)
    decoder = torch.nn.Linear(qubit_count, int(y.max()) + 1)
    model = torch.nn.Sequential(encoder, torch.nn.Tanh(), layer, decoder)
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.from_numpy(rng.uniform(-0.5, 0.5, parameter.shape)))
    batch_indices = torch.from_numpy(rng.integers(len(X), size=(step_count, BATCH_SIZE)))
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    losses = []
    start = time.process_time()
    for indices in batch_indices:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(X[indices]), y[indices])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses), (time.process_time() - start) / step_count


def measure_training(job: dict, create_layer: LayerFactory) -> dict:
    """Return the job's ``losses``, and the best CPU ``seconds`` of a step on one thread, after one warm-up step."""
    torch.set_num_threads(1)
    layer = create_layer(job)
    train_model(job, layer, 1)
    times: list[float] = []
    while sum(times) * job["step_count"] < MIN_TIMING_SECONDS:
        losses, seconds = train_model(job, layer, job["step_count"])
        times.append(seconds)
    return {"losses": losses, "seconds": min(times)}
