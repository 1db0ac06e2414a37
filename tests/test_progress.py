import io
import sys

import pytest

import bayesmix as bm


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(("stream", "drawn"), [(io.StringIO, False), (Terminal, True), (Notebook, True)])
def test_a_bar_is_drawn_only_for_a_person(selection, monkeypatch, stream, drawn):
    monkeypatch.setattr(sys, "stderr", stderr := stream())
    bm.residuals(selection.best, replicates=2)
    assert ("Bootstrap" in stderr.getvalue()) == drawn
