"""The real components that tests may ask for. `scripts/test --live` starts them all."""

import os
import shutil
import signal

import pytest
from loopback import closed_port_url
from scripting import Driver

NO_MODEL = "NO LIVE MODEL WAS TESTED"

# No test may reach the developer's own Ollama by leaving out a host.
os.environ["OLLAMA_HOST"] = closed_port_url()
# A job in the background starts with Ctrl-C ignored, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _setting(variable, what):
    value = os.environ.get(variable)
    if not value:
        pytest.skip(f"needs {what}: run scripts/test --live, or set {variable}")
    return value


def _model_server(variable, what):
    if refusal := os.environ.get("TOOLSTATE_TEST_MODEL_REFUSED"):
        pytest.skip(f"{NO_MODEL}: {refusal}")
    return _setting(variable, what)


@pytest.fixture(scope="session")
def ollama_host():
    return _model_server("TOOLSTATE_TEST_OLLAMA", "an Ollama server")


@pytest.fixture(scope="session")
def llama_cpp_url():
    return _model_server("TOOLSTATE_TEST_LLAMA_CPP", "a llama.cpp server")


@pytest.fixture(scope="session")
def strict_llama_cpp_url():
    return _model_server("TOOLSTATE_TEST_LLAMA_CPP_STRICT", "llama.cpp with Mistral's template")


@pytest.fixture(scope="session")
def ollama_model(ollama_host):
    return _setting("TOOLSTATE_TEST_MODEL", "the name of a model on that server")


@pytest.fixture(scope="session")
def postgres_url():
    return _setting("TOOLSTATE_TEST_POSTGRES", "a PostgreSQL server")


@pytest.fixture(scope="session")
def temporal_address():
    return _setting("TOOLSTATE_TEST_TEMPORAL", "a Temporal server")


@pytest.fixture(scope="session")
def chromium():
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    return _setting("TOOLSTATE_TEST_CHROMIUM", "Chromium on PATH")


@pytest.fixture(params=["run", "arun", "stream", "astream"])
def driver(request, tmp_path):
    return Driver(request.param, tmp_path)


def _forbid_skip(report):
    """CI starts every component, so a skip there means that something went untested."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if NO_MODEL not in reason:
            report.outcome, report.longrepr = "failed", f"CI allows no skipped test. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
