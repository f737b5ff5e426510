"""Runs a command as if NVIDIA's libraries were installed only as wheels. It changes no file.

There are two ways, since sandboxes refuse different things:

  mounts   In a mount namespace, empty folders cover the toolkit's libraries and headers.
  loader   An audit library (see rtld-audit(7)) makes the dynamic loader refuse those libraries.
           It needs no privilege. The headers stay, but Outlive reads only those beside its NVRTC.

The driver stays. So do ptxas and libdevice, which JAX needs and Outlive never uses.
"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

WAYS = ("mounts", "loader")
LIBRARY = re.compile(
    r"lib(cudart|nvrtc|nvJitLink|cu(blas|fft|rand|sparse|solver|dnn|tensor)|nccl).*\.so"
)

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000

AUDITOR = """
#include <link.h>
#include <stdlib.h>
#include <string.h>

static const char* const hidden[] = {%s nullptr};

extern "C" unsigned la_version(unsigned version) { return version; }

extern "C" char* la_objsearch(const char* name, uintptr_t*, unsigned) {
  char real[4096];
  if (strchr(name, '/') != nullptr && realpath(name, real) != nullptr) {
    for (const char* const* each = hidden; *each != nullptr; ++each) {
      if (strcmp(*each, real) == 0) return nullptr;
    }
  }
  return const_cast<char*>(name);
}
"""


def is_in_wheel(path):
    return bool(re.search(r"/(nvidia/\w+|cutensor)/lib/[^/]+$", str(path)))


def system_libraries():
    """NVIDIA's libraries that the loader or Outlive could find, apart from those in wheels."""
    roots = [*Path("/usr/local").glob("cuda*")]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    folders = {root / name for root in roots for name in ("lib", "lib64")}
    folders |= {Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each}
    cached = re.findall(rb"/[^\0]+", Path("/etc/ld.so.cache").read_bytes())
    folders |= {Path(os.fsdecode(each)).parent for each in cached if b"/lib" in each}
    found = {
        file.resolve()
        for folder in folders
        for file in folder.glob("lib*")
        if LIBRARY.match(file.name) and file.is_file()
    }
    return sorted(file for file in found if not is_in_wheel(file))


def hide_by_mounts(libraries):
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source, target, kind, flags):
        if libc.mount(source, bytes(target), kind, ctypes.c_ulong(flags), None) != 0:
            raise OSError(ctypes.get_errno(), f"cannot mount on {target}")

    user, group = os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNS) != 0:
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    mount(b"none", Path("/"), None, MS_REC | MS_PRIVATE)  # Or other processes would see the rest.

    for folder in {library.parent for library in libraries}:
        headers = folder.parent / "include"
        is_shared = any(folder.glob("libcuda.so.1")) or any(folder.glob("libstdc++.so*"))
        if (
            (headers / "cuda.h").exists()
            and folder.parent.name not in ("usr", "local")
            and not is_shared
        ):
            mount(b"none", folder, b"tmpfs", 0)
            mount(b"none", headers, b"tmpfs", 0)
    for library in libraries:
        if library.exists():
            mount(b"/dev/null", library, None, MS_BIND)


def hide_by_loader(libraries, scratch):
    auditor = Path(scratch, "hiding.so")
    if not auditor.exists():
        literals = ("".join(f"\\{byte:03o}" for byte in bytes(each)) for each in libraries)
        code = AUDITOR % "".join(f'"{each}",' for each in literals)
        command = ["c++", "-shared", "-fPIC", "-Wl,--as-needed", "-o", auditor, "-xc++", "-"]
        subprocess.run(command, input=code, text=True, check=True)
    os.environ["LD_AUDIT"] = str(auditor)


def prefix(way, scratch):
    """What to put before a command."""
    return [sys.executable, __file__, way, str(scratch)]


def refusal(way, scratch):
    """Why this way does not work here, or None. It works if no hidden library then loads."""
    attempt = """if True:
        import ctypes, sys
        for path in sys.argv[1:]:
            try:
                ctypes.CDLL(path)
            except OSError:
                continue
            sys.exit(path + " still loads")
    """
    command = [*prefix(way, scratch), sys.executable, "-c", attempt, *system_libraries()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode == 0 else (done.stderr.strip() or "it failed").splitlines()[-1]


if __name__ == "__main__":
    way, scratch, *command = sys.argv[1:]
    if way == "mounts":
        hide_by_mounts(system_libraries())
    else:
        hide_by_loader(system_libraries(), scratch)
    os.execvp(command[0], command)
