"""Compiles both networks for a Coral, and refuses a result that leaves work to the CPU."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from appliance.accelerators import coral, cpu
from appliance.errors import AcceleratorError
from appliance.inference import model
from appliance.inference.model import NETWORKS, Network

COMPILER = "edgetpu_compiler"
ON_THE_TPU = "edgetpu-custom-op"


def compile_models(folder: Path) -> list[Path]:
    """Co-compiled, they share the parameter cache. Apart, each would evict the other's weights."""
    if shutil.which(COMPILER) is None:
        raise AcceleratorError(f"{COMPILER} is not installed; see {coral.GUIDE}")
    with tempfile.TemporaryDirectory() as scratch:
        # The first has first claim on the cache, and the TSM runs more often.
        sources = [str(model.file_of(network, ".tflite")) for network in NETWORKS]
        command = [COMPILER, "--show_operations", "--out_dir", scratch, *sources]
        compiled = {network: Path(scratch, f"{network}_edgetpu.tflite") for network in NETWORKS}
        has_failed = subprocess.run(command, check=False).returncode
        if has_failed or not all(path.is_file() for path in compiled.values()):
            raise AcceleratorError(f"{COMPILER} failed")
        for network, path in compiled.items():
            _require_whole_graph(network, path)
        folder.mkdir(parents=True, exist_ok=True)
        return [
            Path(shutil.copy(path, folder / coral.compiled_name(network)))
            for network, path in compiled.items()
        ]


def _require_whole_graph(network: Network, compiled: Path) -> None:
    """The compiler cuts the graph at the first operator it cannot map, and still succeeds."""
    interpreter = cpu.runtime().Interpreter(model_path=str(compiled))
    operators = [operator["op_name"] for operator in interpreter._get_ops_details()]
    if operators != [ON_THE_TPU]:
        left = sorted(set(operators) - {ON_THE_TPU})
        raise AcceleratorError(f"{network} did not map whole; left to the CPU: {', '.join(left)}")
    tensors = interpreter.get_input_details() + interpreter.get_output_details()
    states = model.describe(network).states
    names = {model.CROP, *model.OUTPUTS[network], *states, *states.values()}
    lost = names - {tensor["name"] for tensor in tensors}
    if lost:
        raise AcceleratorError(
            f"the compiler renamed tensors of {network}: {', '.join(sorted(lost))}"
        )


if __name__ == "__main__":
    try:
        results = compile_models(Path(sys.argv[1] if sys.argv[1:] else "."))
    except (AcceleratorError, OSError) as error:
        sys.exit(str(error))
    files = " and ".join(map(str, results))
    print(f"Copy {files} into /var/lib/appliance/.device/ on the device, and restart the service.")
