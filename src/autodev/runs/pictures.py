"""Fetching the pictures of an issue for a model that can see.

An issue's author chooses these addresses, and the host asks for them from outside any sandbox. So every request, also
after a redirect, goes only to GitHub's own hosts or to one that the user allowed, and carries no credentials.
"""

import html
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from autodev.core.errors import AutoDevError, ToolError
from autodev.core.events import UserMessageAdded
from autodev.core.settings import Settings
from autodev.core.text import pluralize, truncate_end
from autodev.github.client import is_chosen_host
from autodev.github.issues import issue_url_in, rendered_text
from autodev.models.catalog import describe_model
from autodev.sandbox.network.allowlist import WEB_PORTS, Allowlist, Host
from autodev.tools import images

# The last is the bucket to which github.com redirects for an upload.
_GITHUB_HOSTS = (
    "github.com:443",
    "*.githubusercontent.com:443",
    "github-production-user-asset-6210df.s3.amazonaws.com:443",
)
_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]+`", re.DOTALL | re.MULTILINE)
_PICTURE = re.compile(
    r"""!\[[^\]\n]{0,500}\]\(\s*<?(https?://[^\s)>]+)|<img\s[^>]{0,1000}?\bsrc=["']?(https?://[^\s"'>]+)""",
    re.IGNORECASE,
)
_UPLOAD_ID_LENGTH = 36  # it is a UUID
_MAX_REDIRECTS = 5
_SECONDS_FOR_EACH = 30
_MAX_URL_SHOWN = 200


class _NotPublic(ToolError):
    """The server denies that it has the picture, as GitHub does for those of a private repository."""


def picture_urls(text: str) -> list[str]:
    """Return the addresses of the pictures that Markdown or HTML shows. One that is only quoted as code is left out."""
    found = _PICTURE.findall(_CODE.sub("", text))
    return list(dict.fromkeys(in_markdown or html.unescape(in_html) for in_markdown, in_html in found))


@dataclass
class PictureFetcher:
    """Fetches the pictures of one objective. A picture that cannot be had is a notice, and never an error."""

    objective: str
    settings: Settings
    folder: Path
    notice: Callable[[str], None]

    def fetch_all(self, given_urls: Sequence[str], limit: int) -> list[UserMessageAdded]:
        """Return a message for each of `given_urls`, and each picture if the objective is an issue. This blocks."""
        urls = list(dict.fromkeys([*given_urls, *(picture_urls(self.objective) if self._issue_url else ())]))
        if not urls:
            return []
        if not any(describe_model(self.settings.model_of(agent)).sees_images for agent in self.settings.agents):
            count = pluralize(len(urls), "picture")
            self.notice(f"The issue has {count}, but the model is not known to see. --vision says that it does.")
            return []
        if left_out := urls[limit:]:
            self.notice(f"{pluralize(len(left_out), 'picture')} of the issue did not fit within a run's limit.")

        messages = []
        for url in urls[:limit]:
            shown = truncate_end(url, _MAX_URL_SHOWN)
            try:
                image, description = images.prepare_image(shown, self._fetch(url))
                messages.append(UserMessageAdded(description, (image,)))
            except ToolError as error:
                self.notice(f"The model does not get the picture {shown}. {error} --attach takes a saved copy.")
        return messages

    @cached_property
    def _issue_url(self) -> str | None:
        return issue_url_in(self.objective)

    def _fetch(self, url: str) -> bytes:
        try:
            return self._download(url)
        except _NotPublic:
            upload_id = urlsplit(url).path.rpartition("/")[2]
            signed = [
                other
                for other in self._signed_urls
                if len(upload_id) >= _UPLOAD_ID_LENGTH and upload_id in urlsplit(other).path
            ]
            if not signed:
                raise
            return self._download(signed[0])

    @cached_property
    def _signed_urls(self) -> list[str]:
        """The pictures' addresses in the issue as GitHub renders it. Those of private uploads work for some minutes."""
        try:
            return picture_urls(rendered_text(self._issue_url, self.folder)) if self._issue_url else []
        except AutoDevError:
            return []

    def _download(self, url: str) -> bytes:
        import httpx2  # it is slow to load, and most objectives have no picture

        deadline = time.monotonic() + _SECONDS_FOR_EACH
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                self._require_allowed(url)
                seconds_left = max(deadline - time.monotonic(), 0.1)
                with httpx2.stream("GET", url, timeout=seconds_left, headers={"Accept-Encoding": "identity"}) as reply:
                    if reply.has_redirect_location:
                        url = urljoin(url, reply.headers["Location"])
                        continue
                    if reply.status_code != 200:
                        kind = _NotPublic if reply.status_code in (401, 403, 404) else ToolError
                        raise kind(f"Its server answers {reply.status_code}.")
                    content = bytearray()
                    for chunk in reply.iter_raw():
                        content += chunk
                        if len(content) > images.FILE_BYTES:
                            raise ToolError(f"It is over {images.FILE_BYTES >> 20} MB.")
                        if time.monotonic() > deadline:
                            raise ToolError(f"It takes over {_SECONDS_FOR_EACH} seconds to fetch.")
                    return bytes(content)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            # The error's own text may hold a proxy's password, or a signed address.
            raise ToolError(f"It cannot be fetched ({type(error).__name__}).") from None
        raise ToolError("Its server redirects too often.")

    def _require_allowed(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in WEB_PORTS or not parts.hostname or "@" in parts.netloc or "\\" in parts.netloc:
            raise ToolError("Its address is not a plain web address.")
        host = Host(parts.hostname, parts.port or WEB_PORTS[parts.scheme])
        allowed = [*_GITHUB_HOSTS, *self.settings.hosts, *self._enterprise_hosts()]
        if parts.scheme == "http":
            # Only a certificate shows that a name under a wildcard does not lead into the user's own network.
            allowed = [entry for entry in allowed if not entry.startswith("*")]
        if not Allowlist(allowed).allows_name(host):
            raise ToolError(f"It is on {host.name}, which --allow-host would allow.")

    def _enterprise_hosts(self) -> list[str]:
        """Return the GitHub Enterprise server that the user has chosen, and its subdomains, if the issue is there."""
        name = urlsplit(self._issue_url or "").netloc.lower()
        if name in ("", "github.com") or not is_chosen_host(name, self.folder):
            return []
        return [name, f"*.{name}"]
