import base64
import io
import json
import random

import pytest
from PIL import Image

from autodev.core.errors import UsageError
from autodev.core.events import Compacted, Notice
from autodev.tools.images import prepare_image
from support.project import MODELS
from support.script import Error, calls, editor


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sent(content):
    return Image.open(io.BytesIO(base64.b64decode(prepare_image("picture", content)[0].data)))


RED = encoded(Image.new("RGB", (40, 30), "red"))


@pytest.mark.parametrize("model", MODELS)
def test_view_shows_an_image_scaled_to_the_limits(project, model):
    project.write({"wide.PNG": encoded(Image.new("RGB", (9000, 900))), "really-a.jpg": RED})
    views = [
        ("str_replace_editor", {"command": "view", "path": str(project / name)})
        for name in ("wide.PNG", "really-a.jpg")
    ]
    story = project.run(calls(*views), model=model, vision=True)
    assert story.server.refusals == []
    assert story.server.text().count("[image]") == 2
    assert "2000 by 200 pixels, scaled to 22%" in story.results[0]


@pytest.mark.parametrize("model", MODELS)
def test_an_attachment_joins_the_objective_and_survives_compaction(project, tmp_path, model):
    picture = tmp_path / "bug.png"
    picture.write_bytes(RED)
    story = project.run(editor("view", project.path), Error("overflow"), attach=(picture,), model=model, vision=True)
    assert story.server.refusals == []
    assert all("[image]" in story.server.text(number) for number in (0, -1))


def test_a_model_that_cannot_see_gets_a_sentence_also_for_an_earlier_models_images(project):
    project.write({"a.png": RED})
    blind = project.run(editor("view", project / "a.png"), attach=(project / "a.png",))
    assert "--vision" in blind.events(Notice)[0].text
    changed = project.run(editor("view", project / "a.png"), attach=(project / "a.png",), model=MODELS[0], max_steps=1)
    for story in (blind, changed.resume(model="chat:mock")):
        assert story.server.text().count("this model cannot see images") == 2
        assert "base64" not in json.dumps(story.server.requests)


def test_too_many_images_for_one_request_bring_compaction(project):
    view = ("str_replace_editor", {"command": "view", "path": str(project.write({"a.png": RED}) / "a.png")})
    assert len(project.run(calls(*[view] * 91), vision=True).events(Compacted)) == 1


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (RED[:60], "not a whole PNG or JPEG"),
        (b"version https://git-lfs", "not a whole PNG or JPEG"),
        (encoded(Image.new("RGB", (4, 4)), "TIFF"), "not a whole PNG or JPEG"),
        (encoded(Image.new("1", (11_000, 11_000))), "million pixels"),
        (RED + bytes(16 * 2**20), "over 15 MB"),
    ],
    ids=["cut", "text", "tiff", "pixels", "bytes"],
)
def test_a_bad_image_is_explained(project, content, said):
    assert said in project.write({"a.png": content}).run(editor("view", project / "a.png")).results[0]
    with pytest.raises(UsageError, match=said):
        project.run(attach=(project / "a.png",))


def test_a_missing_attachment_is_explained(project):
    with pytest.raises(UsageError, match=r"Cannot attach .*No such file"):
        project.run(attach=(project / "absent.png",))


def test_an_image_arrives_as_a_viewer_would_show_it():
    turned = Image.Exif()
    turned[0x0112] = 6
    assert sent(encoded(Image.new("CMYK", (40, 30)), "JPEG", exif=turned)).size == (30, 40)
    assert sent(encoded(Image.new("RGBA", (4, 4), (0, 0, 0, 0)))).getpixel((0, 0)) == (255, 255, 255)
    assert sent(encoded(Image.new("I;16", (4, 4), 257 * 100))).getpixel((0, 0)) == (100, 100, 100)


def test_an_image_that_does_not_compress_is_made_small():
    noise = Image.frombytes("RGB", (1900, 1900), random.Random(1).randbytes(3 * 1900**2))
    assert len(prepare_image("noise", encoded(noise))[0].data) <= 2**20 * 4 / 3 + 4


def test_a_run_takes_ten_attachments_in_all(project, tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.png")
    with pytest.raises(UsageError, match="at most 10 images in a run"):
        project.run(attach=(path,) * 10).resume(attach=(path,))
