import pytest
from hypothesis import HealthCheck, settings

from micrograd.compiler import native

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(params=["host", "2 lanes, no FMA", "8 lanes"])
def each_target(request, monkeypatch):
    """Compile for this processor, for the plainest of its family, and for the widest vectors."""
    target = native.host()
    if request.param == "8 lanes":
        target = target._replace(width=8, registers=32)
    elif request.param != "host":
        target = native.Target("generic", "", 2, 16)
    monkeypatch.setattr(native, "host", lambda: target)
