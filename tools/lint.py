"""Every linter, on every source file. `./run lint` builds first and then calls this."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
# A file may include headers of its own level and of those before it.
LEVELS = [
    ["backends"],
    ["autograd"],
    ["layers"],
    ["framework"],
    ["framework/io"],
    ["framework/cli"],
    ["examples", "tests", "benchmarks"],
]
# The kernels are the same source for every instruction set, so one set is enough to lint.
TIDY = ["clang-tidy", "-p", str(BUILD), "--quiet", "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"]
TIDY += ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-shadow"]


def sources(*suffixes: str) -> list[Path]:
    folders = {folder.split("/")[0] for level in LEVELS for folder in level} | {"tools", "python"}
    return sorted(path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)


def level_of(path: Path) -> int:
    return max(n for n, level in enumerate(LEVELS) for folder in level if path.is_relative_to(ROOT / folder))


def include_faults() -> list[str]:
    files = sources(".cpp", ".hpp", ".inc")
    public = {path.as_posix().split("/include/")[-1]: path for path in files if "include" in path.relative_to(ROOT).parts}
    faults = []
    for path in files:
        for name in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE):
            target = public.get(name, ROOT / name)
            if target.is_file() and level_of(target) > level_of(path):
                faults.append(f"{path.relative_to(ROOT)} includes {name}, which is in a later layer")
            elif target.is_file() and name not in public and path in public.values():
                faults.append(f"{path.relative_to(ROOT)} is public, but includes the private {name}")
    return faults


def fingerprint(entry: dict[str, str], settings: bytes) -> str:
    """Changes with the flags, the linter's settings, and any file that the source includes."""
    output = entry["command"].split(" -o ")[1].split()[0]
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps", output], text=True)
    digest = hashlib.sha256(settings + entry["command"].replace(str(ROOT), "").encode())
    for name in [entry["file"], *listing.splitlines()[1:]]:
        if name.strip():
            digest.update((BUILD / name.strip()).read_bytes())
    return digest.hexdigest()


def tidy_faults() -> list[str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    unbuilt = set(sources(".cpp")) - {Path(entry["file"]).resolve() for entry in entries}
    settings = (ROOT / ".clang-tidy").read_bytes() + subprocess.check_output(["clang-tidy", "--version"])
    settings += " ".join(TIDY[3:]).encode()
    passed = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tarn-clang-tidy"
    passed.mkdir(parents=True, exist_ok=True)

    def check(entry: dict[str, str]) -> str:
        stamp = passed / fingerprint(entry, settings)
        if stamp.exists():
            return ""
        run = subprocess.run([*TIDY, entry["file"]], capture_output=True, text=True)
        if run.returncode != 0:
            print(run.stdout or run.stderr, flush=True)
            return f"clang-tidy objects to {entry['file']}"
        stamp.touch()
        return ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [fault for fault in pool.map(check, entries) if fault]
    return faults + [f"{path.relative_to(ROOT)} is in no CMake target" for path in sorted(unbuilt)]


def command_faults(*words: str | Path) -> list[str]:
    return [] if subprocess.run(words, cwd=ROOT).returncode == 0 else [f"{' '.join(map(str, words[:3]))} failed"]


def main() -> int:
    scripts = sources(".py")
    typed = [path for path in scripts if not path.is_relative_to(ROOT / "tests")]
    faults = include_faults()
    faults += command_faults("clang-format", "--dry-run", "--Werror", *sources(".cpp", ".hpp", ".inc"))
    faults += command_faults(sys.executable, "-m", "ruff", "check", "--quiet", "--no-cache", *scripts)
    faults += command_faults(sys.executable, "-m", "ruff", "format", "--check", "--quiet", "--no-cache", *scripts)
    faults += command_faults(sys.executable, "-m", "mypy", "--no-error-summary", *typed)
    faults += tidy_faults()
    print("\n".join(faults) or "lint: no faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
