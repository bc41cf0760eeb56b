import ast
import subprocess
import sys
from pathlib import Path

import jaxtrip

LAYERS = ["core", "data", "trips", "cli", "main"]


def test_imports_run_one_way():
    package = Path(jaxtrip.__file__).parent
    for level, layer in enumerate(LAYERS[:-1]):
        for file in (package / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                module = getattr(node, "module", None) or ""
                assert not module.startswith(
                    tuple(f"jaxtrip.{up}" for up in LAYERS[level + 1 :])
                ), file
                assert module != "absl" or layer == "cli", file


def test_importing_defines_no_flags_and_starts_no_device():
    script = """
import sys, jaxtrip, jaxtrip.main
assert "jax" not in sys.modules and "pandas" not in sys.modules
jaxtrip.train, jaxtrip.Recommender
from absl import flags
import jax
assert not {"cell", "fold", "data", "workdir"} & set(flags.FLAGS)
jax.config.update("jax_num_cpu_devices", 3)  # Raises once a device has started.
assert jax.device_count() == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
