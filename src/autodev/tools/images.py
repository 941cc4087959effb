"""Fitting a PNG or a JPEG within every provider's limits, so that a history stays valid if the model changes."""

import base64
import io
import warnings
from typing import TYPE_CHECKING

from autodev.core.errors import ToolError
from autodev.core.messages import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

SUFFIXES = (".png", ".jpg", ".jpeg")
FILE_BYTES = 15 * 2**20
_MAX_PIXELS = 100_000_000
_MAX_SIDE = 2000  # the limit in a request that holds many images
_MAX_SENT_BYTES = 2**20  # every later request carries it again


def prepare_image(name: str, content: bytes) -> tuple[Image, str]:
    """Scale and encode an image for a model. Return it with a sentence that introduces it."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    if len(content) > FILE_BYTES:
        raise ToolError(f"{name} is over {FILE_BYTES >> 20} MB. Use a smaller copy of it.")
    too_large = ToolError(f"{name} has over {_MAX_PIXELS // 10**6} million pixels. Use a smaller copy of it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The file may be the agent's work, so no other decoder gets to see it.
            picture: Picture = Pillow.open(io.BytesIO(content), formats=("PNG", "JPEG"))
            if picture.width * picture.height > _MAX_PIXELS:
                raise too_large
            longest = max(picture.size)
            kind = "PNG" if picture.format == "PNG" else "JPEG"
            picture.draft("RGB", (_MAX_SIDE, _MAX_SIDE))
            picture = _on_white(ImageOps.exif_transpose(picture))
    except Pillow.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise ToolError(f"{name} is not a whole PNG or JPEG image. Check the file, or convert it.") from None

    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    while len(encoded := _encode(picture, kind)) > _MAX_SENT_BYTES:
        if kind == "JPEG":
            side = max(picture.size) * 3 // 4
            picture.thumbnail((side, side))
        kind = "JPEG"
    scaled = f", scaled to {max(picture.size) / longest:.0%}" if max(picture.size) < longest else ""
    image = Image(f"image/{kind.lower()}", base64.b64encode(encoded).decode())
    return image, f"The image {name} ({picture.width} by {picture.height} pixels{scaled})."


def _on_white(picture: "Picture") -> "Picture":
    """Put a picture on white, as a viewer would. Black text on a transparent ground would else be all black."""
    from PIL import Image as Pillow

    if picture.mode == "I;16":
        picture = picture.point(lambda value: value / 257)
    if picture.has_transparency_data:
        picture = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def _encode(picture: "Picture", kind: str) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=85)
    return encoded.getvalue()
