"""A white sheet to draw lines, dots and labels on. Positions are pixels [2], from the top left."""

import cv2
import numpy as np

from pantheon360.arrays import Array, Bytes

Colour = tuple[int, int, int]

INK, PAPER = (30, 30, 30), (255, 255, 255)
DOT = 9  # pixels in radius
DASH = 10  # pixels
LABEL_SIZE = 18  # pixels in height
LONGEST_LABEL = 28  # characters


class Sheet:
    def __init__(self, width: int, height: int) -> None:
        self.image: Bytes = np.full((height, width, 3), 255, np.uint8)
        self._taken = np.zeros((height, width), bool)  # by dots and labels
        self._font = cv2.FontFace("sans")

    def paste(self, picture: Bytes, corner: Array) -> None:
        x, y = _whole(corner)
        self.image[y : y + picture.shape[0], x : x + picture.shape[1]] = picture

    def line(self, start: Array, end: Array, colour: Colour, thickness: int, dashed: bool = False) -> None:
        stops = np.linspace(start, end, 2 * (int(np.linalg.norm(end - start) / (2 * DASH)) + 1) if dashed else 2)
        for first, second in zip(stops[::2], stops[1::2], strict=True):
            cv2.line(self.image, _whole(first), _whole(second), colour, thickness, cv2.LINE_AA)

    def dot(self, centre: Array, colour: Colour) -> None:
        x, y = _whole(centre)
        cv2.circle(self.image, (x, y), DOT + 2, PAPER, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(self.image, (x, y), DOT, colour, cv2.FILLED, cv2.LINE_AA)
        self._taken[max(y - DOT, 0) : y + DOT, max(x - DOT, 0) : x + DOT] = True

    def text(self, text: str, baseline: Array, colour: Colour, size: int) -> None:
        if text:
            cv2.putText(self.image, text, _whole(baseline), colour, self._font, size, 600)

    def label(self, text: str, centre: Array, colour: Colour) -> None:
        """Write `text` beside the dot at `centre`, on the side where it covers the fewest dots and labels."""
        text = "".join(letter if letter.isprintable() else " " for letter in text)
        if len(text) > LONGEST_LABEL:
            text = "…" + text[-LONGEST_LABEL:]  # cameras number their files at the end
        width = cv2.getTextSize((0, 0), text, (0, 0), self._font, LABEL_SIZE, 600)[2] + 8
        height, (x, y) = LABEL_SIZE + 6, _whole(centre)
        corners = [
            np.clip([left, y + rows * height - height // 2], 0, np.subtract(self._taken.shape[::-1], [width, height]))
            for rows in (0, -1, 1, -2, 2)
            for left in (x + DOT + 5, x - DOT - 5 - width)
        ]
        boxes = [np.s_[top : top + height, left : left + width] for left, top in corners]
        best = int(np.argmin([self._taken[box].sum() for box in boxes]))
        self._taken[boxes[best]] = True
        self.image[boxes[best]] = self.image[boxes[best]] // 4 + 192
        self.text(text, corners[best] + [4, LABEL_SIZE], colour, LABEL_SIZE)


def _whole(position: Array) -> tuple[int, int]:
    return round(float(position[0])), round(float(position[1]))
