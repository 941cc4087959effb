"""The image or the Dockerfile that a devcontainer.json names."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from autodev.config.yaml_file import MAX_BYTES
from autodev.core.errors import UsageError

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json")


class _Build(BaseModel, defer_build=True):
    dockerfile: str | None = None
    context: str | None = None
    target: str | None = None
    args: dict[str, str] = Field(default_factory=dict)


class _File(BaseModel, defer_build=True):
    image: str | None = None
    build: _Build | None = None
    dockerFile: str | None = None  # as older files have it, and `context` too
    context: str | None = None


@dataclass(frozen=True)
class DevContainer:
    path: Path
    image: str | None
    dockerfile: Path | None
    context: Path
    options: tuple[str, ...]  # of the build

    @property
    def content(self) -> bytes:
        """All that the user accepts by trusting it."""
        return b"\0".join(_read(path) for path in (self.path, self.dockerfile) if path)


def find_devcontainer(repository: Path) -> DevContainer | None:
    """One that names an image or a Dockerfile."""
    path = next((repository / place for place in _PLACES if (repository / place).is_file()), None)
    found = read_devcontainer(path) if path else None
    return found if found and (found.image or found.dockerfile) else None


def read_devcontainer(path: Path) -> DevContainer:
    import json5

    try:
        file = _File.model_validate(json5.loads(_read(path).decode("utf-8-sig", errors="replace")))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "the file"
        raise UsageError(f"{path}: {place} has the wrong type. Correct it, or pass --image.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Correct it, or pass --image.") from None
    build = file.build or _Build()
    options = [f"--build-arg={name}={value}" for name, value in build.args.items()]
    options += [f"--target={build.target}"] * bool(build.target)
    dockerfile, context = build.dockerfile or file.dockerFile, build.context or file.context or "."
    if "\0" in f"{file.image}{dockerfile}{context}{''.join(options)}":
        raise UsageError(f"{path} holds a NUL character. Correct it, or pass --image.")
    folder = path.parent
    return DevContainer(
        path,
        file.image,
        (folder / dockerfile).resolve() if dockerfile else None,
        (folder / context).resolve(),
        tuple(options),
    )


def _read(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is missing, or over {MAX_BYTES >> 10} kB. Correct that, or pass --image.")
    return path.read_bytes()
