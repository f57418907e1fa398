"""The package registries that a project uses. An installation needs several hosts, so they are allowed together."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from patchbay.process.network import host_of

# By the files that show their use, at the root or one folder down.
_REGISTRIES = {
    "pyproject.toml setup.py requirements*.txt Pipfile": ("pypi.org", "files.pythonhosted.org"),
    "package.json": ("registry.npmjs.org", "registry.yarnpkg.com"),
    "Cargo.toml": ("crates.io", "index.crates.io", "static.crates.io"),
    "go.mod": ("proxy.golang.org", "sum.golang.org"),
    "Gemfile": ("rubygems.org", "index.rubygems.org"),
    "pom.xml build.gradle*": ("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org"),
    "composer.json": ("repo.packagist.org",),
    "*.csproj": ("api.nuget.org",),
}
_MIRRORS = (
    "PIP_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
)


def registries_of(root: Path, env: Mapping[str, str]) -> list[str]:
    def has(name: str) -> bool:
        return any(root.glob(name)) or any(root.glob(f"*/{name}"))

    hosts = [host for names, known in _REGISTRIES.items() if any(map(has, names.split())) for host in known]
    mirrors = (host_of(url) for variable in _MIRRORS for url in env.get(variable, "").split(","))
    return list(dict.fromkeys([*hosts, *filter(None, mirrors)]))
