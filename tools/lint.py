"""Every linter, on every source file. `./run lint` builds first and then calls this."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
# A file may include headers of its own level and of those before it.
LEVELS = [
    ["backends"],
    ["autograd"],
    ["layers"],
    ["framework"],
    ["framework/cli"],
    ["examples", "tests", "benchmarks"],
]
# What a release shipped stays as it was.
RELEASED = ROOT / "tests/compatibility"
CPU = ROOT / "backends/cpu"
SYMBOL_OPS = ROOT / "layers/keras_ops/symbol_ops.cpp"
# The kernels are the same source for every instruction set, so one set is enough to lint.
TIDY_FLAGS = ["-DHWY_COMPILE_ONLY_STATIC", "-Wno-unknown-warning-option", "-Wno-shadow"]
# These are built, and so checked, only where their toolkit is.
OPTIONAL = [ROOT / "backends/cuda", ROOT / "backends/mpi", ROOT / "examples/opencv_frames.cpp"]


def sources(*suffixes: str) -> list[Path]:
    folders = {folder.split("/")[0] for level in LEVELS for folder in level} | {"tools", "python"}
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)
    return sorted(path for path in paths if not path.is_relative_to(RELEASED))


def level_of(path: Path) -> int:
    return max(n for n, level in enumerate(LEVELS) for folder in level if path.is_relative_to(ROOT / folder))


def include_faults() -> list[str]:
    files = sources(".cpp", ".hpp", ".inc")
    public = {
        path.as_posix().split("/include/")[-1]: path for path in files if "include" in path.relative_to(ROOT).parts
    }
    faults = []
    for path in files:
        for name in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE):
            target = public.get(name, ROOT / name)
            if target.is_file() and level_of(target) > level_of(path):
                faults.append(f"{path.relative_to(ROOT)} includes {name}, which is in a later layer")
            elif target.is_file() and name not in public and path in public.values():
                faults.append(f"{path.relative_to(ROOT)} is public, but includes the private {name}")
            elif target.is_relative_to(CPU) and not path.is_relative_to(CPU) and level_of(path) < len(LEVELS) - 1:
                faults.append(f"{path.relative_to(ROOT)} includes {name}, which only the cpu backend may know")
    return faults


@dataclass
class Unit:
    """Sources that clang-tidy reads as one file. Most of its time goes to headers, which it then reads only once."""

    flags: list[str]
    files: list[Path] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)

    def fingerprint(self, settings: bytes) -> str:
        """Changes with the flags, the linter's settings, and any file that a source includes."""
        listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps", *self.objects], text=True)
        included = {(BUILD / line.strip()).resolve() for line in set(listing.splitlines()) if line.startswith(" ")}
        digest = hashlib.sha256(settings + " ".join(self.flags).replace(str(ROOT), "").encode())
        for path in self.files + sorted(included):
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def tidy(self) -> subprocess.CompletedProcess[str]:
        *others, last = self.files
        with tempfile.NamedTemporaryFile("w", suffix=".hpp") as joined:
            joined.writelines(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in others)
            joined.flush()
            command = ["clang-tidy", "--quiet", str(last), "--", *self.flags, *TIDY_FLAGS, "-include", joined.name]
            return subprocess.run(command, capture_output=True, text=True, cwd=BUILD)


def members_of(path: Path) -> list[Path]:
    """The sources that CMake has joined in a unity file, or else the file itself."""
    if path.parent.name != "Unity":
        return [path]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)]


def compiled_units() -> list[Unit]:
    """One for each CMake target, the largest first. A source that cannot share a unit stays alone."""
    units: dict[str, Unit] = {}
    seen = set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        paths = [path for path in members_of(Path(entry["file"]).resolve()) if path.suffix == ".cpp"]
        paths = [path for path in paths if path not in seen]
        if not paths:
            continue
        seen.update(paths)
        words = shlex.split(entry["command"])
        output = words[words.index("-o") + 1]
        is_alone = paths[0] == SYMBOL_OPS or "foreach_target.h" in paths[0].read_text()
        key = output if is_alone else output.split(".dir/")[0]
        unit = units.setdefault(key, Unit(words[1 : words.index("-o")]))
        unit.files += paths
        unit.objects.append(output)
    return sorted(units.values(), key=lambda unit: -len(unit.files))


def tidy_faults() -> list[str]:
    units = compiled_units()
    unbuilt = set(sources(".cpp")) - {path for unit in units for path in unit.files}
    settings = (ROOT / ".clang-tidy").read_bytes() + subprocess.check_output(["clang-tidy", "--version"])
    settings += " ".join(TIDY_FLAGS).encode()
    passed = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tarn-clang-tidy"
    passed.mkdir(parents=True, exist_ok=True)

    def check(unit: Unit) -> str:
        stamp = passed / unit.fingerprint(settings)
        if stamp.exists():
            return ""
        run = unit.tidy()
        if run.returncode != 0:
            print(run.stdout or run.stderr, flush=True)
            return f"clang-tidy objects to the sources built with {unit.files[-1].relative_to(ROOT)}"
        stamp.touch()
        return ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [fault for fault in pool.map(check, units) if fault]
    strays = [path for path in sorted(unbuilt) if not any(map(path.is_relative_to, OPTIONAL))]
    return faults + [f"{path.relative_to(ROOT)} is in no CMake target" for path in strays]


def command_faults(*words: str | Path) -> list[str]:
    return [] if subprocess.run(words, cwd=ROOT).returncode == 0 else [f"{' '.join(map(str, words[:3]))} failed"]


def main() -> int:
    scripts = sources(".py")
    typed = [path for path in scripts if not path.is_relative_to(ROOT / "tests")]
    faults = include_faults()
    faults += command_faults("clang-format", "--dry-run", "--Werror", *sources(".cpp", ".hpp", ".inc", ".c", ".h"))
    faults += command_faults(sys.executable, "-m", "ruff", "check", "--quiet", "--no-cache", *scripts)
    faults += command_faults(sys.executable, "-m", "ruff", "format", "--check", "--quiet", "--no-cache", *scripts)
    faults += command_faults(sys.executable, "-m", "mypy", "--no-error-summary", *typed)
    faults += tidy_faults()
    print("\n".join(faults) or "lint: no faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
