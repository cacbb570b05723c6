"""A bounded cache of compiled circuits."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Self

MAX_ENTRIES = 64


class CompilationCache[Value]:
    """A thread-safe LRU cache. A copy or an unpickled instance is empty."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = Lock()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def get_or_compile(self, key: Hashable, compile_value: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `compile_value` on a cache miss."""
        with self._lock:
            if key not in self._values:
                self._values[key] = compile_value()
                if len(self._values) > MAX_ENTRIES:
                    self._values.popitem(last=False)
            self._values.move_to_end(key)
            return self._values[key]
