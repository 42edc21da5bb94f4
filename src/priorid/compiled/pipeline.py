"""Numba's compiler, without the work that kernels do not need.

Numba makes machine code of every function, and again in each caller that it is linked into. Here a
kernel that only kernels call stays as LLVM's intermediate code. It is still optimised by itself
first, without which DWO's solver is a fifth slower.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes


class _Library(codegen.JITCodeLibrary):
    """Code that is optimised as a module, and not function by function before that."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_Library):
    """Code for linking into callers. The JIT gets only the variables that Numba will look up."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        environments = [str(each) for each in variables if "NumbaEnv" in each.name]
        empty = str(self._codegen._create_empty_module(self.name))
        self._final_module = llvm.parse_assembly("\n".join([empty, *environments]))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "priorid_lowering"

    def run_pass(self, state: Any) -> Any:
        is_callee = state.flags.no_cpython_wrapper and state.flags.no_cfunc_wrapper
        library = _CalleeLibrary if is_callee else _Library
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


class _LowerForSize(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(_Lowering):
    _name, lowering_class = "priorid_compact_lowering", _LowerForSize


class Compiler(compiler.CompilerBase):
    """The pipeline of every kernel and routine."""

    _lowering: Any = _Lowering

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (self._lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        """With the garbage collector paused: a compile makes millions of objects that it keeps."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


class CompactCompiler(Compiler):
    """LLVM optimises the function for size."""

    _lowering = _CompactLowering
