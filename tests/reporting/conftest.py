import pytest

from shrinkwood.reporting import classical, decisions, models, scores


@pytest.fixture
def without_figures(monkeypatch):
    for module in (classical, decisions, models, scores):
        monkeypatch.setattr(module, "pictured", lambda *arguments, **options: [])
