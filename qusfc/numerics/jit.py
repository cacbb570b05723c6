"""The decorators that compile numba kernels and their inlined helpers."""

import hashlib
import importlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from llvmlite import ir
from numba import njit, typeof, types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from qusfc.numerics.compilation import KernelCache, KernelCompiler, compile_helper
from qusfc.numerics.intrinsics import Arguments


def jit_inlined[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels call `function`, and inline it into them. From Python it runs uncompiled."""

    class HelperTemplate(AbstractTemplate):
        key = function

        def generic(self, argument_types: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Signature:
            python_signature = inspect.signature(function)
            bound = python_signature.bind(*argument_types, **keywords)
            all_types = tuple(
                bound.arguments[name] if name in bound.arguments else typeof(parameter.default)
                for name, parameter in python_signature.parameters.items()
            )
            return compile_helper(function, all_types).signature.replace(pysig=python_signature)

    def emit_call(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        helper = compile_helper(function, signature.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, arguments)

    infer_global(function, types.Function(HelperTemplate))
    lower_builtin(function, types.VarArg(types.Any))(emit_call)
    return function


def jit_cached[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk."""
    # numba keys its cache by the function's name, and invalidates it only when the function's own file changes. Without
    # this suffix, an upgrade would leave it running stale code from the modules that the function imports.
    function.__qualname__ += "_" + _hash_module_sources(function.__module__)
    # No fast-math: a row must give the same bits in a SIMD lane as in a loop's scalar remainder, or results would
    # depend on how a batch is partitioned. Releasing the GIL lets threads run chunks concurrently.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel: Any = njit(function, pipeline_class=KernelCompiler, **options)
    # Without a writable cache directory, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        kernel._cache = KernelCache(function)
    return cast(Function, kernel)


@cache
def _hash_module_sources(module_name: str) -> str:
    """Return a hash of the source of a module and of its transitive ``from`` imports within its top-level package."""
    package_name = module_name.partition(".")[0]
    import_pattern = re.compile(rf"^from ({package_name}\S*) import", re.MULTILINE)
    sources: dict[str, str] = {}
    pending_names = {module_name}
    while pending_names:
        name = pending_names.pop()
        sources[name] = inspect.getsource(importlib.import_module(name))
        pending_names |= set(import_pattern.findall(sources[name])) - sources.keys()
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()[:8]
