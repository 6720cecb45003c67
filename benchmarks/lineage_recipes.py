"""Edits in plain Pillow, none of which `datakit augment` or `calibrate` makes."""

import io
from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

Recipe = Callable[[Image.Image, Random], Image.Image]
_PAINTS = ("black", "white", "grey")


def crop(image: Image.Image, random: Random) -> Image.Image:
    """Keep 65 to 95% of each side, anywhere, and enlarge that again."""
    width, height = (side * random.uniform(0.65, 0.95) for side in image.size)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    return image.resize(image.size, box=(left, top, left + width, top + height))


def stretch(image: Image.Image, random: Random) -> Image.Image:
    return image.resize([round(side * random.uniform(0.6, 1.4)) for side in image.size])


def mirror(image: Image.Image, _: Random) -> Image.Image:
    return ImageOps.mirror(image)


def turn(image: Image.Image, random: Random) -> Image.Image:
    """With black corners."""
    return image.rotate(random.uniform(-25, 25), Image.Resampling.BICUBIC)


def jpeg(image: Image.Image, random: Random) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=random.randint(25, 70))
    return Image.open(file)


def blur(image: Image.Image, random: Random) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 1) + image.width / 200))


def gamma(image: Image.Image, random: Random) -> Image.Image:
    """In grey."""
    power = 2 ** random.uniform(-0.8, 0.8)
    return image.convert("L").point(lambda level: 255 * (level / 255) ** power)


def border(image: Image.Image, random: Random) -> Image.Image:
    across, down = (round(side * random.uniform(0, 0.2)) for side in image.size)
    return ImageOps.expand(image, (across, down), random.choice(_PAINTS))


def cutout(image: Image.Image, random: Random) -> Image.Image:
    image, paint = image.copy(), random.choice(_PAINTS)
    for _ in range(random.randint(1, 3)):
        width, height = (side * random.uniform(0.1, 0.25) for side in image.size)
        left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
        ImageDraw.Draw(image).rectangle((left, top, left + width, top + height), paint)
    return image


def quarter_turn(image: Image.Image, random: Random) -> Image.Image:
    return image.rotate(random.choice((90, 180, 270)), expand=True)


def shear(image: Image.Image, random: Random) -> Image.Image:
    slant = random.uniform(-0.2, 0.2)
    matrix = (1, slant, -slant * image.height / 2, 0, 1, 0)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)


def thumbnail(image: Image.Image, random: Random) -> Image.Image:
    scale = random.uniform(0.25, 0.6)
    sides = [max(round(side * scale), 20) for side in image.size]
    return image.resize(sides, Image.Resampling.LANCZOS)


def sharpen(image: Image.Image, random: Random) -> Image.Image:
    return ImageEnhance.Sharpness(image).enhance(random.uniform(2, 4))


def posterize(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.posterize(ImageOps.autocontrast(image), random.randint(4, 5))


def caption(image: Image.Image, random: Random) -> Image.Image:
    image, place = image.copy(), (image.width / 20, image.height * random.uniform(0, 0.85))
    ImageDraw.Draw(image).text(place, "© 2019", "white", font_size=image.height / 9)
    return image


def webp(image: Image.Image, random: Random) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=random.randint(50, 90))
    return Image.open(file)


def _with_three(*edits: Recipe) -> dict[str, Recipe]:
    def three_edits(image: Image.Image, random: Random) -> Image.Image:
        for number in sorted(random.sample(range(len(edits)), 3)):
            image = edits[number](image, random)
        return image

    return {edit.__name__: edit for edit in (*edits, three_edits)}


# The limits in `datakit.lineage` were chosen with the first in view, and never with the second.
TUNED = _with_three(crop, mirror, turn, stretch, gamma, blur, cutout, border, jpeg)
HELD_OUT = _with_three(quarter_turn, shear, thumbnail, sharpen, posterize, caption, webp)
