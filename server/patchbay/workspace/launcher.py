"""Making a command ready to run in a copy: its dependencies, its variables and its sandbox."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.child import ProgramNotFound, shell_argv
from patchbay.process.platform import PROGRAM_FOLDER, PYTHON_PROGRAM
from patchbay.settings.model import Settings
from patchbay.workspace import disk
from patchbay.workspace.base import Launch, LaunchBasis
from patchbay.workspace.dependencies import homes_of_programs, is_environment, shell_words
from patchbay.workspace.environment import agent_environment, confined_environment, prepend
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.held import HeldFolder
from patchbay.workspace.repository import git_folders
from patchbay.workspace.sandbox import Bubblewrap, Sandbox, SandboxView

_STARTUP = Path(__file__).with_name("startup")


class Launcher:
    def __init__(
        self,
        settings: Settings,
        sandbox: Sandbox | None,
        exclusions: Exclusions,
        held: HeldFolder,
        hidden: Sequence[Path] = (),
    ) -> None:
        self._settings, self._sandbox, self._exclusions = settings, sandbox, exclusions
        self._held, self._mirror, self._borrowed = held, held.mirror, held.borrowed
        self._root, self._folder = exclusions.root, held.mirror.tree.root
        self._hidden = [path for path in hidden if path.is_dir() and not self._root.is_relative_to(path)]
        self._mounter = sandbox if isinstance(sandbox, Bubblewrap) else None
        self._layers: Path | None = None
        self.visible_folder = self._root if self._mounter else self._folder

    @property
    def exposes_project(self) -> bool:
        """Whether an agent could write to the real project."""
        return self._mounter is None

    def agent(self, argv: Sequence[str], env: Mapping[str, str], mounts: Mapping[Path, Path]) -> Launch:
        self._borrow_programs([*argv[:1], *shell_words(argv)[:1], sys.executable], env)
        variables = self._variables(env)
        view, scratch = self._view(), self._held.scratch
        if self._mounter:
            self._require(argv, variables)
            launch = self._mounter.agent(argv, variables, view, {scratch: scratch, **mounts})
        elif mounts:
            raise PatchbayError("This backend needs the bubblewrap sandbox. Install it, and set `sandbox` to auto.")
        else:
            launch = Launch(list(argv), self._folder, variables)
        return replace(launch, basis=self._basis(dict(mounts), view.dependencies))

    def still_serves(self, launch: Launch) -> bool:
        basis = launch.basis
        if basis is None or not self._borrowed.paths >= set(basis.borrowed):
            return False
        return basis == self._basis(basis.mounts, basis.borrowed)

    def confined(self, argv: Sequence[str], network: bool) -> Launch:
        env = confined_environment()
        # From the user's own commands only: a model must not bring an ignored folder in by naming it.
        commands = filter(None, (self._settings.verify.setup, self._settings.verify.command))
        own_words = [word for command in commands for word in shell_words(shell_argv(command))]
        self._borrow_programs(own_words, env)
        self._borrow_programs([name for name in shell_words(argv)[:1] if os.sep not in name], env)
        prepend(env, "PATH", *self._program_folders(env))
        variables = self._variables(env)
        if self._mounter:
            self._require(argv, variables)
        if self._sandbox:
            programs = (shutil.which(word, path=variables.get("PATH")) for word in (*argv[:1], *shell_words(argv)))
            # An environment is of no use without the Python that it links to.
            pythons = (str(self._root / path / PYTHON_PROGRAM) for path in self._environments())
            view = self._view([*own_words, *filter(None, programs), *pythons])
            return self._sandbox.confined(argv, variables, view, network)
        return Launch(list(argv), self._folder, variables)

    @contextmanager
    def writable_dependencies(self) -> Iterator[None]:
        """Where the sandbox can, let commands write to dependency folders, on a layer that is then thrown away."""
        outer, self._layers = self._layers, self._held.slot.run / "layers"
        try:
            yield
        finally:
            self._layers = outer
            if outer is None:
                disk.remove(self._held.slot.run / "layers")

    def _variables(self, env: Mapping[str, str]) -> dict[str, str]:
        variables = agent_environment(env, self.visible_folder)
        if self._environments():
            variables.setdefault("UV_NO_SYNC", "1")  # `uv run` would point the user's environment at the copy.
        if not self._mounter:
            prepend(variables, "PYTHONPATH", _STARTUP)
            variables |= {"PATCHBAY_REAL_PROJECT": str(self._root), "PATCHBAY_COPY": str(self._folder)}
        return variables

    def _environments(self) -> list[str]:
        return sorted(path for path in self._borrowed.paths if is_environment(self._root / path))

    def _program_folders(self, env: Mapping[str, str]) -> list[Path]:
        """Those of the project's own environment, unless the user has activated one, and of its Node packages."""
        environments = [path for path in self._environments() if "/" not in path and "VIRTUAL_ENV" not in env]
        folders = [f"{path}/{PROGRAM_FOLDER}" for path in environments[:1]]
        folders += ["node_modules/.bin"] if "node_modules" in self._borrowed.paths else []
        return [self.visible_folder / folder for folder in folders]

    def _borrow_programs(self, programs: Sequence[str], env: Mapping[str, str]) -> None:
        self._borrowed.add(homes_of_programs(self._exclusions, self._mirror.tree.folders, programs, env.get("PATH")))

    def _basis(self, mounts: Mapping[Path, Path], borrowed: Sequence[str]) -> LaunchBasis:
        """A mount or a working folder stays with the folder that it was given, not with that folder's name."""
        places = [self._folder, self._held.scratch]
        if self._mounter:
            places += [self._root, self._mirror.store, *git_folders(self._root), *mounts.values(), *self._hidden]
            places += [side / path for path in borrowed for side in (self._root, self._folder)]
        fingerprint = (
            self._mirror.edition,
            self._mirror.hold_back,
            self._sandbox and self._sandbox.name,
            self._borrowed.usual,
            [(place, disk.identity_of(place)) for place in places],
        )
        return LaunchBasis(mounts, borrowed, fingerprint)

    def _view(self, named: Sequence[str] = ()) -> SandboxView:
        folder = self._folder
        disk.unlock(folder, disk.status_of(folder))
        # Whatever ran before may have put a link where a mount is to go.
        borrowed = [
            path
            for path in sorted(self._borrowed.paths)
            if (self._root / path).exists()
            and disk.is_reachable(folder, path)
            and not (self._mounter and disk.link_target(folder, path))
        ]
        return SandboxView(
            self._root, folder, self._mirror.store, self._held.shared, borrowed, self._layers, named, self._hidden
        )

    def _require(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        """Say that a program is missing as if there were no sandbox, which would only exit with 1."""
        program = argv[0] if argv else ""
        folders = [""] if os.sep in program else os.get_exec_path(env)
        for file in (self._root / folder / program for folder in folders):
            twin = self._folder / file.relative_to(self._root) if file.is_relative_to(self._root) else file
            if shutil.which(file) or os.path.isfile(twin):
                return
        raise ProgramNotFound(program)
