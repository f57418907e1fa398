"""Which variables are credentials, and what the redactor takes out."""

import json

import pytest

from patchbay.process.secrets import Redactor, is_secret_name, without_secrets


@pytest.mark.parametrize(
    "name",
    ["ANTHROPIC_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "PGPASSWORD", "npm_config__authToken",
     "SSH_AUTH_SOCK", "GOOGLE_APPLICATION_CREDENTIALS", "api-key", "MYSQL_PWD", "Authorization"],
)  # fmt: skip
def test_secret_names(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name", ["PATH", "PWD", "GIT_AUTHOR_NAME", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "KEYBOARD", "auth_mode"]
)
def test_ordinary_names(name):
    assert not is_secret_name(name)


def test_a_credential_is_also_known_by_its_value():
    env = {"HOME": "/h", "DATABASE_URL": "postgres://me:hunter2@db/x", "MINE": "ghp_" + "a" * 36, "MY_TOKEN": "x"}
    assert without_secrets(env | {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b"}) == {"HOME": "/h"}


def test_values_are_redacted_whole_and_inside_json():
    secret = 'open "sesame"'
    redact = Redactor({"A_KEY": "open-sesame", "EDITOR": "notepad++"}, {"B_KEY": "open-sesame-2", "C_KEY": secret})
    assert redact(f"open-sesame-2 notepad++ {json.dumps(secret)}") == '[redacted] notepad++ "[redacted]"'


def test_short_values_and_paths_are_left(home):
    text = f"true {home}"
    assert Redactor({"USE_KEY": "true", "KEY_FOLDER": str(home)})(text) == text


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("key=", "sk-ant-api03-" + "a1_-" * 10, " next"),
        ('"', "AIza" + "b" * 35, '"'),
        ("", "AKIA" + "C" * 16, "."),
        ("https://me:", "hunter2", "@example.invalid"),
        ("Authorization: Bearer ", "d" * 20, "\n"),
        ("a\n", "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----", "\nb"),
    ],
)
def test_well_known_shapes(before, secret, after):
    assert Redactor()(before + secret + after) == f"{before}[redacted]{after}"


def test_ordinary_text_is_left():
    text = "task-proj-something-rather-long sk-learn http://localhost:8080/a@b 0123456789abcdef0123456789abcdef01234567"
    assert Redactor()(text) == text


@pytest.mark.parametrize("address", [
    "{account}:{phrase}", "${USER:-app}:${DB_PASS:-x}", "$user:$pw", "%s:%s", "%(name)s:%(word)s", "#{a}:#{b}",
    "<user>:<your-password>", "user:password", "postgres:postgres", "me:****", "me:{{secrets.DB}}", '"+a+":"+b+"',
    "me:DB_PASSWORD", "me:%WORD%",
])  # fmt: skip
def test_code_that_fills_a_password_in_is_left(address):
    assert Redactor()(text := f"mysql://{address}@host/shop") == text


@pytest.mark.parametrize("password", ["marmalade", "hunter2", "$2b$12$abc", "p%40ss", "x{y}z9", "HUNTER22"])
def test_a_password_in_an_address_is_not(password):
    assert Redactor()(f"mysql://me:{password}@host") == "mysql://me:[redacted]@host"


def test_a_word_that_everybody_uses_is_no_secret():
    redact = Redactor({"PGPASSWORD": "postgres", "CLICKHOUSE_PASSWORD": "clickhouse", "A_PASSWORD": "marmalade"})
    assert redact("postgres, clickhouse, marmalade") == "postgres, clickhouse, [redacted]"
