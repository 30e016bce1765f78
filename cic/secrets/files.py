"""Which files hold secrets, judged by path alone."""

import re

_DATA = r"(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt)"
_SOURCE = {
    *("py", "pyc", "pyi", "js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts", "rb", "go", "rs"),
    *("java", "kt", "php", "c", "h", "cc", "cpp", "cs", "swift", "md", "rst", "html"),
}
_EDGE = r"(?![a-z])"

# Each rule starts at the file's name, so a folder is a look-behind.
_NAMES = (
    r"\.env(?:rc)?(?:[._-].*|~)?",
    r"\.(?:flaskenv|dev\.vars(?:\..*)?|secrets?|netrc|npmrc|pypirc|pgpass|my\.cnf|mylogin\.cnf"
    r"|git-credentials|htpasswd|dockercfg|s3cfg|boto|vault[-_](?:token|pass(?:word)?(?:\.txt)?)"
    r"|terraformrc|authinfo|claude\.json|(?:bash|zsh|psql|mysql|python)_history)",
    r"_netrc|htpasswd|kubeconfig|credentials|credentials\.tfrc\.json|secring\.gpg",
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?(?:\.(?:bak|old|orig|txt))?|ssh_host_\w+_key",
    r"(?<=\.ssh/)(?!config|known_hosts|authorized_keys|.*\.pub\Z).+",
    r"(?:(?<=\.kube/)config|(?<=\.docker/)config\.json|(?<=\.config/gh/)hosts\.yml"
    r"|(?<=\.claude/)settings\.local\.json"
    r"|(?:(?<=\.codex/)|(?<=composer/))auth\.json)",
)
# Whole words of a data file's name: prod.secrets.yaml, but not secretstore.yaml.
_DATA_NAME = (
    r"(?:secrets?|credentials?|creds|service[_-]?account[_-]?key|(?:sa|private)[_-]?key"
    r"|accesskeys)(?:[._-](?:dev|development|local|test|staging|prod|production))?\."
    rf"{_DATA}|(?:service[_-]?account|client_secret|firebase-adminsdk).{{0,200}}\.json"
)
_EXTENSIONS = (
    r"env|secrets?|p12|pfx|p8|pkcs8|pkcs12|ppk|jks|jceks|keystore|keytab|kdbx?|keychain(?:-db)?"
    r"|ovpn|kubeconfig|tfstate|tfvars"
)
_BACKUP = r"(?:\.(?:\d+\.)?(?:backup|bak|old|orig|local|json)|~)?"

_SECRET = re.compile(
    r"(?:.*/)?+(?:"
    + "|".join(_NAMES)
    + rf"|.*\.(?:(?:{_EXTENSIONS}){_BACKUP}|(?P<pem>pem|key)(?:\.(?:bak|old|orig))?)"
    + rf"|(?=.*\.{_DATA}\Z)(?:.*[._-])?(?:{_DATA_NAME})"
    + r")\Z",
    re.DOTALL,
).match
_EXAMPLE = re.compile(
    rf"(?<![a-z])(?:examples?|samples?|template|tmpl|tpl|dist|schema){_EDGE}(?!\.(?:com|org|net))"
).search
_PUBLIC = re.compile(
    rf"(?<![a-z])(?:(?:ca|tls|ssl)?(?:cert(?:ificate)?s?|bundle)|ca|root(?:s|ca)?|(?:full)?chain"
    rf"|crt|csr|crl|dhparams?|pub(?:lic)?(?:[_-]?key)?){_EDGE}"
).subn


def is_secret_file(path: str) -> bool:
    """Whether the file at this '/'-separated path usually holds secrets."""
    path = path.lower()
    found = None if path.rpartition(".")[2] in _SOURCE else _SECRET(path)
    if found is None:
        return False
    name = path.rpartition("/")[2]
    if found["pem"]:
        # ca.pem is a certificate, but ca-key.pem and ca.key are its private key.
        rest, public = _PUBLIC("", name)
        if name.endswith(".key"):
            return re.search(rf"(?<![a-z])pub(?:lic)?{_EDGE}", name) is None
        return not public or "key" in rest or "priv" in rest
    return _EXAMPLE(name) is None


# Sandboxed commands cannot read these, so none may be a folder that also holds a toolchain.
HOME_STORES: tuple[str, ...] = (
    # Keys, keyrings and password managers
    ".ssh",
    ".gnupg",
    ".pki",
    ".password-store",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/python_keyring",
    ".local/share/gopass",
    ".config/sops/age",
    ".config/op",
    ".config/1Password",
    ".config/Bitwarden",
    ".config/Bitwarden CLI",
    ".vault-token",
    ".secrets",
    ".env",
    "Library/Keychains",
    "Library/Group Containers/2BUA8C4S2C.com.1password",
    "Library/Application Support/Bitwarden",
    "Library/Application Support/Bitwarden CLI",
    "Library/Application Support/sops/age",
    # Clouds and clusters
    ".aws",
    ".azure",
    ".config/gcloud",
    ".oci",
    ".boto",
    ".s3cfg",
    ".config/rclone",
    ".config/doctl",
    ".config/hcloud",
    ".fly/config.yml",
    ".wrangler/config",
    ".config/.wrangler/config",
    ".cloudflared",
    ".databrickscfg",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".kube",
    ".docker/config.json",
    ".dockercfg",
    ".config/containers/auth.json",
    # Git hosts and databases
    ".netrc",
    ".authinfo",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/hub",
    ".config/glab-cli",
    ".config/github-copilot",
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    # Package registries
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".local/share/pypoetry/auth.toml",
    ".stack/upload",
    "Library/Application Support/pypoetry/auth.toml",
    ".local/share/uv/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".bundle/config",
    ".gem/credentials",
    ".local/share/gem/credentials",
    ".m2/settings.xml",
    ".m2/settings-security.xml",
    ".gradle/gradle.properties",
    ".composer/auth.json",
    ".config/composer/auth.json",
    ".nuget/NuGet/NuGet.Config",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".kaggle",
    # Browsers
    ".mozilla",
    ".config/mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/BraveSoftware",
    "snap/firefox/common/.mozilla",
    "snap/chromium/common/chromium",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Chromium",
    "Library/Application Support/Microsoft Edge",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/Arc",
    "Library/Safari",
    "Library/Cookies",
    # Claude
    ".claude.json",
    ".claude.json.backup",
    ".claude/.credentials.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/history.jsonl",
    ".claude/projects",
    ".claude/backups",
    ".claude/debug",
    ".claude/file-history",
    ".claude/paste-cache",
    ".claude/session-env",
    ".claude/shell-snapshots",
    ".config/Claude",
    "Library/Application Support/Claude/claude_desktop_config.json",
    # Histories, and the files where people export keys.
    ".bash_history",
    ".zsh_history",
    ".zsh_sessions",
    ".local/share/fish/fish_history",
    ".local/share/atuin",
    ".python_history",
    ".node_repl_history",
    ".psql_history",
    ".mysql_history",
    ".rediscli_history",
    ".julia/logs",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".profile",
    ".zshrc",
    ".zprofile",
    ".zshenv",
    ".config/fish/config.fish",
    ".config/fish/fish_variables",
)
