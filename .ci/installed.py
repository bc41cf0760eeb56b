"""Checks an installed jaxtrip from outside the checkout: installed.py base|serve"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("jaxtrip")


def run(*arguments, check=True):
    return subprocess.run([PROGRAM, *arguments], check=check, capture_output=True, text=True)


def base():
    assert "[user]" in run("hotels", "rules").stdout
    for command, extra in ((["serve"], "serve"), (["report", "--workdir=w"], "report")):
        assert f'pip install ".[{extra}]"' in run(*command, check=False).stderr


def serve():
    run("--fold=3", "--cell=gru", "--epochs=1", "--workdir=run")
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    command = [PROGRAM, "serve", "--workdir=run", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "serving on" in line).split()[-1]
            assert b"start.js" in fetch(address).read()
            assert b"v1/next" in fetch(f"{address}/page/trips/suggestions.js").read()
            body, headers = b'{"stays": [{"city_id": 1}]}', {"Content-Type": "application/json"}
            reply = json.load(fetch(urllib.request.Request(f"{address}/v1/next", body, headers)))
            assert len(reply["recommendations"]) == 4
        finally:
            server.terminate()


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/compiled"
    {"base": base, "serve": serve}[sys.argv[1]]()
    print(f"{sys.argv[1]}: works on Python {sys.version.split()[0]}")
