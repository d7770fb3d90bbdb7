"""Turns LLVM IR into code for this processor."""

import ctypes
import threading
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

_lock = threading.Lock()  # LLVM's global context is not thread-safe


@cache
def host() -> tuple[str, str]:
    """The processor's name and features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def register_lanes() -> int:
    """How many doubles a vector register holds. LLVM splits wider vectors on any processor."""
    features = host()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


@lru_cache(maxsize=32)
def compile_function(source: str, name: str, arguments: int, processor: tuple[str, str]) -> Any:
    """The function, callable with addresses and integers. It releases the GIL."""
    with _lock:
        machine = llvm.Target.from_default_triple().create_target_machine(*processor, opt=2, jit=True)
        module = llvm.parse_assembly(source)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # The code is written the way it should run, so the usual passes would cost time and gain nothing.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        function: Any = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(
            engine.get_function_address(name)
        )
    function.engine = engine  # owns the machine code
    return function
