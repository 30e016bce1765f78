from pathlib import PurePosixPath

import pytest

from cic.secrets.files import HOME_STORES, is_secret_file

SECRET = """
    .env .env.local .env.production.local .env.bak .env~ prod.env .envrc .flaskenv .dev.vars
    id_rsa id_ed25519_work ssh_host_rsa_key .ssh/deploy server.key server.pem privkey.pem
    ca.key ca-key.pem cert-and-key.pem example.com.key example.com.pfx server.key.bak
    a.p12 release.jks debug.keystore AuthKey_1.p8 putty.ppk vault.kdbx
    .netrc _netrc .npmrc .pypirc .pgpass .git-credentials .aws/credentials .kube/config
    .docker/config.json .codex/auth.json .claude/.credentials.json .claude.json
    credentials.json secrets.yaml prod.secrets.yml secrets.prod.toml service-account.json
    serviceAccountKey.json client_secret_12.apps.json app-firebase-adminsdk-x1.json
    terraform.tfstate terraform.tfstate.backup prod.tfvars prod.tfvars.json
"""
ORDINARY = """
    .env.example .env.sample .env.template .env.local.example .env.dist example.env .envrc.sample
    secrets.example.yaml example.tfvars env.d.ts .env.d.ts .env.py env environment.yml .envoy
    secrets.py credentials.ts secrets.md key.go keys.json package.json config config.json auth.json
    id_rsa.pub .ssh/id_ed25519.pub .ssh/known_hosts .ssh/config public.key public_key.pem
    cacert.pem fullchain.pem ca-bundle.pem cert.pem server.crt main.tf secretstore.yaml
    .env/lib/site.cfg secrets/README credentials/schema.sql monkey
"""


@pytest.mark.parametrize("folder", ["", "app/", "/home/a.py/example/", "odd\nname/"])
def test_judges_a_file_wherever_it_lies_and_in_any_case(folder):
    for spell in (str, str.upper):
        assert [p for p in SECRET.split() if not is_secret_file(spell(folder + p))] == []
        assert [p for p in ORDINARY.split() if is_secret_file(spell(folder + p))] == []


@pytest.mark.parametrize("path", ["", "/", ".", "\udcff", "a." * 2000, "secret-" * 600 + ".json"])
def test_odd_paths_are_not_secret(path):
    assert not is_secret_file(path)


def test_home_stores_are_literal_relative_and_not_nested():
    assert len(set(HOME_STORES)) == len(HOME_STORES)
    for store in HOME_STORES:
        path = PurePosixPath(store)
        assert str(path) == store
        assert not path.is_absolute()
        assert not set(store) & set("*?[{~")
        assert not {str(parent) for parent in path.parents} & set(HOME_STORES)


def test_home_stores_hide_credentials_but_no_toolchain():
    def hidden(path):
        return any(PurePosixPath(path).is_relative_to(store) for store in HOME_STORES)

    for path in (".ssh/id_rsa", ".aws/credentials", ".cargo/credentials.toml", ".claude.json"):
        assert hidden(path)
    for path in (".cargo/bin", ".claude/worktrees", ".local/bin", ".m2/repository"):
        assert not hidden(path)
