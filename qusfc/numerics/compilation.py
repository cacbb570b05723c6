"""Extensions of numba's compiler that optimise each function once, and load a cached kernel without the compiler.

By default numba optimises every function twice and generates its machine code, and then repeats that work in each
caller. `tests/numerics/test_compilation.py` checks the private numba methods that these classes override.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import compiler
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys


class _HelperLibrary(JITCodeLibrary):
    """Holds unoptimised LLVM IR for kernels to link, and generates no machine code."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Do nothing: the kernel that inlines the helper optimises it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    """Optimises a kernel together with its helpers, but neither its Python wrapper nor the kernels that it calls."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._called_kernels: list[_KernelLibrary] = []
        self.enable_object_caching()

    def add_ir_module(self, module: ir.Module) -> None:
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        if isinstance(library, _KernelLibrary):
            self._called_kernels.append(library)
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Level 0 only inlines. Reference counting must then be pruned, or it would prevent vectorisation.
        pass_builder = self.codegen._pass_builder(opt=0, loop_vectorize=False, slp_vectorize=False)
        passes = pass_builder.getModulePassManager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_refprune_pass()
        passes.run(self._final_module, pass_builder)

        passes, pass_builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, pass_builder)
        for library in dict.fromkeys(self._called_kernels):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)


class KernelCompiler(compiler.Compiler):
    """numba's default pipeline, with a `_KernelLibrary` as its output."""

    def compile_extra(self, function: Callable[..., object]) -> compiler.CompileResult:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        # The compiler allocates millions of objects, and each full collection would traverse every imported library.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class KernelCache(FunctionCache):
    """numba's disk cache, without the import of every implementation and of SciPy that only compilation needs."""

    def load_overload(self, signature: object, target_context: BaseContext) -> compiler.CompileResult | None:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


@cache
def compile_helper(function: Callable[..., object], argument_types: tuple[types.Type, ...]) -> Any:
    """Return numba's `CompileResult` for `function`. It holds only LLVM IR, which is inlined into each caller."""
    flags: Any = compiler.Flags()
    flags.error_model = "numpy"
    flags.forceinline = True
    flags.nrt = True
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = True
    context = cpu_target.target_context
    library = _HelperLibrary(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, argument_types, None, flags, locals={}, library=library
    )
