"""The messages between a benchmark and a peer process, and the timing loop of both. It must run on Python 3.13."""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

type CompiledJob = Callable[[], Sequence[ArrayLike]]

MIN_REPEAT_COUNT = 2
MIN_TIMING_SECONDS = 0.5
OUT_OF_MEMORY_STATUS = 3


def write_message(path: Path, message: Mapping[str, object]) -> None:
    """Write `message` as JSON. It may contain real and complex arrays."""
    path.write_text(json.dumps(message, default=_encode_array))


def read_message(path: Path) -> dict:
    return json.loads(path.read_text(), object_hook=_decode_array)


def _encode_array(array: np.ndarray) -> dict[str, list]:
    if np.iscomplexobj(array):
        return {"$real": array.real.tolist(), "$imaginary": array.imag.tolist()}
    return {"$real": array.tolist()}


def _decode_array(record: dict) -> dict | np.ndarray:
    if "$imaginary" in record:
        return np.array(record["$real"]) + 1j * np.array(record["$imaginary"])
    if "$real" in record:
        return np.array(record["$real"])
    return record


def measure_warm_time(function: Callable[[], object], min_repeat_count: int = MIN_REPEAT_COUNT) -> float:
    """Return the minimum seconds of `function`, which has been called before, over at least `MIN_TIMING_SECONDS`."""
    times = []
    deadline = time.perf_counter() + MIN_TIMING_SECONDS
    while len(times) < min_repeat_count or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def serve_job(compile_job: Callable[[dict], CompiledJob], min_repeat_count: int = MIN_REPEAT_COUNT) -> None:
    """Run the job in the file `sys.argv[1]`, and write its ``results`` and warm ``seconds`` to `sys.argv[2]`.

    `compile_job` is not timed. The function that it returns must block until its results are computed.
    """
    function = compile_job(read_message(Path(sys.argv[1])))
    try:
        results = [np.asarray(result) for result in function()]
    except RuntimeError as error:
        # XLA reports a failed allocation only in its message.
        if "Out of memory" not in str(error):
            raise
        sys.exit(OUT_OF_MEMORY_STATUS)
    seconds = measure_warm_time(function, min_repeat_count)
    write_message(Path(sys.argv[2]), {"results": results, "seconds": seconds})
