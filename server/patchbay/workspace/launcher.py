"""Making a command ready to run in a copy: its dependencies, its variables and its sandbox."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.child import ProgramNotFound
from patchbay.process.network import local_port
from patchbay.process.platform import PROGRAM_FOLDER, PYTHON_PROGRAM
from patchbay.process.platform.programs import find_program, script_in, shell_argv
from patchbay.settings.folders import private_folder, project_key
from patchbay.settings.model import Settings
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Gateway, Launch, LaunchBasis, Needs, OutsideProgram
from patchbay.workspace.copy_files import WarmFolder
from patchbay.workspace.environment import (
    agent_environment,
    confined_environment,
    led_to_copy,
    poetry_environment,
    prepend,
    through_the_proxy,
    with_only,
    without_shared_daemons,
)
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.held import HeldFolder
from patchbay.workspace.history.git_use import trace_variables
from patchbay.workspace.ignored.ignored_files import outlast
from patchbay.workspace.ignored.kinds import is_environment, may_provide
from patchbay.workspace.ignored.placements import Terms
from patchbay.workspace.repository import SIGNING, signs_commits
from patchbay.workspace.sandbox import AgentSandbox, Bubblewrap, Sandbox, SandboxView
from patchbay.workspace.sandbox.hidden import own_folders, secret_places
from patchbay.workspace.sandbox.home import OwnHome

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
        holds_agents: bool = True,
    ) -> None:
        self._settings, self._sandbox, self._exclusions = settings, sandbox, exclusions
        self._held, self._mirror, self._ignored_files = held, held.mirror, held.ignored_files
        self._root, self._folder = exclusions.root, held.mirror.tree.root
        self._hidden = [path for path in hidden if path.is_dir() and not self._root.is_relative_to(path)]
        self._holder = sandbox if holds_agents and isinstance(sandbox, AgentSandbox) else None
        self._mounter = self._holder if isinstance(self._holder, Bubblewrap) else None
        self._files, self._conversation = files, conversation
        self.terms = Terms(
            exclusions, bool(self._mounter), self._mounter.can_layer if self._mounter else lambda _: False, report
        )
        self._is_checking = False
        self.visible_folder = self._root if self._mounter else self._folder

    @property
    def exposes_project(self) -> bool:
        """Whether an agent could write to the real project, by itself or through a daemon."""
        return self._mounter is None or self._held.has_way_out

    def agent(self, argv: Sequence[str], env: Mapping[str, str], needs: Needs) -> Launch:
        if not (sandbox := self._holder):
            return self.outside(argv, env, needs.start)
        env_given = with_only(env, needs.credentials) if needs.is_known else env
        argv, variables = self._for_a_program(argv, env_given, needs.start)
        variables |= _UNSIGNED if signs_commits(self._root) and "GIT_CONFIG_COUNT" not in variables else {}
        has_own_network = needs.is_known and "agent" in sandbox.confines
        self._held.has_way_out |= not has_own_network or bool(self._settings.allow.write)
        place = self._held.slot.run / f"home-{os.urandom(6).hex()}"
        home = OwnHome(place, self._root, needs, secret_places(), " ".join(argv))
        named = [*argv, *self._pythons(), os.path.realpath(sys.executable)]
        view = replace(self._view("agent"), named=named, start=needs.start)
        with disk.explained("prepare the sandbox in", str(self._held.slot.path)):
            for folder in needs.shared:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            launch = sandbox.agent(
                argv, through_the_proxy(variables) if has_own_network else variables, view, needs, home
            )
        if needs.is_known:
            launch = replace(launch, gateway=self._gateway(needs, home, env, has_own_network))
        return replace(launch, basis=self._basis(view.programs))

    def outside(self, argv: Sequence[str], env: Mapping[str, str], start: str = "") -> Launch:
        argv, variables = self._for_a_program(argv, env, start)
        self._held.has_way_out, view = True, self._view("agent")
        launch = (
            self._mounter.outside(argv, variables, view, view.root / start)
            if self._mounter
            else Launch(argv, self._folder / start, variables)
        )
        return replace(launch, basis=self._basis(view.programs))

    def still_serves(self, launch: Launch) -> bool:
        self.furnish("agent")
        basis = launch.basis
        if basis is None or not self._ignored_files.paths >= set(basis.programs):
            return False
        return basis == self._basis(basis.programs)

    def confined(
        self, argv: Sequence[str], network: bool, passed_on: Mapping[str, str], private: Sequence[str] = ()
    ) -> Launch:
        self.furnish("patchbay")
        self._held.has_downloads |= network and self._sandbox is not None
        env = {**passed_on, **confined_environment(), **(_UNSIGNED if signs_commits(self._root) else {})}
        # From the user's own commands only: a model must not bring an ignored folder in by naming it.
        commands = filter(None, (self._settings.verify.setup, self._settings.verify.command))
        own_words = [word for command in commands for word in shell_words(shell_argv(command))]
        self._provide_programs(own_words, env)
        self._provide_programs([name for name in shell_words(argv)[:1] if not os.path.dirname(name)], env)
        variables = self._variables(env)
        if not network and self._environments() and (self._sandbox or self.terms.is_check):
            variables.setdefault("UV_NO_SYNC", "1")  # To sync, `uv run` would fetch what builds the project.
        if not self._sandbox:
            return Launch(list(argv), self._folder, variables)
        if not network and self._sandbox.confines:
            variables.setdefault("UV_OFFLINE", "1")
        if isinstance(self._sandbox, AgentSandbox):
            self._require(argv, variables)
        programs = (find_program(word, variables.get("PATH")) for word in (*argv[:1], *shell_words(argv)))
        named = [*own_words, *filter(None, programs), *self._pythons()]
        view = replace(
            self._view("patchbay"), named=named, passed_on=[*passed_on], private=private, is_check=self.terms.is_check
        )
        with disk.explained("prepare the sandbox in", str(self._held.slot.path)):
            return self._sandbox.confined(argv, variables, view, network)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Throw away what the block writes to layered dependencies. Use it inside the files' `scratch_writes`."""
        files = self._files
        with disk.explained("prepare the check in", str(self._folder)):
            if not self.terms.is_check:  # That folder has only just been filled.
                self._ignored_files.before_check(files.recent_differences())
        is_nested, self._is_checking = self._is_checking, True
        try:
            yield
        finally:
            self._is_checking, ended = is_nested, int(time.time())
            if not is_nested:
                disk.remove(self._held.slot.run / "layers")

            def outlast_build() -> None:
                if int(time.time()) == ended:
                    outlast(self._ignored_files.last_build(files.recent_differences(), self._exclusions))

            files.before_next_write = outlast_build

    def throwaway_layer(self, path: str) -> Path:
        """The layer that takes the writes to a mounted folder during `checking`."""
        return self._held.slot.run / "layers" / project_key(Path(path))

    def unbuilt(self) -> list[str]:
        return self._ignored_files.unbuilt(self._files.recent_differences(), self._exclusions)

    def end_run(self) -> None:
        with suppress(OSError, PatchbayError):  # The products then count as built from nobody knows what.
            self._ignored_files.end_run(self._files.recent_differences, self._exclusions)
            disk.remove(self._held.slot.run / "work/patchbay")

    def furnish(self, starter: CommandStarter) -> None:
        with disk.explained("copy dependencies and build products to", str(self._folder)):
            disk.unlock(self._folder, disk.status_of(self._folder))
            include, is_in_a_hurry = self._settings.include, starter == "agent"
            self._ignored_files.furnish(self.terms, self._files.differences, include, self._conversation, is_in_a_hurry)
        self._files.last_differences = None

    def _for_a_program(
        self, argv: Sequence[str], env: Mapping[str, str], start: str
    ) -> tuple[list[str], dict[str, str]]:
        self.furnish("agent")
        disk.make_folder(self._folder, start)  # A copy has no empty folders.
        self._provide_programs([*argv[:1], *shell_words(argv)[:1], sys.executable], env, is_agents_own=True)
        variables = (
            self._variables(env) | trace_variables(self.visible_folder) | {"PWD": str(self.visible_folder / start)}
        )
        # The project's packages must not take the place of the program that the user has named.
        program = find_program(argv[0], env.get("PATH")) if argv and not os.path.dirname(argv[0]) else None
        if program and find_program(argv[0], variables.get("PATH")) != program:
            argv = [program, *argv[1:]]
        if self._holder:
            self._require(argv, variables, start)
        return list(argv), variables

    def _gateway(self, needs: Needs, home: OwnHome, env: Mapping[str, str], has_own_network: bool) -> Gateway:
        from patchbay.workspace.sandbox.gateway import AgentGateway  # It loads asyncio.

        held, view, own_hosts = self._held, self._view("agent"), tuple(needs.hosts)

        def outside(program: OutsideProgram) -> Launch:
            """With the user's own PATH and, unless it works on the project, nothing of the agent's to pick up."""
            empty = private_folder(held.slot.run / "empty")
            if not self._mounter:
                return Launch(list(program.argv), self._folder if program.is_in_copy else empty, dict(program.env))
            return self._mounter.outside(program.argv, program.env, view, view.root if program.is_in_copy else empty)

        def note_connection(host: str) -> None:
            held.has_downloads |= host not in own_hosts
            held.has_way_out |= host not in own_hosts and local_port(host) is not None

        assert needs.door
        held.has_way_out |= bool(needs.outside)
        programs = {name: outside(program) for name, program in needs.outside.items()}
        hosts = [*own_hosts, *self._settings.allow.hosts] if has_own_network else None
        return AgentGateway(needs.door, home, programs, hosts, env, note_connection)

    def _pythons(self) -> list[str]:
        """The Python of each environment, which is of no use without it."""
        return [str(self._on_disk(path) / PYTHON_PROGRAM) for path in self._environments()]

    def _allowed(self, paths: Sequence[str]) -> list[Path]:
        """The places that an `allow` setting names, without the project and Patchbay's own folders."""
        places = ((self._root / os.path.expanduser(path.strip())).resolve() for path in paths)
        return [
            one for one in places if one.exists() and not any(map(one.is_relative_to, (self._root, *own_folders())))
        ]

    def _variables(self, env: Mapping[str, str]) -> dict[str, str]:
        variables = agent_environment(env, self.visible_folder)
        if self._mounter:
            variables |= without_shared_daemons(env, self._held.shared)
        if not self._mounter:
            variables |= led_to_copy(variables, self._root, self._folder)
            prepend(variables, "PYTHONPATH", _STARTUP)
            variables |= {"PATCHBAY_REAL_PROJECT": str(self._root), "PATCHBAY_COPY": str(self._folder)}
        if "node_modules" in self._ignored_files.dependencies:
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
        return [path for path in self._ignored_files.dependencies if is_environment(self._on_disk(path))]

    def _on_disk(self, dependencies: str) -> Path:
        is_usual = dependencies in self._ignored_files.usual
        return self._ignored_files.original_of(dependencies) if is_usual else self._folder / dependencies

    def _provide_programs(self, programs: Sequence[str], env: Mapping[str, str], is_agents_own: bool = False) -> None:
        only_toolchains = not (is_agents_own or self.terms.is_check)
        homes = homes_of_programs(
            self._exclusions, self._mirror.tree.folders, programs, env.get("PATH"), only_toolchains
        )
        self._ignored_files.add_programs(homes, self.terms, is_agents_own)

    def _basis(self, programs: Sequence[str]) -> LaunchBasis:
        """A mount or a working folder stays with the folder that it was given, not with that folder's name."""
        places, layers = [self._folder, self._held.scratch], self._ignored_files.layers("agent")
        if self._mounter:
            places += [self._root, self._mirror.store, *git_folders(self._root), *self._hidden]
            places += [side / path for path in (*programs, *layers) for side in (self._root, self._folder)]
        fingerprint = (
            self._mirror.edition,
            self._mirror.hold_back,
            self._holder and self._holder.name,
            self._settings.allow,
            self._ignored_files.usual,
            self._environments(),
            layers,
            [(place, disk.identity_of(place)) for place in places],
        )
        return LaunchBasis(programs, fingerprint)

    def _view(self, starter: CommandStarter) -> SandboxView:
        held, ignored_files, dependencies = self._held, self._ignored_files, self._ignored_files.dependencies
        layers = {path: stack for path, stack in ignored_files.layers(starter).items() if self._can_mount(path)}
        for path, stack in layers.items():
            if self._is_checking and (path in dependencies or self.throwaway_layer(path).exists()):
                stack.append(self.throwaway_layer(path))
        programs, work = list(filter(self._can_mount, ignored_files.programs)), held.slot.run / "work" / starter
        folders = (self._root, self._folder, self._mirror.store, held.shared, held.scratch)
        hidden = [*self._hidden, *filter(Path.exists, map(self._root.joinpath, ignored_files.withheld_in_programs))]
        return SandboxView(
            *folders,
            programs=programs,
            layers=layers,
            work=work,
            caches=ignored_files.caches,
            downloads=ignored_files.downloads,
            hidden=hidden,
            excluded=[self._root / path for path in ignored_files.excluded],
            readable=[
                path for path in self._allowed(self._settings.allow.read) if not Path.home().is_relative_to(path)
            ],
            writable=self._allowed(self._settings.allow.write),
        )

    def _can_mount(self, path: str) -> bool:
        """Whether the path is fit for a mount. Whatever ran before may have put a link there."""
        is_link = self._mounter and disk.link_target(self._folder, path)
        return self._ignored_files.original_of(path).exists() and disk.is_reachable(self._folder, path) and not is_link

    def _require(self, argv: Sequence[str], env: Mapping[str, str], start: str = "") -> None:
        """Say that a program is missing as if there were no sandbox, which would only exit with 1."""
        program = argv[0] if argv else ""
        folders = [start] if os.sep in program else os.get_exec_path(env)
        layers = self._ignored_files.layers("patchbay").items()
        places = [(self._root, self._folder), *((self._root / path, one) for path, stack in layers for one in stack)]
        for file in (self._root / folder / program for folder in folders):
            twins = [twin / file.relative_to(seen) for seen, twin in places if file.is_relative_to(seen)]
            if find_program(file) or any(map(os.path.lexists, twins)):
                return
        raise ProgramNotFound(program)


# --- The ignored folders that hold the programs which a user's commands name.

_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|()<>'"]+)""")


def shell_words(argv: Sequence[str]) -> list[str]:
    """The words of a command, with those of a shell's script in place of the shell."""
    if (script := script_in(argv)) is not None:
        return ["".join(word) for word in _SHELL_WORD.findall(script)]
    return list(argv)


def homes_of_programs(
    exclusions: Exclusions,
    folders: Collection[str],
    programs: Iterable[str],
    search_path: str | None,
    only_toolchains: bool,
) -> Iterator[str]:
    """For each program that the project ignores, the outermost folder around it that is not among the copy's.

    With `only_toolchains`, a folder counts only if it is laid out like a toolchain. Without one, it is the program.
    """
    root = exclusions.root
    for program in programs:
        found = find_program(root / program if os.path.dirname(program) else program, search_path)
        for file in {os.path.normpath(found), os.path.realpath(found)} if found else ():
            if not Path(file).is_relative_to(root):
                continue
            path = Path(file).relative_to(root).as_posix()
            for above in (*reversed(list(disk.parents_of(path))), path):
                is_wanted = above == path or not only_toolchains or _is_toolchain(root / above)
                if is_wanted and above not in folders and may_provide(exclusions, above, (root / above).is_dir()):
                    yield above
                    break


def _is_toolchain(folder: Path) -> bool:
    return (folder / "bin").is_dir() and any((folder / name).is_dir() for name in ("lib", "libexec", "pkg", "share"))
