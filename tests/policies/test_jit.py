import re
import subprocess
import sys
from pathlib import Path

import pytest

from moo.studies.power.kernel import loop
from moo.studies.power.prepare import _prepare_a_day
from policies.jit.loader import cache_file, sources

ROOT = Path(__file__).parents[2]
KERNEL = """
from tiny.steps import scaled

def kernel(values):
    values[0] = scaled(values[0])
"""
STEPS = """
from policies.jit import step
from tiny.constants import FACTOR

@step
def scaled(value):
    return FACTOR * value
"""
RUN = """
import numpy as np
from policies.jit.loader import load_kernel
from tiny.kernel import kernel

values = np.ones(1)
{}
load_kernel(kernel, values, print)(values)
print(values[0])
"""
BESIDE = """
import os
import numpy as np
from policies.jit.loader import compile_beside, load_kernel
from tiny.kernel import kernel

def load():
    load_kernel(kernel, np.ones(1))

def compile_and_wait():
    compile_beside(kernel, load)
    os.wait()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a kernel that multiplies 1 by a factor, in a new process. Gives what was said, and the product."""
    package = tmp_path / "tiny"
    package.mkdir()
    (package / "kernel.py").write_text(KERNEL)
    (package / "steps.py").write_text(STEPS)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(factor=2, before=""):
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        *said, product = subprocess.check_output(
            [sys.executable, "-c", RUN.format(before)], cwd=tmp_path, text=True
        ).splitlines()
        assert float(product) == factor
        return " ".join(said)

    return run


def test_a_kernel_is_compiled_again_only_when_something_that_it_imports_or_its_argument_changes(run):
    said = [run(2), run(2), run(30), run(30, "values = values.astype(int)")]
    assert ["Compiling" in each for each in said] == [True, False, True, True]


def test_a_damaged_kernel_is_compiled_again_and_mended(run, tmp_path):
    run()
    (path,) = (tmp_path / "cache").glob("*.kernel")
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:]):
        path.write_bytes(damaged)
        assert "Compiling" in run()
    assert run() == ""


def test_a_cache_with_no_room_is_named_and_the_run_goes_on(run, tmp_path):
    small_files = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert f"{tmp_path / 'cache'} cannot keep the simulator: File too large" in run(before=small_files)
    assert not list((tmp_path / "cache").glob("*.kernel"))
    assert "Compiling" in run()


def test_a_cache_that_cannot_be_written_is_still_read(run):
    # No permission binds root, so the folder is made to look read-only.
    read_only = "import os; os.access = lambda *_: False"
    assert "No cache folder can be written" in run(before=read_only)
    assert "This happens once" in run()
    assert run(before=read_only) == ""


def test_a_kernel_that_is_compiled_beside_the_run_is_only_loaded(run, tmp_path):
    (tmp_path / "tiny" / "beside.py").write_text(BESIDE)
    assert run(before="from tiny.beside import compile_and_wait; compile_and_wait()") == ""


def test_the_power_kernels_compile_from_a_day_of_the_example():
    _prepare_a_day()
    assert cache_file(loop.replay_logged).exists()


def test_the_power_kernels_sources_are_its_steps_and_rules_and_not_the_harness():
    found = sources(loop.replay_logged).keys()
    assert {"moo.studies.power.kernel.nodes", "policies.power.demand", "policies.units", "policies.jit"} <= found
    assert [name for name in found if not name.startswith(("policies", "moo.studies.power.kernel"))] == []


def test_only_one_package_uses_the_compilers_internals():
    internal = re.compile(r"llvmlite|numba\.(core|extending|np)\b")
    paths = [path for part in ("moo", "policies") for path in (ROOT / part).rglob("*.py")]
    assert {path.parent for path in paths if internal.search(path.read_text("utf-8"))} == {ROOT / "policies" / "jit"}
