"""Trials per second of the classical one-bit machine: the native backend, vectorised NumPy and SciPy's DE."""

import sys
from functools import partial

import numpy as np
from scipy.optimize import differential_evolution
from timing import measure_best_times, measure_process, print_table

import qusfc

AGENTS = 10
DIFFERENTIAL_WEIGHT = 0.8
CROSSOVER_RATE = 0.9
THRESHOLD = 0.99


def compute_fitness(p0, p1, shots, rng):
    """Return the fidelity to the target 00, exact or estimated from `shots`."""
    zero_probability = p0 * p1 + (1 - p0) * (1 - p1)
    if shots:
        return np.sqrt(np.sqrt(rng.binomial(shots, p0) / shots * (rng.binomial(shots, zero_probability) / shots)))
    return np.sqrt(np.sqrt(p0 * zero_probability))


def run_numpy_chunk(trials, shots, rng):
    """Run the same algorithm on arrays, removing finished trials. Returns the converged trials' generation counts."""
    population = rng.random((2, trials, AGENTS))
    fitness = compute_fitness(*population, shots, rng)
    generation_counts = []
    for generation in range(101):
        is_active = (fitness < THRESHOLD).all(axis=1)
        generation_counts.append(np.full(is_active.size - is_active.sum(), generation))
        population = population.compress(is_active, axis=1)
        fitness = fitness[is_active]
        if not fitness.size:
            break
        # Three distinct donor indices for each agent.
        a, b, c = (rng.integers(AGENTS - k, size=fitness.shape, dtype=np.int16) for k in range(3))
        b += b >= a
        c += c >= np.minimum(a, b)
        c += c >= np.maximum(a, b)
        offsets = AGENTS * np.arange(len(fitness))[:, None]
        flat_population = population.reshape(2, -1)
        base, plus, minus = (flat_population.take(donor + offsets, axis=1) for donor in (a, b, c))
        mutant = 1 - np.abs(1 - np.abs(base + DIFFERENTIAL_WEIGHT * (plus - minus)))
        candidates = np.where(rng.random(mutant.shape, dtype=np.float32) < CROSSOVER_RATE, mutant, population)
        candidate_fitness = compute_fitness(*candidates, shots, rng)
        population = np.where(candidate_fitness > fitness, candidates, population)
        fitness = np.maximum(candidate_fitness, fitness)
    return np.concatenate(generation_counts)


def run_numpy(trials, shots, chunk_size):
    rng = np.random.default_rng(1)
    return np.concatenate([run_numpy_chunk(chunk_size, shots, rng) for _ in range(trials // chunk_size)]).mean()


def run_scipy(trials, shots):
    """Run SciPy with its closest settings. It forces one crossover and resamples at the bounds, so its n_c differs."""
    rng = np.random.default_rng(1)
    results = [
        differential_evolution(
            lambda points: -compute_fitness(*points, shots, rng),
            [(0, 1)] * 2,
            callback=lambda intermediate_result: -intermediate_result.fun >= THRESHOLD,
            strategy="rand1bin",
            popsize=AGENTS // 2,
            mutation=DIFFERENTIAL_WEIGHT,
            recombination=CROSSOVER_RATE,
            init="random",
            maxiter=100,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            seed=rng,
        )
        for _ in range(trials)
    ]
    return np.mean([result.nit for result in results])


def run_qusfc(trials, shots, workers):
    machine = qusfc.Machine.classical()
    result = qusfc.learn("00", machine, backend="native", shots=shots, trials=trials, seed=1, workers=workers)
    return result.mean_generations


def main():
    for shots, trials in ((None, 1_200_000), (100_000, 240_000)):
        # The first argument of each job is its trial count.
        jobs = {
            "qusfc, two threads": partial(run_qusfc, trials, shots, None),
            "qusfc, one thread": partial(run_qusfc, trials, shots, 1),
            "NumPy, chunks of 2,000": partial(run_numpy, trials // 12, shots, 2_000),
            "NumPy, chunks of 10,000": partial(run_numpy, trials // 12, shots, 10_000),
            "SciPy": partial(run_scipy, 100, shots),
        }
        times = measure_best_times(jobs, repeats=15)
        rates = {name: jobs[name].args[0] / seconds for name, seconds in times.items()}
        numpy_rate = max(rate for name, rate in rates.items() if name.startswith("NumPy"))
        print_table(
            [f"{shots:,} shots" if shots else "Exact", "Trials a second", "Against the best NumPy", "n_c"],
            [
                [name, f"{rate:,.0f}", f"{rate / numpy_rate:.3g}×", f"{jobs[name]():.2f}"]
                for name, rate in rates.items()
            ],
        )
    command = [sys.executable, "-m", "qusfc", "learn", "--backend", "native", "--trials", "1000000"]
    seconds, megabytes = measure_process(command)
    print(f"A million trials through the command: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
