import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import bayesmix as bm

bm.keep_compiled_code()  # the test processes and the programs that they start then compile each kernel once
os.environ["MPLBACKEND"] = "agg"
os.environ["SCIPY_ARRAY_API"] = "1"  # or one of scikit-learn's checks skips itself
settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("BAYESMIX_REFERENCE"):
        pytest.skip("BAYESMIX_REFERENCE does not name the folder of reference files")
    return Path(os.environ["BAYESMIX_REFERENCE"])


@pytest.fixture(scope="session")
def make():
    """Generated tables. Most have the same columns, so that they share compiled kernels."""

    def generate(seed=0, **settings):
        usual = {"n": 300, "k": 3, "n_normal": 2, "n_categorical": 2, "separation": "well"}
        return bm.study.generate(np.random.default_rng(seed), **(usual | settings))

    return generate


@pytest.fixture
def table(make):
    return make()


@pytest.fixture(scope="session")
def selection(make):
    return bm.select(make(), range(1, 5))


@pytest.fixture(scope="session")
def check(selection):
    return bm.cross_check(selection, progress=False)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr[-1]}"
    return report
