"""Run as a script by the Python that has MediaPipe, so it imports nothing of datakit.

The line "body" or "hands" starts a clip with that model. The line "HEIGHT WIDTH" precedes a frame
of RGB pixels, which is answered with 75 points in pixels: body, left hand, right hand.
"""

import os
import sys
from typing import Any

import numpy as np


def _parts(found: Any) -> list[Any]:
    if hasattr(found, "pose_landmarks"):
        return [found.pose_landmarks, found.left_hand_landmarks, found.right_hand_landmarks]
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

    # Smoothing assumes 30 frames a second, and would lag behind any slower clip.
    models = {b"body\n": holistic.Holistic(smooth_landmarks=False), b"hands\n": hands.Hands()}
    for line in sys.stdin.buffer:
        if line in models:
            model = models[line]
            model.reset()
            continue
        height, width = map(int, line.split())
        pixels = np.frombuffer(sys.stdin.buffer.read(height * width * 3), np.uint8)
        parts = _parts(model.process(pixels.reshape(height, width, 3)))
        points = np.full((75, 2), np.nan, "<f4")
        for start, part in zip((0, 33, 54), parts, strict=True):
            for index, point in enumerate(part.landmark if part else (), start):
                points[index] = point.x * width, point.y * height
        answers.write(points.tobytes())
        answers.flush()


if __name__ == "__main__":
    main()
