"""Every public name explains itself, its example runs, and docs/api.md is current."""

import doctest
import inspect
from pathlib import Path

import pytest

from docs import make_api

PUBLIC = dict(make_api.public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_it_documents_its_arguments_its_result_and_an_example(name):
    target, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert text
    if not callable(target):  # A property.
        return
    assert ">>>" in text
    if inspect.isclass(target) and issubclass(target, Exception):
        return
    signature = inspect.signature(target)
    assert [p for p in signature.parameters if p != "self" and f"{p}:" not in text] == []
    if not inspect.isclass(target) and signature.return_annotation is not None:
        assert "Returns:" in text


def test_every_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(make_api.SETUP, names)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for name, target in PUBLIC.items():
        runner.run(
            doctest.DocTestParser().get_doctest(inspect.getdoc(target), names, name, None, 0)
        )
    assert runner.failures == 0
    assert runner.tries > 50


def test_the_reference_is_made_from_the_current_docstrings():
    written = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert written == make_api.reference(), "run: python docs/make_api.py"
