"""Run as a script by the Python that has MediaPipe, so it imports nothing of datakit.

The line "body", "hands" or "face" starts a clip with that model. The line "HEIGHT WIDTH" precedes a
frame of RGB pixels, which is answered with 75 points in pixels: body, left hand, right hand.
"face" takes each frame alone, and answers only where it finds a face.
"""

import os
import sys
from typing import Any

import numpy as np


def _body(found: Any) -> list[Any]:
    return [found.pose_landmarks, found.left_hand_landmarks, found.right_hand_landmarks]


def _body_with_face(found: Any) -> list[Any]:
    return _body(found) if found.face_landmarks else [None] * 3


def _hands(found: Any) -> list[Any]:
    hands = found.multi_hand_landmarks or []
    # The model names hands as if it saw them in a mirror.
    sides = [side.classification[0].label == "Left" for side in found.multi_handedness or []]
    if len(hands) == 2 and sides[0] == sides[1]:
        right_first = hands[0].landmark[0].x < hands[1].landmark[0].x
        sides = [right_first, not right_first]
    is_right = dict(zip(sides, hands, strict=True))
    return [None, is_right.get(False), is_right.get(True)]


def main() -> None:
    # Libraries print to stdout, which must carry answers only.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from mediapipe.python.solutions import hands, holistic

    models = {
        # Smoothing assumes 30 frames a second, and would lag behind any slower clip.
        b"body\n": (holistic.Holistic(smooth_landmarks=False), _body),
        b"face\n": (holistic.Holistic(static_image_mode=True), _body_with_face),
        b"hands\n": (hands.Hands(), _hands),
    }
    for line in sys.stdin.buffer:
        if line in models:
            model, parts_of = models[line]
            if line != b"face\n":
                model.reset()
            continue
        height, width = map(int, line.split())
        pixels = np.frombuffer(sys.stdin.buffer.read(height * width * 3), np.uint8)
        parts = parts_of(model.process(pixels.reshape(height, width, 3)))
        points = np.full((75, 2), np.nan, "<f4")
        for start, part in zip((0, 33, 54), parts, strict=True):
            for index, point in enumerate(part.landmark if part else (), start):
                points[index] = point.x * width, point.y * height
        answers.write(points.tobytes())
        answers.flush()


if __name__ == "__main__":
    main()
