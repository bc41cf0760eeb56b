import ast
import subprocess
import sys
from pathlib import Path

import jaxtrip

LAYERS = [["core"], ["data"], ["trips", "hotels"], ["serving", "reporting"], ["cli"], ["main"]]


def test_imports_run_one_way():
    package = Path(jaxtrip.__file__).parent
    level_of = {name: level for level, names in enumerate(LAYERS) for name in names}
    for file in package.glob("*/**/*.py"):
        layer = file.relative_to(package).parts[0]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            top, _, rest = (getattr(node, "module", None) or "").partition(".")
            if top == "jaxtrip" and rest and (other := rest.split(".")[0]) != layer:
                assert level_of[other] < level_of[layer], file
            assert top != "absl" or layer == "cli", file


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
