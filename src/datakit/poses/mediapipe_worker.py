"""Run as a script by the Python that has MediaPipe, so it imports nothing of datakit.

Its arguments are `body=FILE` and `hands=FILE`, the models for the Tasks API. Without any, it uses
the models that came with MediaPipe 0.10.21.

The line "body", "hands" or "face" starts a clip with that model. The line "HEIGHT WIDTH
MILLISECONDS" precedes a frame of RGB pixels, which is answered with 75 points in pixels: body, left
hand, right hand. "face" takes each frame alone, and answers only where it finds a face.
"""

import os
import sys
from typing import Any

import numpy as np

# The landmarks of the body, the left hand and the right hand. One that was not found is empty.
Parts = list[Any]


def _body(kind: str, found: Any) -> Parts:
    if kind == "face" and not found.face_landmarks:
        return [None] * 3
    return [found.pose_landmarks, found.left_hand_landmarks, found.right_hand_landmarks]


def _hands(hands: list[Any], are_right: list[bool]) -> Parts:
    if len(hands) == 2 and are_right[0] == are_right[1]:
        right_first = hands[0][0].x < hands[1][0].x
        are_right = [right_first, not right_first]
    by_side = dict(zip(are_right, hands, strict=True))
    return [None, by_side.get(False), by_side.get(True)]


class Solutions:
    """The API of MediaPipe 0.10.21."""

    def __init__(self) -> None:
        from mediapipe.python.solutions import hands, holistic

        self.models = {
            # Smoothing assumes 30 frames a second, and would lag behind any slower clip.
            "body": holistic.Holistic(smooth_landmarks=False),
            "face": holistic.Holistic(static_image_mode=True),
            "hands": hands.Hands(),
        }

    def start(self, kind: str) -> None:
        if kind != "face":
            self.models[kind].reset()

    def find(self, kind: str, pixels: Any, milliseconds: int) -> Parts:
        found = self.models[kind].process(pixels)
        if kind != "hands":
            return [part and part.landmark for part in _body(kind, found)]
        hands = [hand.landmark for hand in found.multi_hand_landmarks or []]
        # This API names hands as if it saw them in a mirror.
        sides = [side.classification[0].label for side in found.multi_handedness or []]
        return _hands(hands, [side == "Left" for side in sides])


class Tasks:
    """The API of later releases."""

    def __init__(self, files: dict[str, str]) -> None:
        import mediapipe

        self.library, self.files = mediapipe, files
        self.models: dict[str, Any] = {}
        self.time = -1

    def start(self, kind: str) -> None:
        if kind == "face" and kind in self.models:
            return
        # A task cannot be reset, and would go on tracking the last clip's signer.
        if kind in self.models:
            self.models.pop(kind).close()
        tasks, vision = self.library.tasks, self.library.tasks.vision
        file = tasks.BaseOptions(self.files["hands" if kind == "hands" else "body"])
        mode = vision.RunningMode.IMAGE if kind == "face" else vision.RunningMode.VIDEO
        if kind == "hands":
            options = vision.HandLandmarkerOptions(file, mode, num_hands=2)
            self.models[kind] = vision.HandLandmarker.create_from_options(options)
        else:
            options = vision.HolisticLandmarkerOptions(file, mode)
            self.models[kind] = vision.HolisticLandmarker.create_from_options(options)
        self.time = -1

    def find(self, kind: str, pixels: Any, milliseconds: int) -> Parts:
        model, image = self.models[kind], self.library.Image(self.library.ImageFormat.SRGB, pixels)
        if kind == "face":
            return _body(kind, model.detect(image))
        # It refuses a time that does not rise.
        self.time = max(milliseconds, self.time + 1)
        found = model.detect_for_video(image, self.time)
        if kind == "body":
            return _body(kind, found)
        are_right = [side[0].category_name == "Right" for side in found.handedness]
        return _hands(found.hand_landmarks, are_right)


def main() -> None:
    # Libraries print to stdout, which must carry answers only.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    files = dict(argument.split("=", 1) for argument in sys.argv[1:])
    api = Tasks(files) if files else Solutions()
    for line in sys.stdin.buffer:
        if len(words := line.decode().split()) == 1:
            api.start(kind := words[0])
            continue
        height, width, milliseconds = map(int, words)
        pixels = np.frombuffer(sys.stdin.buffer.read(height * width * 3), np.uint8)
        parts = api.find(kind, pixels.reshape(height, width, 3), milliseconds)
        points = np.full((75, 2), np.nan, "<f4")
        for start, part in zip((0, 33, 54), parts, strict=True):
            for index, point in enumerate(part or (), start):
                points[index] = point.x * width, point.y * height
        answers.write(points.tobytes())
        answers.flush()


if __name__ == "__main__":
    main()
