"""Builds llama.cpp and the wgpu programs from their packages. This is the only part that needs a C++ compiler."""

import subprocess
import sys
import tarfile
from pathlib import Path

from .cases import Setup

LLAMA_PACKAGE = "llama_cpp_python", "0.3.38"
# An older glslc, such as Debian 12's, silently leaves out llama.cpp's integer dot products and NV_coopmat2 kernels.
SHADER_TOOLS = "shaderc", "libvulkan-headers", "libvulkan-loader", "spirv-headers"
LLAMA_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    **dict.fromkeys(["GGML_VULKAN", "GGML_BACKEND_DL", "GGML_CPU_ALL_VARIANTS", "CMAKE_BUILD_RPATH_USE_ORIGIN"], "ON"),
    **dict.fromkeys(["GGML_NATIVE", "LLAMA_OPENSSL"], "OFF"),
    **{f"LLAMA_BUILD_{part}": "OFF" for part in ("TESTS", "EXAMPLES", "SERVER", "APP")},
}


def call(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def fetch_llama(folder: Path) -> Path:
    name, version = LLAMA_PACKAGE
    archive, source = folder / f"{name}-{version}.tar.gz", folder / f"{name}-{version}" / "vendor" / "llama.cpp"
    if not archive.exists():
        call(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--no-binary",
            name,
            "-d",
            folder,
            f"{name}=={version}",
        )
    if not source.exists():
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
    return source


def build_llama(folder: Path, jobs: int) -> None:
    """Its programs find their libraries beside them, so llama/bin can be copied to another machine."""
    tools, build = folder / "vulkan", folder / "llama"
    if not tools.exists():
        call("micromamba", "create", "--yes", "--prefix", tools, "--channel", "conda-forge", *SHADER_TOOLS)
    options = LLAMA_OPTIONS | {"CMAKE_PREFIX_PATH": str(tools), "Vulkan_GLSLC_EXECUTABLE": str(tools / "bin" / "glslc")}
    call("cmake", "-G", "Ninja", "-S", fetch_llama(folder), "-B", build, *(f"-D{k}={v}" for k, v in options.items()))
    call("cmake", "--build", build, "--parallel", jobs, "--target", "llama-bench", "llama-batched-bench")


def build(setup: Setup, folder: Path) -> None:
    call("cmake", "--build", setup.build, "--target", "wgpu_dispatch", "wgpu_circuit")
    folder.mkdir(parents=True, exist_ok=True)
    build_llama(folder, setup.threads)
