"""Drawn pictures and clips whose true masks are known: a red disc and a blue square that move over a soft ground."""

import numpy as np


def iou(a, b):
    return (a & b).sum() / (a | b).sum() if (a | b).any() else 1.0


class Clip:
    def __init__(self, width=200, height=120, length=24, away=()):
        """The disc is left out of the frames in `away`."""
        self.width, self.height, self.length, self.away = width, height, length, away
        self.y, self.x = np.mgrid[:height, :width]
        self.radius = min(width, height) // 6

    def centre(self, name, number):
        """Of object 0, the disc, which starts near the far corner, or of object 1, the square."""
        along = number % self.length / self.length
        if name == 0:
            return round(self.width * (0.8 - 0.4 * along)), round(self.height * (0.78 - 0.05 * along))
        return round(self.width * (0.22 + 0.4 * along)), round(self.height * (0.22 + 0.08 * along))

    def click(self, name, number):
        return (*self.centre(name, number), 1)

    def box(self, name, number):
        x, y = self.centre(name, number)
        return x - self.radius, y - self.radius, x + self.radius, y + self.radius

    def truth(self, name, number):
        x, y = self.centre(name, number)
        if name == 0:
            return (np.hypot(self.x - x, self.y - y) <= self.radius) & (number not in self.away)
        return np.maximum(abs(self.x - x), abs(self.y - y)) <= self.radius

    def __getitem__(self, number):
        waves = np.sin(self.x / self.width * 5 + number / 9) * np.cos(self.y / self.height * 4)
        frame = np.stack([150 + 20 * waves, 170 - 15 * waves, 140 + 25 * waves], axis=-1)
        frame[self.truth(0, number)] = 220, 40, 30
        frame[self.truth(1, number)] = 30, 60, 200
        return (frame + np.random.default_rng(number).uniform(-6, 6, frame.shape)).astype(np.uint8)
