import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value

BAD = Op("bad", np.sin, lambda g, out, x: -g * np.cos(x))


@pytest.mark.parametrize(
    ("f", "x", "shown"),
    [
        (lambda x: BAD(x * 2).tanh(), 1.0, "flipped"),
        (lambda x: x * x.detach(), 3.0, "backward gives 3"),
        (lambda x: x.item() ** 2, 3.0, "never reaches"),
        (lambda x: x.relu(), [0.0, 1.0], "kink"),
        (lambda x: [x := x + 1 if i != 900 else BAD(x) for i in range(2000)][-1], 1.0, "flipped"),
    ],
)
def test_the_finding_is_marked_in_the_graph(f, x, shown):
    assert shown in tg.draw(tg.gradcheck(f, x)).source


def test_the_picture_shows_the_gradients_of_the_check_and_leaves_none_behind():
    w = Value(3.0)
    assert "grad 6" in tg.draw(tg.gradcheck(lambda: w * w)).source
    assert not w.has_grad


def test_error_against_step_is_a_valley_for_a_right_rule_and_flat_for_a_wrong_one():
    def central(report):
        return tg.draw(report, view="steps").figure.axes[0].lines[1].get_data()

    steps, gaps = central(tg.gradcheck(np.exp, 1.0))
    assert 1e-7 < steps[gaps.argmin()] < 1e-4 and gaps.min() < 1e-9 < min(gaps[0], gaps[-1])
    steps, gaps = central(tg.gradcheck(BAD, 1.0))
    assert gaps[(steps < 1e-3) & (steps > 1e-9)] == pytest.approx(2, rel=1e-4)


def test_hand_written_backprop_has_only_the_plot():
    report = tg.gradcheck(lambda x: 2 * x, 1.0, claimed=2.0)
    assert "step h" in tg.draw(report).svg()
    with pytest.raises(ValueError, match="no graph"):
        tg.draw(report, view="graph")


def test_a_name_stays_text_in_the_plot():
    assert "$a^$" in tg.draw(tg.gradcheck(np.exp, Value(1.0, "$a^$")), view="steps").svg()


def test_the_origin_of_a_nan_is_marked():
    assert "first nan" in tg.draw(tg.find_nan(Value(-3.0).log() * 2)).source
    assert "grad inf" in tg.draw(tg.find_nan(Value(0.0).sqrt() * 2)).source
