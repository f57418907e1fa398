"""Making a command ready to run in a copy: its dependencies, its variables and its sandbox."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.child import ProgramNotFound, shell_argv
from patchbay.process.platform import PROGRAM_FOLDER, PYTHON_PROGRAM
from patchbay.process.platform.programs import find_program
from patchbay.settings.folders import project_key
from patchbay.settings.model import Settings
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Launch, LaunchBasis
from patchbay.workspace.dependencies import homes_of_programs, shell_words
from patchbay.workspace.environment import (
    agent_environment,
    confined_environment,
    led_to_copy,
    prepend,
    without_shared_daemons,
)
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.held import HeldFolder
from patchbay.workspace.ignored.ignored_files import outlast
from patchbay.workspace.ignored.kinds import is_environment
from patchbay.workspace.ignored.placements import Terms
from patchbay.workspace.poetry import poetry_environment
from patchbay.workspace.repository import SIGNING, git_folders, signs_commits
from patchbay.workspace.sandbox import Bubblewrap, Sandbox, SandboxView
from patchbay.workspace.warm import WarmFolder

_STARTUP = Path(__file__).with_name("startup")
# Tests commit in scratch repositories, and a command has neither the user's keys nor their key agent.
_UNSIGNED = {
    "GIT_CONFIG_COUNT": str(len(SIGNING)),
    **{f"GIT_CONFIG_KEY_{number}": name for number, name in enumerate(SIGNING)},
    **{f"GIT_CONFIG_VALUE_{number}": "false" for number in range(len(SIGNING))},
}


class Launcher:
    def __init__(
        self,
        settings: Settings,
        sandbox: Sandbox | None,
        exclusions: Exclusions,
        held: HeldFolder,
        files: WarmFolder,
        conversation: str,
        report: Callable[[str], None],
        hidden: Sequence[Path] = (),
    ) -> None:
        self._settings, self._sandbox, self._exclusions = settings, sandbox, exclusions
        self._held, self._mirror, self._borrowed = held, held.mirror, held.borrowed
        self._root, self._folder = exclusions.root, held.mirror.tree.root
        self._hidden = [path for path in hidden if path.is_dir() and not self._root.is_relative_to(path)]
        self._mounter = sandbox if isinstance(sandbox, Bubblewrap) else None
        self._files, self._conversation = files, conversation
        self.terms = Terms(exclusions, bool(self._mounter), sandbox.can_layer if sandbox else lambda _: False, report)
        self._is_checking = False
        self.visible_folder = self._root if self._mounter else self._folder

    @property
    def exposes_project(self) -> bool:
        """Whether an agent could write to the real project."""
        return self._mounter is None

    def agent(self, argv: Sequence[str], env: Mapping[str, str], mounts: Mapping[Path, Path]) -> Launch:
        self.furnish("agent")
        self._borrow_programs([*argv[:1], *shell_words(argv)[:1], sys.executable], env, is_agents_own=True)
        variables = self._variables(env)
        # The project's packages must not take the place of the program that the user has named.
        program = find_program(argv[0], env.get("PATH")) if argv and not os.path.dirname(argv[0]) else None
        if program and find_program(argv[0], variables.get("PATH")) != program:
            argv = [program, *argv[1:]]
        view, scratch = self._view("agent"), self._held.scratch
        if self._mounter:
            self._require(argv, variables)
            launch = self._mounter.agent(argv, variables, view, {scratch: scratch, **mounts})
        elif mounts:
            raise PatchbayError("This backend needs the bubblewrap sandbox. Install it, and set `sandbox` to auto.")
        else:
            launch = Launch(list(argv), self._folder, variables)
        return replace(launch, basis=self._basis(dict(mounts), view.programs))

    def still_serves(self, launch: Launch) -> bool:
        self.furnish("agent")
        basis = launch.basis
        if basis is None or not self._borrowed.paths >= set(basis.borrowed):
            return False
        return basis == self._basis(basis.mounts, basis.borrowed)

    def confined(
        self, argv: Sequence[str], network: bool, lent: Mapping[str, str], private: Sequence[str] = ()
    ) -> Launch:
        self.furnish("patchbay")
        self._held.has_downloads |= network and self._sandbox is not None
        env = {**lent, **confined_environment(), **(_UNSIGNED if signs_commits(self._root) else {})}
        # From the user's own commands only: a model must not bring an ignored folder in by naming it.
        commands = filter(None, (self._settings.verify.setup, self._settings.verify.command))
        own_words = [word for command in commands for word in shell_words(shell_argv(command))]
        self._borrow_programs(own_words, env)
        self._borrow_programs([name for name in shell_words(argv)[:1] if not os.path.dirname(name)], env)
        variables = self._variables(env)
        if not network and self._environments() and (self._sandbox or self.terms.is_check):
            variables.setdefault("UV_NO_SYNC", "1")  # To sync, `uv run` would fetch what builds the project.
        if not self._sandbox:
            return Launch(list(argv), self._folder, variables)
        if not network:
            variables.setdefault("UV_OFFLINE", "1")
        if self._mounter:
            self._require(argv, variables)
        programs = (find_program(word, variables.get("PATH")) for word in (*argv[:1], *shell_words(argv)))
        # An environment is of no use without the Python that it links to.
        pythons = (str(self._on_disk(path) / PYTHON_PROGRAM) for path in self._environments())
        named = [*own_words, *filter(None, programs), *pythons]
        view = replace(
            self._view("patchbay"), named=named, passed_on=[*lent], private=private, is_check=self.terms.is_check
        )
        with disk.explained("prepare the sandbox in", str(self._held.slot.path)):
            return self._sandbox.confined(argv, variables, view, network)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Within the files' `scratch_writes`. What is written to layered dependencies meanwhile is thrown away."""
        files = self._files
        with disk.explained("prepare the check in", str(self._folder)):
            if not self.terms.is_check:  # That folder has only just been filled.
                self._borrowed.before_check(files.last_differences or files.differences())
        is_nested, self._is_checking = self._is_checking, True
        try:
            yield
        finally:
            self._is_checking, ended = is_nested, int(time.time())
            if not is_nested:
                disk.remove(self._held.slot.run / "layers")

            def outlast_build() -> None:
                if int(time.time()) == ended:
                    outlast(self._borrowed.last_build(files.last_differences or files.differences(), self._exclusions))

            files.before_next_write = outlast_build

    def passing_layer(self, path: str) -> Path:
        """What lies above a mounted folder during `checking`."""
        return self._held.slot.run / "layers" / project_key(Path(path))

    def unbuilt(self) -> list[str]:
        return self._borrowed.unbuilt(self._files.last_differences or self._files.differences(), self._exclusions)

    def end_run(self) -> None:
        with suppress(OSError, PatchbayError):  # The products then count as built from nobody knows what.
            self._borrowed.end_run(self._files, self._exclusions)
            disk.remove(self._held.slot.run / "work/patchbay")

    def furnish(self, starter: CommandStarter) -> None:
        with disk.explained("copy dependencies and build products to", str(self._folder)):
            disk.unlock(self._folder, disk.status_of(self._folder))
            include, is_in_a_hurry = self._settings.include, starter == "agent"
            self._borrowed.furnish(self.terms, self._files, include, self._conversation, is_in_a_hurry)
        self._files.last_differences = None

    def _variables(self, env: Mapping[str, str]) -> dict[str, str]:
        variables = agent_environment(env, self.visible_folder)
        if self._mounter:
            variables |= without_shared_daemons(env, self._held.shared)
        if not self._mounter:
            variables |= led_to_copy(variables, self._root, self._folder)
            prepend(variables, "PYTHONPATH", _STARTUP)
            variables |= {"PATCHBAY_REAL_PROJECT": str(self._root), "PATCHBAY_COPY": str(self._folder)}
        if "node_modules" in self._borrowed.dependencies:
            prepend(variables, "PATH", self.visible_folder / "node_modules/.bin")
        own = next((path for path in self._environments() if "/" not in path), None)
        if own and "VIRTUAL_ENV" not in env:  # One that the user has activated wins.
            prepend(variables, "PATH", self.visible_folder / own / PROGRAM_FOLDER)
            if (self._on_disk(own) / "pyvenv.cfg").exists():
                variables["VIRTUAL_ENV"] = str(self.visible_folder / own)
        elif not (self._mounter or "VIRTUAL_ENV" in env) and (outside := poetry_environment(self._root, env)):
            variables["VIRTUAL_ENV"] = str(outside)
        return variables

    def _environments(self) -> list[str]:
        return [path for path in self._borrowed.dependencies if is_environment(self._on_disk(path))]

    def _on_disk(self, dependencies: str) -> Path:
        is_usual = dependencies in self._borrowed.usual
        return self._borrowed.original_of(dependencies) if is_usual else self._folder / dependencies

    def _borrow_programs(self, programs: Sequence[str], env: Mapping[str, str], is_agents_own: bool = False) -> None:
        is_frugal = not (is_agents_own or self.terms.is_check)
        homes = homes_of_programs(self._exclusions, self._mirror.tree.folders, programs, env.get("PATH"), is_frugal)
        self._borrowed.add_programs(homes, self.terms, is_agents_own)

    def _basis(self, mounts: Mapping[Path, Path], borrowed: Sequence[str]) -> LaunchBasis:
        """A mount or a working folder stays with the folder that it was given, not with that folder's name."""
        places, layers = [self._folder, self._held.scratch], self._borrowed.layers("agent")
        if self._mounter:
            places += [self._root, self._mirror.store, *git_folders(self._root), *mounts.values(), *self._hidden]
            places += [side / path for path in (*borrowed, *layers) for side in (self._root, self._folder)]
        fingerprint = (
            self._mirror.edition,
            self._mirror.hold_back,
            self._sandbox and self._sandbox.name,
            self._borrowed.usual,
            self._environments(),
            layers,
            [(place, disk.identity_of(place)) for place in places],
        )
        return LaunchBasis(mounts, borrowed, fingerprint)

    def _view(self, starter: CommandStarter) -> SandboxView:
        held, borrowed, dependencies = self._held, self._borrowed, self._borrowed.dependencies
        layers = {path: stack for path, stack in borrowed.layers(starter).items() if self._can_mount(path)}
        for path, stack in layers.items():
            if self._is_checking and (path in dependencies or self.passing_layer(path).exists()):
                stack.append(self.passing_layer(path))
        programs, work = list(filter(self._can_mount, borrowed.programs)), held.slot.run / "work" / starter
        folders = (self._root, self._folder, self._mirror.store, held.shared)
        hidden = [*self._hidden, *filter(Path.exists, map(self._root.joinpath, borrowed.withheld_in_programs))]
        return SandboxView(*folders, programs, layers, work, borrowed.caches, borrowed.downloads, hidden=hidden)

    def _can_mount(self, path: str) -> bool:
        """Whatever ran before may have put a link where a mount is to go."""
        is_link = self._mounter and disk.link_target(self._folder, path)
        return self._borrowed.original_of(path).exists() and disk.is_reachable(self._folder, path) and not is_link

    def _require(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        """Say that a program is missing as if there were no sandbox, which would only exit with 1."""
        program = argv[0] if argv else ""
        folders = [""] if os.sep in program else os.get_exec_path(env)
        layers = self._borrowed.layers("patchbay").items()
        places = [(self._root, self._folder), *((self._root / path, one) for path, stack in layers for one in stack)]
        for file in (self._root / folder / program for folder in folders):
            twins = [twin / file.relative_to(seen) for seen, twin in places if file.is_relative_to(seen)]
            if find_program(file) or any(map(os.path.lexists, twins)):
                return
        raise ProgramNotFound(program)
