"""Git, through plumbing alone: objects are added to the clone, and nothing else in it changes."""

import base64
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from resettle.errors import InputError, ResettleError
from resettle.urls import redact

RETRY_SECONDS = (1, 3, 10, 30)
_TIMEOUT_SECONDS = 600
_PASSING_TROUBLE = re.compile(
    r"returned error: (429|5\d\d)|HTTP (429|5\d\d)|timed out|Could not resolve|Failed to connect"
    r"|Connection (reset|refused|closed)|Empty reply|early EOF|unexpected disconnect|hung up"
)
# These would point git at another repository than the one named, as they do inside a hook.
_FOREIGN = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitError(ResettleError):
    pass


class LostRace(ResettleError):
    """A branch on origin moved after it was read."""


@dataclass(frozen=True)
class Update:
    """Move a branch on origin from `old` to `new`. None stands for no branch."""

    branch: str
    old: str | None
    new: str | None


class Git:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._secrets: list[str] = []
        self._fetched: set[str] = set()
        self._environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
        self._environment.update(GIT_TERMINAL_PROMPT="0", GIT_LITERAL_PATHSPECS="1", LC_ALL="C")
        try:
            self.folder /= self._text("rev-parse", "--show-cdup")
        except GitError as error:
            raise InputError(f"{folder}: not a usable git repository: {error}") from None
        self._configure("gc.auto", "0")
        self._configure("maintenance.auto", "false")

    def origin_url(self) -> str:
        url = self._optional("config", "--get", "remote.origin.url")
        if not url:
            raise InputError(f"{self.folder}: has no remote named origin; `git remote add` one")
        return url

    def default_branch(self) -> str | None:
        """As far as the clone knows without asking: origin's, else the one checked out."""
        remote = self._optional("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
        if remote:
            return remote.removeprefix("origin/")
        return self._optional("symbolic-ref", "--short", "HEAD")

    def log_in(self, server: str, user: str, token: str) -> None:
        """Send `token` to `server` alone. It goes by the environment, where `ps` cannot see it."""
        basic = base64.b64encode(f"{user}:{token}".encode()).decode()
        self._secrets += [token, basic]
        # An empty value drops the header that a CI checkout may have left.
        for value in ("", f"Authorization: Basic {basic}"):
            self._configure(f"http.{server}/.extraHeader", value)

    def remote_heads(self) -> tuple[str | None, dict[str, str]]:
        """Origin's default branch, and the commit of each of its branches."""
        default, heads = None, {}
        for line in self._remote("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*"):
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: "):
                default = value.removeprefix("ref: refs/heads/")
            elif ref.startswith("refs/heads/"):
                heads[ref.removeprefix("refs/heads/")] = value
        return default, heads

    def remote_refs(self, refs: Sequence[str]) -> dict[str, str]:
        """The commit of each of `refs` that origin has."""
        lines = self._remote("ls-remote", "origin", *refs) if refs else []
        return {ref: commit for commit, ref in map(str.split, lines)}

    def fetch(self, commits: Iterable[str]) -> None:
        if wanted := sorted(set(commits) - self._fetched):
            quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            self._remote("fetch", *quietly, "--", "origin", *wanted)
            self._fetched.update(wanted)

    def push(self, *updates: Update) -> None:
        """Make all of `updates` or none, and only if each branch is still where it was read."""
        leases = [f"--force-with-lease=refs/heads/{u.branch}:{u.old or ''}" for u in updates]
        targets = [f"{u.new or ''}:refs/heads/{u.branch}" for u in updates]
        atomic = ["--atomic"] if len(updates) > 1 else []
        try:
            self._remote("push", "--no-follow-tags", *atomic, *leases, "origin", *targets)
        except GitError:
            _, heads = self.remote_heads()
            if all(heads.get(update.branch) == update.new for update in updates):
                return  # it arrived, and only the answer was lost
            if any(heads.get(update.branch) != update.old for update in updates):
                raise LostRace(f"{updates[0].branch} keeps changing on origin") from None
            raise

    def object_at(self, commit: str, path: str = "") -> str | None:
        """The id of a file or folder in `commit`."""
        return self._optional("rev-parse", "--quiet", "--verify", f"{commit}:{path}")

    def message(self, commit: str) -> str:
        return self._text("cat-file", "commit", commit).partition("\n\n")[2]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self._optional("merge-base", "--is-ancestor", commit, of) is not None

    def last_with_line(self, commit: str, line: str) -> str | None:
        """The latest of `commit` and its ancestors whose message holds `line`."""
        pattern = "^" + re.sub(r"[.+]", r"[\g<0>]", line) + "$"
        return self._text("rev-list", "-1", "--basic-regexp", f"--grep={pattern}", commit) or None

    def last_change(self, commit: str, path: str) -> tuple[str, str | None]:
        """The commit that last changed `path`, and its first parent.

        The oldest commit of a shallow clone seems to change everything, so its parent is fetched.
        """
        while True:
            commit = self._text("rev-list", "-1", "--first-parent", commit, "--", path) or commit
            header = self._text("cat-file", "commit", commit).splitlines()[1]
            if not header.startswith("parent "):
                return commit, None
            self.fetch([parent := header.removeprefix("parent ")])
            if self.object_at(parent, path) != self.object_at(commit, path):
                return commit, parent
            commit = parent

    def changed_paths(self, base: str, head: str = "HEAD", since_fork: bool = True) -> list[str]:
        """What `head` changes since it left `base`, or else against `base` as it is."""
        between = f"{base}{'...' if since_fork else '..'}{head}"
        listing = self._run(
            "diff", "--name-only", "--no-renames", "-z", "--end-of-options", between
        )
        return [os.fsdecode(path) for path in listing.split(b"\0") if path]

    def files(self, commit: str, folder: str) -> set[str]:
        """The paths of the files under `folder`, relative to it."""
        listing = self._run("ls-tree", "--full-tree", "-rz", "--name-only", commit, f"{folder}/")
        return {os.fsdecode(path).removeprefix(f"{folder}/") for path in listing.split(b"\0")}

    def read(self, blob: str) -> bytes:
        return self._run("cat-file", "blob", blob)

    def folders(self, commit: str, path: str) -> list[str]:
        """The names of the folders directly under `path`."""
        listing = self._run("ls-tree", "--full-tree", "-dz", "--name-only", commit, f"{path}/")
        return [os.fsdecode(name).rpartition("/")[2] for name in listing.split(b"\0") if name]

    def plain_files(self, tree: str) -> dict[str, str]:
        """The blob of each path in `tree`. A link or a submodule is refused."""
        blobs = {}
        for entry in self._run("ls-tree", "--full-tree", "-rz", tree).split(b"\0")[:-1]:
            details, _, name = os.fsdecode(entry).partition("\t")
            mode, _, blob = details.split()
            if not mode.startswith("100") or {"", ".."} & set(name.split("/")):
                raise InputError(f"{name!r} in git tree {tree}: not a plain file")
            blobs[name] = blob
        return blobs

    def extract(self, tree: str, target: Path) -> None:
        """Write the files of `tree` under `target`, byte for byte."""
        blobs = self.plain_files(tree)
        wanted = "".join(f"{blob}\n" for blob in blobs.values())
        batch = self._run("cat-file", "--batch", stdin=wanted.encode())
        target.mkdir(parents=True, exist_ok=True)
        position = 0
        for name in blobs:
            start = batch.index(b"\n", position) + 1
            end = start + int(batch[position:start].split()[2])
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(batch[start:end])
            position = end + 1

    def tree_with(
        self, commit: str | None, files: Mapping[str, Path], without: str | None = None
    ) -> str:
        """The tree of `commit`, less the folder `without`, plus `files` by their paths in it."""
        sources = b"".join(os.fsencode(file.absolute()) + b"\n" for file in files.values())
        blobs = self._run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=sources)
        entries = []
        if commit and without:
            old = self._run("ls-tree", "--full-tree", "-rz", commit, without).split(b"\0")[:-1]
            entries += [b"0 " + entry.split(b" ", 1)[1] for entry in old]  # mode 0 removes
        for path, blob in zip(files, blobs.split(), strict=True):
            entries.append(b"100644 " + blob + b"\t" + os.fsencode(path))
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._run("read-tree", commit or "--empty", environment=index)
            listing = b"".join(entry + b"\0" for entry in entries)
            self._run("update-index", "-z", "--index-info", stdin=listing, environment=index)
            return self._run("write-tree", environment=index).decode().strip()

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        for key, fallback in (("user.name", "resettle"), ("user.email", "resettle@localhost")):
            if not self._optional("config", "--get", key):
                self._configure(key, fallback)
        options = ["-p", parent] if parent else []
        if self._optional("config", "--type=bool", "--get", "commit.gpgSign") == "true":
            options.append("--gpg-sign")  # unlike `commit`, commit-tree does not read that setting
        made = self._run("commit-tree", *options, tree, stdin=message.encode())
        return made.decode().strip()

    def _configure(self, key: str, value: str) -> None:
        count = int(self._environment.get("GIT_CONFIG_COUNT") or 0)
        self._environment[f"GIT_CONFIG_KEY_{count}"] = key
        self._environment[f"GIT_CONFIG_VALUE_{count}"] = value
        self._environment["GIT_CONFIG_COUNT"] = str(count + 1)

    def _remote(self, *arguments: str) -> list[str]:
        for pause in RETRY_SECONDS:
            try:
                return self._text(*arguments).splitlines()
            except GitError as error:
                if not _PASSING_TROUBLE.search(str(error)):
                    raise
                time.sleep(pause)
        return self._text(*arguments).splitlines()

    def _optional(self, *arguments: str) -> str | None:
        try:
            return self._text(*arguments)
        except GitError:
            return None

    def _text(self, *arguments: str) -> str:
        return self._run(*arguments).decode(errors="replace").strip()

    def _run(
        self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None
    ) -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", str(self.folder), *arguments],
                input=stdin,
                capture_output=True,
                env={**self._environment, **(environment or {})},
                timeout=_TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise ResettleError("git is not installed") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} timed out") from None
        if done.returncode:
            said = redact(done.stderr.decode(errors="replace").strip(), self._secrets)
            raise GitError(f"git {arguments[0]} failed: {said}")
        return done.stdout
