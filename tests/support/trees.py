"""Reading, comparing and randomly editing folders."""

import os
import shutil
import stat

from tests.support.world import write

NAMES = [
    *(b"a", b"b", b"c.txt", b"d.txt", b"e.bin", b"sp ace", b"trail ", b" lead", b"-dash", b"*"),
    *(b"tab\t", b"new\nline", b"cr\r", b'qu"ote', b"back\\slash", b"caf\xc3\xa9", b"lat\xe9n"),
    *(b":colon", b"a b", b"dev", b"null"),
]
LINES = [
    *(b"plain", b"", b"  trailing  ", b"\ttab", b"caf\xe9", b"-- a/x", b"++ b/x", b"@@ -1 +1 @@"),
    *(b"diff --git a/x b/x", b"\\ No newline at end of file", b"\x0c", b"\x1b[31m", b"$Id$"),
]


def contents(root, *, with_git=False):
    """{path: (kind, bytes)} of every file and link."""
    found, top = {}, os.fsencode(root)
    folders = [top]
    for folder in folders:
        for name in os.listdir(folder):
            path = os.path.join(folder, name)
            mode, key = os.lstat(path).st_mode, os.fsdecode(path[len(top) + 1 :])
            if name == b".git" and not with_git:
                continue
            if stat.S_ISDIR(mode):
                folders.append(path)
            elif stat.S_ISLNK(mode):
                found[key] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[key] = ("program" if mode & stat.S_IXUSR else "file", file.read())
    return found


def everything(root):
    """`contents` with `.git`, and the mode of every name, folders included."""
    return contents(root, with_git=True), {path: path.lstat().st_mode for path in root.rglob("*")}


def texts(root):
    return {path: data.decode() for path, (_, data) in contents(root).items()}


def numbered(count=30, **changed):
    """Lines "1" to `count`; l3="x" replaces the third."""
    return "".join(f"{changed.get(f'l{n}', n)}\n" for n in range(1, count + 1))


def clear(root, name):
    """Make room for a file called `name`, whatever is there or above it."""
    path = root / name
    for at in (*reversed(path.relative_to(root).parents[:-1]), path):
        if (root / at).is_symlink() or (root / at).is_file():
            (root / at).unlink()
    if path.is_dir():
        shutil.rmtree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def put(root, name, kind, data):
    path = clear(root, name)
    if kind == "link":
        path.symlink_to(os.fsdecode(data))
    else:
        write(root, {name: data})
        path.chmod(0o755 if kind == "program" else 0o644)


def _random_file(random):
    kind = random.choice(["file"] * 5 + ["program", "link"])
    if kind == "link":
        return kind, random.choice([*(name + b"~" for name in NAMES), b"/nowhere", b"."])
    if random.random() < 0.25:
        return kind, random.choice([b"", b"\0" + random.randbytes(300), "é\n".encode("utf-16")])
    ends = random.choice([[b"\n"], [b"\n"], [b"\r\n"], [b"\n", b"\r\n", b"\r."]])
    lines = (random.choice(LINES) + random.choice(ends) for _ in range(random.randrange(25)))
    return kind, b"".join(lines) + random.choice([b"", b"no end"])


def scramble(root, random, steps):
    """Create, edit, delete, rename, chmod, and swap files with folders and links."""
    for _ in range(steps):
        files = contents(root)
        names = sorted(name for name in files if not name.startswith(".git"))
        fresh = os.fsdecode(b"/".join(random.choices(NAMES, k=random.choice([1, 1, 2, 3]))))
        if not names or random.random() < 0.3:
            put(root, fresh, *_random_file(random))
            continue
        name = random.choice(names)
        kind, data = files[name]
        inside, above = f"{name}/{fresh}", os.path.dirname(name) or name
        match random.choice(["edit", "edit", "edit", "delete", "move", "chmod", "swap"]):
            case "edit" if kind != "link":
                lines = data.splitlines(keepends=True)
                at = random.randint(0, len(lines))
                lines[at : at + random.randrange(3)] = [random.choice(LINES) + b"\n"]
                (root / name).write_bytes(b"".join(lines))
            case "delete":
                (root / name).unlink()
            case "move":
                (root / name).unlink()
                put(root, random.choice([fresh, fresh, inside, above]), kind, data)
            case "chmod" if kind != "link":
                (root / name).chmod(0o644 if kind == "program" else 0o755)
            case _:
                put(root, random.choice([name, inside, above]), *_random_file(random))
