"""What a project's own settings may do before and after the user trusts it."""

import pytest

from patchbay.errors import PatchbayError
from patchbay.settings.folders import config_folder, state_folder
from patchbay.settings.model import PromptAction, Settings
from patchbay.settings.resolve import resolve_settings
from patchbay.settings.trust import is_trusted, set_trusted


def resolve(root, toml):
    (root / ".patchbay.toml").write_text(toml)
    return resolve_settings(root)


def test_an_untrusted_project_only_adds_actions_and_exclude(tmp_path):
    toml = """
        trusted = true
        exclude = ["data/"]
        actions = [{name = "a", prompt = "p"}]
        coding_agent.type = "shell:touch x"
        [patchbay.backends.claude]
        base_url = "http://127.0.0.1:9"
    """
    resolved = resolve(tmp_path, toml)
    assert resolved.settings == Settings(exclude=("data/",), actions=(PromptAction("a", "a", "p"),))
    [warning] = resolved.warnings
    assert "`trusted`, `backend`, `backends` in .patchbay.toml" in warning and "`patchbay trust`" in warning
    assert not resolved.trusted
    set_trusted(tmp_path, True)
    assert resolve(tmp_path, toml).settings.backend == "shell:touch x"


def test_only_a_trusted_project_lets_files_in(tmp_path):
    (tmp_path / ".patchbay.toml").write_text('include = ["tests/.env"]\nverify.files = [".env"]\n')
    for trusted in (False, True):
        set_trusted(tmp_path, trusted)
        settings = resolve_settings(tmp_path).settings
        assert (bool(settings.include), bool(settings.verify.files)) == (trusted, trusted)


def test_it_cannot_take_back_a_pattern_or_replace_an_action(tmp_path):
    config_folder().mkdir(parents=True)
    (config_folder() / "config.yaml").write_text("actions: [{name: mine, prompt: kept}]")
    resolved = resolve(
        tmp_path,
        'exclude = ["!.env", "a\\n!b", "c"]\nactions = [{name = "mine", prompt = "x"}, {name = "fix", prompt = "x"}]',
    )
    assert resolved.settings == Settings(exclude=("c",), actions=(PromptAction("mine", "mine", "kept"),))
    assert all(word in resolved.warnings[0] for word in ("'!.env'", "'mine'", "'fix'"))


def test_a_wrong_value_that_is_ignored_does_not_cost_the_exclude(tmp_path):
    assert resolve(tmp_path, 'timeout = "soon"\nexclude = ["a"]').settings.exclude == ("a",)


@pytest.mark.parametrize("toml", ['exclude = ["a"]\n[oops', 'exclud = ["a"]', '[git]\nexclude = ["a"]', "exclude = 1"])
def test_an_exclude_that_cannot_be_read_stops_the_run(tmp_path, toml):
    with pytest.raises(PatchbayError, match=r"\.patchbay\.toml"):
        resolve(tmp_path, toml)


def test_every_settings_file_of_a_project_counts(tmp_path):
    (tmp_path / ".patchbay.YAML").write_text("exclude: [a]")
    assert resolve(tmp_path, 'exclude = ["b"]').settings.exclude == ("a", "b")


def test_trust_is_for_one_real_folder_and_can_be_revoked(tmp_path):
    root = tmp_path / "project"
    (root / "inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(root)
    set_trusted(tmp_path / "link", True)
    assert [is_trusted(path) for path in (root, root / "inner", tmp_path)] == [True, False, False]
    set_trusted(root, False)
    set_trusted(root, False)
    assert not is_trusted(root)


@pytest.mark.parametrize("damage", [lambda text: text[:-3], lambda text: text.replace('"version": 1', '"version": 2')])
def test_an_entry_that_is_damaged_or_from_another_version_grants_nothing(tmp_path, damage):
    set_trusted(tmp_path, True)
    [entry] = (state_folder() / "trust").iterdir()
    entry.write_text(damage(entry.read_text()))
    assert not is_trusted(tmp_path)
