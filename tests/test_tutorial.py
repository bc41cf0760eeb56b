import contextlib
import json
import re
import shlex
import subprocess
from pathlib import Path

from jaxtrip.main import main
from tests.helpers import serving


def test_every_block_runs(tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "docs/tutorial.md").read_text().replace("\\\n", "")
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as servers:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, {})
                continue
            for program, *arguments in map(shlex.split, re.split(r"\n(?=\S)", block)):
                if arguments[0] == "serve":
                    address = servers.enter_context(serving(*arguments[1:]))
                elif program == "curl":
                    words = [word.replace("http://127.0.0.1:8000", address) for word in arguments]
                    reply = json.loads(subprocess.check_output([program, "--noproxy", "*", *words]))
                    words[-1] = json.dumps(json.loads(words[-1]) | {"last": False})
                    going_on = json.loads(
                        subprocess.check_output([program, "--noproxy", "*", *words])
                    )
                else:
                    assert (program, main(arguments)) == ("jaxtrip", 0)
    firsts = [answer["recommendations"][0]["id"] for answer in (reply, going_on)]
    assert firsts == ["Menton", "Avignon"]
    assert Path("next.csv").read_text().startswith("session_id,Town_1,")
    assert "Dijon" in Path("report.html").read_text()
