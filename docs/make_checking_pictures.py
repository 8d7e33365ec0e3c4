"""Make the pictures of checking.md: python docs/make_checking_pictures.py"""

from pathlib import Path

import numpy as np

import tinygrad_edu as tg

FOLDER = Path(__file__).parent / "pictures"

if __name__ == "__main__":
    softplus = tg.Op(
        "softplus", lambda z: np.log1p(np.exp(z)), lambda g, out, z: -g * tg.sigmoid(z)
    )
    report = tg.gradcheck(lambda w, x: softplus(w * x).tanh(), 0.5, 2.0)
    tg.draw(report).save(FOLDER / "check_culprit.svg")
    tg.draw(tg.gradcheck(lambda x: x.exp(), 1.0), view="steps").save(FOLDER / "check_steps.svg")
