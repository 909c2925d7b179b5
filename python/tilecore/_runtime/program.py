"""An MLIR function, and the artifacts that the compiler produces from it."""

import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tilecore import _native, _tools
from tilecore._errors import CompileError, CompileWarning
from tilecore._language.layout import Layout, find_layouts
from tilecore._runtime import cache
from tilecore._runtime.devices import TARGETS, Device
from tilecore._runtime.diagnostics import (
    Diagnostic,
    create_compile_error,
    format_diagnostics,
    read_diagnostics,
)


class Resources(NamedTuple):
    """The GPU resources that one kernel uses."""

    kernel: str
    threads: int
    shared_bytes: int
    tmem_columns: int
    registers: int
    """Per thread, at launch."""
    spilled_bytes: int


class Artifact(NamedTuple):
    manifest: str
    diagnostics: str
    contents: bytes


class SourceFile(NamedTuple):
    """The file that a program's MLIR was read from."""

    path: str
    entry: str
    """The name of the function. It may be empty if the file has only one."""


class Program:
    """A compiled function. Each attribute is computed on first access, and cached on disk."""

    def __init__(
        self, mlir: str, options: str, target: str, source_file: SourceFile | None = None
    ) -> None:
        self.mlir = mlir
        """The compiler's input."""
        self.options = options
        self.target = target
        self.source_file = source_file
        self.call_sizes: Sequence[int] = ()
        """The dimensions and integers among the arguments of the latest `compile`."""
        self._artifacts: dict[tuple[tuple[str, ...], str | None], Artifact] = {}
        self._executables: dict[_native.Processor, _native.Executable] = {}
        self._signature: _native.Signature | None = None

    def __repr__(self) -> str:
        return f"<tilecore.Program for {self.target}>"

    @property
    def stages(self) -> dict[str, str]:
        """The IR after each pass that changes it, in order. A repeated name gets a number."""
        stages: dict[str, str] = {}
        for name, ir in json.loads(self._get_artifact("--emit=stages").contents):
            repeat_count = sum(key.partition(" ")[0] == name for key in stages)
            stages[f"{name} {repeat_count + 1}" if repeat_count else name] = ir
        return stages

    @property
    def llvm(self) -> str:
        return self._get_artifact("--emit=llvm").contents.decode()

    @property
    def assembly(self) -> str:
        """PTX, or AMD machine instructions."""
        return self._get_artifact("--emit=asm").contents.decode()

    @property
    def binary(self) -> bytes:
        """A cubin or an AMD code object."""
        return self._assemble("--emit=binary").contents

    @property
    def manifest(self) -> str:
        """The JSON that tells the runtime's C API how to launch `binary`."""
        return self._get_artifact("--emit=asm").manifest

    @property
    def dispatch_manifest(self) -> str:
        """The manifest without launches. No variant is lowered for it."""
        return self._get_artifact("--emit=dispatch").manifest

    @property
    def resources(self) -> list[Resources]:
        """One entry for each kernel. A function has variants for different sizes and alignments."""
        return [Resources(**row) for row in json.loads(self._assemble("--emit=resources").contents)]

    @property
    def remarks(self) -> str:
        """The compiler's remarks on missed optimizations, for a call with `call_sizes`."""
        sizes = f"sizes={','.join(map(str, self.call_sizes))} " if self.call_sizes else ""
        program = Program(self.mlir, sizes + self.options, self.target, self.source_file)
        return program._get_artifact("--emit=asm", "--remarks").diagnostics

    @property
    def layouts(self) -> list[Layout]:
        """The layouts of the tiles and buffers."""
        return find_layouts(self.stages["tile-assign-layouts"])

    def get_identity(self) -> object:
        """Returns all inputs that determine the code, except the assembler."""
        compiler = _tools.get_file_identity(_tools.TOOL_DIRECTORY / "kernel-compile")
        return self.mlir, self.options, self.target, compiler, *(self.source_file or ())

    def _assemble(self, flag: str) -> Artifact:
        """Returns the artifact for `flag`, which requires an assembler."""
        if TARGETS[self.target].is_amd:
            return self._get_artifact(flag)
        return self._get_artifact(flag, ptxas=_tools.find_ptxas())

    def _get_artifact(self, *flags: str, ptxas: str | None = None) -> Artifact:
        if (flags, ptxas) not in self._artifacts:
            key = self.get_identity(), flags, _tools.get_file_identity(ptxas)
            entry = cache.load_entry(key)
            if entry is None:
                cache.store_entry(key, entry := self._compile(flags, ptxas))
            header, _, contents = entry.partition(b"\n")
            manifest, diagnostics = json.loads(header)
            self._artifacts[flags, ptxas] = Artifact(manifest, diagnostics, contents)
        return self._artifacts[flags, ptxas]

    def _compile(self, flags: tuple[str, ...], ptxas: str | None) -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            manifest = Path(directory, "manifest.json")
            arguments = [f"--target={self.target}", f"--options={self.options}"]
            arguments += [f"--manifest={manifest}", "--json-diagnostics", *flags]
            if "--emit=dispatch" in flags:
                # The contents of this artifact are the function's constants.
                arguments += [f"-o={Path(directory, 'dispatch.json')}", "--data=-"]
            try:
                contents, stderr = self._run_compiler(arguments, ptxas, Path(directory))
            except CompileError as error:
                raise create_compile_error(self._read_diagnostics(str(error))) from None
            diagnostics = format_diagnostics(self._read_diagnostics(stderr))
            return (
                json.dumps([manifest.read_text("utf-8"), diagnostics]).encode() + b"\n" + contents
            )

    def _run_compiler(
        self, arguments: list[str], ptxas: str | None, temporary_directory: Path
    ) -> tuple[bytes, str]:
        if self.source_file is None:
            return _tools.run_tool("kernel-compile", ["-", *arguments], self.mlir, ptxas)
        # The file may have changed since it was read. The copy's name appears in source locations.
        copy = temporary_directory / "source" / Path(self.source_file.path).name
        copy.parent.mkdir()
        copy.write_bytes(self.mlir.encode(errors="surrogateescape"))
        arguments = [*arguments, f"--entry={self.source_file.entry}", "--", copy.name]
        return _tools.run_tool("kernel-compile", arguments, "", ptxas, copy.parent)

    def _read_diagnostics(self, stderr: str) -> list[Diagnostic]:
        diagnostics = read_diagnostics(stderr, self.mlir)
        if self.source_file is None:
            return diagnostics
        path = self.source_file.path
        return [x._replace(file=path) if x.file == Path(path).name else x for x in diagnostics]

    def build_for(self, device: Device, *flags: str) -> Artifact:
        """Returns the code that `device` loads; by default that of all variants."""
        if device.is_simulator:
            flags = ("--line-info", *flags)
        if TARGETS[self.target].is_amd:
            return self._get_artifact("--emit=binary", *flags)
        if device.is_simulator:
            return self._get_artifact("--emit=code", *flags)
        gpu = device.processor
        if gpu.can_load_binary(self.target) and (ptxas := _tools.find_ptxas(gpu.driver_version)):
            return self._get_artifact("--emit=binary", *flags, ptxas=ptxas)
        return self._get_artifact("--emit=code", *flags)

    def build_variants(self, device: Device, indices: Sequence[int]) -> list[Artifact]:
        """Returns the code of the variants `indices`, which are compiled in parallel."""

        def build_variant(index: int) -> Artifact:
            return self.build_for(device, f"--variant={index}")

        if len(indices) <= 1:
            return list(map(build_variant, indices))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(build_variant, indices))

    def get_signature(self, device: Device) -> _native.Signature:
        """Returns the signature of the dispatch manifest."""
        if self._signature is None:
            if not device.is_simulator and not TARGETS[self.target].is_amd:
                _tools.prefetch_ptxas_version()
            dispatch = self._get_artifact("--emit=dispatch")
            self._signature = _native.Signature(dispatch.manifest, dispatch.contents)
        return self._signature

    def load(self, device: Device) -> _native.Executable:
        """Returns an executable that compiles each variant when a call first selects it."""
        if cached := self._executables.get(device.processor):
            return cached

        def compile_variants(indices: Sequence[int]) -> list[tuple[str, list[bytes]]]:
            artifacts = self.build_variants(device, indices)
            for diagnostics in {artifact.diagnostics for artifact in artifacts} - {""}:
                warnings.warn(diagnostics, CompileWarning, stacklevel=1)
            variants = [(artifact.manifest, [artifact.contents]) for artifact in artifacts]
            # A launch case cannot hold a cubin.
            if device.processor.is_recording and not device.is_simulator:
                for index, (_, images) in zip(indices, variants, strict=True):
                    images.append(self._get_artifact("--emit=code", f"--variant={index}").contents)
            return variants

        executable = _native.Executable(
            device.processor, self.get_signature(device), compile_variants
        )
        # Code on a GPU is never unloaded, as launches and CUDA graphs may still need it.
        if device.is_simulator:
            self._executables = {p: e for p, e in self._executables.items() if not p.is_simulator}
        return self._executables.setdefault(device.processor, executable)


_programs: dict[tuple[str, str, str, SourceFile | None], Program] = {}


def get_program(
    mlir: str, options: str, target: str, source_file: SourceFile | None = None
) -> Program:
    key = mlir, options, target, source_file
    return _programs.setdefault(key, Program(*key))
