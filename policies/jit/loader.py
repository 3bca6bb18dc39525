"""Compiles a kernel once per version of its source, and keeps it in memory and in the user's cache folder."""

import ast
import atexit
import hashlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from policies.jit import OPTIONS

Kernel = Callable[[Any], None]

_loaded: dict[Kernel, CompileResult] = {}
_loading = threading.Lock()


def load_kernel(
    kernel: Kernel,
    example: Any,
    say: Callable[[str], None] = lambda _: None,
    takes_s: int = 15,
    name: str = "simulator",
) -> Kernel:
    """The compiled `kernel`. It checks no types: give it only arguments built exactly like the first `example`."""
    if kernel not in _loaded:
        with _loading:
            if kernel not in _loaded:
                _loaded[kernel] = _load(kernel, numba.typeof(example), say, takes_s, name)
    return _loaded[kernel].entry_point


def compile_beside(kernel: Kernel, loads_it: Callable[[], object]) -> None:
    """Has another process call `loads_it`, a module's function, unless `kernel` is in the cache or cannot get there."""
    path = cache_file(kernel)
    if kernel in _loaded or os.path.exists(path) or not _is_writable(path.parent):  # noqa: PTH110 (pathlib may raise)
        return
    code = f"import sys; sys.path = sys.argv[1:]; from {loads_it.__module__} import {loads_it.__name__} as f; f()"
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    atexit.register(subprocess.Popen([sys.executable, "-c", code, *sys.path], **quiet).kill)


def cache_file(kernel: Kernel) -> Path:
    """Its name follows all that the machine code depends on. numba's own cache sees only the kernel's own file."""
    built_with = sys.implementation.cache_tag, numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    version = hashlib.sha256(b"".join([repr(built_with).encode(), *sources(kernel).values()])).hexdigest()[:16]
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("ecofront")
    return Path(root) / f"{kernel.__module__}.{kernel.__name__}-{version}.kernel"


def _load(kernel: Kernel, argument: Any, say: Callable[[str], None], takes_s: int, name: str) -> CompileResult:
    path = cache_file(kernel)
    if compiled := _read(path, argument):
        return compiled
    writable = _is_writable(path.parent)
    kept = "This happens once." if writable else "No cache folder can be written; set NUMBA_CACHE_DIR."
    say(f"Compiling the {name}, which takes about {takes_s} s. {kept}")
    with _one_at_a_time(path):
        if compiled := _read(path, argument):
            return compiled
        compiled = numba.njit(nogil=True, **OPTIONS)(kernel).get_compile_result(numba.void(argument))
        try:
            if writable:
                _write(path, compiled)
        except OSError as error:
            # The part that was written has taken the last of the room.
            with suppress(OSError):
                path.unlink()
            say(f"{path.parent} cannot keep the {name}: {error.strerror}. Make room there, or set NUMBA_CACHE_DIR.")
    return compiled


def _write(path: Path, compiled: CompileResult) -> None:
    """The file starts with the digest of the rest, since damaged machine code would crash or give wrong numbers."""
    content = serialize.dumps((str(compiled.signature.args[0]), compiled._reduce()))
    path.write_bytes(hashlib.sha256(content).digest() + content)


def _read(path: Path, argument: Any) -> CompileResult | None:
    """The kernel in `path`, or None if it is absent, damaged or made for other types."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:32], stored[32:]
    if hashlib.sha256(content).digest() != digest:
        return None
    with global_compiler_lock:
        made_for, parts = pickle.loads(content)
        if made_for != str(argument):
            return None
        cpu_target.target_context.refresh()
        return CompileResult._rebuild(cpu_target.target_context, *parts)


def sources(kernel: Kernel) -> dict[str, bytes]:
    """The source of a kernel's module and of all that it imports from its own package or `policies`, by module."""
    packages = {kernel.__module__.partition(".")[0], "policies"}
    found: dict[str, bytes] = {}
    waiting = [kernel.__module__, __name__]
    while waiting:
        module = waiting.pop()
        if module not in found and module.partition(".")[0] in packages:
            found[module] = Path(str(sys.modules[module].__file__)).read_bytes()
            waiting += _imported(found[module])
    return found


def _imported(source: bytes) -> Iterator[str]:
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                submodule = f"{statement.module}.{alias.name}"
                yield submodule if submodule in sys.modules else str(statement.module)


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK)


@contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    """Waits for other processes, so that one member of a sweep compiles and the others load its work."""
    with ExitStack() as held:
        # Where there are no locks, each compiles for itself.
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.flock(held.enter_context(path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        yield
