"""Reads a page as PaddleOCR's own scripts do, with ONNX Runtime and OpenCV."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from bench.harness import onnxruntime_session

MEAN, DEVIATION = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)


class PageReader:
    def __init__(self, detector: Path, reader: Path, alphabet: Path, threads: int, grow: float) -> None:
        cv2.setNumThreads(threads)
        self.detector, self.reader = onnxruntime_session(detector, threads), onnxruntime_session(reader, threads)
        self.symbols, self.grow = ["", *alphabet.read_text().splitlines(), " "], grow

    def __call__(self, path: Path) -> list[str]:
        page = cv2.imread(str(path))
        boxes = self.find_lines(page)
        turn = np.radians(np.median([angle for _, _, angle in boxes]))
        boxes.sort(key=lambda box: box[0][1] * np.cos(turn) - box[0][0] * np.sin(turn))
        return [self.read_line(page, *box) for box in boxes]

    def find_lines(self, page: Any) -> list[Any]:
        full = np.array(page.shape[1::-1])
        size = np.rint(full * min(1, 960 / full.max()) / 32).astype(int) * 32
        blob = (cv2.dnn.blobFromImage(page, size=tuple(size.tolist())) - MEAN[:, None, None]) / DEVIATION[:, None, None]
        scores = first_output(self.detector, blob)[0, 0]
        boxes = []
        for contour in cv2.findContours(np.uint8(scores > 0.3), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, w, h = cv2.boundingRect(contour)
            inside = cv2.fillPoly(np.zeros((h, w), np.uint8), [contour], 1, offset=(-x, -y))
            centre, (w, h), angle = cv2.minAreaRect(np.float32((contour + 0.5) * full / size))
            if abs(angle) > 45:
                w, h, angle = h, w, angle - np.copysign(90, angle)
            if min(w, h) >= 3 and cv2.mean(scores[y : y + len(inside), x : x + len(inside[0])], inside)[0] >= 0.5:
                margin = self.grow * w * h / (w + h)
                boxes.append((centre, (round(w + margin), round(h + margin)), angle))
        return boxes

    def read_line(self, page: Any, centre: Any, size: tuple[int, int], angle: float) -> str:
        warp = cv2.getRotationMatrix2D(centre, angle, 1)
        warp[:, 2] += np.divide(size, 2) - centre
        line = cv2.warpAffine(page, warp, size, borderMode=cv2.BORDER_REPLICATE)
        blob = cv2.dnn.blobFromImage(line, 1 / 127.5, (round(32 * size[0] / size[1]), 32), (127.5,) * 3)
        best = first_output(self.reader, blob)[0].argmax(1)
        return "".join(self.symbols[k] for k in best[np.diff(best, prepend=-1) != 0])


def first_output(session: Any, blob: Any) -> Any:
    return session.run(None, {session.get_inputs()[0].name: blob})[0]
