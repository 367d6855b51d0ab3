"""Compiles the shipped model for a Coral, and refuses a result that leaves work to the CPU."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from appliance.accelerators import coral, cpu
from appliance.errors import AcceleratorError
from appliance.inference import model

COMPILER = "edgetpu_compiler"
ON_THE_TPU = "edgetpu-custom-op"


def compile_model(folder: Path) -> Path:
    if shutil.which(COMPILER) is None:
        raise AcceleratorError(f"{COMPILER} is not installed; see {coral.GUIDE}")
    with tempfile.TemporaryDirectory() as scratch:
        command = [COMPILER, "--show_operations", "--out_dir", scratch, str(model.TFLITE)]
        compiled = Path(scratch, f"{model.TFLITE.stem}_edgetpu.tflite")
        if subprocess.run(command, check=False).returncode or not compiled.is_file():
            raise AcceleratorError(f"{COMPILER} failed")
        _require_whole_graph(compiled)
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(compiled, folder / coral.compiled_name()))


def _require_whole_graph(compiled: Path) -> None:
    """The compiler cuts the graph at the first operator it cannot map, and still succeeds."""
    interpreter = cpu.runtime().Interpreter(model_path=str(compiled))
    operators = [operator["op_name"] for operator in interpreter._get_ops_details()]
    if operators != [ON_THE_TPU]:
        left = sorted(set(operators) - {ON_THE_TPU})
        raise AcceleratorError(f"the graph did not map whole; left to the CPU: {', '.join(left)}")
    tensors = interpreter.get_input_details() + interpreter.get_output_details()
    states = model.describe().states
    lost = {model.CROP, model.EMBEDDING, *states, *states.values()} - {t["name"] for t in tensors}
    if lost:
        raise AcceleratorError(f"the compiler renamed tensors: {', '.join(sorted(lost))}")


if __name__ == "__main__":
    try:
        result = compile_model(Path(sys.argv[1] if sys.argv[1:] else "."))
    except (AcceleratorError, OSError) as error:
        sys.exit(str(error))
    print(f"Copy {result} into /var/lib/appliance/.device/ on the device, and restart the service.")
