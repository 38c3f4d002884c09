"""What toolstate and its peers cost the client, against a server that answers at once.

    python benchmarks/overhead/run.py

Prints Markdown tables, and its progress on standard error. Each figure is taken in a fresh process.
CPU is that of all the client's threads for a warm run, with its start and its final answer, divided
by its calls. Those who save do so under TMPDIR, which should be on a disk. Needs Linux or macOS.
"""

import argparse
import json
import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from contestants import CONTESTANTS
from tables import Over, report
from worker import MEASURES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OWN_ENVIRONMENT = ROOT / ".venv-overhead"
STARTS = 3  # fresh processes for the measure `start`
HUNG_SECONDS = 600

# A key, a proxy or a tracing switch in the user's shell would be measured too, or send data away.
CLEAN = {
    name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ
}


class Failed(Exception):
    pass


def read_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--env",
        type=Path,
        help="a virtual environment that already has toolstate and the peers "
        f"(default: install them in {OWN_ENVIRONMENT.name})",
    )
    for flag, names in (("--contestants", list(CONTESTANTS)), ("--measures", list(MEASURES))):
        about = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar="NAME", help=about
        )
    parser.add_argument(
        "--seconds",
        type=float,
        default=1.5,
        help="repeat a run for this long, and take the median (default: %(default)s)",
    )
    parser.add_argument(
        "--cpu-limit",
        type=float,
        default=25,
        metavar="SECONDS",
        help="stop a run of 1,000 rounds after this much CPU, and report a lower bound; "
        "0 for no limit (default: %(default)s)",
    )
    options = parser.parse_args()
    if not options.seconds >= 0:
        parser.error("--seconds must be 0 or more")
    if options.cpu_limit and not options.cpu_limit >= 2 * options.seconds:
        parser.error("--cpu-limit must be 0, or at least twice --seconds")
    if options.env and not (options.env / "bin/python").exists():
        parser.error(f"--env takes a virtual environment, and {options.env} has no bin/python")
    return options


def install():
    requirements, stamp = HERE / "requirements.txt", OWN_ENVIRONMENT / "stamp"
    wanted = f"{ROOT}\n{requirements.read_text()}{(ROOT / 'pyproject.toml').read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        say(f"Installing toolstate and its peers in {OWN_ENVIRONMENT}")
        pip = [OWN_ENVIRONMENT / "bin/python", "-m", "pip", "--disable-pip-version-check"]
        for command in (
            [sys.executable, "-m", "venv", "--clear", OWN_ENVIRONMENT],
            [*pip, "install", "--quiet", "--requirement", requirements, "--editable", ROOT],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                sys.exit("The install failed: see the messages above.")
        stamp.write_text(wanted)
    return OWN_ENVIRONMENT


def describe(python, names):
    packages = dict.fromkeys(CONTESTANTS[name].package for name in names)
    code = (
        "import importlib.metadata as m, platform, sys;"
        "print('Python', platform.python_version(), end='');"
        "[print(',', name, m.version(name), end='') for name in sys.argv[1:]]"
    )
    done = subprocess.run([python, "-c", code, *packages], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr.splitlines()[-1]}\nInstall it, or leave out --env.")
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores. {done.stdout}."


@contextmanager
def serving(python):
    with subprocess.Popen(
        [python, HERE / "server.py"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def take(python, name, measure, url, options):
    with tempfile.TemporaryDirectory() as folder:
        limits = map(str, (options.seconds, options.cpu_limit))
        command = [python, HERE / "worker.py", name, measure, url, folder, *limits]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, env=CLEAN, timeout=HUNG_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Failed(f"no result within {HUNG_SECONDS} s") from None
    if done.returncode == -signal.SIGPROF:
        return {measure: Over(options.cpu_limit)}  # seconds for 1,000 rounds are ms for one
    if done.returncode:
        raise Failed(done.stderr.strip()[-2000:] or f"exit status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def figures(python, name, measure, url, options):
    if measure != "start":
        return take(python, name, measure, url, options)
    samples = [take(python, name, measure, url, options) for _ in range(STARTS)]
    return {key: statistics.median(each[key] for each in samples) for key in samples[0]}


def say(text):
    print(text, file=sys.stderr, flush=True)


def main():
    options = read_options()
    python = (options.env or install()).absolute() / "bin/python"
    heading, began, failed = describe(python, options.contestants), time.monotonic(), []
    results = {name: {} for name in options.contestants}
    with serving(python) as url:
        # Figures that are compared are taken close in time, as a machine's speed drifts.
        for measure in options.measures:
            for name in results:
                if CONTESTANTS[name].saves and measure in ("start", "slow"):
                    continue
                say(f"{time.monotonic() - began:4.0f} s  {measure}: {name}")
                try:
                    results[name] |= figures(python, name, measure, url, options)
                except Failed as error:
                    say(str(error))
                    failed.append(f"{measure} of {name}")
    print(f"{heading}\n\n{report(results)}")
    say(f"Took {time.monotonic() - began:.0f} s.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
