"""The decorator and type aliases for numba intrinsics, which emit LLVM IR directly."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core.base import BaseContext
from numba.core.typing import Signature

type Arguments = Sequence[ir.Value]
# What an intrinsic's typing function returns: its signature, and the function that emits its LLVM IR.
type Definition = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value | None]]

# Kernels call an intrinsic without its first argument, the typing context, which a type checker cannot follow.
intrinsic: Any = extending.intrinsic
