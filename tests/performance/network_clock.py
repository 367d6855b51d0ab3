"""Runs a module and keeps the CPU seconds of its networks' passes in a file.

`network_clock FILE MODULE [ARGUMENT...]`. Only the interpreter's own work counts, which is what an
accelerator would take away. Cutting crops and reading outputs do not.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np


def read_s(path: Path) -> float:
    return float(np.fromfile(path)[0])


def main(path: str, module: str, *arguments: str) -> None:
    from ai_edge_litert.interpreter import Interpreter

    total_s, invoke = memoryview(np.memmap(path, float, "w+", shape=1)), Interpreter.invoke

    def timed(interpreter: Interpreter) -> None:
        began_s = time.thread_time()
        invoke(interpreter)
        total_s[0] += time.thread_time() - began_s

    Interpreter.invoke = timed
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
